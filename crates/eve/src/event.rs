//! What a sensor finds.

use weir_packet::{Packet, Time};
use weir_protocols::Transaction;
use weir_rules::{Direction, Info};

use crate::flow::{EndReason, Flow};
use crate::tuple::Tuple;

/// One thing to log. It borrows from the sensor, so an event that nobody writes costs next to nothing.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A rule matched, and no threshold or suppression kept it quiet.
    Alert(&'a Alert<'a>),
    /// A transaction of a flow was complete at this time.
    Transaction(&'a Flow, &'a Transaction, Time),
    /// A flow ended.
    Flow(&'a Flow, EndReason),
    /// A packet that a rule's `tag` asked for travelled this way in a flow.
    Packet(&'a Flow, &'a Packet<'a>, Direction),
}

/// A rule's match, and what it matched.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Alert<'a> {
    /// The rule.
    pub rule: &'a Info,
    /// The time of the packet that raised it.
    pub time: Time,
    /// Who sent what matched, and to whom.
    pub tuple: Tuple,
    /// The flow, and which way in it the match travelled. A fragment and the outside of a tunnel have none.
    pub flow: Option<(&'a Flow, Direction)>,
    /// The packet, unless the match is of bytes that arrived earlier.
    pub packet: Option<&'a Packet<'a>>,
    /// The transaction that matched, or else the flow's latest.
    pub transaction: Option<&'a Transaction>,
    /// The stream's bytes, if it was not the packet's that matched.
    pub stream: Option<&'a [u8]>,
}

impl<'a> Alert<'a> {
    /// An alert with no flow, packet, transaction or stream.
    pub fn new(rule: &'a Info, time: Time, tuple: Tuple) -> Alert<'a> {
        Alert { rule, time, tuple, flow: None, packet: None, transaction: None, stream: None }
    }
}
