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
    /// The kernel or the tracker has only counted packets of the flow. `index` is into the job's totals of such.
    Unseen { flow: u32, index: u32 },
    /// The whole link has fallen silent.
    Pause { flow: u32 },
    /// The flow has gone quiet.
    Settle { flow: u32 },
    /// The flow ends.
    Finish { flow: u32, reason: EndReason },
}

impl Step {
    #[inline]
    pub(crate) fn flow(&self) -> Option<u32> {
        match *self {
            Step::Packet { flow, .. }
            | Step::Unseen { flow, .. }
            | Step::Pause { flow }
            | Step::Settle { flow }
            | Step::Finish { flow, .. } => Some(flow),
            Step::Flowless { .. } => None,
        }
    }

    /// Its packet's index in the burst.
    #[inline]
    pub(crate) fn packet(&self) -> Option<usize> {
        match *self {
            Step::Packet { index, reassembled: false, .. } | Step::Flowless { index } => Some(index as usize),
            _ => None,
        }
    }

    /// Whether it is likely to need its flow's payload state.
    #[inline]
    pub(crate) fn needs_payload(&self) -> bool {
        matches!(self, Step::Packet { has_payload: true, .. } | Step::Settle { .. } | Step::Finish { .. })
    }
}
