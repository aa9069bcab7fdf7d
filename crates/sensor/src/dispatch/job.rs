//! One worker's share of a burst.

use std::sync::Arc;

use weir_packet::Burst;
use weir_packet::kernel_shunt::Report;

use super::cell::FlowCell;
use super::memory::MemoryAccount;
use super::spread::Spread;
use super::step::Step;
use crate::shared::JobPlace;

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
    pub(crate) reports: Vec<Report>,
    pub(crate) place: Option<JobPlace>,
    pub(crate) memory: MemoryAccount,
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
