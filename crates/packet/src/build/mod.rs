//! Ethernet frames made to order, with right lengths and checksums.
//!
//! ```
//! use weir_packet::build::{Conversation, Wrap};
//! use weir_packet::{Frame, Packet, Time};
//!
//! let mut web = Conversation::new("10.128.0.1:40000", "198.18.0.1:80");
//! let frames = web.open().request(b"GET / HTTP/1.0\r\n\r\n").close().take();
//! let tunnelled = Wrap::Vxlan.apply(&frames[3]);
//! assert!(Packet::decode(Frame::ethernet(&tunnelled, Time::ZERO)).payload().starts_with(b"GET"));
//! ```
//!
//! The input here is the caller's own, so a request for an impossible frame panics.

mod conversation;
mod wrap;

use std::net::{IpAddr, SocketAddr};

pub use conversation::Conversation;
use etherparse::{IpHeaders, IpNumber, Ipv4Header, Ipv6Header, PacketBuilder, PacketBuilderStep, TcpHeader};
pub use wrap::Wrap;

use crate::{Frame, Packet, TcpFlags, Time, checksum, protocol};

const ETHERNET_LEN: usize = 14;

/// The TCP header of a frame to be built.
#[derive(Clone, Debug)]
pub struct Segment {
    /// The flags.
    pub flags: TcpFlags,
    /// The sequence number.
    pub seq: u32,
    /// The acknowledgment number.
    pub ack: u32,
    /// The window, unscaled.
    pub window: u16,
    /// Options as on the wire; they are padded to a whole word.
    pub options: Vec<u8>,
}

impl Segment {
    /// A header with the largest window and no options.
    pub fn new(flags: TcpFlags, seq: u32, ack: u32) -> Segment {
        Segment { flags, seq, ack, window: u16::MAX, options: Vec::new() }
    }
}

/// One direction between two endpoints of the same IP version.
#[derive(Clone, Copy, Debug)]
pub struct Path {
    /// The sender.
    pub src: SocketAddr,
    /// The receiver.
    pub dst: SocketAddr,
    /// The time to live.
    pub ttl: u8,
    /// The IPv4 identification.
    pub id: u16,
}

impl Path {
    /// From text such as `10.128.0.1:40000` or `[2001:2::1]:80`.
    pub fn new(src: &str, dst: &str) -> Path {
        Path::between(src.parse().expect("ADDRESS:PORT"), dst.parse().expect("ADDRESS:PORT"))
    }

    /// From `src` to `dst`.
    pub fn between(src: SocketAddr, dst: SocketAddr) -> Path {
        Path { src, dst, ttl: 64, id: 0 }
    }

    /// The way back.
    pub fn reversed(self) -> Path {
        Path { src: self.dst, dst: self.src, ..self }
    }

    fn start(&self) -> PacketBuilderStep<IpHeaders> {
        let ip = match (self.src.ip(), self.dst.ip()) {
            (IpAddr::V4(src), IpAddr::V4(dst)) => {
                let (source, destination) = (src.octets(), dst.octets());
                let (identification, time_to_live) = (self.id, self.ttl);
                let header = Ipv4Header { source, destination, identification, time_to_live, ..Default::default() };
                IpHeaders::Ipv4(header, Default::default())
            }
            (IpAddr::V6(src), IpAddr::V6(dst)) => {
                let (source, destination) = (src.octets(), dst.octets());
                let header = Ipv6Header { source, destination, hop_limit: self.ttl, ..Default::default() };
                IpHeaders::Ipv6(header, Default::default())
            }
            _ => panic!("{} and {} differ in IP version", self.src, self.dst),
        };
        PacketBuilder::ethernet2(mac(self.src.ip()), mac(self.dst.ip())).ip(ip)
    }

    /// An IP packet of any protocol.
    pub fn ip(&self, protocol: u8, payload: &[u8]) -> Vec<u8> {
        let mut frame = Vec::new();
        self.start().write(&mut frame, IpNumber(protocol), payload).expect("the payload fits a packet");
        frame
    }

    /// A UDP datagram.
    pub fn udp(&self, payload: &[u8]) -> Vec<u8> {
        let mut frame = Vec::new();
        let udp = self.start().udp(self.src.port(), self.dst.port());
        udp.write(&mut frame, payload).expect("the payload fits a packet");
        frame
    }

    /// A TCP segment.
    pub fn tcp(&self, segment: Segment, payload: &[u8]) -> Vec<u8> {
        let mut header = TcpHeader::new(self.src.port(), self.dst.port(), segment.seq, segment.window);
        header.acknowledgment_number = segment.ack;
        header.set_options_raw(&segment.options).expect("the options fit a header");
        let mut bytes = [&header.to_bytes(), payload].concat();
        bytes[13] = segment.flags.0;
        self.summed(protocol::TCP, &bytes, 16)
    }

    /// An ICMP message, or ICMPv6 between IPv6 addresses. `rest` is the header's second word.
    pub fn icmp(&self, kind: u8, code: u8, rest: [u8; 4], payload: &[u8]) -> Vec<u8> {
        let protocol = if self.src.is_ipv6() { protocol::ICMPV6 } else { protocol::ICMP };
        self.summed(protocol, &[&[kind, code, 0, 0], &rest[..], payload].concat(), 2)
    }

    /// A "port unreachable" error that quotes the IP header of `frame` and the eight bytes after it.
    pub fn unreachable(&self, frame: &[u8]) -> Vec<u8> {
        let packet = decode(frame);
        let quote = &packet.ip_packet()[..packet.ip_header().len() + 8];
        let (kind, code) = if self.src.is_ipv6() { (1, 4) } else { (3, 3) };
        self.icmp(kind, code, [0; 4], quote)
    }

    /// An IP packet whose payload gets its checksum at `field`.
    fn summed(&self, protocol: u8, segment: &[u8], field: usize) -> Vec<u8> {
        let mut frame = self.ip(protocol, segment);
        let sum = match protocol {
            protocol::ICMP => checksum::of(&[segment]),
            _ => checksum::transport(&frame[ETHERNET_LEN..], protocol, segment),
        };
        let at = frame.len() - segment.len() + field;
        put16(&mut frame, at, sum);
        frame
    }
}

/// A locally administered MAC address that ends like `ip`.
fn mac(ip: IpAddr) -> [u8; 6] {
    let [a, b, c, d] = (crate::Address::from(ip).0 as u32).to_be_bytes();
    [2, 0, a, b, c, d]
}

fn put16(bytes: &mut [u8], at: usize, value: u16) {
    bytes[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

/// The innermost packet of an Ethernet frame, at time zero.
pub fn decode(frame: &[u8]) -> Packet<'_> {
    Packet::decode(Frame::ethernet(frame, Time::ZERO))
}

/// The outermost IP packet of `frame` in pieces of `size` bytes, which must be a multiple of 8.
pub fn fragments(frame: &[u8], size: usize, id: u32) -> Vec<Vec<u8>> {
    assert!(size > 0 && size.is_multiple_of(8), "fragments are cut at multiples of 8 bytes");
    let payload = decode(frame).at_depth(0).ip_payload();
    let pieces = payload.chunks(size).enumerate();
    pieces.map(|(n, data)| fragment(frame, id, n * size, (n + 1) * size < payload.len(), data)).collect()
}

/// One fragment with the link and outermost IP header of `frame`, and any `data` at any `offset`.
pub fn fragment(frame: &[u8], id: u32, offset: usize, more: bool, data: &[u8]) -> Vec<u8> {
    let packet = decode(frame).at_depth(0);
    let (ip, header_len) = (packet.ip_offset(), packet.ip_header().len());
    let mut out = frame[..ip + header_len].to_vec();
    if packet.is_ipv6() {
        assert_eq!(header_len, 40, "the packet has no extension header");
        out.extend([packet.protocol(), 0]);
        out.extend((offset as u16 | u16::from(more)).to_be_bytes());
        out.extend(id.to_be_bytes());
        out[ip + 6] = 44;
        put16(&mut out, ip + 4, 8 + data.len() as u16);
    } else {
        put16(&mut out, ip + 2, (header_len + data.len()) as u16);
        put16(&mut out, ip + 4, id as u16);
        put16(&mut out, ip + 6, (offset / 8) as u16 | u16::from(more) << 13);
        put16(&mut out, ip + 10, 0);
        let sum = checksum::of(&[&out[ip..]]);
        put16(&mut out, ip + 10, sum);
    }
    out.extend(data);
    out
}

/// The bytes of a pcap file of Ethernet `frames`, with microsecond timestamps.
pub fn pcap(frames: impl IntoIterator<Item = (Time, impl AsRef<[u8]>)>) -> Vec<u8> {
    let mut file: Vec<u8> =
        [0xa1b2_c3d4, 0x0004_0002, 0, 0, 262_144, 1].into_iter().flat_map(u32::to_le_bytes).collect();
    for (time, frame) in frames {
        let len = frame.as_ref().len() as u32;
        file.extend(
            [time.as_secs() as u32, time.subsec_nanos() / 1000, len, len].into_iter().flat_map(u32::to_le_bytes),
        );
        file.extend(frame.as_ref());
    }
    file
}
