//! A frame and its headers, read together.

use crate::headers::{Network, Transport};
use crate::{
    Address, Endpoint, Fault, FlowKey, Frame, Headers, LinkType, MAX_TUNNELS, Side, Tcp, Time, Tunnel, be16, be32,
    bytes_at, decode, protocol,
};

/// A decoded frame. Accessors describe the innermost IP packet, and give zero or nothing for a layer that is absent.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    /// The whole frame, with its tags and tunnels.
    pub frame: Frame<'a>,
    /// What [`Headers::decode`] made of it.
    pub headers: Headers,
}

/// One piece of a fragmented IP datagram.
#[derive(Clone, Copy, Debug)]
pub struct Fragment<'a> {
    /// The identification that the pieces share.
    pub id: u32,
    /// Where `data` belongs in the datagram's payload, in bytes.
    pub offset: u32,
    /// Whether more follows this piece.
    pub more: bool,
    /// The protocol that the reassembled payload starts with.
    pub protocol: u8,
    /// The piece.
    pub data: &'a [u8],
    /// The IPv4 header, or the IPv6 headers that precede the fragment header.
    pub header: &'a [u8],
    /// The index in `header` of the byte that must become `protocol` in the reassembled datagram.
    pub protocol_at: usize,
}

/// An ICMP or ICMPv6 header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Icmp {
    /// The type.
    pub kind: u8,
    /// The code.
    pub code: u8,
    /// Bytes 4 and 5: the identifier, in an echo or other query.
    pub id: u16,
    /// Bytes 6 and 7: the sequence number, in an echo or other query.
    pub seq: u16,
}

impl<'a> Packet<'a> {
    /// Decodes `frame`.
    #[inline]
    pub fn decode(frame: Frame<'a>) -> Packet<'a> {
        Packet { headers: Headers::decode(&frame), frame }
    }

    /// Becomes the decoded `frame`. In an array this is faster than assigning a new packet, which is built and then copied.
    #[inline]
    pub fn decode_from(&mut self, frame: &Frame<'a>) {
        self.frame = *frame;
        self.headers.decode_from(frame);
    }

    /// The captured part of `from..to`.
    #[inline(always)]
    fn span(&self, from: impl Into<usize>, to: impl Into<usize>) -> &'a [u8] {
        let data = self.frame.data;
        data.get(from.into()..to.into().min(data.len())).unwrap_or_default()
    }

    /// When it was captured.
    #[inline]
    pub fn time(&self) -> Time {
        self.frame.time
    }

    /// Whether it is no longer as it was captured: see [`mark_edited`](Self::mark_edited).
    #[inline]
    pub fn is_edited(&self) -> bool {
        self.headers.is_edited
    }

    /// Notes that its frame is a changed copy of one that was captured.
    pub fn mark_edited(&mut self) {
        self.headers.is_edited = true;
    }

    /// What is wrong with it, if anything.
    #[inline]
    pub fn fault(&self) -> Option<Fault> {
        self.headers.fault
    }

    /// The first two VLAN ids, outermost first.
    #[inline]
    pub fn vlans(&self) -> &[u16] {
        &self.headers.vlans[..usize::from(self.headers.vlan_count)]
    }

    /// The ids of all VLAN tags that follow its Ethernet header, of which [`vlans`](Self::vlans) has two at most.
    pub fn all_vlans(&self) -> impl Iterator<Item = u16> + Clone + use<'a> {
        let after_two =
            self.ethernet_offset().filter(|_| self.vlans().len() == 2).and_then(|at| self.frame.data.get(at + 20..));
        let tags = after_two
            .unwrap_or_default()
            .as_chunks::<4>()
            .0
            .iter()
            .take_while(|tag| matches!(tag, [0x81 | 0x91, 0, ..] | [0x88, 0xa8, ..]));
        self.headers
            .vlans
            .into_iter()
            .take(self.vlans().len())
            .chain(tags.map(|tag| u16::from_be_bytes([tag[2], tag[3]]) & 0xfff))
    }

    /// The outermost tunnel, if it came in one.
    #[inline]
    pub fn tunnel(&self) -> Option<Tunnel> {
        self.headers.tunnel
    }

    /// How many tunnels it came in.
    #[inline]
    pub fn tunnel_depth(&self) -> u8 {
        self.headers.depth
    }

    /// The same frame with only `depth` tunnels opened: 0 is the outermost IP packet.
    pub fn at_depth(&self, depth: u8) -> Packet<'a> {
        Packet { frame: self.frame, headers: Headers::decode_to_depth(&self.frame, depth) }
    }

    /// Where the last Ethernet header before the IP header starts.
    #[inline]
    pub fn ethernet_offset(&self) -> Option<usize> {
        usize::from(self.headers.ethernet_end).checked_sub(14)
    }

    /// Where the outermost IP header starts.
    #[inline]
    pub fn outer_ip_offset(&self) -> usize {
        self.headers.outer_ip.into()
    }

    /// Where the IP header starts.
    #[inline]
    pub fn ip_offset(&self) -> usize {
        self.headers.ip.into()
    }

    /// Where [`payload`](Self::payload) starts.
    #[inline]
    pub fn payload_offset(&self) -> usize {
        self.headers.payload.into()
    }

    /// Whether an IP header was found.
    #[inline]
    pub fn is_ip(&self) -> bool {
        self.headers.network != Network::None
    }

    /// Whether it is IPv4.
    #[inline]
    pub fn is_ipv4(&self) -> bool {
        self.headers.network == Network::V4
    }

    /// Whether it is IPv6.
    #[inline]
    pub fn is_ipv6(&self) -> bool {
        self.headers.network == Network::V6
    }

    /// The IP packet from its header on, without link padding.
    #[inline]
    pub fn ip_packet(&self) -> &'a [u8] {
        self.span(self.headers.ip, self.headers.end as usize)
    }

    /// The IP header with its options or extension headers.
    #[inline]
    pub fn ip_header(&self) -> &'a [u8] {
        self.span(self.headers.ip, self.headers.transport)
    }

    /// Everything after [`ip_header`](Self::ip_header).
    #[inline]
    pub fn ip_payload(&self) -> &'a [u8] {
        self.span(self.headers.transport, self.headers.end as usize)
    }

    #[inline(always)]
    fn address(&self, v4_at: usize, v6_at: usize) -> Address {
        let (data, ip) = (self.frame.data, self.ip_offset());
        match self.headers.network {
            Network::V4 => Address::v4(be32(data, ip + v4_at).unwrap_or(0)),
            Network::V6 => Address(bytes_at(data, ip + v6_at).map_or(0, |bytes| u128::from_be_bytes(*bytes))),
            Network::None => Address(0),
        }
    }

    /// The source address.
    #[inline]
    pub fn src(&self) -> Address {
        self.address(12, 8)
    }

    /// The destination address.
    #[inline]
    pub fn dst(&self) -> Address {
        self.address(16, 24)
    }

    /// The protocol number that follows the IP header and its extension headers.
    #[inline]
    pub fn protocol(&self) -> u8 {
        self.headers.protocol
    }

    /// The time to live, or hop limit.
    #[inline]
    pub fn ttl(&self) -> u8 {
        self.ip_header().get(if self.is_ipv6() { 7 } else { 8 }).copied().unwrap_or(0)
    }

    /// The IPv4 identification.
    #[inline]
    pub fn ip_id(&self) -> u16 {
        be16(self.ip_header(), 4).filter(|_| self.is_ipv4()).unwrap_or(0)
    }

    /// Whether it is a piece of a fragmented datagram. If so, no transport header was read.
    #[inline]
    pub fn is_fragment(&self) -> bool {
        self.headers.kind == Transport::Fragment
    }

    /// The piece, if it is one.
    pub fn fragment(&self) -> Option<Fragment<'a>> {
        if !self.is_fragment() {
            return None;
        }
        let (header, data, protocol) = (self.ip_header(), self.ip_payload(), self.protocol());
        if self.is_ipv4() {
            let field = be16(header, 6)?;
            let (offset, more) = (u32::from(field & 0x1fff) * 8, field & 0x2000 != 0);
            return Some(Fragment { id: self.ip_id().into(), offset, more, protocol, data, header, protocol_at: 9 });
        }
        let (header, own) = header.split_last_chunk::<8>()?;
        let (id, field) = (be32(own, 4)?, be16(own, 2)?);
        let protocol_at = usize::from(self.headers.fragment_link - self.headers.ip);
        Some(Fragment {
            id,
            offset: u32::from(field & 0xfff8),
            more: field & 1 != 0,
            protocol,
            data,
            header,
            protocol_at,
        })
    }

    /// How many bytes of its payload the capture cut off. A packet that [is short](Self::is_short) has none: taking those
    /// bytes for a gap would let a sender hide the real ones.
    #[inline]
    pub fn bytes_cut(&self) -> u32 {
        match self.frame.wire_len.saturating_sub(self.frame.data.len() as u32) {
            0 => 0,
            cut => cut.min(self.payload_len().saturating_sub(self.payload().len() as u32)),
        }
    }

    /// Whether it, or a tunnel around it, claims more bytes than the wire carried. Its receiver discards it.
    #[inline]
    pub fn is_short(&self) -> bool {
        let is_truncated = |packet: &Packet<'_>| packet.fault() == Some(Fault::Truncated);
        // No packet outlasts the one that carries it, so the outermost speaks for all tunnels.
        (is_truncated(self) || self.tunnel_depth() > 0 && is_truncated(&self.at_depth(0)))
            && self.frame.wire_len as usize <= self.frame.data.len()
    }

    /// The frame decoded as if first fragments were whole datagrams, which shows the flow that they belong to.
    pub fn through_first_fragment(&self) -> Packet<'a> {
        Packet { frame: self.frame, headers: decode::walk(&self.frame, MAX_TUNNELS, true) }
    }

    /// Whether more bytes, or another decoder, could show it to be of another flow: its headers are not whole, or it
    /// looks like a tunnel and has not been opened.
    pub fn may_hide_flow(&self) -> bool {
        !self.is_ip()
            || self.fault() == Some(Fault::BadTransport)
            || decode::may_be_tunnel(self.frame.data, &self.headers)
    }

    /// Whether it has ports: TCP, UDP or SCTP, even if the rest of that header is cut off.
    #[inline]
    pub fn has_ports(&self) -> bool {
        matches!(self.headers.kind, Transport::Ports | Transport::Tcp | Transport::Udp)
    }

    /// The source port.
    #[inline]
    pub fn src_port(&self) -> u16 {
        self.headers.ports[0]
    }

    /// The destination port.
    #[inline]
    pub fn dst_port(&self) -> u16 {
        self.headers.ports[1]
    }

    /// The key of its flow, and the side that sent it. Ports are 0 in fragments and ICMP.
    #[inline(always)]
    pub fn flow_key(&self) -> (FlowKey, Side) {
        if let Some(addresses) = bytes_at(self.frame.data, self.ip_offset() + 12).filter(|_| self.is_ipv4()) {
            return FlowKey::of_v4(*addresses, self.headers.ports, self.protocol());
        }
        let src = Endpoint { address: self.src(), port: self.src_port() };
        let dst = Endpoint { address: self.dst(), port: self.dst_port() };
        FlowKey::new(src, dst, self.protocol(), self.is_ipv6())
    }

    /// The TCP header with its options, or the UDP, SCTP or ICMP header.
    #[inline]
    pub fn transport_header(&self) -> &'a [u8] {
        self.span(self.headers.transport, self.headers.payload)
    }

    /// Whether it has a whole TCP header.
    #[inline]
    pub fn is_tcp(&self) -> bool {
        self.headers.kind == Transport::Tcp
    }

    /// Whether it has a whole UDP header.
    #[inline]
    pub fn is_udp(&self) -> bool {
        self.headers.kind == Transport::Udp
    }

    /// The TCP header.
    #[inline]
    pub fn tcp(&self) -> Option<Tcp<'a>> {
        if self.is_tcp() { Tcp::new(self.transport_header()) } else { None }
    }

    /// The ICMP or ICMPv6 header.
    #[inline]
    pub fn icmp(&self) -> Option<Icmp> {
        if self.headers.kind != Transport::Icmp {
            return None;
        }
        let header = self.transport_header();
        Some(Icmp { kind: *header.first()?, code: *header.get(1)?, id: be16(header, 4)?, seq: be16(header, 6)? })
    }

    /// The packet that an ICMP error quotes (RFC 792; RFC 4443 §2.1). It is usually cut off after its ports.
    pub fn quoted(&self) -> Option<Packet<'a>> {
        let error = matches!(
            (self.protocol(), self.icmp()?.kind),
            (protocol::ICMP, 3..=5 | 11 | 12) | (protocol::ICMPV6, ..128)
        );
        let frame = error.then(|| Frame::new(LinkType::RAW, self.payload(), self.time()))?;
        Some(Packet { frame, headers: decode::walk(&frame, MAX_TUNNELS, true) }).filter(Packet::is_ip)
    }

    /// What follows the transport header, or the IP header in other protocols. It ends where the IP header says
    /// (or the UDP header, if sooner), so link padding is no part of it.
    #[inline]
    pub fn payload(&self) -> &'a [u8] {
        let payload = self.span(self.headers.payload, self.headers.end as usize);
        if self.is_udp()
            && let Some(len) = be16(self.transport_header(), 4).and_then(|len| len.checked_sub(8))
        {
            return payload.get(..len.into()).unwrap_or(payload);
        }
        payload
    }

    /// The payload's length by the IP header, whether or not it was all captured.
    #[inline]
    pub fn payload_len(&self) -> u32 {
        self.headers.end.saturating_sub(self.headers.payload.into())
    }
}
