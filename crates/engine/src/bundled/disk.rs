//! A thread that does a folder's work on the disk, so that no sensor waits for it.

use std::sync::{Mutex, mpsc};
use std::thread::JoinHandle;

use crate::threads::lock;

/// On a live link, nothing more is stored while this much waits for the disk.
pub(super) const MAX_WAITING: u64 = 64 << 20;
/// What a file takes on the disk at least.
const BLOCK: u64 = 4096;

pub(super) fn size_on_disk(length: u64) -> u64 {
    length.max(1).next_multiple_of(BLOCK)
}

/// It starts with its first task, so that it has no privilege that the other threads have given up.
pub(super) struct DiskThread<T> {
    is_live: bool,
    running: Mutex<Option<(mpsc::SyncSender<T>, JoinHandle<()>)>>,
}

impl<T: Send + 'static> DiskThread<T> {
    pub(super) fn new(is_live: bool) -> Self {
        Self { is_live, running: Mutex::default() }
    }

    /// Queues a task, for what `worker` makes if the thread has yet to start. Live, a full queue refuses it.
    pub(super) fn send<W: FnMut(T) + Send + 'static>(&self, task: T, worker: impl FnOnce() -> W) -> bool {
        let mut running = lock(&self.running);
        if running.is_none() {
            let ((sender, tasks), work) = (mpsc::sync_channel(if self.is_live { 4096 } else { 16 }), worker());
            let thread =
                std::thread::Builder::new().name("weir-store".into()).spawn(move || tasks.into_iter().for_each(work));
            *running = thread.ok().map(|thread| (sender, thread));
        }
        running.as_ref().is_some_and(
            |(tasks, _)| if self.is_live { tasks.try_send(task).is_ok() } else { tasks.send(task).is_ok() },
        )
    }

    /// Waits until every task is done.
    pub(super) fn finish(&self) {
        if let Some((tasks, thread)) = lock(&self.running).take() {
            drop(tasks);
            _ = thread.join();
        }
    }
}
