//! The decoder against etherparse, on random frames that are whole or damaged.

use std::net::IpAddr;

use etherparse::{
    Ethernet2Header, IpFragOffset, IpHeaders, Ipv4Header, Ipv6Extensions, Ipv6FragmentHeader, Ipv6Header,
    Ipv6RawExtHeader, NetSlice, PacketBuilder, SlicedPacket, TcpHeader, TcpOptionElement, TransportSlice, ip_number,
};
use fastrand::Rng;
use weir_packet::build::{Wrap, decode};
use weir_packet::{Packet, Side, protocol};

/// What both decoders have a word for.
#[derive(Debug, PartialEq)]
struct Fields<'a> {
    vlans: Vec<u16>,
    addresses: [IpAddr; 2],
    protocol: u8,
    ttl: u8,
    is_fragment: bool,
    ip_payload: &'a [u8],
    transport: Option<Transport<'a>>,
}

#[derive(Debug, PartialEq)]
enum Transport<'a> {
    Tcp { ports: [u16; 2], seq: u32, ack: u32, flags: u8, window: u16, options: &'a [u8], payload: &'a [u8] },
    Udp { ports: [u16; 2], payload: &'a [u8] },
    Icmp { kind: u8, code: u8 },
}

fn ours<'a>(packet: &Packet<'a>) -> Fields<'a> {
    let (key, sender) = packet.flow_key();
    let address = |side: Side| key.addresses[side.index()].0;
    let ip = |bits: u128| if key.ipv6 { IpAddr::from(bits.to_be_bytes()) } else { (bits as u32).to_be_bytes().into() };
    let (ports, payload) = ([packet.src_port(), packet.dst_port()], packet.payload());
    let tcp = packet.tcp().map(|tcp| Transport::Tcp {
        ports,
        seq: tcp.seq(),
        ack: tcp.ack(),
        flags: tcp.flags().0,
        window: tcp.window(),
        options: tcp.option_bytes(),
        payload,
    });
    let udp = packet.is_udp().then_some(Transport::Udp { ports, payload });
    let icmp = packet.icmp().map(|icmp| Transport::Icmp { kind: icmp.kind, code: icmp.code });
    Fields {
        vlans: packet.vlans().to_vec(),
        addresses: [ip(address(sender)), ip(address(sender.other()))],
        protocol: packet.protocol(),
        ttl: packet.ttl(),
        is_fragment: packet.is_fragment(),
        ip_payload: packet.ip_payload(),
        transport: tcp.or(udp).or(icmp),
    }
}

/// What etherparse makes of a frame, if it finds a valid IP packet.
fn theirs(frame: &[u8]) -> Option<Fields<'_>> {
    let sliced = SlicedPacket::from_ethernet(frame).ok()?;
    let (addresses, ttl, payload) = match sliced.net.as_ref()? {
        NetSlice::Ipv4(ip) => {
            let header = ip.header();
            ([header.source().into(), header.destination().into()], header.ttl(), ip.payload())
        }
        NetSlice::Ipv6(ip) => {
            let header = ip.header();
            ([header.source().into(), header.destination().into()], header.hop_limit(), ip.payload())
        }
        NetSlice::Arp(_) => return None,
    };
    let transport = sliced.transport.as_ref().and_then(|transport| {
        Some(match transport {
            TransportSlice::Tcp(tcp) => Transport::Tcp {
                ports: [tcp.source_port(), tcp.destination_port()],
                seq: tcp.sequence_number(),
                ack: tcp.acknowledgment_number(),
                flags: [tcp.fin(), tcp.syn(), tcp.rst(), tcp.psh(), tcp.ack(), tcp.urg(), tcp.ece(), tcp.cwr()]
                    .into_iter()
                    .rfold(0, |flags, is_set| flags << 1 | u8::from(is_set)),
                window: tcp.window_size(),
                options: &tcp.slice()[20..tcp.header_len()],
                payload: tcp.payload(),
            },
            TransportSlice::Udp(udp) => {
                Transport::Udp { ports: [udp.source_port(), udp.destination_port()], payload: udp.payload() }
            }
            TransportSlice::Icmpv4(icmp) => Transport::Icmp { kind: icmp.type_u8(), code: icmp.code_u8() },
            TransportSlice::Icmpv6(icmp) => Transport::Icmp { kind: icmp.type_u8(), code: icmp.code_u8() },
            TransportSlice::Igmp(_) => return None,
        })
    });
    Some(Fields {
        vlans: sliced.vlan_ids().iter().take(2).map(|id| id.value()).collect(),
        addresses,
        protocol: payload.ip_number.0,
        ttl,
        is_fragment: payload.fragmented,
        ip_payload: payload.payload,
        transport,
    })
}

fn bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    (0..len).map(|_| rng.u8(..)).collect()
}

fn random_ip(rng: &mut Rng) -> IpHeaders {
    let more_fragments = rng.u8(..8) == 0;
    let offset = IpFragOffset::try_new(if rng.u8(..8) == 0 { rng.u16(..100) } else { 0 }).unwrap();
    if rng.bool() {
        let options = 4 * rng.usize(..4);
        let header = Ipv4Header {
            source: rng.u32(..).to_be_bytes(),
            destination: rng.u32(..).to_be_bytes(),
            time_to_live: rng.u8(..),
            more_fragments,
            fragment_offset: offset,
            options: bytes(rng, options).as_slice().try_into().unwrap(),
            ..Ipv4Header::default()
        };
        return IpHeaders::Ipv4(header, Default::default());
    }
    let mut extension = || {
        let len = 6 + 8 * rng.usize(..3);
        rng.bool().then(|| Ipv6RawExtHeader::new_raw(ip_number::UDP, &bytes(rng, len)).unwrap())
    };
    let extensions = Ipv6Extensions {
        hop_by_hop_options: extension(),
        destination_options: extension(),
        fragment: rng.bool().then(|| Ipv6FragmentHeader::new(ip_number::UDP, offset, more_fragments, rng.u32(..))),
        ..Ipv6Extensions::default()
    };
    let (source, destination) = (rng.u128(..).to_be_bytes(), rng.u128(..).to_be_bytes());
    IpHeaders::Ipv6(Ipv6Header { source, destination, hop_limit: rng.u8(..), ..Ipv6Header::default() }, extensions)
}

fn random_frame(rng: &mut Rng) -> Vec<u8> {
    let ip = random_ip(rng);
    let is_ipv4 = matches!(ip, IpHeaders::Ipv4(..));
    let builder = PacketBuilder::ethernet2([2; 6], [4; 6]).ip(ip);
    let len = rng.usize(..60);
    let (mut frame, payload) = (Vec::new(), bytes(rng, len));
    match rng.u8(..3) {
        0 => {
            let mut tcp = TcpHeader::new(rng.u16(..), rng.u16(..), rng.u32(..), rng.u16(..));
            tcp.acknowledgment_number = rng.u32(..);
            for flag in [&mut tcp.fin, &mut tcp.syn, &mut tcp.rst, &mut tcp.psh, &mut tcp.ack, &mut tcp.urg] {
                *flag = rng.bool();
            }
            let options = [TcpOptionElement::Timestamp(rng.u32(..), 1), TcpOptionElement::WindowScale(7)];
            tcp.set_options(&options[..rng.usize(..=2)]).unwrap();
            builder.tcp_header(tcp).write(&mut frame, &payload)
        }
        1 => builder.udp(rng.u16(..), rng.u16(..)).write(&mut frame, &payload),
        _ if is_ipv4 => builder.icmpv4_echo_request(rng.u16(..), 1).write(&mut frame, &payload),
        _ => builder.icmpv6_echo_request(rng.u16(..), 1).write(&mut frame, &payload),
    }
    .unwrap();
    for _ in 0..rng.u8(..3) {
        frame = Wrap::Vlan(rng.u16(..4096)).apply(&frame);
    }
    frame.resize(frame.len() + rng.usize(..8), 0);
    frame
}

#[test]
fn whole_frames_decode_as_etherparse_decodes_them() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..20_000 {
        let frame = random_frame(&mut rng);
        let packet = decode(&frame).at_depth(0);
        assert_eq!((packet.fault(), Some(ours(&packet))), (None, theirs(&frame)), "{frame:02x?}");
    }
}

/// Where the two differ by design: which extension headers they look behind, and what a length of 0 means.
fn is_comparable(frame: &[u8], packet: &Packet<'_>, expected: &Fields<'_>) -> bool {
    const AUTHENTICATION: u8 = 51;
    const MOBILITY_HIP_AND_SHIM6: [u8; 3] = [135, 139, 140];
    let header = packet.ip_header();
    let behind_fragment_header = packet.is_ipv6() && packet.is_fragment() && packet.protocol() != expected.protocol;
    let no_length = packet.is_ipv6() && header[4..6] == [0, 0];
    let other_family = expected.protocol == if packet.is_ipv6() { protocol::ICMP } else { protocol::ICMPV6 };
    let is_macsec = frame[Ethernet2Header::LEN - 2..].windows(2).take(10).any(|kind| kind == [0x88, 0xe5]);
    !(behind_fragment_header || no_length || other_family || is_macsec)
        && packet.protocol() != AUTHENTICATION
        && !MOBILITY_HIP_AND_SHIM6.contains(&expected.protocol)
}

#[test]
fn damaged_frames_that_etherparse_accepts_decode_alike() {
    let mut rng = Rng::with_seed(2);
    let mut compared = 0;
    for _ in 0..50_000 {
        let mut frame = random_frame(&mut rng);
        for _ in 0..rng.u8(1..4) {
            let at = rng.usize(12..frame.len());
            frame[at] = if rng.bool() { rng.u8(..) } else { frame[at] ^ 1 << rng.u8(..8) };
        }
        let packet = decode(&frame).at_depth(0);
        if let Some(expected) = theirs(&frame).filter(|expected| is_comparable(&frame, &packet, expected)) {
            assert_eq!(ours(&packet), expected, "{frame:02x?}");
            compared += 1;
        }
    }
    assert!(compared > 30_000, "only {compared} frames were still valid");
}
