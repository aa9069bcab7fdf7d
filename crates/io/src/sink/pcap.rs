//! The sink that writes capture files.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::{AccessFlags, faccessat};
use weir_packet::{Burst, Frame, LinkType, Time};

use super::kind::{OpenRequest, SinkAddress, SinkKind};
use super::pcap_file::{Displaced, PcapFile};
use super::pcap_names::{self, folder};
use super::settings::Rotation;
use super::traits::{DropReason, Sink, SinkStats};
use crate::error::{Context, Result, shown};

pub(super) const KIND: SinkKind = SinkKind {
    parse: |folder, index| Ok(pcap_names::sensor_file(folder, index).into()),
    keys: &["rotate"],
    files_at_risk: pcap_names::files_at_risk,
    stale_files: pcap_names::stale_files,
    ..SinkKind::new("pcap", SinkAddress::File, "DIR/sensor-0.pcap and on, -n of them", open)
};

/// Bounds the files that a capture can make us open.
const MAX_LINK_TYPES: usize = 64;
/// How long the loss of a file shows in the health of the run: long enough for a probe every few seconds to see it.
const LOSS_SHOWN_FOR: Duration = Duration::from_secs(10);

fn open(request: &OpenRequest<'_>) -> Result<Box<dyn Sink>> {
    let sink = PcapSink::prepare(request.spec.path(), request.settings.rotate)?;
    Ok(Box::new(PcapSink { keeps_files: request.keeps_files, recreates_files: request.recreates_files, ..sink }))
}

/// Writes packets with their original bytes, lengths and timestamps.
///
/// A pcap file holds one link type. The first goes to the sink's path, such as `sensor-0.pcap`, and any other to a
/// file beside it, such as `sensor-0.link113.pcap`. With rotation, names carry the time of day at which the file
/// was started and a serial number, as in `sensor-0-20250131T120000Z-000000.pcap`, and nothing is overwritten.
pub struct PcapSink {
    path: PathBuf,
    rotation: Rotation,
    keeps_files: bool,
    recreates_files: bool,
    /// Empty until the first is created, and while that fails.
    files: Vec<PcapFile>,
    /// The time of the first packet in the current files.
    first_time: Option<Time>,
    serial: u32,
    /// The last `send` or `flush` failed, so the next `flush` has to prove that there is room.
    has_failed: bool,
    lost_files: u64,
    latest_loss: Option<(Instant, String)>,
    stats: SinkStats,
}

impl PcapSink {
    /// Creates the first file, and its folder if need be.
    pub fn create(path: impl AsRef<Path>, rotation: Rotation) -> Result<Self> {
        let mut sink = Self::prepare(path.as_ref(), rotation)?;
        sink.start_file()?;
        Ok(sink)
    }

    /// Makes the folder and checks that the first file could be created, but touches no file.
    fn prepare(path: &Path, rotation: Rotation) -> Result<Self> {
        make_folder(path)?;
        let written = if path.exists() && !rotation.is_on() { path } else { folder(path) };
        let allowed = match path.is_dir() {
            true => Err(nix::Error::EISDIR),
            false => faccessat(AT_FDCWD, written, AccessFlags::W_OK, AtFlags::AT_EACCESS),
        };
        allowed.context(format_args!("cannot create {}", shown(path)))?;
        Ok(Self {
            path: path.into(),
            rotation,
            keeps_files: false,
            recreates_files: false,
            files: Vec::new(),
            first_time: None,
            serial: 0,
            has_failed: false,
            lost_files: 0,
            latest_loss: None,
            stats: SinkStats::default(),
        })
    }

    /// Closes the current files, which must have been flushed, and creates the next.
    fn start_file(&mut self) -> Result<()> {
        self.files.clear();
        self.first_time = None;
        make_folder(&self.path)?;
        let path = if self.rotation.is_on() { self.rotate() } else { self.path.clone() };
        self.add_file(&path)
    }

    /// Removes the rotated files that are no longer to be kept, and names the next.
    fn rotate(&mut self) -> PathBuf {
        if let Some(keep) = self.rotation.keep {
            let mut old = pcap_names::rotations(&self.path).into_iter().rev().skip(keep.get() - 1).flatten();
            if let Err(error) = old.try_for_each(fs::remove_file) {
                tracing::warn!("cannot remove old files from {}: {error}", shown(folder(&self.path)));
            }
        }
        loop {
            let path = pcap_names::rotated_file(&self.path, self.serial);
            self.serial = (self.serial + 1) % 1_000_000;
            if !path.exists() {
                return path;
            }
        }
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        if self.keeps_files {
            pcap_names::move_aside(path)?;
        }
        self.files.push(PcapFile::create(path)?);
        Ok(())
    }

    fn is_due(&self, frame: &Frame<'_>) -> bool {
        let Some(first_time) = self.first_time else { return self.files.is_empty() };
        let too_big = |size: ByteSize| self.files.iter().any(|file| file.size_with(frame) > size.as_u64());
        self.rotation.size.is_some_and(too_big)
            || self.rotation.interval.is_some_and(|span| frame.time - first_time >= span)
    }

    fn write(&mut self, frame: &Frame<'_>) -> Result<()> {
        if self.is_due(frame) {
            self.write_buffers(Ok(()))?;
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
                let (link, path) = (frame.link.0, pcap_names::link_file(self.files[0].path(), frame.link));
                tracing::warn!("a pcap file holds one link type, so link type {link} goes to {}", shown(&path));
                self.add_file(&path)?;
                self.files.len() - 1
            }
        };
        self.files[index].push(frame, &mut self.stats)
    }

    /// Leaves every buffer empty. Their packets are dropped unless the files are `usable`.
    fn write_buffers(&mut self, usable: Result<()>) -> Result<()> {
        if usable.is_err() {
            for file in &mut self.files {
                file.drop_buffer(&mut self.stats);
            }
            return usable;
        }
        let results: Vec<_> = self.files.iter_mut().map(|file| file.flush(&mut self.stats)).collect();
        results.into_iter().collect()
    }

    /// Makes sure that what is written next can be found under the files' names.
    fn check_files(&mut self) -> Result<()> {
        if self.files.is_empty() {
            self.start_file()?;
        }
        for file in &mut self.files {
            let Some(displaced) = file.displaced() else { continue };
            let name = shown(file.path());
            match (displaced, self.recreates_files) {
                // It still gets every packet, under its new name.
                (Displaced::Moved, false) => continue,
                (_, false) => {
                    let cause = io::Error::other(format!("it was {displaced} during the run"));
                    return Err(cause).context(format_args!("cannot write to {name}"));
                }
                (_, true) => {}
            }
            make_folder(file.path())?;
            pcap_names::move_aside(file.path())?;
            file.recreate()?;
            if displaced != Displaced::Moved {
                let loss = format!("{name} was {displaced}, and the packets recorded in it are gone");
                tracing::error!("{loss}");
                self.lost_files += 1;
                self.latest_loss = Some((Instant::now(), loss));
            }
            tracing::info!("recording to a new {name}");
        }
        if self.has_failed { self.files.iter_mut().try_for_each(PcapFile::prove_room) } else { Ok(()) }
    }
}

fn make_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(folder(path)).context(format_args!("cannot create {}", shown(folder(path))))
}

impl Sink for PcapSink {
    fn send(&mut self, burst: &Burst) -> Result<()> {
        for (index, packet) in burst.iter().enumerate() {
            if let Err(error) = self.write(&packet.frame) {
                self.stats.dropped[DropReason::Failed] += (burst.len() - index) as u64;
                self.has_failed = true;
                return Err(error);
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let usable = self.check_files();
        let result = self.write_buffers(usable);
        self.has_failed = result.is_err();
        result
    }

    fn finish(&mut self) -> Result<()> {
        self.flush()?;
        // A file without packets must still be a capture.
        for file in &mut self.files {
            file.start(LinkType::ETHERNET);
        }
        self.write_buffers(Ok(()))
    }

    fn stats(&self) -> SinkStats {
        self.stats
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        vec![("pcap_file_lost", self.lost_files)]
    }

    fn problem(&self) -> Option<String> {
        self.latest_loss.as_ref().filter(|(at, _)| at.elapsed() < LOSS_SHOWN_FOR).map(|(_, loss)| loss.clone())
    }
}

#[cfg(test)]
mod tests {
    use weir_packet::Packet;

    use super::*;
    use crate::{FileSource, Read, Source, Stop};

    fn write(path: &Path, rotation: Rotation, frames: &[Frame<'_>]) -> (Result<()>, SinkStats) {
        let (mut sink, mut burst) = (PcapSink::create(path, rotation).unwrap(), Burst::default());
        for frame in frames {
            burst.push(&Packet::decode(*frame));
        }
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
        let folder = weir_testkit::scratch();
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
        let folder = weir_testkit::scratch();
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
            let (folder, frames) = (weir_testkit::scratch(), frames(35));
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
