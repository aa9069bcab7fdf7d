//! Tests of one packet's IP, TCP, UDP and ICMP headers.

use super::keyword::{Family, Kind::*, keyword};
use crate::Dialect::{Snort2, Suricata};
use crate::HeaderField::*;
use crate::draft::Draft;
use crate::syntax::value::{Arguments, Ends, choice, comparison, negation, number, relation};
use crate::syntax::{Fault, Result};
use crate::{BitTest, Buffer, Checksum, HeaderTest, NumberTest, Test};
use weir_packet::protocol::{ICMP, ICMPV6, TCP, UDP};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Packet headers", apps: &[], keywords: &[
    keyword(&["dsize"], Value(payload_size), "A comparison of the payload's length."),
    keyword(&["ttl"], Field(Ttl, 0xff), "The time to live, or hop limit."),
    keyword(&["id"], Field(IpId, 0xffff), "The IPv4 identification."),
    keyword(&["tos"], Value(tos), "`[!]N`: the IPv4 type of service."),
    keyword(&["ip_proto"], Value(ip_protocol), "A comparison of the IP protocol, by number or name."),
    keyword(&["ipopts"], Value(ip_option),
        "`rr`, `eol`, `nop`, `ts`, `sec`, `esec`, `lsrr`, `ssrr`, `satid` or `any`."),
    keyword(&["fragbits"], Value(fragment_bits),
        "Of `M`, `D` and `R`: exactly these, or with `+` all, `*` any, `!` not."),
    keyword(&["fragoffset"], Field(FragmentOffset, 0xffff), "The fragment's offset in bytes."),
    keyword(&["sameip"], Flag(|d| push(d, HeaderTest::SameAddress)), "Source and destination are one address."),
    keyword(&["flags", "tcp.flags"], Value(tcp_flags),
        "Of `FSRPAUEC`, or `0`, as in `fragbits`; then `,` and flags to ignore."),
    keyword(&["seq", "tcp.seq"], Field(TcpSeq, u32::MAX), "The sequence number."),
    keyword(&["ack", "tcp.ack"], Field(TcpAck, u32::MAX), "The acknowledgment number."),
    keyword(&["window", "tcp.window"], Field(TcpWindow, 0xffff), "The window, unscaled."),
    keyword(&["tcp.mss"], Field(TcpMss, 0xffff), "The maximum segment size option."),
    keyword(&["tcp.wscale"], Value(|d, text| compare(d, text, Test::WindowScale)), "The window scale option."),
    keyword(&["vlan.id"], Value(vlan_id), "A comparison of the VLAN ids."),
    keyword(&["vlan.layers"], Value(|d, text| compare(d, text, Test::VlanLayers)), "How many VLAN tags there are."),
    keyword(&["l3_proto"], Value(network), "`ipv4` or `ipv6`.").only(&[Suricata]),
    keyword(&["rpc"], Value(rpc), "`program[, version|*][, procedure|*]`: the payload is such an ONC RPC call."),
    keyword(&["itype"], Field(IcmpType, 0xff), "The ICMP type."),
    keyword(&["icode"], Field(IcmpCode, 0xff), "The ICMP code."),
    keyword(&["icmp_id"], Field(IcmpId, 0xffff), "The identifier of an ICMP query or its reply."),
    keyword(&["icmp_seq"], Field(IcmpSeq, 0xffff), "Its sequence number."),
    keyword(&["icmpv6.mtu"], Field(Icmpv6Mtu, u32::MAX), "The MTU of a Packet Too Big message."),
    keyword(&["ipv4-csum"], Value(|d, text| checksum(d, text, Checksum::Ipv4Header)), "`valid` or `invalid`."),
    keyword(&["tcpv4-csum"], Value(transport_checksum::<TCP, false>), "The same for TCP over IPv4."),
    keyword(&["tcpv6-csum"], Value(transport_checksum::<TCP, true>), "TCP over IPv6."),
    keyword(&["udpv4-csum"], Value(transport_checksum::<UDP, false>), "UDP over IPv4."),
    keyword(&["udpv6-csum"], Value(transport_checksum::<UDP, true>), "UDP over IPv6."),
    keyword(&["icmpv4-csum"], Value(transport_checksum::<ICMP, false>), "ICMP."),
    keyword(&["icmpv6-csum"], Value(transport_checksum::<ICMPV6, true>), "ICMPv6."),
    keyword(&["ipv4.hdr"], Sticky(Buffer::Ipv4Header), "The IPv4 header with its options."),
    keyword(&["ipv6.hdr"], Sticky(Buffer::Ipv6Header), "The IPv6 header with its extensions."),
    keyword(&["tcp.hdr"], Sticky(Buffer::TcpHeader), "The TCP header with its options."),
    keyword(&["udp.hdr"], Sticky(Buffer::UdpHeader), "The UDP header."),
    keyword(&["icmpv4.hdr"], Sticky(Buffer::Icmpv4Header), "The ICMP header."),
    keyword(&["icmpv6.hdr"], Sticky(Buffer::Icmpv6Header), "The ICMPv6 header."),
]};

#[rustfmt::skip]
const PROTOCOLS: &[(&str, u64)] = &[
    ("icmp", 1), ("igmp", 2), ("ipencap", 4), ("tcp", 6), ("egp", 8), ("udp", 17), ("ipv6", 41), ("rsvp", 46),
    ("gre", 47), ("esp", 50), ("ah", 51), ("ipv6-icmp", 58), ("eigrp", 88), ("ospf", 89), ("pim", 103), ("vrrp", 112),
    ("l2tp", 115), ("sctp", 132),
];

#[rustfmt::skip]
const IP_OPTIONS: &[(&str, Option<u8>)] = &[
    ("eol", Some(0)), ("nop", Some(1)), ("rr", Some(7)), ("ts", Some(68)), ("sec", Some(130)), ("lsrr", Some(131)),
    ("lsrre", Some(132)), ("esec", Some(133)), ("satid", Some(136)), ("ssrr", Some(137)), ("any", None),
];

fn push(draft: &mut Draft, test: HeaderTest) -> Result {
    draft.rule.header_tests.push(test);
    Ok(())
}

fn payload_size(draft: &mut Draft, text: &str) -> Result {
    let ends = if draft.dialect() == Snort2 { Ends::Included } else { Ends::Excluded };
    push(draft, HeaderTest::PayloadSize(comparison(text, u16::MAX.into(), ends)?))
}

fn tos(draft: &mut Draft, text: &str) -> Result {
    let (negated, text) = negation(text);
    let value = match text.strip_prefix(['x', 'X']) {
        Some(digits) => u8::from_str_radix(digits, 16).map_err(|_| Fault::expected("two hex digits", digits))?,
        None => number(text)?,
    };
    push(draft, HeaderTest::Field(Tos, NumberTest { negated, ..NumberTest::equal(value.into()) }))
}

fn ip_protocol(draft: &mut Draft, text: &str) -> Result {
    let read = |text: &str| match text.starts_with(|c: char| c.is_ascii_digit()) {
        true => number::<u8>(text).map(u64::from),
        false => choice(text, PROTOCOLS),
    };
    push(draft, HeaderTest::Field(Protocol, relation(text, read)?))
}

fn ip_option(draft: &mut Draft, text: &str) -> Result {
    push(draft, HeaderTest::IpOption(choice(text, IP_OPTIONS)?))
}

fn fragment_bits(draft: &mut Draft, text: &str) -> Result {
    push(draft, HeaderTest::FragmentBits(bit_test(draft, text, &[('M', 1), ('D', 2), ('R', 4)], 0)?))
}

fn tcp_flags(draft: &mut Draft, text: &str) -> Result {
    #[rustfmt::skip]
    const LETTERS: &[(char, u8)] = &[
        ('F', 1), ('S', 2), ('R', 4), ('P', 8), ('A', 16), ('U', 32), ('E', 64), ('C', 128),
        ('2', 64), ('1', 128), ('0', 0),
    ];
    let (wanted, ignored) = text.split_once(',').unwrap_or((text, ""));
    let ignored = bits(ignored.trim_ascii(), LETTERS)?;
    push(draft, HeaderTest::TcpFlags(bit_test(draft, wanted.trim_ascii(), LETTERS, ignored)?))
}

/// With `!`, Suricata wants some of the bits to be clear, and Snort all of them.
fn bit_test(draft: &Draft, text: &str, letters: &[(char, u8)], ignored: u8) -> Result<BitTest> {
    let names = text.trim_matches(['+', '*', '!', ' ']);
    let (value, mut modifiers) = (bits(names, letters)?, text.matches(['+', '*', '!']));
    let mask = value & !ignored;
    Ok(match (modifiers.next(), modifiers.next()) {
        _ if names.is_empty() => return Err(Fault::expected("at least one flag", text)),
        (None, _) => BitTest { mask: !ignored, value, negated: false },
        (Some("+"), None) => BitTest { mask, value, negated: false },
        (Some("*"), None) => BitTest { mask, value: 0, negated: true },
        (_, None) if draft.dialect() == Suricata => BitTest { mask, value, negated: true },
        (_, None) => BitTest { mask, value: 0, negated: false },
        (_, Some(second)) => return Err(Fault::expected("only one of `+`, `*` and `!`", second)),
    })
}

fn bits(text: &str, letters: &[(char, u8)]) -> Result<u8> {
    text.char_indices().try_fold(0, |bits, (at, c)| {
        match letters.iter().find(|entry| entry.0 == c.to_ascii_uppercase()) {
            Some((_, bit)) => Ok(bits | bit),
            None => {
                let known: String = letters.iter().map(|entry| entry.0).collect();
                Err(Fault::expected(&format!("a flag out of {known}"), &text[at..at + c.len_utf8()]))
            }
        }
    })
}

fn checksum(draft: &mut Draft, text: &str, of: Checksum) -> Result {
    push(draft, HeaderTest::Checksum { of, valid: choice(text, &[("valid", true), ("invalid", false)])? })
}

fn transport_checksum<const PROTOCOL: u8, const IPV6: bool>(draft: &mut Draft, text: &str) -> Result {
    checksum(draft, text, Checksum::Transport { protocol: PROTOCOL, ipv6: IPV6 })
}

fn compare(draft: &mut Draft, text: &str, test: fn(NumberTest) -> Test) -> Result {
    draft.extension.tests.push(test(comparison(text, 0xff, Ends::Excluded)?));
    Ok(())
}

fn vlan_id(draft: &mut Draft, text: &str) -> Result {
    let (text, quantifier) = super::quantified(text)?;
    draft.extension.tests.push(Test::VlanId(quantifier, comparison(text, 0xfff, Ends::Excluded)?));
    Ok(())
}

fn network(draft: &mut Draft, text: &str) -> Result {
    let is_ipv6 = choice(text, &[("ipv4", false), ("ip4", false), ("ipv6", true), ("ip6", true)])?;
    draft.extension.tests.push(Test::Ipv6(is_ipv6));
    Ok(())
}

fn rpc(draft: &mut Draft, text: &str) -> Result {
    let mut arguments = Arguments::new(text);
    let mut call = [Some(number(arguments.require("a program")?)?), None, None];
    for (slot, word) in call[1..].iter_mut().zip(arguments.by_ref()) {
        *slot = Some(word).filter(|&word| word != "*").map(number).transpose()?;
    }
    draft.extension.tests.push(Test::Rpc(call));
    arguments.finish()
}
