//! The captures and folders of captures that wait to be read.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};

const MAX_WAITING: usize = 65_536;
/// How often a watched folder is looked at, and how long a file in it must have been left alone.
const WATCH_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Capture {
    path: PathBuf,
    log_dir: PathBuf,
    is_watched: bool,
    is_deleted: bool,
    pub(super) is_recursive: bool,
    /// When its folder was last looked at.
    looked: Option<Instant>,
    /// The files that were changed up to this time have been read.
    read_until: Option<SystemTime>,
}

impl Capture {
    pub(crate) fn new(path: PathBuf, log_dir: PathBuf, is_watched: bool, is_deleted: bool) -> Capture {
        Capture {
            is_watched: is_watched && path.is_dir(),
            path,
            log_dir,
            is_deleted,
            is_recursive: false,
            looked: None,
            read_until: None,
        }
    }

    /// Its files that are due, oldest first.
    fn take_files(&mut self) -> Result<Vec<PathBuf>> {
        self.looked = Some(Instant::now());
        if !self.path.is_dir() {
            return Ok(vec![self.path.clone()]);
        }
        let (mut folders, mut files) = (vec![self.path.clone()], Vec::new());
        while let Some(folder) = folders.pop() {
            for entry in folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?.flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.extend(self.is_recursive.then(|| entry.path()));
                } else if let Ok(changed) = entry.path().metadata().and_then(|file| file.modified()) {
                    files.push((changed, entry.path()));
                }
            }
        }
        files.retain(|file| {
            Some(file.0) > self.read_until
                && (!self.is_watched || file.0.elapsed().is_ok_and(|age| age >= WATCH_INTERVAL))
        });
        files.sort();
        self.read_until = files.last().map(|file| file.0).or(self.read_until);
        Ok(files.into_iter().map(|file| file.1).collect())
    }
}

#[derive(Default)]
pub(crate) struct Captures {
    queue: VecDeque<Capture>,
    /// The files of the first one that are being read.
    reading: Option<Vec<PathBuf>>,
    last_processed: Option<SystemTime>,
}

impl Captures {
    pub(crate) fn add(&mut self, capture: Capture) -> Result<()> {
        ensure!(self.queue.len() < MAX_WAITING, "{MAX_WAITING} captures are waiting already");
        self.queue.push_back(capture);
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(crate) fn current(&self) -> Option<&Path> {
        self.queue.front().filter(|first| first.looked.is_some()).map(|first| &*first.path)
    }

    pub(crate) fn waiting(&self) -> impl Iterator<Item = &Path> {
        self.queue.iter().filter(|it| it.looked.is_none()).map(|it| &*it.path)
    }

    pub(crate) fn last_processed_millis(&self) -> u64 {
        self.last_processed
            .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok())
            .map_or(0, |time| time.as_millis() as u64)
    }

    /// The next files to read, and the folder for their logs.
    pub(super) fn begin(&mut self) -> Result<Option<(Vec<PathBuf>, PathBuf)>> {
        let Some(first) =
            self.queue.front_mut().filter(|first| first.looked.is_none_or(|at| at.elapsed() >= WATCH_INTERVAL))
        else {
            return Ok(None);
        };
        let (files, log_dir) = (first.take_files().inspect_err(|_| first.is_watched = false)?, first.log_dir.clone());
        if files.is_empty() {
            self.end(true);
            return Ok(None);
        }
        self.reading = Some(files.clone());
        Ok(Some((files, log_dir)))
    }

    /// Notes that those files are done with. Only what was read to its end is deleted.
    pub(super) fn end(&mut self, is_whole: bool) {
        let is_deleted = is_whole && self.queue.front().is_some_and(|first| first.is_deleted);
        for file in self.reading.take().into_iter().flatten() {
            self.last_processed = file.metadata().and_then(|file| file.modified()).ok().or(self.last_processed);
            if is_deleted && let Err(error) = std::fs::remove_file(&file) {
                tracing::warn!("cannot delete {}: {error}", file.display());
            }
        }
        if self.queue.front().is_some_and(|first| !first.is_watched) {
            self.queue.pop_front();
        }
    }

    pub(super) fn clear(&mut self) {
        self.queue.clear();
    }
}
