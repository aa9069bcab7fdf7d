//! The folder of evidence: capture files under a cap, of which the oldest make way.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use weir_io::PcapFormat;
use weir_io::health::{Alarm, Condition};
use weir_packet::Frame;
use weir_sensor::EvidenceStore;

use super::disk::{DiskThread, MAX_WAITING, size_on_disk};
use crate::config::EvidenceConfig;
use crate::error::{Error, Result};
use crate::threads::lock;

/// Traffic can hold secrets, so other users may not read it.
const FILE_MODE: u32 = 0o640;

pub(crate) struct Evidence {
    config: EvidenceConfig,
    root: PathBuf,
    is_live: bool,
    index: Mutex<Index>,
    disk: DiskThread<Task>,
    writing: Arc<Writing>,
}

/// The files as they will be once the disk has caught up.
#[derive(Default)]
struct Index {
    files: HashMap<Arc<str>, File>,
    oldest_first: VecDeque<Arc<str>>,
    used: u64,
    /// The file that flows share now.
    shared: Option<Arc<str>>,
    /// Those that have made way, and have yet to be removed from the disk.
    retired: Vec<Arc<str>>,
    begun: u64,
    removed: u64,
    refused: u64,
}

struct File {
    length: u64,
    /// A file of an earlier run has none, and is not added to.
    format: Option<PcapFormat>,
}

struct Task {
    retired: Vec<Arc<str>>,
    path: Arc<str>,
    is_new: bool,
    bytes: Vec<u8>,
}

/// What the disk's thread shares with the others.
struct Writing {
    waiting: AtomicU64,
    failed: AtomicU64,
    alarm: Alarm,
}

impl Evidence {
    pub(super) fn open(config: &EvidenceConfig, is_live: bool) -> Result<Option<Self>> {
        let Some(dir) = &config.dir else { return Ok(None) };
        let cannot = |error| Error::Failed(format!("cannot use {} for evidence: {error}", dir.display()));
        let root = fs::create_dir_all(dir).and_then(|()| std::path::absolute(dir)).map_err(cannot)?;
        if root.to_str().is_none() {
            return Err(cannot(io::Error::other("its path is not UTF-8, so no alert could name it")));
        }
        let own = |entry: fs::DirEntry| {
            let facts = entry
                .metadata()
                .ok()
                .filter(|facts| facts.is_file() && is_own_name(config, &entry.file_name().to_string_lossy()))?;
            Some((facts.modified().ok(), Arc::from(entry.path().to_str()?), facts.len()))
        };
        let mut earlier = Vec::from_iter(fs::read_dir(&root).map_err(cannot)?.flatten().filter_map(own));
        earlier.sort();
        let mut index = Index::default();
        for (_, path, length) in earlier {
            index.add(path, File { length, format: None });
        }
        let alarm = Alarm::new(Condition::EvidenceFailing, root.display().to_string());
        let writing = Arc::new(Writing { waiting: 0.into(), failed: 0.into(), alarm });
        Ok(Some(Self {
            config: config.clone(),
            root,
            is_live,
            index: index.into(),
            disk: DiskThread::new(is_live),
            writing,
        }))
    }

    pub(super) fn counters(&self) -> [(&'static str, u64); 4] {
        let index = lock(&self.index);
        [
            ("evidence_files", index.begun),
            ("evidence_bytes", index.used),
            ("evidence_files_removed", index.removed),
            ("evidence_writes_dropped", index.refused + self.writing.failed.load(Relaxed)),
        ]
    }

    /// Waits until every file is written.
    pub(crate) fn finish(&self) {
        self.disk.finish();
    }

    /// The path of a new file that begins with `first`. No part of it comes from the traffic but numbers.
    fn new_path(&self, index: &Index, flow_id: u64, first: &Frame<'_>) -> Arc<str> {
        let path = |seconds: u64| {
            let name = self
                .config
                .log
                .as_ref()
                .map_or_else(|| format!("{seconds}-{flow_id}.pcap"), |log| format!("{log}.{seconds}"));
            Arc::<str>::from(self.root.join(name).to_string_lossy())
        };
        // A flow's file of an earlier run is replaced, since this run has the same packets.
        let is_free = |path: &Arc<str>| {
            index.files.get(path).is_none_or(|file| file.format.is_none() && self.config.log.is_none())
        };
        (first.time.as_secs()..).map(path).find(is_free).expect("the files are fewer than the numbers")
    }
}

/// Whether Weir would give a file this name. No other file is counted or removed.
fn is_own_name(config: &EvidenceConfig, name: &str) -> bool {
    let is_number = |text: &str| text.parse::<u64>().is_ok();
    match &config.log {
        Some(log) => name.strip_prefix(log).and_then(|rest| rest.strip_prefix('.')).is_some_and(is_number),
        None => name
            .strip_suffix(".pcap")
            .and_then(|stem| stem.split_once('-'))
            .is_some_and(|(time, id)| is_number(time) && is_number(id)),
    }
}

impl Index {
    fn add(&mut self, path: Arc<str>, file: File) {
        self.used += size_on_disk(file.length);
        if let Some(replaced) = self.files.insert(path.clone(), file) {
            self.used -= size_on_disk(replaced.length);
        } else {
            self.oldest_first.push_back(path);
        }
    }

    /// Retires the oldest files but `kept`, until so many `bytes` and `files` more fit. False if they cannot.
    fn make_room(&mut self, config: &EvidenceConfig, kept: &str, bytes: u64, files: usize) -> bool {
        let own = self.files.get(kept).map_or(0, |file| size_on_disk(file.length));
        while own + bytes <= config.max.0
            && (self.used + bytes > config.max.0 || self.files.len() + files > config.max_files)
        {
            let oldest = self.oldest_first.iter().position(|path| **path != *kept);
            let Some(path) = oldest.and_then(|at| self.oldest_first.remove(at)) else { break };
            self.used -= self.files.remove(&path).map_or(0, |file| size_on_disk(file.length));
            self.removed += 1;
            self.retired.push(path);
        }
        self.used + bytes <= config.max.0
    }
}

impl EvidenceStore for Evidence {
    fn store(&self, flow_id: u64, file: Option<&str>, frames: &[Frame<'_>]) -> Option<Arc<str>> {
        let index = &mut *lock(&self.index);
        let open = |path: &str| {
            index.files.get_key_value(path).and_then(|(path, file)| Some((path.clone(), file.format?, file.length)))
        };
        let limit = self.config.log_size.min(self.config.max).0;
        let size = frames.iter().map(PcapFormat::record_len).sum::<u64>();
        let fits = |(_, format, length): &(_, PcapFormat, u64)| {
            frames.first().is_none_or(|first| format.takes(first) && length + size <= limit)
        };
        let known = match file {
            _ if self.config.log.is_some() => index.shared.as_deref().and_then(open).filter(fits),
            Some(path) => Some(open(path)?),
            None => None,
        };
        let Some(first) = frames.first() else { return known.map(|known| known.0) };
        let is_new = known.is_none();
        let (path, format, before) =
            known.unwrap_or_else(|| (self.new_path(index, flow_id, first), PcapFormat::of(frames), 0));
        let mut bytes = if is_new { format.header() } else { Vec::new() };
        for frame in frames {
            index.refused += u64::from(!format.takes(frame));
            format.push(&mut bytes, frame);
        }
        let (length, added) = (before + bytes.len() as u64, bytes.len() as u64);
        let growth = size_on_disk(length) - if is_new { 0 } else { size_on_disk(before) };
        let has_room = (!self.is_live || self.writing.waiting.load(Relaxed) <= MAX_WAITING)
            && index.make_room(&self.config, &path, growth, is_new.into());
        self.writing.waiting.fetch_add(added, Relaxed);
        let task = Task { retired: index.retired.clone(), path: path.clone(), is_new, bytes };
        let worker = || {
            let writing = self.writing.clone();
            move |task| writing.handle(task)
        };
        if !(has_room && self.disk.send(task, worker)) {
            self.writing.waiting.fetch_sub(added, Relaxed);
            index.refused += 1;
            return None;
        }
        index.retired.clear();
        index.begun += u64::from(is_new);
        index.add(path.clone(), File { length, format: Some(format) });
        index.shared = Some(path.clone());
        Some(path)
    }
}

impl Writing {
    fn handle(&self, Task { retired, path, is_new, bytes }: Task) {
        for path in retired {
            let _gone = fs::remove_file(&*path);
        }
        match append(Path::new(&*path), is_new, &bytes) {
            Ok(()) => self.alarm.clear(),
            // The file's owner has taken it away.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !is_new => _ = self.failed.fetch_add(1, Relaxed),
            Err(error) => {
                self.failed.fetch_add(1, Relaxed);
                self.alarm.raise(format_args!("cannot write the evidence file {path}: {error}"));
            }
        }
        self.waiting.fetch_sub(bytes.len() as u64, Relaxed);
    }
}

/// Adds whole records to a file, or none.
fn append(path: &Path, is_new: bool, bytes: &[u8]) -> io::Result<()> {
    if is_new {
        let _absent = fs::remove_file(path);
    }
    let mut file = OpenOptions::new().append(true).create_new(is_new).mode(FILE_MODE).open(path)?;
    let length = file.metadata()?.len();
    file.write_all(bytes).inspect_err(|_| _ = if is_new { fs::remove_file(path) } else { file.set_len(length) })
}
