//! Datagrams that only some sensors take for a tunnel. The others search them as they would any datagram.

use crate::decode::{IPV4, IPV6};
use crate::tunnels::{GENEVE_PORT, VXLAN_PORT};
use crate::{Packet, be16};

const VLAN: u16 = 0x8100;

impl Packet<'_> {
    /// Whether it is a VXLAN or Geneve datagram that any sensor opens to find `inside`: the headers of both are usual,
    /// and their lengths agree.
    pub fn is_usual_tunnel(&self, inside: &Packet<'_>) -> bool {
        let has_usual_header = match (self.dst_port(), self.payload()) {
            (VXLAN_PORT, [8, 0, 0, 0, _, _, _, 0, ..]) => true,
            (GENEVE_PORT, [words, flags, _, _, _, _, _, 0, options @ ..]) => {
                flags & 0x3f == 0 && options.get(..4 * usize::from(*words)).is_some_and(are_whole_options)
            }
            _ => return false,
        };
        let word = |at| be16(self.frame.data, at);
        let ether_type = Some(if inside.is_ipv6() { IPV6 } else { IPV4 });
        let has_usual_link = match inside.ethernet_offset().filter(|&at| at > self.payload_offset()) {
            Some(at) => matches!(word(at + 12), Some(IPV4 | IPV6 | VLAN)) && word(inside.ip_offset() - 2) == ether_type,
            None => word(self.payload_offset() + 2) == ether_type,
        };
        let mut is_odd = be16(self.transport_header(), 4).map(u32::from) != Some(8 + self.payload_len());
        inside.check_layer(&mut |_| is_odd = true);
        has_usual_header && has_usual_link && !is_odd
    }
}

/// RFC 8926 §3.5.
fn are_whole_options(mut options: &[u8]) -> bool {
    while let [_, _, _, words, rest @ ..] = options {
        let Some(later) = rest.get(4 * usize::from(words & 0x1f)..) else { return false };
        options = later;
    }
    true
}
