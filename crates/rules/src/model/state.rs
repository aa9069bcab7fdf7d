//! What a rule remembers between packets.

use super::{AddressSet, NumberTest, Side};
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    /// At least one of the flowbits is set (`isset`), or at least one is not (`isnotset`).
    Flowbits {
        names: Vec<String>,
        set: bool,
    },
    /// `xbits` and `hostbits`.
    HostBit {
        name: String,
        owner: BitOwner,
        set: bool,
    },
    Flowint {
        name: String,
        test: FlowintTest,
    },
    /// `stream_size`: one more than the sequence numbers used so far.
    StreamSize {
        of: StreamSide,
        test: NumberTest,
    },
    /// `flow.age`, in seconds.
    FlowAge(NumberTest),
    /// `app-layer-protocol:!NAME`. It holds once the protocol is known to be another.
    NotApp(super::AppProto),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Flowbit {
        name: String,
        change: BitChange,
    },
    HostBit {
        name: String,
        owner: BitOwner,
        change: BitChange,
        expire: Duration,
    },
    Flowint {
        name: String,
        change: FlowintChange,
        value: FlowintValue,
    },
    /// `tag`: log the packets that follow, of this flow (`host` is `None`) or of one of its hosts.
    Tag {
        host: Option<Side>,
        limit: TagLimit,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BitChange {
    Set,
    Unset,
    Toggle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BitOwner {
    Host(Side),
    Pair,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FlowintTest {
    IsSet(bool),
    /// Holds if the flowint is set and compares to the value in one of the given ways.
    Compare {
        less: bool,
        equal: bool,
        greater: bool,
        value: FlowintValue,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowintChange {
    Assign,
    Add,
    Subtract,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FlowintValue {
    Literal(u32),
    Named(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamSide {
    Client,
    Server,
    Both,
    Either,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TagLimit {
    Packets(u64),
    Bytes(u64),
    Time(Duration),
}

/// `threshold` and `detection_filter`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threshold {
    pub kind: ThresholdKind,
    pub track: Track,
    pub count: u32,
    pub period: Duration,
}

impl Threshold {
    /// Whether an alert takes several matches, which may be in different flows.
    pub(crate) fn counts_across_flows(&self) -> bool {
        let takes_several = match self.kind {
            ThresholdKind::Limit => false,
            ThresholdKind::Every | ThresholdKind::Both => self.count > 1,
            ThresholdKind::DetectionFilter => true,
        };
        takes_several && self.track != Track::Flow
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThresholdKind {
    /// The first `count` matches of a period.
    Limit,
    /// Every `count`th match.
    Every,
    /// The `count`th match, once a period.
    Both,
    /// Every match after the `count`th.
    DetectionFilter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Track {
    Host(Side),
    Pair,
    Rule,
    Flow,
}

/// A `suppress` line: no alert if the address on that side, or on either if `None`, is in the set.
#[derive(Clone, Debug, PartialEq)]
pub struct Suppression {
    pub side: Option<Side>,
    pub addresses: AddressSet,
}
