//! What the stages that judge a packet are told about it.

use weir_flow::{FlowId, Key, Tick};
use weir_packet::{Packet, Side};

use crate::connection::{Review, TcpFlow};

/// A packet whose flow has been found.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) id: FlowId,
    pub(crate) key: &'a Key,
    pub(crate) side: Side,
    pub(crate) packet: &'a Packet<'a>,
    /// If it is TCP: its connection, which has yet to take it in, and how it fits that.
    pub(crate) tcp: Option<(&'a TcpFlow, &'a Review)>,
    /// The bytes of its flow before it.
    pub(crate) bytes: u64,
    /// When it arrived, which may be before the clock's `now` if timestamps are out of order.
    pub(crate) at: Tick,
    pub(crate) now: Tick,
}
