//! Tunnel headers.

use super::layer::Layer;
use crate::headers::Transport;
use crate::tunnels::{GENEVE_PORT, GTP_PORT, TEREDO_PORT, TEREDO_PREFIX, VXLAN_PORT};
use crate::{Headers, Tunnel, be16, be32, bytes_at, protocol};

/// Stops a GTP-U packet of nothing but extension headers.
const MAX_GTP_EXTENSIONS: usize = 8;

/// A tunnel, the first layer inside it and where that starts.
type Opened = Option<(Tunnel, Layer, usize)>;

/// Whether [`open`] is worth calling.
#[inline(always)]
pub(crate) fn possible(data: &[u8], headers: &Headers) -> bool {
    match (headers.kind, headers.ports) {
        (Transport::Udp, [_, VXLAN_PORT | GENEVE_PORT | GTP_PORT | TEREDO_PORT] | [GTP_PORT | TEREDO_PORT, _]) => true,
        (Transport::Udp, _) => is_relayed_teredo(data, headers.payload.into()),
        (Transport::None, _) => matches!(headers.protocol, protocol::IPV4 | protocol::IPV6 | protocol::GRE),
        _ => false,
    }
}

/// The tunnel in the payload of the packet that `headers` describes, and that `data` ends with.
pub(super) fn open(data: &[u8], headers: &Headers) -> Opened {
    let at = usize::from(headers.payload);
    match (headers.kind, headers.protocol, headers.ports) {
        (Transport::None, protocol::IPV4 | protocol::IPV6, _) => Some((Tunnel::IpInIp, Layer::Ip, at)),
        (Transport::None, protocol::GRE, _) => gre(data, at),
        // RFC 7348 §5
        (Transport::Udp, _, [_, VXLAN_PORT]) => {
            (data.get(at)? & 0x08 != 0).then_some((Tunnel::Vxlan, Layer::Ethernet, at + 8))
        }
        (Transport::Udp, _, [_, GENEVE_PORT]) => geneve(data, at),
        (Transport::Udp, _, [_, GTP_PORT] | [GTP_PORT, _]) => gtp(data, at),
        (Transport::Udp, _, [_, TEREDO_PORT] | [TEREDO_PORT, _]) => teredo(data, at),
        (Transport::Udp, ..) if is_relayed_teredo(data, at) => teredo(data, at),
        _ => None,
    }
}

/// RFC 2784 §2, RFC 2890 §2 and, for version 1, RFC 2637 §4.1.
fn gre(data: &[u8], at: usize) -> Opened {
    const CHECKSUM: u16 = 0x8000;
    const ROUTING: u16 = 0x4000;
    const KEY: u16 = 0x2000;
    const SEQUENCE: u16 = 0x1000;
    const ACKNOWLEDGMENT: u16 = 0x0080;
    let (flags, kind) = (be16(data, at)?, be16(data, at + 2)?);
    let optional = match flags & (ROUTING | 7) {
        0 => CHECKSUM | KEY | SEQUENCE,
        1 => KEY | SEQUENCE | ACKNOWLEDGMENT,
        _ => return None,
    };
    let at = at + 4 + 4 * (flags & optional).count_ones() as usize;
    // draft-foschiano-erspan §4: type I has neither a sequence number nor a header of its own.
    Some(match kind {
        0x88be if flags & SEQUENCE == 0 => (Tunnel::Erspan, Layer::Ethernet, at),
        0x88be => (Tunnel::Erspan, Layer::Ethernet, at + 8),
        0x22eb => {
            let last = be16(data, at + 10)?;
            let layer = if (last >> 10) & 0x1f == 2 { Layer::Ip } else { Layer::Ethernet };
            (Tunnel::Erspan, layer, at + 12 + usize::from(last & 1) * 8)
        }
        _ => (Tunnel::Gre, Layer::EtherType(kind), at),
    })
}

/// RFC 8926 §3.4.
fn geneve(data: &[u8], at: usize) -> Opened {
    let [first, _, high, low] = *bytes_at(data, at)?;
    let layer = Layer::EtherType(u16::from_be_bytes([high, low]));
    (first >> 6 == 0).then_some((Tunnel::Geneve, layer, at + 8 + usize::from(first & 0x3f) * 4))
}

/// 3GPP TS 29.281 §5. Only a G-PDU carries a user's packet.
fn gtp(data: &[u8], at: usize) -> Opened {
    let [flags, message] = *bytes_at(data, at)?;
    if flags >> 4 != 3 || message != 255 {
        return None;
    }
    let mut at = at + if flags & 7 == 0 { 8 } else { 12 };
    for _ in 0..MAX_GTP_EXTENSIONS {
        if flags & 4 == 0 || *data.get(at - 1)? == 0 {
            return Some((Tunnel::Gtp, Layer::Ip, at));
        }
        at += usize::from(*data.get(at)?) * 4;
    }
    None
}

/// Only a Teredo server has a fixed port. Between a client and a relay, the inner addresses tell (RFC 4380 §2.6).
#[inline(always)]
fn is_relayed_teredo(data: &[u8], at: usize) -> bool {
    bytes_at::<40>(data, at).is_some_and(|header| {
        [8, 24].into_iter().any(|address| be32(header, address) == Some(TEREDO_PREFIX)) && header[0] >> 4 == 6
    })
}

/// RFC 4380 §5.1.1. With no header to go by, the IPv6 packet must fill the datagram exactly.
fn teredo(data: &[u8], mut at: usize) -> Opened {
    if let [0, 1, id, authentication] = be32(data, at)?.to_be_bytes() {
        at += 13 + usize::from(id) + usize::from(authentication);
    }
    if be16(data, at)? == 0 {
        at += 8;
    }
    let fills = at + 40 + usize::from(be16(data, at + 4)?) == data.len();
    (fills && data[at] >> 4 == 6).then_some((Tunnel::Teredo, Layer::Ip, at))
}
