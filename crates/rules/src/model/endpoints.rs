//! The protocol, addresses and ports of a rule's header.

use crate::ranges;
use std::sync::Arc;
use weir_packet::{Packet, protocol};

/// The protocol of the rule's header, below the application.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Transport {
    /// `ip`, and application protocols, which run over whatever they are found on.
    #[default]
    Any,
    Ipv4,
    Ipv6,
    Tcp,
    Udp,
    /// ICMP of either IP version.
    Icmp,
    /// Any other IP protocol, by number.
    Other(u8),
}

impl Transport {
    #[inline]
    pub fn matches(self, packet: &Packet) -> bool {
        packet.is_ip() && self.carries(packet.protocol(), packet.is_ipv6())
    }

    /// Whether it covers IP traffic with this protocol `number`.
    #[inline]
    pub fn carries(self, number: u8, is_ipv6: bool) -> bool {
        match self {
            Transport::Any => true,
            Transport::Ipv4 => !is_ipv6,
            Transport::Ipv6 => is_ipv6,
            Transport::Tcp => number == protocol::TCP,
            Transport::Udp => number == protocol::UDP,
            Transport::Icmp => matches!(number, protocol::ICMP | protocol::ICMPV6),
            Transport::Other(own) => number == own,
        }
    }
}

/// Sorted, disjoint, inclusive ranges of addresses. IPv4 is mapped into `::ffff:0:0/96`. The default is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AddressSet(pub(crate) Arc<[(u128, u128)]>);

impl AddressSet {
    pub fn any() -> Self {
        AddressSet([(0, u128::MAX)].into())
    }

    #[inline]
    pub fn contains(&self, address: u128) -> bool {
        ranges::contains(&self.0, address)
    }

    #[inline]
    pub fn is_any(&self) -> bool {
        *self.0 == [(0, u128::MAX)]
    }

    pub fn ranges(&self) -> &[(u128, u128)] {
        &self.0
    }

    /// The addresses that it lacks.
    pub fn complement(&self) -> AddressSet {
        AddressSet(ranges::subtract(&[(0, u128::MAX)], &self.0).into())
    }

    /// Whether some address is in both sets.
    pub fn intersects(&self, other: &AddressSet) -> bool {
        ranges::intersect(&self.0, &other.0)
    }
}

/// Collects inclusive ranges, in any order.
impl FromIterator<(u128, u128)> for AddressSet {
    fn from_iter<I: IntoIterator<Item = (u128, u128)>>(ranges: I) -> Self {
        AddressSet(ranges::merge(ranges.into_iter().collect()).into())
    }
}

/// Sorted, disjoint, inclusive ranges of ports. The default is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PortSet(pub(crate) Arc<[(u16, u16)]>);

impl PortSet {
    pub fn any() -> Self {
        PortSet([(0, u16::MAX)].into())
    }

    #[inline]
    pub fn contains(&self, port: u16) -> bool {
        ranges::contains(&self.0, port)
    }

    #[inline]
    pub fn is_any(&self) -> bool {
        *self.0 == [(0, u16::MAX)]
    }

    pub fn ranges(&self) -> &[(u16, u16)] {
        &self.0
    }

    /// Whether some port is in both sets.
    pub fn intersects(&self, other: &PortSet) -> bool {
        ranges::intersect(&self.0, &other.0)
    }
}

/// Collects inclusive ranges, in any order.
impl FromIterator<(u16, u16)> for PortSet {
    fn from_iter<I: IntoIterator<Item = (u16, u16)>>(ranges: I) -> Self {
        let wide = ranges::merge(ranges.into_iter().map(|(first, last)| (first.into(), last.into())).collect());
        PortSet(wide.into_iter().map(|(first, last)| (first as u16, last as u16)).collect())
    }
}

/// The addresses and ports of a rule's header. The default is `any any -> any any`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoints {
    pub source: AddressSet,
    pub source_ports: PortSet,
    pub destination: AddressSet,
    pub destination_ports: PortSet,
    /// `<>` in place of `->`.
    pub either_way: bool,
}

impl Default for Endpoints {
    fn default() -> Self {
        let (addresses, ports) = (AddressSet::any(), PortSet::any());
        Endpoints {
            source: addresses.clone(),
            source_ports: ports.clone(),
            destination: addresses,
            destination_ports: ports,
            either_way: false,
        }
    }
}

impl Endpoints {
    /// Tests addresses and ports. A packet that has no ports matches only if both ports are `any`.
    #[inline]
    pub fn matches(&self, packet: &Packet) -> bool {
        if !packet.has_ports() {
            return self.source_ports.is_any() && self.destination_ports.is_any() && self.matches_addresses(packet);
        }
        self.matches_ends((packet.src().0, packet.src_port()), (packet.dst().0, packet.dst_port()))
    }

    /// Tests the address and port of a sender and of a receiver.
    #[inline]
    pub fn matches_ends(&self, source: (u128, u16), destination: (u128, u16)) -> bool {
        let one_way = |from: (u128, u16), to: (u128, u16)| {
            self.destination_ports.contains(to.1)
                && self.source_ports.contains(from.1)
                && self.source.contains(from.0)
                && self.destination.contains(to.0)
        };
        one_way(source, destination) || (self.either_way && one_way(destination, source))
    }

    /// Tests the addresses alone.
    #[inline]
    pub fn matches_addresses(&self, packet: &Packet) -> bool {
        let one_way = |from, to| self.source.contains(from) && self.destination.contains(to);
        let (source, destination) = (packet.src().0, packet.dst().0);
        one_way(source, destination) || (self.either_way && one_way(destination, source))
    }
}

/// One end of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Source,
    Destination,
}
