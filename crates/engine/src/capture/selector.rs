//! A group's `bpf`, and what it says about a whole flow.

use weir_io::Bpf;
use weir_packet::build::{Path, Segment, Wrap};
use weir_packet::kernel_shunt::FlowTuple;
use weir_packet::{Frame, Side, TcpFlags, Time, protocol};

/// The words of pcap-filter(7) that read only addresses, ports, the protocol and VLAN ids.
const FLOW_WORDS: [&str; 19] = [
    "and",
    "or",
    "not",
    "src",
    "dst",
    "host",
    "net",
    "mask",
    "port",
    "portrange",
    "vlan",
    "ip",
    "ip6",
    "tcp",
    "udp",
    "sctp",
    "icmp",
    "icmp6",
    "arp",
];

pub(super) struct Selector {
    bpf: Bpf,
    /// Whether it gives one answer for all the packets in one direction of a flow.
    is_by_flow: bool,
}

impl Selector {
    pub(super) fn new(bpf: Bpf) -> Self {
        let is_number = |word: &str| word.chars().all(|c| c.is_ascii_hexdigit() || ".:/-".contains(c));
        let mut words = bpf.expression().split(|c: char| c.is_whitespace() || "()!&|".contains(c));
        Self { is_by_flow: words.all(|word| FLOW_WORDS.contains(&word) || is_number(word)), bpf }
    }

    #[inline]
    pub(super) fn matches(&mut self, frame: &Frame<'_>) -> bool {
        self.bpf.matches(frame)
    }

    /// Whether it is certain to select no packet of `flow`.
    pub(super) fn excludes(&mut self, flow: &FlowTuple) -> bool {
        self.is_by_flow
            && [Side::Low, Side::High].into_iter().all(|side| {
                // The builder would take an IPv4-mapped address for IPv4.
                let is_mapped = flow.key.ipv6 && flow.key.addresses.iter().any(|address| address.as_v4().is_some());
                !is_mapped && !self.matches(&Frame::ethernet(&specimen(flow, side), Time::ZERO))
            })
    }
}

/// A frame like those that `side` sends.
fn specimen(flow: &FlowTuple, side: Side) -> Vec<u8> {
    let path = Path::between(flow.key.end(side).into(), flow.key.end(side.other()).into());
    let frame = match flow.key.protocol {
        protocol::TCP => path.tcp(Segment::new(TcpFlags::ACK, 0, 0), &[]),
        _ => path.udp(&[]),
    };
    match flow.vlans[side.index()] {
        [0, 0] => frame,
        [id, 0] => Wrap::Vlan(id).apply(&frame),
        [outer, inner] => Wrap::QinQ(outer, inner).apply(&frame),
    }
}

#[cfg(test)]
mod tests {
    use weir_packet::build;

    use super::*;

    #[test]
    fn a_flow_is_excluded_only_by_what_all_its_packets_share() {
        let frame = Path::new("10.128.0.1:4000", "198.18.0.1:443").tcp(Segment::new(TcpFlags::ACK, 1, 1), b"");
        let flow = FlowTuple { key: build::decode(&frame).flow_key().0, vlans: Default::default() };
        let excludes = |expression| Selector::new(Bpf::new(expression).unwrap()).excludes(&flow);
        for expression in ["udp port 53", "not (port 443 || port 22)", "net 192.0.2.0/24", "vlan 7", "ip6"] {
            assert!(excludes(expression), "{expression}");
        }
        for expression in ["tcp", "src port 443", "greater 1000", "tcp[13] & 8 != 0", "ether host 2:0:0:0:0:9"] {
            assert!(!excludes(expression), "{expression}");
        }
    }
}
