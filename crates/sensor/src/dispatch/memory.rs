//! The account that `flow.memory` limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

// The shares are fractions of the limit.

/// The most that is set aside for anything but flows. Those things have caps of their own, and one large burst or a
/// stalled log must not leave the flows with nothing.
const ASIDE_SHARE: u64 = 2;
/// The most for queued jobs.
const JOB_SHARE: u64 = 8;
/// The most for unfinished datagrams.
const FRAGMENT_SHARE: u64 = 4;
/// What is kept free for flows to gain while a round's jobs are run.
const GROWTH_SHARE: u64 = 8;
/// The newest flows are not evicted while they fit in this.
const FRESH_SHARE: u64 = 8;
/// The shares for [`Spared`], each with the share by which the limit may be passed before it is withdrawn.
const SPARED_OF_SMALL_FLOWS: (u64, u64) = (256, 2);
const SPARED_OF_ANY: (u64, u64) = (64, 8);

/// The bytes that one job's flows may keep although the limit has been passed.
///
/// A job can trim only its own flows. If those hold little, the memory is with older flows whose end is yet to be run,
/// and its own are likely to be fresh.
pub(crate) struct Spared {
    /// Only flows that hold up to half of this may use it.
    pub(crate) of_small_flows: u64,
    pub(crate) of_any: u64,
}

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
    /// Unfinished datagrams, and what the tracker's owner holds for it.
    others: AtomicU64,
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

    pub(super) fn set_others(&self, bytes: u64) {
        self.0.others.store(bytes, Relaxed);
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

    /// Whether all that is charged is past the limit.
    pub(crate) fn is_over(&self) -> bool {
        self.held_by_flows() > self.left_for_flows()
    }

    /// What a job's flows may keep now.
    pub(crate) fn spared(&self) -> Spared {
        let (limit, excess) = (self.0.limit, self.held_by_flows().saturating_sub(self.left_for_flows()));
        let allowance = |(share, until): (u64, u64)| if excess <= limit / until { limit / share } else { 0 };
        Spared { of_small_flows: allowance(SPARED_OF_SMALL_FLOWS), of_any: allowance(SPARED_OF_ANY) }
    }

    fn left_for_flows(&self) -> u64 {
        let aside = self.0.jobs.load(Relaxed) + self.0.others.load(Relaxed);
        self.0.limit - aside.min(self.0.limit / ASIDE_SHARE)
    }

    /// Past the limit, rounds are made one at a time, so that each evicts what the one before it has gained.
    pub(super) fn has_room_for_jobs(&self) -> bool {
        self.0.jobs.load(Relaxed) <= if self.is_over() { 0 } else { self.0.limit / JOB_SHARE }
    }

    /// What flows may hold when a round begins.
    pub(super) fn room_for_flows(&self) -> u64 {
        self.left_for_flows() - self.0.limit / GROWTH_SHARE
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
