//! One pcap file being written.

use std::fmt;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use weir_packet::{Frame, LinkType, Time};

use super::pcap_format::{FILE_HEADER_LEN, NANOSECOND_MAGIC, PcapFormat, RECORD_HEADER_LEN};
use super::traits::{DropReason, SinkStats};
use crate::error::{Context, Result, shown};

const WRITE_SIZE: usize = 128 << 10;

/// What someone else has done to a file that is being written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Displaced {
    Deleted,
    Truncated,
    Moved,
}

impl fmt::Display for Displaced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Deleted => "deleted",
            Self::Truncated => "truncated",
            Self::Moved => "moved",
        })
    }
}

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
    /// The size of the last write that failed.
    refused: usize,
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
            refused: 0,
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// How the path has ceased to lead to all that was written, if it has.
    pub(super) fn displaced(&self) -> Option<Displaced> {
        let open = self.file.metadata().ok().filter(|_| self.is_regular)?;
        let is_at_path = self.path.metadata().is_ok_and(|named| (named.dev(), named.ino()) == (open.dev(), open.ino()));
        if open.nlink() == 0 {
            Some(Displaced::Deleted)
        } else if open.len() < self.written {
            Some(Displaced::Truncated)
        } else {
            (!is_at_path).then_some(Displaced::Moved)
        }
    }

    /// Goes on in a new file at the same path. The buffered packets are its first.
    pub(super) fn recreate(&mut self) -> Result<()> {
        self.file = Self::create(&self.path)?.file;
        if let Some(link) = self.link.filter(|_| self.written > 0) {
            self.buffer.splice(..0, self.format(link).header());
        }
        self.written = 0;
        Ok(())
    }

    /// Fails unless a write like the one that failed would succeed. Writing nothing succeeds even on a full disk.
    pub(super) fn prove_room(&mut self) -> Result<()> {
        let result = if self.is_regular {
            let filled = self.file.write_all_at(&vec![0; self.refused.max(WRITE_SIZE)], self.written);
            filled.and(self.file.set_len(self.written))
        } else {
            self.reconnect()
        };
        result.context(format_args!("cannot write to {}", shown(&self.path)))
    }

    /// Starts a pipe or a device afresh, since a new reader needs the header.
    fn reconnect(&mut self) -> io::Result<()> {
        // fifo(7): this open fails if there is no reader. A full device refuses even an empty write.
        let _nothing = OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK).open(&self.path)?.write(&[])?;
        if self.buffer.is_empty() {
            self.link = None;
            self.written = 0;
        }
        Ok(())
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
        self.format(frame.link).push(&mut self.buffer, frame);
        self.buffered_packets += 1;
        self.buffered_bytes += frame.data.len() as u64;
        stats.queued += 1;
        Ok(())
    }

    /// Buffers the file's header, unless it has one.
    #[inline]
    pub(super) fn start(&mut self, link: LinkType) {
        if self.link.is_none() {
            self.buffer.extend(self.format(link).header());
            self.link = Some(link);
        }
    }

    fn format(&self, link: LinkType) -> PcapFormat {
        PcapFormat { link, in_nanos: self.in_nanos }
    }

    /// Writes the buffer. If that fails its packets are dropped, and the file is left ending with a whole record.
    pub(super) fn flush(&mut self, stats: &mut SinkStats) -> Result<()> {
        let result = match self.is_regular {
            true => self.file.write_all_at(&self.buffer, self.written),
            false => self.file.write_all(&self.buffer),
        };
        if result.is_ok() {
            self.written += self.buffer.len() as u64;
            stats.packets += self.buffered_packets;
            stats.bytes += self.buffered_bytes;
            self.clear_buffer(stats);
        } else {
            self.refused = self.buffer.len();
            self.file.set_len(self.written).ok();
            self.drop_buffer(stats);
        }
        result.context(format_args!("cannot write to {}", shown(&self.path)))
    }

    /// Counts the buffered packets as lost.
    pub(super) fn drop_buffer(&mut self, stats: &mut SinkStats) {
        stats.dropped[DropReason::Failed] += self.buffered_packets;
        self.link = self.link.filter(|_| self.written > 0);
        self.clear_buffer(stats);
    }

    fn clear_buffer(&mut self, stats: &mut SinkStats) {
        stats.queued -= self.buffered_packets;
        self.buffer.clear();
        self.buffered_packets = 0;
        self.buffered_bytes = 0;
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
