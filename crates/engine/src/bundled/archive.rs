//! A folder of stored files, under a cap, which a thread of its own writes.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::disk::{DiskThread, MAX_WAITING, size_on_disk};
use crate::error::{Error, Result};

pub(crate) struct Folder {
    cap: u64,
    is_live: bool,
    accounts: Arc<Accounts>,
    disk: DiskThread<(String, Vec<u8>)>,
}

#[derive(Default)]
struct Accounts {
    root: PathBuf,
    used: AtomicU64,
    waiting: AtomicU64,
    failed: AtomicU64,
}

/// What the files in a folder take, and those in the folders directly inside it.
fn measure(folder: &Path, depth: u8) -> u64 {
    let entries = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)));
    entries
        .map(|(path, facts)| {
            if !facts.is_dir() {
                size_on_disk(facts.len())
            } else if depth > 0 {
                measure(&path, depth - 1)
            } else {
                0
            }
        })
        .sum()
}

impl Folder {
    pub(super) fn open(root: &Path, cap: u64, is_live: bool) -> Result<Arc<Folder>> {
        fs::create_dir_all(root.join("tmp"))
            .map_err(|error| Error::Failed(format!("cannot make {}: {error}", root.display())))?;
        let accounts = Accounts { root: root.into(), used: measure(root, 1).into(), ..Accounts::default() };
        Ok(Arc::new(Folder { cap, is_live, accounts: Arc::new(accounts), disk: DiskThread::new(is_live) }))
    }

    /// How many files the disk has refused.
    pub(super) fn failed(&self) -> u64 {
        self.accounts.failed.load(Relaxed)
    }

    /// Waits until every file is written.
    pub(crate) fn finish(&self) {
        self.disk.finish();
    }

    /// Counts the folder again, since its owner may have made room.
    pub(super) fn remeasure_if_full(&self) {
        if self.accounts.used.load(Relaxed) + MAX_WAITING.min(self.cap / 8) >= self.cap {
            self.send(String::new(), Vec::new());
        }
    }

    fn send(&self, path: String, content: Vec<u8>) -> bool {
        self.disk.send((path, content), || {
            let accounts = self.accounts.clone();
            move |(path, content): (String, Vec<u8>)| accounts.handle(&path, &content)
        })
    }
}

impl weir_sensor::Archive for Folder {
    fn keep(&self, path: String, content: &[u8]) -> bool {
        let (Accounts { used, waiting, .. }, size) = (&*self.accounts, size_on_disk(content.len() as u64));
        let has_room = used.load(Relaxed) + waiting.fetch_add(size, Relaxed) + size <= self.cap
            && (!self.is_live || waiting.load(Relaxed) <= MAX_WAITING + size);
        let is_kept = has_room && self.send(path, content.to_vec());
        if !is_kept {
            waiting.fetch_sub(size, Relaxed);
        }
        is_kept
    }
}

impl Accounts {
    /// Stores a file, or without a path measures the folder.
    fn handle(&self, path: &str, content: &[u8]) {
        if path.is_empty() {
            return self.used.store(measure(&self.root, 1), Relaxed);
        }
        let (path, size) = (self.root.join(path), size_on_disk(content.len() as u64));
        if !path.exists() {
            match self.write(&path, content) {
                Ok(()) => _ = self.used.fetch_add(size, Relaxed),
                Err(error) if self.failed.fetch_add(1, Relaxed) == 0 => {
                    tracing::warn!("cannot store {}: {error}", path.display())
                }
                Err(_) => {}
            }
        }
        self.waiting.fetch_sub(size, Relaxed);
    }

    /// A reader of the folder never sees half a file.
    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let unfinished = self.root.join(format!("tmp/file.{}", std::process::id()));
        for folder in [unfinished.parent(), path.parent()].into_iter().flatten() {
            fs::create_dir_all(folder)?;
        }
        fs::write(&unfinished, content)?;
        fs::rename(unfinished, path)
    }
}
