//! Where files and certificates go that are to be stored.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::evidence::Recorder;

/// A folder. It must not keep its caller waiting.
pub trait Archive: Send + Sync + std::panic::RefUnwindSafe {
    /// Takes `content` to be stored under a relative path that Weir has made of digests and numbers. Answers whether
    /// there is room for it.
    fn keep(&self, path: String, content: &[u8]) -> bool;
}

/// What is stored, and where.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Storage {
    /// For `filestore`.
    pub files: Option<Arc<dyn Archive>>,
    /// Whether every file is stored, whatever the rules say.
    pub all_files: bool,
    /// How much of each.
    pub file_limit: usize,
    /// Whether its `fileinfo` record is stored beside it.
    pub with_record: bool,
    /// For `tls.store`.
    pub certificates: Option<Arc<dyn Archive>>,
    /// For the packets behind alerts.
    pub recorder: Option<Arc<Recorder>>,
    count: Arc<AtomicU64>,
}

impl Storage {
    pub(crate) fn next_file_id(&self) -> u64 {
        self.count.fetch_add(1, Relaxed) + 1
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").field("all_files", &self.all_files).finish_non_exhaustive()
    }
}

/// Two are equal if they store nothing, or if one is a clone of the other.
impl PartialEq for Storage {
    fn eq(&self, other: &Storage) -> bool {
        Arc::ptr_eq(&self.count, &other.count)
            || [self, other].iter().all(|it| it.files.is_none() && it.certificates.is_none() && it.recorder.is_none())
    }
}
