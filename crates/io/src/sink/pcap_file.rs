//! One pcap file being written.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use weir_packet::{Frame, LinkType, Time};

use super::{DropReason, SinkStats};
use crate::error::{Context, Result, shown};
use crate::source::MAX_FRAME;

const MICROSECOND_MAGIC: u32 = 0xa1b2_c3d4;
const NANOSECOND_MAGIC: u32 = 0xa1b2_3c4d;
const VERSION_2_4: u32 = 4 << 16 | 2;
const FILE_HEADER_LEN: usize = 24;
const RECORD_HEADER_LEN: usize = 16;
const WRITE_SIZE: usize = 128 << 10;

/// Times are written in microseconds, which every tool reads, until one needs nanoseconds. Then the file is converted.
pub(super) struct PcapFile {
    file: File,
    path: PathBuf,
    /// Whether it can be rewritten, unlike a pipe.
    is_regular: bool,
    /// The link type, once the header has been written or buffered.
    link: Option<LinkType>,
    in_nanos: bool,
    buffer: Vec<u8>,
    buffered_packets: u64,
    buffered_bytes: u64,
    /// Bytes in the file. They end with a whole record.
    written: u64,
}

impl PcapFile {
    pub(super) fn create(path: &Path) -> Result<Self> {
        let create = || File::create(path).and_then(|file| Ok((file.metadata()?.is_file(), file)));
        let (is_regular, file) = create().context(format_args!("cannot create {}", shown(path)))?;
        Ok(Self {
            file,
            path: path.into(),
            is_regular,
            link: None,
            in_nanos: !is_regular,
            buffer: Vec::new(),
            buffered_packets: 0,
            buffered_bytes: 0,
            written: 0,
        })
    }

    /// Whether frames of `link` belong here. The first frame decides.
    pub(super) fn takes(&self, link: LinkType) -> bool {
        self.link.is_none_or(|own| own == link)
    }

    /// The size that the file would have with `frame` in it.
    pub(super) fn size_with(&self, frame: &Frame<'_>) -> u64 {
        self.written + (self.buffer.len() + RECORD_HEADER_LEN + frame.data.len()) as u64
    }

    /// Buffers a frame, unless this fails.
    #[inline]
    pub(super) fn push(&mut self, frame: &Frame<'_>, stats: &mut SinkStats) -> Result<()> {
        let time = frame.time.min(Time::new(u32::MAX.into(), 0));
        if self.buffer.len() >= WRITE_SIZE {
            self.flush(stats)?;
        }
        if !self.in_nanos && !time.subsec_nanos().is_multiple_of(1000) {
            self.flush(stats)?;
            self.convert_to_nanos().context(format_args!("cannot rewrite {}", shown(&self.path)))?;
        }
        self.start(frame.link);
        let ticks = if self.in_nanos { time.subsec_nanos() } else { time.subsec_nanos() / 1000 };
        let header = [time.as_secs() as u32, ticks, frame.data.len() as u32, frame.wire_len];
        self.buffer.extend_from_slice(header.map(u32::to_le_bytes).as_flattened());
        self.buffer.extend_from_slice(frame.data);
        self.buffered_packets += 1;
        self.buffered_bytes += frame.data.len() as u64;
        stats.queued += 1;
        Ok(())
    }

    /// Buffers the file's header, unless it has one.
    #[inline]
    pub(super) fn start(&mut self, link: LinkType) {
        if self.link.is_none() {
            let magic = if self.in_nanos { NANOSECOND_MAGIC } else { MICROSECOND_MAGIC };
            let header = [magic, VERSION_2_4, 0, 0, MAX_FRAME as u32, link.0.into()];
            self.buffer.extend_from_slice(header.map(u32::to_le_bytes).as_flattened());
            self.link = Some(link);
        }
    }

    /// Writes the buffer. If that fails its packets are dropped, and the file is left ending with a whole record.
    pub(super) fn flush(&mut self, stats: &mut SinkStats) -> Result<()> {
        let result = match self.is_regular {
            true => self.file.write_all_at(&self.buffer, self.written),
            false => self.file.write_all(&self.buffer),
        };
        stats.queued -= self.buffered_packets;
        if result.is_ok() {
            self.written += self.buffer.len() as u64;
            stats.packets += self.buffered_packets;
            stats.bytes += self.buffered_bytes;
        } else {
            stats.dropped[DropReason::Failed] += self.buffered_packets;
            self.file.set_len(self.written).ok();
            self.link = self.link.filter(|_| self.written > 0);
        }
        self.buffer.clear();
        (self.buffered_packets, self.buffered_bytes) = (0, 0);
        result.context(format_args!("cannot write to {}", shown(&self.path)))
    }

    /// Rewrites the times in the file, which must have been flushed. This happens once at most, and usually while
    /// the file is still empty.
    #[cold]
    fn convert_to_nanos(&mut self) -> io::Result<()> {
        self.in_nanos = true;
        if self.written == 0 {
            return Ok(());
        }
        let file = OpenOptions::new().read(true).write(true).open(&self.path)?;
        file.write_all_at(&NANOSECOND_MAGIC.to_le_bytes(), 0)?;
        let (mut offset, mut window) = (FILE_HEADER_LEN as u64, vec![0; WRITE_SIZE]);
        while offset + RECORD_HEADER_LEN as u64 <= self.written {
            let window = &mut window[..(self.written - offset).min(WRITE_SIZE as u64) as usize];
            file.read_exact_at(window, offset)?;
            let mut at = 0;
            while let Some(header) = window.get_mut(at..at + RECORD_HEADER_LEN) {
                let (fields, _) = header.as_chunks_mut();
                fields[1] = u32::from_le_bytes(fields[1]).saturating_mul(1000).to_le_bytes();
                at += RECORD_HEADER_LEN + u32::from_le_bytes(fields[2]) as usize;
            }
            file.write_all_at(window, offset)?;
            offset += at as u64;
        }
        Ok(())
    }
}
