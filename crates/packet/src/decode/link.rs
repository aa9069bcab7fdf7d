//! Link headers and tags.

use super::layer::{Layer, Step, offset, snap, typed, word};
use crate::{Fault, Headers, be16, bytes_at};

pub(crate) const IPV4: u16 = 0x0800;
pub(crate) const IPV6: u16 = 0x86dd;
const MPLS: u16 = 0x8847;
pub(super) const PPPOE: u16 = 0x8864;
const NSH: u16 = 0x894f;

pub(super) fn ethernet(data: &[u8], at: usize, headers: &mut Headers) -> Step {
    headers.ethernet_end = offset(at + 14)?;
    typed(data, at + 12, at + 14)
}

pub(super) fn ether_type(data: &[u8], kind: u16, at: usize, headers: &mut Headers) -> Step {
    match kind {
        IPV4 | IPV6 => Ok((Layer::Ip, at)),
        // 802.1Q, 802.1ad and the QinQ numbers that preceded it.
        0x8100 | 0x88a8 | 0x9100 | 0x9200 => {
            let id = word(data, at)? & 0x0fff;
            if let Some(slot) = headers.vlans.get_mut(usize::from(headers.vlan_count)) {
                *slot = id;
                headers.vlan_count += 1;
            }
            typed(data, at + 2, at + 4)
        }
        MPLS | 0x8848 => mpls(data, at),
        PPPOE => Ok((Layer::Ppp, at + 6)), // RFC 2516 §4
        NSH => nsh(data, at),
        0x880b => Ok((Layer::Ppp, at)),          // RFC 2637 §4.1
        0x6558 => Ok((Layer::Ethernet, at)),     // transparent bridging
        0x88e7 => Ok((Layer::Ethernet, at + 4)), // 802.1ah
        0x8903 => Ok((Layer::Ethernet, at + 2)), // Cisco FabricPath
        0x8926 => typed(data, at + 4, at + 6),   // VN-Tag
        0x893f => typed(data, at + 6, at + 8),   // 802.1BR E-Tag
        ..=1500 => snap(data, at),               // an 802.3 length
        _ => Err(Fault::NotIp),
    }
}

/// One label (RFC 3032 §2.1). The stack does not say what it carries, so the first nibble decides (RFC 4928 §3).
fn mpls(data: &[u8], at: usize) -> Step {
    let [_, _, flags, _, next] = *bytes_at(data, at).ok_or(Fault::BadLink)?;
    let at = at + 4;
    Ok(match next >> 4 {
        _ if flags & 1 == 0 => (Layer::EtherType(MPLS), at),
        4 | 6 => (Layer::Ip, at),
        // A pseudowire's control word (RFC 4385 §3), unless the Ethernet header starts right here.
        0 if !matches!(be16(data, at + 12), Some(IPV4 | IPV6 | 0x8100)) || be16(data, at) == Some(0) => {
            (Layer::Ethernet, at + 4)
        }
        _ => (Layer::Ethernet, at),
    })
}

/// RFC 8300 §2.2.
fn nsh(data: &[u8], at: usize) -> Step {
    let [_, words, _, next] = *bytes_at(data, at).ok_or(Fault::BadLink)?;
    let end = at + usize::from(words & 0x3f) * 4;
    match next {
        _ if end < at + 8 => Err(Fault::BadLink),
        1 | 2 => Ok((Layer::Ip, end)),
        3 => Ok((Layer::Ethernet, end)),
        4 => Ok((Layer::EtherType(NSH), end)),
        5 => Ok((Layer::EtherType(MPLS), end)),
        _ => Err(Fault::NotIp),
    }
}

/// The address and control bytes are optional, and the protocol may be one byte (RFC 1661 §6.5, §6.6). Sensors pass
/// over a control byte of any value.
pub(super) fn ppp(data: &[u8], at: usize) -> Step {
    let at = if word(data, at)? >> 8 == 0xff { at + 2 } else { at };
    let field = word(data, at)?;
    let (protocol, at) = if field & 0x0100 != 0 { (field >> 8, at + 1) } else { (field, at + 2) };
    match protocol {
        0x0021 | 0x0057 => Ok((Layer::Ip, at)),
        // Van Jacobson "uncompressed TCP" keeps the IP header's layout (RFC 1144 §3.2.3).
        0x002f => Ok((Layer::Ip, at)),
        0x0281 | 0x0283 => Ok((Layer::EtherType(MPLS), at)),
        _ => Err(Fault::NotIp),
    }
}
