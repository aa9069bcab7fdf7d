//! What is being inspected.

use weir_packet::Packet;
use weir_rules::{Buffer, Direction};

use super::hints::Hint;
use crate::flow::FlowState;
use crate::tuple::Tuple;

/// A packet, and what is known of it besides its bytes.
#[derive(Clone, Copy)]
pub(crate) struct PacketInput<'a> {
    pub(crate) packet: &'a Packet<'a>,
    pub(crate) payload: &'a [u8],
    /// Whether it was put together from fragments.
    pub(crate) reassembled: bool,
    pub(crate) verify_checksums: bool,
    /// What another worker found in its payload.
    pub(crate) hint: Option<Hint<'a>>,
}

/// The traffic that rules are being checked against: one direction of a flow, and perhaps a packet.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub(super) tuple: Tuple,
    pub(super) direction: Direction,
    /// The packet, unless these are bytes that arrived earlier.
    pub(super) current: Option<&'a PacketInput<'a>>,
    /// False for a fragment, and for the outside of a tunnel.
    pub(super) in_flow: bool,
}

impl<'a> Input<'a> {
    #[inline]
    pub(super) fn new(flow: &FlowState, direction: Direction, current: Option<&'a PacketInput<'a>>) -> Input<'a> {
        Input { tuple: flow.tuple(direction), direction, current, in_flow: true }
    }

    #[inline]
    pub(super) fn packet(&self) -> Option<&'a Packet<'a>> {
        self.current.map(|current| current.packet)
    }

    #[inline]
    pub(super) fn payload(&self) -> &'a [u8] {
        self.current.map_or(&[], |current| current.payload)
    }

    /// The packet's hint, if the worker that made it guessed the direction right.
    #[inline]
    pub(super) fn hint(&self) -> Option<Hint<'a>> {
        self.current?.hint.filter(|hint| hint.direction == self.direction)
    }

    /// The value of a buffer that is part of the packet.
    pub(super) fn header(&self, buffer: Buffer) -> Option<&'a [u8]> {
        let packet = self.packet()?;
        let address = |v4: usize, v6: usize| {
            if packet.is_ipv4() { packet.ip_header().get(v4..v4 + 4) } else { packet.ip_header().get(v6..v6 + 16) }
        };
        match buffer {
            Buffer::Ipv4Header if packet.is_ipv4() => Some(packet.ip_header()),
            Buffer::Ipv6Header if packet.is_ipv6() => Some(packet.ip_header()),
            Buffer::TcpHeader if packet.is_tcp() => Some(packet.transport_header()),
            Buffer::UdpHeader if packet.is_udp() => Some(packet.transport_header()),
            Buffer::Icmpv4Header if packet.is_ipv4() => packet.icmp().and_then(|_| icmp_header(packet.ip_payload())),
            Buffer::Icmpv6Header if packet.is_ipv6() => packet.icmp().map(|_| packet.transport_header()),
            Buffer::IpSource => address(12, 8),
            Buffer::IpDestination => address(16, 24),
            _ => None,
        }
    }
}

/// The fixed fields of an ICMP message, which for some types go on past eight bytes (RFC 792, 950 and 1256).
fn icmp_header(message: &[u8]) -> Option<&[u8]> {
    let length = match *message {
        [9, _, _, _, routers, words, ..] => 8 + 4 * usize::from(routers) * usize::from(words),
        [13 | 14, ..] => 20,
        [17 | 18, ..] => 12,
        _ => 8,
    };
    message.get(..length).or(message.get(..8))
}
