//! Who sent something to whom.

use std::borrow::Cow;
use std::io::Write;
use std::net::{Ipv6Addr, SocketAddr};

use weir_packet::{Address, FlowKey, Packet, Side, protocol};

/// A five-tuple in the direction of travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tuple {
    /// The source, then the destination.
    pub addresses: [Address; 2],
    /// Their ports, in a protocol that has ports.
    pub ports: Option<[u16; 2]>,
    /// The IP protocol number.
    pub protocol: u8,
    /// Whether the addresses are IPv6.
    pub ipv6: bool,
}

impl Tuple {
    /// The tuple of the packets that `sender` sends in a flow.
    #[inline]
    pub fn of_flow(key: &FlowKey, sender: Side) -> Tuple {
        let (from, to) = (sender.index(), sender.other().index());
        let has_ports = matches!(key.protocol, protocol::TCP | protocol::UDP | protocol::SCTP);
        Tuple {
            addresses: [key.addresses[from], key.addresses[to]],
            ports: has_ports.then_some([key.ports[from], key.ports[to]]),
            protocol: key.protocol,
            ipv6: key.ipv6,
        }
    }

    /// The tuple of one packet. It has ports only if the packet has a whole TCP or UDP header.
    #[inline]
    pub fn of_packet(packet: &Packet<'_>) -> Tuple {
        Tuple {
            addresses: [packet.src(), packet.dst()],
            ports: (packet.is_tcp() || packet.is_udp()).then(|| [packet.src_port(), packet.dst_port()]),
            protocol: packet.protocol(),
            ipv6: packet.is_ipv6(),
        }
    }

    /// The source and the destination, with port 0 in a protocol without ports.
    pub fn ends(&self) -> [SocketAddr; 2] {
        let ports = self.ports.unwrap_or_default();
        [0, 1].map(|index| SocketAddr::new(self.addresses[index].ip(), ports[index]))
    }

    /// Appends an address as logs spell it. IPv6 is written in full, as Suricata writes it, so that searches on the text
    /// work on both.
    pub(crate) fn push_address(&self, out: &mut Vec<u8>, index: usize) {
        let address = self.addresses[index];
        // Writing to a vector cannot fail.
        if self.ipv6 {
            let [a, b, c, d, e, f, g, h] = Ipv6Addr::from_bits(address.0).segments();
            _ = write!(out, "{a:04x}:{b:04x}:{c:04x}:{d:04x}:{e:04x}:{f:04x}:{g:04x}:{h:04x}");
        } else if let Some(bits) = address.as_v4() {
            // An alert has six addresses, and `Display` takes a thousand instructions for each.
            for octet in bits.to_be_bytes() {
                out.extend(itoa::Buffer::new().format(octet).bytes());
                out.push(b'.');
            }
            out.pop();
        } else {
            _ = write!(out, "{address}");
        }
    }

    pub(crate) fn protocol_name(&self) -> Cow<'static, str> {
        match self.protocol {
            protocol::ICMP => "ICMP",
            2 => "IGMP",
            protocol::IPV4 => "IP-in-IP",
            protocol::TCP => "TCP",
            protocol::UDP => "UDP",
            protocol::IPV6 => "IPv6",
            protocol::GRE => "GRE",
            50 => "ESP",
            51 => "AH",
            protocol::ICMPV6 => "IPv6-ICMP",
            protocol::SCTP => "SCTP",
            number => return format!("{number:03}").into(),
        }
        .into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_is_not_ipv6_is_spelt_as_it_displays() {
        // The last is that of a frame that is not IP.
        for address in [Address::v4(0), Address::v4(0xc633_6409), Address::v4(u32::MAX), Address::default()] {
            let mut text = Vec::new();
            Tuple { addresses: [address; 2], ports: None, protocol: 0, ipv6: false }.push_address(&mut text, 0);
            assert_eq!(text, address.to_string().as_bytes());
        }
    }
}
