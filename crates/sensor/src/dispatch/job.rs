//! One worker's share of a burst.

use std::sync::Arc;

use weir_packet::Burst;

use super::cell::FlowCell;
use super::memory::{JobCharge, MemoryAccount};
use super::spread::Spread;
use super::step::Step;
use crate::flow::Unseen;
use crate::shared::{JobPlace, StepOrder};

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
    pub(crate) unseen: Vec<Unseen>,
    pub(crate) place: Option<JobPlace>,
    pub(crate) memory: MemoryAccount,
    /// The bytes that the tracker has counted on coming free as its flows end.
    pub(crate) released: i64,
    pub(super) charge: Option<Arc<JobCharge>>,
    pub(crate) verify_checksums: bool,
    /// The number of the burst's first packet among all, from 1.
    pub(crate) first_number: u64,
    /// What reassembly found odd about fragments, by their index in the burst.
    pub(crate) oddities: Vec<(u32, &'static str)>,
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

    /// The memory that it holds, apart from the burst.
    pub(super) fn own_memory(&self) -> usize {
        let order = if self.place.is_some() { StepOrder::STEP_MEMORY } else { 0 };
        self.steps.len() * (size_of::<Step>() + order)
            + self.flows.capacity() * size_of::<Arc<FlowCell>>()
            + self.datagrams.allocated()
    }

    /// The part of it that any idle worker may [help](crate::Worker::help) with.
    pub fn spread(&self) -> Option<&Arc<Spread>> {
        self.spread.as_ref()
    }
}
