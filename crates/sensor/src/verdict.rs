//! What the sensor concludes about a whole flow.

use weir_packet::{FlowKey, Time};

/// A conclusion about a flow, for a caller that decides what happens to its packets. Each kind is given once for a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// The flow's addresses, ports and protocol.
    pub key: FlowKey,
    /// The VLAN ids of each side's packets, by [`Side::index`](weir_packet::Side::index), and 0 for none.
    pub vlans: [[u16; 2]; 2],
    /// The flow's `flow_id` in EVE, which tells it from an earlier or later flow with the same key.
    pub flow_id: u64,
    /// The packet time at which it was reached.
    pub time: Time,
    /// The number of the packet at which it was reached, from 1, if there was one in hand. A fragment and the outside of
    /// a tunnel have no flow of their own, so only this tells which is meant.
    pub packet: Option<u64>,
    /// The conclusion.
    pub kind: VerdictKind,
}

/// What was concluded about a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum VerdictKind {
    /// This is the first rule to match it that can alert or that sets a host bit. Thresholds and suppressions have not
    /// been applied.
    Matched {
        /// The rule's generator.
        gid: u32,
        /// The rule's number.
        sid: u32,
    },
    /// The [approximation](weir_rules::Rule::is_approximation) of a rule has matched, so that rule could.
    CouldMatch {
        /// The rule's number.
        sid: u32,
    },
    /// Another sensor could find in it what this one did not.
    Doubt(Doubt),
    /// No rule can match its later datagrams, or its later segments with ordinary flags: ACK, and any of PSH, ECE and
    /// CWR. They may be kept from the sensor: see
    /// [`Tracker::enable_kernel_shunt`](crate::Tracker::enable_kernel_shunt). After a reload this verdict is given again if it holds.
    Finished,
    /// It has been silent for its timeout, and will have no other verdict.
    Expired,
}

/// Why a flow's inspection is incomplete or ambiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Doubt {
    /// Bytes of its stream were never seen, and sensors may differ on what follows from that.
    Gap,
    /// One of its frames was cut short by the capture.
    CutFrame,
    /// A retransmission differs from the bytes that were inspected.
    OverlapDiffers,
    /// A packet was kept out of reassembly for its checksum.
    BadChecksum,
    /// Its stream went on past `stream.depth`.
    Depth,
    /// Its parser met a malformed message or a limit.
    Parser,
    /// A search was given up at `detect.step_limit` or `detect.pcre_match_limit`.
    SearchLimit,
    /// Its state was given up at `flow.memory` or `flow.max`.
    Memory,
    /// It has data that hosts treat in different ways: urgent, in a reset, without a fitting acknowledgment, or from
    /// outside its stream. Or its handshake contradicts itself.
    StrayData,
    /// Rules wait for events, and it is not a regular flow: it opens oddly, has a segment that does not fit, is
    /// picked up inside a protocol, changes protocol, or its parser knows only part of its protocol.
    Irregular,
    /// Rules wait for the events of a protocol, and it uses that protocol's port for something else.
    Unrecognised,
}

impl Doubt {
    /// Its name in counters.
    pub fn name(self) -> &'static str {
        match self {
            Doubt::Gap => "gap",
            Doubt::CutFrame => "cut_frame",
            Doubt::OverlapDiffers => "overlap",
            Doubt::BadChecksum => "bad_checksum",
            Doubt::Depth => "depth",
            Doubt::Parser => "parser",
            Doubt::SearchLimit => "search_limit",
            Doubt::Memory => "flow_memory",
            Doubt::StrayData => "stray_data",
            Doubt::Irregular => "irregular",
            Doubt::Unrecognised => "unrecognised",
        }
    }
}

impl VerdictKind {
    /// Whether another sensor could raise an alert in the flow. A stream's depth is no reason to think so, if that sensor
    /// has the same.
    pub fn is_suspicion(self) -> bool {
        !matches!(self, VerdictKind::Finished | VerdictKind::Expired | VerdictKind::Doubt(Doubt::Depth))
    }

    /// Its bit in the set of verdicts that a flow has had.
    pub(crate) fn bit(self) -> u16 {
        match self {
            VerdictKind::Matched { .. } => 1,
            VerdictKind::Finished => 2,
            VerdictKind::CouldMatch { .. } => 4,
            VerdictKind::Expired => 8,
            VerdictKind::Doubt(doubt) => 16 << doubt as u16,
        }
    }
}
