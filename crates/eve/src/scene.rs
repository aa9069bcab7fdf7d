//! The circumstances of an event.

use weir_packet::Packet;
use weir_protocols::Members;
use weir_rules::Direction;

/// What was going on when an event was reported.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Scene<'a> {
    /// The packet in hand. There is none when a flow has ended or gone quiet.
    pub packet: Option<&'a Packet<'a>>,
    /// Its number in the input, from 1. One that was put together from fragments has none.
    pub number: Option<u64>,
    /// Which way it travelled.
    pub direction: Option<Direction>,
    /// Adds the flow's flowbits and other variables, if it has any.
    pub variables: Option<&'a dyn Fn(&mut Members)>,
}

impl Scene<'_> {
    /// EVE's `pkt_src`.
    pub(crate) fn source(&self) -> &'static str {
        use weir_packet::Tunnel;
        let Some(packet) = self.packet else { return "stream (flow timeout)" };
        match packet.tunnel() {
            _ if self.number.is_none() => "defrag",
            None => "wire/pcap",
            Some(Tunnel::Gre | Tunnel::Erspan) => "gre tunnel",
            Some(Tunnel::Vxlan) => "vxlan encapsulation",
            Some(Tunnel::Geneve) => "geneve encapsulation",
            Some(Tunnel::Teredo) => "teredo tunnel",
            Some(Tunnel::Gtp) => "gtp tunnel",
            Some(_) => {
                if packet.at_depth(0).is_ipv6() {
                    "ipv6 tunnel"
                } else {
                    "ipv4 tunnel"
                }
            }
        }
    }
}
