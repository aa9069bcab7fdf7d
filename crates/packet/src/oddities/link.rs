//! Oddities of link headers and tags, and of an IP header that cannot be decoded.

use super::ip;
use super::raise::{Raise, each};
use crate::{Frame, LinkType, be16, be32};

/// How many tags are followed.
const MAX_TAGS: usize = 24;

pub(super) fn check(frame: &Frame<'_>, raise: Raise) {
    let data = frame.data;
    let typed = |field, length, short| be16(data, field).zip(data.get(length..)).ok_or(short);
    let first = match frame.link {
        LinkType::ETHERNET => typed(12, 14, "ethernet.pkt_too_small"),
        LinkType::LINUX_SLL => typed(14, 16, "sll.pkt_too_small"),
        LinkType::C_HDLC => typed(2, 4, "chdlc.pkt_too_small"),
        LinkType::PPP => return ppp(data, raise),
        LinkType::RAW | LinkType::IPV4 | LinkType::IPV6 => match data.first().map(|byte| byte >> 4) {
            Some(4) => Ok((0x0800, data)),
            Some(6) => Ok((0x86dd, data)),
            Some(_) => Err("ipraw.invalid_ip_version"),
            None => Err("ipv4.pkt_too_small"),
        },
        LinkType::NULL => match be32(data, 0).map(|family| family.min(family.swap_bytes())) {
            Some(2) => Ok((0x0800, &data[4..])),
            Some(10 | 23 | 24 | 26 | 28 | 30) => Ok((0x86dd, &data[4..])),
            Some(_) => Err("ltnull.unsupported_type"),
            None => Err("ltnull.pkt_too_small"),
        },
        _ => return,
    };
    if let Err(event) = first.and_then(|(kind, rest)| tags(kind, rest, raise)) {
        raise(event);
    }
}

/// Follows tags up to an IP header. An error is the oddity that ends them.
pub(super) fn tags(mut kind: u16, mut data: &[u8], raise: Raise) -> Result<(), &'static str> {
    let (mut unknown, mut vlans) = ("ethernet.unknown_ethertype", 0);
    for _ in 0..MAX_TAGS {
        let (field, length, short) = match kind {
            0x0800 => return ip::start_v4(data),
            0x86dd => return ip::start_v6(data),
            0x8100 | 0x88a8 | 0x9100 if vlans == 3 => return Err("vlan.too_many_layers"),
            0x8100 | 0x88a8 | 0x9100 => {
                unknown = "vlan.unknown_type";
                vlans += 1;
                (2, 4, "vlan.header_too_small")
            }
            0x8926 => {
                unknown = "vntag.unknown_type";
                (4, 6, "vntag.header_too_small")
            }
            0x88e7 => (16, 18, "ieee8021ah.header_too_small"),
            0x8903 => (14, 16, "dce.pkt_too_small"),
            0x8847 | 0x8848 => return mpls(data, raise),
            0x8863 => return discovery(data),
            0x8864 => {
                ppp(data.get(6..).filter(|rest| rest.len() >= 2).ok_or("pppoe.pkt_too_small")?, raise);
                return Ok(());
            }
            0x0806 | 0x894f => return Ok(()),
            _ => return Err(unknown),
        };
        (kind, data) = be16(data, field).zip(data.get(length..)).ok_or(short)?;
    }
    Ok(())
}

/// RFC 3032, section 2.1.
fn mpls(data: &[u8], raise: Raise) -> Result<(), &'static str> {
    let bottom = data.chunks_exact(4).position(|entry| entry[2] & 1 != 0).ok_or("mpls.header_too_small")?;
    let label = be32(data, 4 * bottom).unwrap_or(0) >> 12;
    each(
        raise,
        [
            (label == 1, "mpls.bad_label_router_alert"),
            (label == 3, "mpls.bad_label_implicit_null"),
            (matches!(label, 4..=15), "mpls.bad_label_reserved"),
        ],
    );
    match data.get(4 * bottom + 4).ok_or("mpls.pkt_too_small")? >> 4 {
        0 | 4 | 6 => Ok(()),
        _ => Err("mpls.unknown_payload_type"),
    }
}

/// RFC 2516, section 5.
fn discovery(data: &[u8]) -> Result<(), &'static str> {
    let length = be16(data, 4).ok_or("pppoe.pkt_too_small")?;
    if !matches!(data[1], 0x07 | 0x09 | 0x19 | 0x65 | 0xa7) {
        return Err("pppoe.wrong_code");
    }
    data.get(6..6 + usize::from(length)).map(drop).ok_or("pppoe.malformed_tags")
}

pub(super) fn ppp(data: &[u8], raise: Raise) {
    let data = data.strip_prefix(&[0xff, 3]).unwrap_or(data);
    let (protocol, rest) = match data {
        [short, rest @ ..] if short & 1 != 0 => (u16::from(*short), rest),
        [high, low, rest @ ..] => (u16::from_be_bytes([*high, *low]), rest),
        _ => return raise("ppp.pkt_too_small"),
    };
    match protocol {
        0x21 if rest.len() < 20 => raise("ppp.ip4_pkt_too_small"),
        0x2f if rest.len() < 20 => raise("ppp.vju_pkt_too_small"),
        0x57 if rest.len() < 40 => raise("ppp.ip6_pkt_too_small"),
        // IP, and the protocols that set a link up.
        0x21 | 0x2f | 0x57 | 0x8021 | 0x8057 | 0x80fd | 0xc021 | 0xc023 | 0xc025 | 0xc029 | 0xc223 | 0xfd => {}
        0x23..=0x35 | 0x201 | 0x231 | 0x233 | 0x281 | 0x283 | 0x8023..=0x8035 | 0x8281 => raise("ppp.unsup_proto"),
        _ => raise("ppp.wrong_type"),
    }
}
