//! Who sent something to whom.

use std::net::SocketAddr;

use weir_packet::{Address, FlowKey, Packet, Side, protocol};
use weir_rules::{Endpoints, Transport};

/// A five-tuple in the direction of travel: the source first, then the destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tuple {
    pub(crate) addresses: [Address; 2],
    pub(crate) ports: Option<[u16; 2]>,
    pub(crate) protocol: u8,
    pub(crate) ipv6: bool,
}

impl Tuple {
    #[inline]
    pub(crate) fn of_flow(key: &FlowKey, sender: Side) -> Tuple {
        let (from, to) = (sender.index(), sender.other().index());
        let has_ports = matches!(key.protocol, protocol::TCP | protocol::UDP | protocol::SCTP);
        Tuple {
            addresses: [key.addresses[from], key.addresses[to]],
            ports: has_ports.then_some([key.ports[from], key.ports[to]]),
            protocol: key.protocol,
            ipv6: key.ipv6,
        }
    }

    pub(crate) fn of_packet(packet: &Packet<'_>) -> Tuple {
        Tuple {
            addresses: [packet.src(), packet.dst()],
            ports: (packet.is_tcp() || packet.is_udp()).then(|| [packet.src_port(), packet.dst_port()]),
            protocol: packet.protocol(),
            ipv6: packet.is_ipv6(),
        }
    }

    pub(crate) fn address(&self, side: weir_rules::Side) -> Address {
        self.addresses[usize::from(side == weir_rules::Side::Destination)]
    }

    /// The source (0) or destination (1), with port 0 where there are none.
    pub(crate) fn end(&self, index: usize) -> SocketAddr {
        SocketAddr::new(self.addresses[index].ip(), self.ports.map_or(0, |ports| ports[index]))
    }

    /// Both addresses in an order that does not depend on the direction.
    pub(crate) fn pair(&self) -> [Address; 2] {
        let [a, b] = self.addresses;
        [a.min(b), a.max(b)]
    }

    #[inline]
    pub(crate) fn is_over(&self, transport: Transport) -> bool {
        match transport {
            Transport::Any => true,
            Transport::Ipv4 => !self.ipv6,
            Transport::Ipv6 => self.ipv6,
            Transport::Tcp => self.protocol == protocol::TCP,
            Transport::Udp => self.protocol == protocol::UDP,
            Transport::Icmp => matches!(self.protocol, protocol::ICMP | protocol::ICMPV6),
            Transport::Other(number) => self.protocol == number,
        }
    }

    /// Whether a rule's header covers it. A packet without ports is covered only by `any`.
    #[inline]
    pub(crate) fn is_within(&self, ends: &Endpoints, ignore_ports: bool) -> bool {
        let one_way = |from: usize, to: usize| {
            let ports_match = || match self.ports {
                Some(ports) => ends.destination_ports.contains(ports[to]) && ends.source_ports.contains(ports[from]),
                None => ends.destination_ports.is_any() && ends.source_ports.is_any(),
            };
            (ignore_ports || ports_match())
                && ends.source.contains(self.addresses[from].0)
                && ends.destination.contains(self.addresses[to].0)
        };
        one_way(0, 1) || ends.either_way && one_way(1, 0)
    }
}
