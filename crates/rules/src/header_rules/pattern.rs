//! Testing a [`Pattern`] against a packet, or against all the packets of a flow.

use weir_packet::{FlowKey, Packet, Side, TcpFlags, protocol};

use super::index::End;
use super::oddity::{has_odd_flags, is_malformed};
use crate::event::Event;
use crate::model::{Checksum, HeaderField, HeaderTest};
use crate::outline::Pattern;

/// The flags of a segment in the middle of a connection.
const ROUTINE_FLAGS: [u8; 2] = [TcpFlags::ACK.0, TcpFlags::ACK.0 | TcpFlags::PSH.0];

/// The ends of a flow, `first`'s first.
pub(super) fn ends(flow: &FlowKey, first: Side) -> [End; 2] {
    [first, first.other()].map(|side| (flow.addresses[side.index()].0, flow.ports[side.index()]))
}

/// Whether `packet` is a TCP segment with no flag but ACK and PSH.
#[inline]
pub(super) fn is_routine(packet: &Packet) -> bool {
    packet.tcp().is_some_and(|tcp| ROUTINE_FLAGS.contains(&tcp.flags().0))
}

impl Pattern {
    #[inline]
    pub(super) fn matches(&self, packet: &Packet) -> bool {
        let could_raise_event = match self.event {
            Some(Event::Decode) => is_malformed(packet),
            Some(Event::Stream) => has_odd_flags(packet),
            _ => true,
        };
        could_raise_event
            && self.transport.matches(packet)
            && self.tests.iter().all(|test| test.holds(packet))
            && self.endpoints.matches(packet)
    }

    /// Whether the header covers either direction of `flow`.
    pub(super) fn covers(&self, flow: &FlowKey) -> bool {
        let [low, high] = ends(flow, Side::Low);
        self.transport.carries(flow.protocol, flow.ipv6)
            && (self.endpoints.matches_ends(low, high) || self.endpoints.matches_ends(high, low))
    }

    /// Whether it allows a packet of the IP `protocol` from the middle of a flow.
    pub(super) fn allows_routine(&self, number: u8) -> bool {
        use HeaderField::{
            IcmpCode, IcmpId, IcmpSeq, IcmpType, Icmpv6Mtu, Protocol, TcpAck, TcpMss, TcpSeq, TcpWindow,
        };
        let is_tcp = number == protocol::TCP;
        let allows = |test: &HeaderTest| match test {
            HeaderTest::TcpFlags(test) => is_tcp && ROUTINE_FLAGS.iter().any(|&flags| test.holds(flags)),
            HeaderTest::Field(TcpSeq | TcpAck | TcpWindow | TcpMss, _) => is_tcp,
            HeaderTest::Field(Protocol, test) => test.holds(number.into()),
            HeaderTest::Field(IcmpType | IcmpCode | IcmpId | IcmpSeq | Icmpv6Mtu, _) => false,
            HeaderTest::Checksum { of: Checksum::Transport { protocol, .. }, .. } => *protocol == number,
            _ => true,
        };
        let flows = [false, true].map(|ipv6| FlowKey { protocol: number, ipv6, ..FlowKey::default() });
        self.event != Some(Event::Stream)
            && flows.iter().any(|flow| self.transport.carries(flow.protocol, flow.ipv6))
            && self.tests.iter().all(allows)
    }

    /// Whether only a packet that is damaged or malformed can match.
    pub(super) fn is_about_damage(&self) -> bool {
        self.event.is_some() || self.tests.iter().any(|test| matches!(test, HeaderTest::Checksum { valid: false, .. }))
    }

    /// Whether it matches all the bare ACKs that its header covers, or nearly all.
    pub(super) fn matches_most_acks(&self) -> bool {
        let is_wide = |test: &HeaderTest| match test {
            HeaderTest::TcpFlags(flags) => flags.holds(TcpFlags::ACK.0),
            HeaderTest::Field(field, number) => {
                *field == HeaderField::Protocol || number.negated && number.min == number.max
            }
            HeaderTest::PayloadSize(_) | HeaderTest::Checksum { valid: true, .. } => true,
            _ => false,
        };
        self.event.is_none() && self.allows_routine(protocol::TCP) && self.tests.iter().all(is_wide)
    }
}
