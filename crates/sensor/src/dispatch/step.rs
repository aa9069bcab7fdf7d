//! The smallest unit of a worker's work.

use weir_eve::EndReason;
use weir_packet::Side;

/// `flow` is an index into the job's flows.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    /// `index` is into the job's burst or, if `reassembled`, its datagrams. If it `is_outside`, no tunnel is opened.
    Packet { flow: u32, sender: Side, index: u32, reassembled: bool, has_payload: bool, is_outside: bool },
    /// A packet of the burst that has no flow.
    Flowless { index: u32 },
    /// The kernel has dropped packets of the flow. `report` is an index into the job's reports.
    Bypassed { flow: u32, report: u32 },
    /// The flow has gone quiet.
    Settle { flow: u32 },
    /// The flow ends. The tracker has already counted on `released` bytes coming free.
    Finish { flow: u32, reason: EndReason, released: u32 },
}

impl Step {
    #[inline]
    pub(crate) fn flow(&self) -> Option<u32> {
        match *self {
            Step::Packet { flow, .. }
            | Step::Bypassed { flow, .. }
            | Step::Settle { flow }
            | Step::Finish { flow, .. } => Some(flow),
            Step::Flowless { .. } => None,
        }
    }

    /// Whether `previous` brings all that it needs of its flow into the cache.
    #[inline]
    pub(crate) fn continues(&self, previous: &Step) -> bool {
        self.flow() == previous.flow() && (self.flow_with_payload().is_none() || previous.flow_with_payload().is_some())
    }

    /// Its packet's index in the burst.
    #[inline]
    pub(crate) fn packet(&self) -> Option<usize> {
        match *self {
            Step::Packet { index, reassembled: false, .. } | Step::Flowless { index } => Some(index as usize),
            _ => None,
        }
    }

    /// Its flow, if it is likely to need its payload state.
    #[inline]
    pub(crate) fn flow_with_payload(&self) -> Option<u32> {
        match *self {
            Step::Packet { flow, has_payload: true, .. } | Step::Settle { flow } | Step::Finish { flow, .. } => {
                Some(flow)
            }
            _ => None,
        }
    }
}
