//! Capture files.

mod compression;
mod format;
mod input;
mod listing;
mod pcap;
mod pcapng;
mod reader;
mod record;
mod reread;
#[cfg(test)]
mod tests;
mod zstd;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use weir_packet::Chunk;

use self::input::Input;
use self::listing::Entry;
use self::reader::{Filled, Reader};
use self::reread::Rereads;
use super::{Batch, Read, Selector, Source, SourceStats};
use crate::error::{Error, Result, shown};
use crate::stop::{STOP_INTERVAL, Stop};

/// Reads pcap and pcapng captures one after another, in constant memory. They may be compressed with gzip or zstd.
///
/// A capture that is cut off yields the frames before the cut and a warning. One that is damaged yields the frames
/// before the damage and an error.
pub struct FileSource {
    waiting: VecDeque<Entry>,
    reader: Option<Reader>,
    /// Whether the file being read was found in a folder, where other files may lie too.
    in_folder: bool,
    batch: Batch,
    selector: Selector,
    progress: Progress,
    rereads: Rereads,
    stop: Stop,
}

/// How far a [`FileSource`] has come, in bytes as they are stored. Clones follow the same source from any thread.
#[derive(Clone, Debug)]
pub struct Progress {
    done: Arc<AtomicU64>,
    total: Option<u64>,
}

impl Progress {
    /// Bytes read so far.
    pub fn done(&self) -> u64 {
        self.done.load(Ordering::Relaxed)
    }

    /// Bytes in all, unless one of the inputs is a pipe.
    pub fn total(&self) -> Option<u64> {
        self.total
    }
}

impl FileSource {
    /// Opens files, folders, pipes and `-` for standard input, to be read in the order given.
    ///
    /// A folder is read with its subfolders, in order of name with numbers by value, and files in it that are not
    /// captures are skipped with a warning. A path that is missing or plainly no capture fails here, not in its turn.
    pub fn open(paths: &[impl AsRef<Path>], bpf: Option<&str>, stop: &Stop) -> Result<Self> {
        let selector = Selector::new(bpf)?;
        let waiting = listing::list(paths)?;
        let total = waiting.iter().map(|entry| entry.size).sum();
        Ok(Self {
            waiting: waiting.into(),
            reader: None,
            in_folder: false,
            batch: Batch::default(),
            selector,
            progress: Progress { done: Arc::default(), total },
            rereads: Rereads::default(),
            stop: stop.clone(),
        })
    }

    /// Reads one capture from memory, or from anything else.
    pub fn from_reader(name: &str, capture: impl std::io::Read + Send + 'static) -> Result<Self> {
        let mut source = Self::open(&[] as &[&Path], None, &Stop::default())?;
        source.progress.total = None;
        let input = Input::stream(move || Ok(capture), source.progress.done.clone());
        source.reader = Some(Reader::new(name.into(), input, &source.rereads)?);
        Ok(source)
    }

    /// A handle for a progress bar.
    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    /// Moves on until a reader holds a whole record, the input stalls, or there is no more.
    fn advance(&mut self, timeout: Duration) -> Result<Filled> {
        while !self.stop.is_requested() {
            if let Some(reader) = &mut self.reader {
                match reader.fill(timeout.min(STOP_INTERVAL)) {
                    Ok(Filled::Ended) => {}
                    Err(error @ Error::NotCapture(_)) if self.in_folder => tracing::warn!("{error}; skipped"),
                    other => return other,
                }
            }
            self.reader = None;
            let Some(entry) = self.waiting.pop_front() else { break };
            self.in_folder = entry.in_folder;
            let name = if entry.is_stdin() { "standard input".into() } else { shown(&entry.path) };
            self.reader = Some(Reader::new(name, Input::open(entry, self.progress.done.clone()), &self.rereads)?);
        }
        Ok(Filled::Ended)
    }
}

impl Source for FileSource {
    fn read(&mut self, timeout: Duration) -> Result<Read<'_>> {
        Ok(self.read_shared(timeout)?.0)
    }

    fn read_shared(&mut self, timeout: Duration) -> Result<(Read<'_>, Option<&Arc<Chunk>>)> {
        match (self.advance(timeout)?, &mut self.reader) {
            (Filled::Ready, Some(reader)) => {
                let frames = self.batch.start();
                let chunk = reader.parse(frames)?;
                Ok((self.selector.apply(frames), Some(chunk)))
            }
            (Filled::Stalled, _) => Ok((Read::Idle, None)),
            _ => Ok((Read::End, None)),
        }
    }

    fn check_rereads(&mut self) -> Result<()> {
        self.rereads.check()
    }

    fn stats(&mut self) -> SourceStats {
        SourceStats { bpf_filtered: self.selector.refused, ..SourceStats::default() }
    }

    fn is_live(&self) -> bool {
        false
    }
}
