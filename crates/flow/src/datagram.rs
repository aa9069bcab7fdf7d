//! What identifies a fragmented datagram.

use weir_packet::{Address, Endpoint, FlowKey, Fragment, Packet};

use crate::key::Vlans;

/// What the fragments of one datagram share (RFC 791 §3.2, RFC 8200 §4.5).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DatagramKey {
    /// The source, then the destination.
    addresses: [Address; 2],
    id: u32,
    vlans: Vlans,
    /// In IPv6 only the first fragment's protocol counts, so there it is left out.
    protocol: Option<u8>,
}

impl DatagramKey {
    /// The key of `fragment`, which `packet` carries.
    pub fn new(packet: &Packet<'_>, fragment: &Fragment<'_>) -> DatagramKey {
        DatagramKey {
            addresses: [packet.src(), packet.dst()],
            id: fragment.id,
            vlans: Vlans::of(packet),
            protocol: packet.is_ipv4().then_some(fragment.protocol),
        }
    }

    /// The VLANs that the datagram travels on.
    pub fn vlans(&self) -> Vlans {
        self.vlans
    }

    /// The pair of addresses, which stands in for the flow if the first fragment never comes.
    pub fn address_pair(&self) -> FlowKey {
        let [src, dst] = self.addresses.map(|address| Endpoint { address, port: 0 });
        FlowKey::new(src, dst, 0, self.protocol.is_none()).0
    }
}

#[cfg(test)]
mod tests {
    use weir_packet::build::{self, Path, Wrap};

    use super::*;

    fn key(frame: &[u8]) -> DatagramKey {
        let packet = build::decode(frame);
        DatagramKey::new(&packet, &packet.fragment().unwrap())
    }

    #[test]
    fn fragments_share_a_key_only_on_one_vlan() {
        let pieces = build::fragments(&Path::new("10.128.0.1:1", "10.128.0.2:2").udp(&[0; 40]), 32, 7);
        let on = |vlan, piece: usize| key(&Wrap::Vlan(vlan).apply(&pieces[piece]));
        assert_eq!(on(10, 0), on(10, 1));
        assert_ne!(on(10, 0), on(20, 1));
        assert_eq!(on(0, 0), key(&pieces[1]));
    }
}
