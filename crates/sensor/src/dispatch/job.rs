//! One worker's share of a burst.

use std::sync::atomic::{AtomicI64, AtomicU8, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use weir_packet::{Burst, Side};

use super::Spread;
use crate::flow::Flow;

/// A flow, and the little that other threads may know of it while a worker holds it. That little is advice: a stale
/// value costs time or delays an eviction, and never changes a finding.
#[repr(C)]
pub(crate) struct FlowCell {
    memory: AtomicU32,
    /// The client's side, or 2 if the flow's payload is not searched.
    client: AtomicU8,
    pub(crate) flow: Mutex<Flow>,
}

impl FlowCell {
    pub(super) fn new(flow: Flow) -> FlowCell {
        FlowCell { client: AtomicU8::new(flow.facts.client as u8), memory: AtomicU32::new(0), flow: Mutex::new(flow) }
    }

    /// Fetches the first cache line, which the reference count all but always shares.
    #[inline]
    pub(crate) fn prefetch_head(&self) {
        weir_matcher::prefetch(&self.memory);
    }

    /// Notes the flow's state after a job, and returns by how much its memory has grown.
    #[inline]
    pub(crate) fn publish(&self, memory: usize, client: Option<Side>) -> i64 {
        self.client.store(client.map_or(2, |side| side as u8), Relaxed);
        let memory = u32::try_from(memory).unwrap_or(u32::MAX);
        if memory == self.memory() { 0 } else { i64::from(memory) - i64::from(self.memory.swap(memory, Relaxed)) }
    }

    pub(super) fn memory(&self) -> u32 {
        self.memory.load(Relaxed)
    }

    pub(super) fn client(&self) -> Option<Side> {
        [Side::Low, Side::High].get(usize::from(self.client.load(Relaxed))).copied()
    }
}

/// The memory that all the flows of one tracker hold.
#[derive(Clone, Default)]
pub(crate) struct Ledger(Arc<AtomicI64>);

impl Ledger {
    pub(crate) fn add(&self, growth: i64) {
        self.0.fetch_add(growth, Relaxed);
    }

    pub(super) fn total(&self) -> u64 {
        self.0.load(Relaxed).max(0) as u64
    }
}

/// Why a flow ends.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ending {
    Timeout,
    Evicted,
    Shutdown,
}

impl Ending {
    /// As EVE's flow records spell it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Ending::Timeout => "timeout",
            Ending::Evicted => "forced",
            Ending::Shutdown => "shutdown",
        }
    }
}

/// `flow` is an index into the job's flows, and `index` into its burst or, if `reassembled`, its datagrams.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Packet { flow: u32, sender: Side, index: u32, reassembled: bool, has_payload: bool },
    Loose { index: u32 },
    Settle { flow: u32 },
    Finish { flow: u32, reason: Ending },
}

impl Step {
    #[inline]
    pub(crate) fn flow(&self) -> Option<u32> {
        match *self {
            Step::Packet { flow, .. } | Step::Settle { flow } | Step::Finish { flow, .. } => Some(flow),
            Step::Loose { .. } => None,
        }
    }

    /// Whether `previous` brings all that it needs of its flow into the cache.
    #[inline]
    pub(crate) fn continues(&self, previous: &Step) -> bool {
        self.flow() == previous.flow() && (self.flow_with_content().is_none() || previous.flow_with_content().is_some())
    }

    /// Its packet's index in the burst.
    #[inline]
    pub(crate) fn packet(&self) -> Option<usize> {
        match *self {
            Step::Packet { index, reassembled: false, .. } | Step::Loose { index } => Some(index as usize),
            _ => None,
        }
    }

    /// Its flow, if it is likely to need more of that than the facts.
    #[inline]
    pub(crate) fn flow_with_content(&self) -> Option<u32> {
        match *self {
            Step::Packet { flow, has_payload: true, .. } | Step::Settle { flow } | Step::Finish { flow, .. } => {
                Some(flow)
            }
            _ => None,
        }
    }
}

/// Work for one worker, in the order to do it.
pub struct Job {
    pub(super) worker: usize,
    pub(super) round: u64,
    pub(super) weight: usize,
    pub(crate) burst: Arc<Burst>,
    pub(crate) datagrams: Burst,
    pub(crate) flows: Vec<Arc<FlowCell>>,
    pub(crate) steps: Vec<Step>,
    pub(crate) spread: Option<Arc<Spread>>,
    pub(crate) ledger: Ledger,
    pub(crate) verify_checksums: bool,
}

impl Job {
    /// The index of the worker that must run it.
    pub fn worker(&self) -> usize {
        self.worker
    }

    /// What that worker's [`Load::done`](crate::Load::done) becomes once it has.
    pub fn round(&self) -> u64 {
        self.round
    }

    /// What it adds to that worker's [`Load::queued`](crate::Load::queued) until then.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// The part of it that any idle worker may [help](crate::Worker::help) with.
    pub fn spread(&self) -> Option<&Arc<Spread>> {
        self.spread.as_ref()
    }
}
