//! Removing VLAN tags and mirror tunnels, for sensors that key flows on them.

use weir_packet::{Frame, LinkType, Packet, Tunnel};

use crate::config::StripConfig;

const MACS_LEN: usize = 12;
const TAG_LEN: usize = 4;

/// `packet` without what `config` removes, built in `scratch`; or nothing if it has none of that.
pub(crate) fn strip<'a>(config: StripConfig, packet: &Packet<'a>, scratch: &'a mut Vec<u8>) -> Option<Packet<'a>> {
    let whole = packet.frame;
    let mirrored = matches!(packet.tunnel(), Some(Tunnel::Erspan | Tunnel::Vxlan | Tunnel::Geneve | Tunnel::Gre));
    let inner = packet.ethernet_offset().filter(|&at| config.tunnels && mirrored && at > packet.outer_ip_offset());
    let mut data = match inner {
        Some(at) => &whole.data[at..],
        None if whole.link == LinkType::ETHERNET => whole.data,
        None => return None,
    };
    let (macs, mut rest) = data.split_at_checked(MACS_LEN)?;
    while config.vlan && rest.len() > TAG_LEN && matches!(rest, [0x81 | 0x91 | 0x92, 0, ..] | [0x88, 0xa8, ..]) {
        rest = &rest[TAG_LEN..];
    }
    if MACS_LEN + rest.len() < data.len() {
        scratch.clear();
        scratch.extend_from_slice(macs);
        scratch.extend_from_slice(rest);
        data = scratch;
    }
    let removed = (whole.data.len() - data.len()) as u32;
    let wire_len = whole.wire_len.saturating_sub(removed).max(data.len() as u32);
    (removed > 0).then(|| Packet::decode(Frame { data, wire_len, link: LinkType::ETHERNET, time: whole.time }))
}
