//! What a rule asks of a packet's header fields.

use weir_packet::{Packet, protocol};

/// A comparison such as `5`, `!5`, `>5` or `3<>9`, as an inclusive range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NumberTest {
    pub min: u64,
    pub max: u64,
    pub negated: bool,
}

impl NumberTest {
    pub const fn between(min: u64, max: u64) -> Self {
        NumberTest { min, max, negated: false }
    }

    pub const fn equal(value: u64) -> Self {
        NumberTest::between(value, value)
    }

    #[inline]
    pub fn holds(&self, value: u64) -> bool {
        (self.min <= value && value <= self.max) != self.negated
    }
}

/// Whether the bits under `mask` equal `value`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BitTest {
    pub mask: u8,
    pub value: u8,
    pub negated: bool,
}

impl BitTest {
    #[inline]
    pub fn holds(&self, bits: u8) -> bool {
        (bits & self.mask == self.value) != self.negated
    }
}

/// A test of one packet that needs no state and no search. It fails if the packet lacks the header in question.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum HeaderTest {
    /// `dsize`.
    PayloadSize(NumberTest),
    Field(HeaderField, NumberTest),
    TcpFlags(BitTest),
    /// IPv4's three flags: more fragments is 1, don't fragment is 2, and the reserved bit is 4.
    FragmentBits(BitTest),
    /// The IPv4 header has an option of this type, or of any type if `None`.
    IpOption(Option<u8>),
    SameAddress,
    Checksum {
        of: Checksum,
        valid: bool,
    },
}

/// A number in a packet's headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HeaderField {
    Ttl,
    IpId,
    Tos,
    Protocol,
    /// In bytes.
    FragmentOffset,
    TcpSeq,
    TcpAck,
    TcpWindow,
    TcpMss,
    IcmpType,
    IcmpCode,
    IcmpId,
    IcmpSeq,
    /// The MTU of an ICMPv6 Packet Too Big message.
    Icmpv6Mtu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Checksum {
    Ipv4Header,
    Transport { protocol: u8, ipv6: bool },
}

impl HeaderTest {
    #[inline]
    pub fn holds(&self, packet: &Packet) -> bool {
        match *self {
            HeaderTest::PayloadSize(test) => test.holds(packet.payload().len() as u64),
            HeaderTest::Field(field, test) => field.read(packet).is_some_and(|value| test.holds(value.into())),
            HeaderTest::TcpFlags(test) => packet.tcp().is_some_and(|tcp| test.holds(tcp.flags().0)),
            HeaderTest::FragmentBits(test) => ipv4_byte(packet, 6).is_some_and(|byte| test.holds(byte >> 5)),
            HeaderTest::IpOption(wanted) => ip_options(packet).any(|kind| wanted.is_none_or(|wanted| wanted == kind)),
            HeaderTest::SameAddress => packet.is_ip() && packet.src() == packet.dst(),
            HeaderTest::Checksum { of, valid } => of.is_right(packet) == Some(valid),
        }
    }
}

impl HeaderField {
    #[inline]
    fn read(self, packet: &Packet) -> Option<u32> {
        Some(match self {
            HeaderField::Ttl => packet.is_ip().then(|| packet.ttl())?.into(),
            HeaderField::IpId => packet.is_ipv4().then(|| packet.ip_id())?.into(),
            HeaderField::Tos => ipv4_byte(packet, 1)?.into(),
            HeaderField::Protocol => packet.is_ip().then(|| packet.protocol())?.into(),
            HeaderField::FragmentOffset => packet.fragment().map(|f| f.offset).or(packet.is_ipv4().then_some(0))?,
            HeaderField::TcpSeq => packet.tcp()?.seq(),
            HeaderField::TcpAck => packet.tcp()?.ack(),
            HeaderField::TcpWindow => packet.tcp()?.window().into(),
            HeaderField::TcpMss => packet.tcp()?.mss()?.into(),
            HeaderField::IcmpType => packet.icmp()?.kind.into(),
            HeaderField::IcmpCode => packet.icmp()?.code.into(),
            HeaderField::IcmpId => icmp_query(packet)?.id.into(),
            HeaderField::IcmpSeq => icmp_query(packet)?.seq.into(),
            HeaderField::Icmpv6Mtu => {
                let icmp = packet.icmp().filter(|icmp| packet.protocol() == protocol::ICMPV6 && icmp.kind == 2)?;
                u32::from(icmp.id) << 16 | u32::from(icmp.seq)
            }
        })
    }
}

impl Checksum {
    fn is_right(self, packet: &Packet) -> Option<bool> {
        match self {
            Checksum::Ipv4Header => packet.is_ipv4().then(|| packet.ip_checksum_ok()),
            Checksum::Transport { protocol, ipv6 } => {
                let applies = packet.protocol() == protocol && packet.is_ipv6() == ipv6;
                (applies && !packet.transport_header().is_empty()).then(|| packet.transport_checksum_ok())
            }
        }
    }
}

fn ipv4_byte(packet: &Packet, at: usize) -> Option<u8> {
    packet.ip_header().get(at).copied().filter(|_| packet.is_ipv4())
}

/// The header of an ICMP message that has an identifier and a sequence number (RFC 792, RFC 950; RFC 4443 §4).
fn icmp_query(packet: &Packet) -> Option<weir_packet::Icmp> {
    packet.icmp().filter(|icmp| {
        matches!((packet.protocol(), icmp.kind), (protocol::ICMP, 0 | 8 | 13..=18) | (protocol::ICMPV6, 128 | 129))
    })
}

/// The types of the IPv4 options (RFC 791 §3.1), up to the end of the list or the first that is malformed.
fn ip_options<'a>(packet: &Packet<'a>) -> impl Iterator<Item = u8> + use<'a> {
    let mut rest = packet.ip_header().get(20..).filter(|_| packet.is_ipv4()).unwrap_or_default();
    std::iter::from_fn(move || {
        let (kind, length) = match *rest {
            [0, ..] => (0, rest.len()),
            [1, ..] => (1, 1),
            [kind, length @ 2..=u8::MAX, ..] => (kind, length.into()),
            _ => return None,
        };
        rest = rest.get(length..)?;
        Some(kind)
    })
}
