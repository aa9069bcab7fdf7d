//! The account that `flow.memory` limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

/// Queued jobs, queued events and unfinished datagrams together count for at most this fraction of the limit. Each has
/// a cap of its own, and one large burst or a stalled log must not leave the flows with nothing.
const BACKLOG_SHARE: u64 = 2;
/// The fraction of the limit that is for queued jobs, and for what flows gain while those are run.
const JOB_SHARE: u64 = 8;
/// The fraction of the limit that one job's flows may gain although the limit has been reached.
const SPARED_SHARE: u64 = 64;
/// The fraction of the limit that is kept for the newest flows.
const FRESH_SHARE: u64 = 4;
/// The fraction of the limit that unfinished datagrams may take.
const FRAGMENT_SHARE: u64 = 4;

/// The memory that the flows of one tracker hold, with the work that waits on either side of them. Clones share it.
#[derive(Clone)]
pub(crate) struct MemoryAccount(Arc<Balances>);

#[derive(Default)]
struct Balances {
    limit: u64,
    /// Streams, parsers and transactions, which workers charge.
    buffers: AtomicI64,
    /// The part of `buffers` that belongs to flows whose end is queued.
    ending: AtomicI64,
    /// What flows take by being tracked.
    entries: AtomicU64,
    /// Jobs that have not been run, with their bursts.
    jobs: AtomicU64,
    /// Unfinished datagrams, and events that no log has taken.
    waiting: AtomicU64,
}

impl MemoryAccount {
    pub(super) fn new(limit: u64) -> MemoryAccount {
        MemoryAccount(Arc::new(Balances { limit, ..Balances::default() }))
    }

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

    pub(super) fn set_waiting(&self, bytes: u64) {
        self.0.waiting.store(bytes, Relaxed);
    }

    /// Charges for the jobs of one round.
    pub(super) fn charge_jobs(&self, bytes: u64) -> JobCharge {
        self.0.jobs.fetch_add(bytes, Relaxed);
        JobCharge { account: self.clone(), bytes }
    }

    /// What the flows hold now.
    pub(super) fn held_by_flows(&self) -> u64 {
        self.0.buffers.load(Relaxed).max(0) as u64 + self.0.entries.load(Relaxed)
    }

    /// Whether a job whose flows have `gained` this much must trim some of them.
    ///
    /// A job can trim only its own flows. If it has gained little, the memory is with older flows whose end is yet to be
    /// run, and its own are likely to be fresh. They are then spared, unless the limit is passed by a margin.
    pub(crate) fn calls_for_trimming(&self, gained: u64) -> bool {
        let (limit, backlog) = (self.0.limit, self.0.jobs.load(Relaxed) + self.0.waiting.load(Relaxed));
        let margin = if gained < limit / SPARED_SHARE { limit / JOB_SHARE } else { 0 };
        self.held_by_flows() + backlog.min(limit / BACKLOG_SHARE) > limit.saturating_add(margin)
    }

    pub(super) fn has_room_for_jobs(&self) -> bool {
        self.0.jobs.load(Relaxed) <= self.0.limit / JOB_SHARE
    }

    /// What flows may hold when a round begins.
    pub(super) fn room_for_flows(&self) -> u64 {
        let limit = self.0.limit;
        limit - (limit / JOB_SHARE + self.0.waiting.load(Relaxed)).min(limit / BACKLOG_SHARE)
    }

    pub(super) fn room_for_fresh_flows(&self) -> u64 {
        self.0.limit / FRESH_SHARE
    }

    pub(super) fn room_for_fragments(&self) -> u64 {
        self.0.limit / FRAGMENT_SHARE
    }

    /// The buffers of the flows that go on.
    pub(super) fn lasting_buffers(&self) -> u64 {
        (self.0.buffers.load(Relaxed) - self.0.ending.load(Relaxed)).max(0) as u64
    }
}

/// The memory of a round's jobs, which is credited when this is dropped. They share a burst, so they share this too.
pub(super) struct JobCharge {
    account: MemoryAccount,
    bytes: u64,
}

impl Drop for JobCharge {
    fn drop(&mut self) {
        self.account.0.jobs.fetch_sub(self.bytes, Relaxed);
    }
}
