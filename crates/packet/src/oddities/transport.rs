//! Oddities of what follows an IP header.

use super::raise::{Raise, each};
use super::{ip, link};
use crate::{Packet, be16, protocol};

pub(super) fn check(packet: &Packet<'_>, raise: Raise) {
    let data = packet.ip_payload();
    let outcome = match (packet.protocol(), packet.is_ipv6()) {
        (protocol::TCP, _) => tcp(data, raise),
        (protocol::UDP, _) => match be16(data, 4).filter(|_| data.len() >= 8).map(usize::from) {
            None => Err("udp.hlen_too_small"),
            Some(..8) => Err("udp.len_invalid"),
            Some(length) => data.get(..length).map(drop).ok_or("udp.pkt_too_small"),
        },
        (protocol::SCTP, _) if data.len() < 12 => Err("sctp.pkt_too_small"),
        (protocol::ICMP, false) => icmp_v4(packet, data),
        (protocol::ICMPV6, false) => Err("ipv4.icmpv6"),
        (protocol::ICMPV6, true) => icmp_v6(packet, data),
        (protocol::GRE, _) => gre(data, raise),
        (protocol::IPV4, true) if data.len() < 20 => Err("ipv6.ipv4_in_ipv6_too_small"),
        (protocol::IPV4, true) if data[0] >> 4 != 4 => Err("ipv6.ipv4_in_ipv6_wrong_version"),
        (protocol::IPV6, true) if data.len() < 40 => Err("ipv6.ipv6_in_ipv6_too_small"),
        (protocol::IPV6, true) if data[0] >> 4 != 6 => Err("ipv6.ipv6_in_ipv6_wrong_version"),
        (protocol::IPV4, _) => ip::start_v4(data),
        (protocol::IPV6, _) => ip::start_v6(data),
        _ => Ok(()),
    };
    if let Err(event) = outcome {
        raise(event);
    }
}

fn tcp(data: &[u8], raise: Raise) -> Result<(), &'static str> {
    let length = usize::from(data.first_chunk::<20>().ok_or("tcp.pkt_too_small")?[12] >> 4) * 4;
    let mut rest = data.get(..length).ok_or("tcp.hlen_too_small")?.get(20..).ok_or("tcp.invalid_optlen")?;
    let mut seen = 0u64;
    while let [kind @ 1..=255, second, ..] = *rest {
        let length = if kind == 1 { 1 } else { usize::from(second) };
        let option = rest.split_off(..length).filter(|_| kind == 1 || length >= 2).ok_or("tcp.opt_invalid_len")?;
        let fits = match kind {
            2 => length == 4,
            3 => length == 3,
            4 => length == 2,
            5 => length % 8 == 2,
            8 => length == 10,
            19 => length == 18,
            34 => length % 2 == 0 && matches!(length, 2 | 6..=18),
            _ => continue,
        };
        each(
            raise,
            [
                (!fits, "tcp.opt_invalid_len"),
                (fits && seen >> kind & 1 != 0, "tcp.opt_duplicate"),
                (matches!(option, [3, 3, 15..=255]), "tcp.opt_wscale_over_max"),
            ],
        );
        seen |= 1 << kind;
    }
    Ok(())
}

fn icmp_v4(packet: &Packet<'_>, data: &[u8]) -> Result<(), &'static str> {
    let (&[kind, code, ..], quoted) = data.split_first_chunk::<8>().ok_or("icmpv4.pkt_too_small")?;
    let highest = match kind {
        3 => 15,
        5 => 3,
        11 => 1,
        12 => 2,
        0 | 4 | 8 | 13..=18 => 0,
        9 | 10 => 255,
        _ => return Err("icmpv4.unknown_type"),
    };
    match quoted {
        _ if code > highest => Err("icmpv4.unknown_code"),
        _ if matches!(kind, 13 | 14) && quoted.len() < 12 => Err("icmpv4.ipv4_trunc_pkt"),
        _ if !matches!(kind, 3..=5 | 11 | 12) || quoted.is_empty() => Ok(()),
        _ if quoted.len() < 20 => Err("icmpv4.ipv4_trunc_pkt"),
        [first, ..] if first >> 4 != 4 => Err("icmpv4.ipv4_unknown_ver"),
        // An error goes back to the sender of the packet that it quotes.
        _ if packet.ip_header().get(16..20) != quoted.get(12..16) => Err("icmpv4.ipv4_emb_addr_mismatch"),
        _ => Ok(()),
    }
}

fn icmp_v6(packet: &Packet<'_>, data: &[u8]) -> Result<(), &'static str> {
    let (&[kind, code, ..], quoted) = data.split_first_chunk::<8>().ok_or("icmpv6.pkt_too_small")?;
    let highest = match kind {
        1 => 6,
        3 => 1,
        4 | 139 | 140 => 2,
        138 => 255,
        2 | 128..=158 => 0,
        100 | 101 | 200 | 201 => return Err("icmpv6.experimentation_type"),
        5..=126 | 159..=254 => return Err("icmpv6.unassigned_type"),
        _ => return Err("icmpv6.unknown_type"),
    };
    match kind {
        _ if code > highest => Err("icmpv6.unknown_code"),
        1..=4 if quoted.len() < 40 => Err("icmpv6.ipv6_trunc_pkt"),
        1..=4 if quoted[0] >> 4 != 6 => Err("icmpv6.ipv6_unknown_version"),
        130..=132 if packet.ttl() != 1 => Err("icmpv6.mld_message_with_invalid_hl"),
        _ => Ok(()),
    }
}

/// RFC 2784 and, for version 1, RFC 2637.
fn gre(data: &[u8], raise: Raise) -> Result<(), &'static str> {
    let (flags, kind) = be16(data, 0).zip(be16(data, 2)).ok_or("gre.pkt_too_small")?;
    let forbidden: &[(u16, &str)] = match flags & 7 {
        0 => &[(0x0700, "gre.version0_recur"), (0x00f8, "gre.version0_flags")],
        1 if kind != 0x880b => return Err("gre.version1_wrong_protocol"),
        1 if flags & 0x2000 == 0 => return Err("gre.version1_no_key"),
        1 => &[
            (0x8000, "gre.version1_chksum"),
            (0x4000, "gre.version1_route"),
            (0x0800, "gre.version1_ssr"),
            (0x0700, "gre.version1_recur"),
            (0x0078, "gre.version1_flags"),
        ],
        _ => return Err("gre.wrong_version"),
    };
    if let Some(found) = forbidden.iter().find(|bits| flags & bits.0 != 0) {
        return Err(found.1);
    }
    let length = 4 + 4 * ((flags & 0x3080).count_ones() as usize + usize::from(flags & 0xc000 != 0));
    let inner = data.get(length..).ok_or(if flags & 7 == 0 {
        "gre.version0_hdr_too_big"
    } else {
        "gre.version1_hdr_too_big"
    })?;
    match kind {
        0x88be if flags & 0x1000 == 0 => Ok(()),
        0x88be if inner.len() < 8 => Err("erspan.header_too_small"),
        0x88be if inner[0] >> 4 != 1 => Err("erspan.unsupported_version"),
        0x880b if !inner.is_empty() => {
            link::ppp(inner, raise);
            Ok(())
        }
        0x0800 | 0x86dd | 0x8100 => link::tags(kind, inner, raise),
        _ => Ok(()),
    }
}
