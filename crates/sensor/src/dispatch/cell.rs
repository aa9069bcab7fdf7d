//! A flow as the tracker and the workers share it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use weir_packet::Side;

use crate::flow::{Flow, PayloadMode};

const NO_CLIENT: u8 = 2;
const NO_GENERATION: u32 = u32::MAX;

/// A flow, and the little that other threads may know of it while a worker holds it. That little is advice: a stale
/// value costs time or delays an eviction, and never changes a finding.
#[repr(C)]
pub(crate) struct FlowCell {
    memory: AtomicU32,
    /// The generation of the detector that is finished with the flow.
    finished_under: AtomicU32,
    /// The client's side, unless the flow's payload is not searched.
    client: AtomicU8,
    pub(crate) flow: Mutex<Flow>,
}

/// With its two reference counts, it fills four cache lines and one size of block.
const _: () = assert!(size_of::<FlowCell>() + 2 * size_of::<usize>() <= 256);

impl FlowCell {
    pub(super) fn new(flow: Flow) -> FlowCell {
        FlowCell {
            memory: AtomicU32::new(0),
            finished_under: AtomicU32::new(NO_GENERATION),
            client: AtomicU8::new(flow.state.client as u8),
            flow: Mutex::new(flow),
        }
    }

    /// Fetches the first cache line, which the reference count all but always shares.
    #[inline]
    pub(crate) fn prefetch_head(&self) {
        weir_matcher::prefetch(&self.memory);
    }

    /// Notes the state of `flow`, which is this cell's, after its steps.
    #[inline]
    pub(crate) fn publish(&self, flow: &Flow) {
        let state = &flow.state;
        self.memory.store(flow.charged() as u32, Relaxed);
        self.finished_under.store(if state.is_finished { state.finish_considered } else { NO_GENERATION }, Relaxed);
        self.client.store(if state.mode == PayloadMode::Opaque { NO_CLIENT } else { state.client as u8 }, Relaxed);
    }

    pub(super) fn memory(&self) -> u32 {
        self.memory.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_finished_under(&self, generation: u32) -> bool {
        self.finished_under.load(Relaxed) == generation
    }

    pub(super) fn client(&self) -> Option<Side> {
        [Side::Low, Side::High].get(usize::from(self.client.load(Relaxed))).copied()
    }
}
