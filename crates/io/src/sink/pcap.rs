//! The sink that writes capture files.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use weir_packet::{Burst, Frame, LinkType, Time};

use super::pcap_file::PcapFile;
use super::{DropReason, Sink, SinkStats};
use crate::error::{Context, Result, shown};

/// Bounds the files that a capture can make us open.
const MAX_LINK_TYPES: usize = 64;
/// The shape of the part of a rotated file's name that follows the stem, with 0 for any digit.
const STAMP_SHAPE: &[u8] = b"-00000000T000000Z-000000";

/// When a [`PcapSink`] starts a new file. By default it never does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rotation {
    /// The size that no file exceeds, unless one packet does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<ByteSize>,
    /// The longest span of packet time in a file.
    #[serde(with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub interval: Option<Duration>,
    /// How many rotated files to keep, those of earlier runs included. By default all are kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<std::num::NonZeroUsize>,
}

/// Writes packets with their original bytes, lengths and timestamps.
///
/// A pcap file holds one link type. The first goes to the sink's path, such as `sensor-0.pcap`, and any other to a
/// file beside it, such as `sensor-0.link113.pcap`. With rotation, names carry the time of day at which the file
/// was started and a serial number, as in `sensor-0-20250131T120000Z-000000.pcap`, and nothing is overwritten.
pub struct PcapSink {
    path: PathBuf,
    rotation: Rotation,
    /// The path of the first of `files`.
    current: PathBuf,
    files: Vec<PcapFile>,
    /// The time of the first packet in the current files.
    first_time: Option<Time>,
    serial: u32,
    stats: SinkStats,
}

impl PcapSink {
    /// Creates the first file, and its folder if need be.
    pub fn create(path: impl AsRef<Path>, rotation: Rotation) -> Result<Self> {
        let path = path.as_ref().to_path_buf();
        fs::create_dir_all(folder(&path)).context(format_args!("cannot create {}", shown(folder(&path))))?;
        let (current, stats) = (path.clone(), SinkStats::default());
        let mut sink = Self { path, rotation, current, files: Vec::new(), first_time: None, serial: 0, stats };
        sink.start_file()?;
        Ok(sink)
    }

    fn start_file(&mut self) -> Result<()> {
        if self.rotation.size.is_some() || self.rotation.interval.is_some() {
            let stamp = humantime::format_rfc3339_seconds(crate::now().into()).to_string().replace(['-', ':'], "");
            loop {
                self.current = with_suffix(&self.path, &format!("-{stamp}-{:06}", self.serial));
                self.serial = (self.serial + 1) % 1_000_000;
                if !self.current.exists() {
                    break;
                }
            }
            if let Some(Err(error)) = self.rotation.keep.map(|keep| self.remove_all_but(keep.get() - 1)) {
                tracing::warn!("cannot remove old files from {}: {error}", shown(folder(&self.path)));
            }
        }
        self.files = vec![PcapFile::create(&self.current)?];
        self.first_time = None;
        Ok(())
    }

    /// Removes this sink's rotated files, with their companions of other link types, but for the newest `keep`.
    fn remove_all_but(&self, keep: usize) -> io::Result<()> {
        let stem = self.path.file_stem().unwrap_or_default().as_encoded_bytes();
        let fits = |(byte, shape): (&u8, &u8)| byte == shape || (*shape == b'0' && byte.is_ascii_digit());
        let mut files = Vec::new();
        for entry in fs::read_dir(folder(&self.path))? {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            let stamp = name.as_encoded_bytes().strip_prefix(stem).and_then(|rest| rest.get(..STAMP_SHAPE.len()));
            let is_ours =
                |stamp: &&[u8]| stamp.iter().zip(STAMP_SHAPE).all(fits) && path.extension() == self.path.extension();
            files.extend(stamp.filter(is_ours).map(|stamp| (stamp.to_vec(), path)));
        }
        files.sort();
        files.chunk_by(|a, b| a.0 == b.0).rev().skip(keep).flatten().try_for_each(|(_, path)| fs::remove_file(path))
    }

    fn is_due(&self, frame: &Frame<'_>) -> bool {
        let Some(first_time) = self.first_time else { return false };
        let too_big = |size: ByteSize| self.files.iter().any(|file| file.size_with(frame) > size.as_u64());
        self.rotation.size.is_some_and(too_big)
            || self.rotation.interval.is_some_and(|span| frame.time - first_time >= span)
    }

    fn write(&mut self, frame: &Frame<'_>) -> Result<()> {
        if self.is_due(frame) {
            self.flush()?;
            self.start_file()?;
        }
        self.first_time.get_or_insert(frame.time);
        let index = match self.files.iter().position(|file| file.takes(frame.link)) {
            Some(index) => index,
            None if self.files.len() == MAX_LINK_TYPES => {
                self.stats.dropped[DropReason::LinkType] += 1;
                return Ok(());
            }
            None => {
                let path = with_suffix(&self.current, &format!(".link{}", frame.link.0));
                tracing::warn!(
                    "a pcap file holds one link type, so link type {} goes to {}",
                    frame.link.0,
                    shown(&path)
                );
                self.files.push(PcapFile::create(&path)?);
                self.files.len() - 1
            }
        };
        self.files[index].push(frame, &mut self.stats)
    }
}

impl Sink for PcapSink {
    fn send(&mut self, burst: &Burst) -> Result<()> {
        for (index, packet) in burst.iter().enumerate() {
            self.write(&packet.frame)
                .inspect_err(|_| self.stats.dropped[DropReason::Failed] += (burst.len() - index) as u64)?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let results: Vec<_> = self.files.iter_mut().map(|file| file.flush(&mut self.stats)).collect();
        results.into_iter().collect()
    }

    fn finish(&mut self) -> Result<()> {
        // A file without packets must still be a capture.
        self.files.iter_mut().for_each(|file| file.start(LinkType::ETHERNET));
        self.flush()
    }

    fn stats(&self) -> SinkStats {
        self.stats
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Puts `suffix` before the extension.
fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(suffix);
    if let Some(extension) = path.extension() {
        name.extend([".".as_ref(), extension]);
    }
    path.with_file_name(name)
}

#[cfg(test)]
mod tests {
    use weir_packet::Packet;

    use super::*;
    use crate::{FileSource, Read, Source, Stop};

    fn write(path: &Path, rotation: Rotation, frames: &[Frame<'_>]) -> (Result<()>, SinkStats) {
        let (mut sink, mut burst) = (PcapSink::create(path, rotation).unwrap(), Burst::default());
        frames.iter().for_each(|frame| burst.push(&Packet::decode(*frame)));
        (sink.send(&burst).and(sink.finish()), sink.stats())
    }

    fn assert_holds(path: &Path, mut expected: &[Frame<'_>]) {
        let mut source = FileSource::open(&[path], None, &Stop::default()).unwrap();
        while let Read::Frames(frames) = source.read(Duration::MAX).unwrap() {
            assert!(frames == expected.split_off(..frames.len()).unwrap());
        }
        assert!(expected.is_empty());
    }

    fn frames(count: u64) -> Vec<Frame<'static>> {
        (0..count).map(|n| Frame { wire_len: 2000, ..Frame::ethernet(&[7; 984], Time::new(n, 1000)) }).collect()
    }

    #[test]
    fn microseconds_are_converted_when_a_time_needs_nanoseconds() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut frames) = (folder.path().join("new/sensor-0.pcap"), frames(400));
        for (last, magic) in [(Time::new(500, 0), 0xd4), (Time::new(500, 1), 0x4d)] {
            frames[399].time = last;
            assert_eq!(write(&path, Rotation::default(), &frames).1.packets, 400);
            assert_eq!(fs::read(&path).unwrap()[0], magic);
            assert_holds(&path, &frames);
        }
    }

    #[test]
    fn each_link_type_gets_a_file_and_no_packets_make_an_empty_capture() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut frames) = (folder.path().join("sensor-0.pcap"), frames(3));
        frames[1].link = LinkType::LINUX_SLL;
        write(&path, Rotation::default(), &frames).0.unwrap();
        assert_holds(&path, &[frames[0], frames[2]]);
        assert_holds(&folder.path().join("sensor-0.link113.pcap"), &[frames[1]]);
        write(&path, Rotation::default(), &[]).0.unwrap();
        assert_holds(&path, &[]);
    }

    #[test]
    fn files_rotate_by_size_or_time_and_old_ones_go() {
        let by_size = Rotation { size: Some(ByteSize::b(10_024)), ..Rotation::default() };
        let by_time = Rotation { interval: Some(Duration::from_secs(10)), keep: 2.try_into().ok(), size: None };
        for (rotation, files, first_kept) in [(by_size, 4, 0), (by_time, 2, 20)] {
            let (folder, frames) = (tempfile::tempdir().unwrap(), frames(35));
            write(&folder.path().join("sensor-0.pcap"), rotation, &frames).0.unwrap();
            assert_eq!(fs::read_dir(&folder).unwrap().count(), files);
            assert_holds(folder.path(), &frames[first_kept..]);
        }
    }

    #[test]
    fn a_full_disk_is_an_error_and_every_packet_is_counted() {
        let (result, stats) = write(Path::new("/dev/full"), Rotation::default(), &frames(400));
        assert!(result.unwrap_err().to_string().starts_with("cannot write to /dev/full: No space left"));
        assert_eq!((stats.packets, stats.queued, stats.dropped[DropReason::Failed]), (0, 0, 400));
    }
}
