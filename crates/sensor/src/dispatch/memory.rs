//! The account that `flow.memory` limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

/// The memory that all the flows of one tracker hold. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct MemoryAccount(Arc<Balances>);

#[derive(Default)]
struct Balances {
    /// Streams, parsers and transactions, which workers charge.
    buffers: AtomicI64,
    /// The part of `buffers` that belongs to flows whose end is queued.
    ending: AtomicI64,
    /// What flows take by being tracked.
    entries: AtomicU64,
}

impl MemoryAccount {
    pub(crate) fn charge(&self, growth: i64) {
        self.0.buffers.fetch_add(growth, Relaxed);
    }

    /// Notes that the end of flows with this much memory has been queued or, if it is negative, has been run.
    pub(crate) fn add_ending(&self, bytes: i64) {
        if bytes != 0 {
            self.0.ending.fetch_add(bytes, Relaxed);
        }
    }

    pub(super) fn set_entries(&self, bytes: u64) {
        self.0.entries.store(bytes, Relaxed);
    }

    /// All that is held now.
    pub(crate) fn total(&self) -> u64 {
        self.0.buffers.load(Relaxed).max(0) as u64 + self.0.entries.load(Relaxed)
    }

    /// The buffers of the flows that go on.
    pub(super) fn lasting_buffers(&self) -> u64 {
        (self.0.buffers.load(Relaxed) - self.0.ending.load(Relaxed)).max(0) as u64
    }
}
