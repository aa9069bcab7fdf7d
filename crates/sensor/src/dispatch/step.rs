//! The smallest unit of a worker's work.

use weir_eve::EndReason;
use weir_packet::Side;

/// What a worker reads of later steps, to fetch their flows and packets, has one place whatever their kind.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    /// An index into the job's flows, or [`NO_FLOW`](Self::NO_FLOW).
    pub(crate) flow: u32,
    /// Its kind says what this is an index into, if anything.
    pub(crate) index: u32,
    /// Whether it is likely to need its flow's payload state.
    pub(crate) needs_payload: bool,
    pub(crate) kind: StepKind,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum StepKind {
    /// The index is into the job's burst or, if `reassembled`, its datagrams. If it `is_outside`, no tunnel is opened.
    Packet { sender: Side, reassembled: bool, is_outside: bool },
    /// The same for a packet that has no flow.
    Flowless { reassembled: bool },
    /// The kernel or the tracker has only counted packets of the flow. The index is into the job's totals of such.
    Unseen,
    /// The whole link has fallen silent.
    Pause,
    /// The flow has gone quiet.
    Settle,
    /// The flow ends.
    Finish(EndReason),
}

impl Step {
    pub(crate) const NO_FLOW: u32 = u32::MAX;
}
