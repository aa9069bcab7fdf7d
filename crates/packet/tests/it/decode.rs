//! The decoder against frames from the builder, whole and damaged.

use weir_packet::build::{self, Conversation, Path, Segment, Wrap, decode};
use weir_packet::{BurstPool, Endpoint, Fault, FlowKey, Headers, MAX_TUNNELS, TcpFlags, protocol};

fn paths() -> [Path; 2] {
    [Path::new("10.128.0.1:40000", "198.18.0.1:80"), Path::new("[2001:2::1]:40000", "[2001:2::2]:80")]
}

fn data(path: Path) -> Vec<u8> {
    path.tcp(Segment::new(TcpFlags::ACK, 1, 2), b"an odd number of bytes.")
}

#[test]
fn mobility_and_hip_headers_hide_nothing_that_follows_them() {
    let path = paths()[1];
    for extension in [135, 139] {
        let with = |next, rest: &[u8]| path.ip(extension, &[&[next, 0, 0, 0, 0, 0, 0, 0], rest].concat());
        assert_eq!(decode(&with(protocol::TCP, decode(&data(path)).ip_payload())).dst_port(), 80);
        assert_eq!(decode(&with(59, b"")).protocol(), extension);
    }
}

#[test]
fn every_wrapper_is_transparent() {
    for path in paths() {
        let plain = data(path);
        for wrap in Wrap::ALL.into_iter().chain(path.src.is_ipv6().then_some(Wrap::Teredo)) {
            let wrapped = wrap.apply(&plain);
            for frame in [Wrap::Vxlan.apply(&wrapped), wrapped] {
                let packet = decode(&frame);
                assert_eq!(packet.fault(), None, "{wrap:?}");
                assert_eq!(packet.flow_key(), decode(&plain).flow_key(), "{wrap:?}");
                assert_eq!(packet.ip_packet(), &plain[14..], "{wrap:?}");
                assert!(packet.checksums_ok() && packet.at_depth(0).checksums_ok(), "{wrap:?}");
            }
        }
    }
}

#[test]
fn padding_is_not_payload_and_a_cut_payload_keeps_its_length() {
    let mut ack = paths()[0].tcp(Segment::new(TcpFlags::ACK, 1, 2), &[]);
    ack.resize(60, 0xaa);
    assert_eq!((decode(&ack).payload(), decode(&ack).payload_len()), (&[][..], 0));
    let frame = data(paths()[0]);
    let cut = decode(&frame[..54]);
    assert_eq!((cut.payload(), cut.payload_len(), cut.fault()), (&[][..], 23, Some(Fault::Truncated)));
}

#[test]
fn tcp_options_are_read() {
    let options = vec![2, 4, 5, 0xb4, 1, 3, 3, 7, 8, 10, 0, 0, 0, 1, 0, 0, 0, 2];
    let frame = paths()[0].tcp(Segment { options, ..Segment::new(TcpFlags::SYN, 9, 0) }, &[]);
    let tcp = decode(&frame).tcp().unwrap();
    assert_eq!((tcp.seq(), tcp.mss(), tcp.window_scale(), tcp.timestamps()), (9, Some(1460), Some(7), Some((1, 2))));
}

#[test]
fn a_changed_byte_fails_the_checksum() {
    for path in paths() {
        for mut frame in [data(path), path.udp(b"abc"), path.icmp(8, 0, [0; 4], b"abc")] {
            assert!(decode(&frame).checksums_ok());
            *frame.last_mut().unwrap() ^= 1;
            assert!(!decode(&frame).checksums_ok());
        }
    }
}

#[test]
fn fragments_stop_decoding_and_the_first_shows_its_flow() {
    for path in paths() {
        let whole = path.udp(&[7; 100]);
        let pieces = build::fragments(&whole, 48, 99);
        let found: Vec<_> = pieces.iter().map(|piece| decode(piece).fragment().unwrap()).collect();
        let places: Vec<_> = found.iter().map(|piece| (piece.id, piece.offset, piece.more, piece.protocol)).collect();
        assert_eq!(places, [(99, 0, true, 17), (99, 48, true, 17), (99, 96, false, 17)]);
        assert_eq!(found.iter().flat_map(|piece| piece.data).copied().collect::<Vec<_>>(), decode(&whole).ip_payload());
        assert!(!decode(&pieces[0]).has_ports());
        assert_eq!(decode(&pieces[0]).through_first_fragment().flow_key(), decode(&whole).flow_key());
        assert!(decode(&pieces[1]).through_first_fragment().is_fragment());
    }
}

#[test]
fn an_icmp_error_shows_the_flow_that_it_quotes() {
    for path in paths() {
        let error = path.reversed().unreachable(&data(path));
        assert_eq!(decode(&error).quoted().unwrap().flow_key(), decode(&data(path)).flow_key());
    }
}

#[test]
fn a_tunnel_port_without_a_tunnel_is_plain_udp() {
    for port in [4789, 6081, 2152, 3544] {
        let frame = Path::new("10.128.0.1:9", &format!("198.18.0.1:{port}")).udp(&[0x38; 80]);
        let packet = decode(&frame);
        assert_eq!((packet.tunnel(), packet.protocol(), packet.payload().len()), (None, protocol::UDP, 80));
    }
}

#[test]
fn nesting_is_capped() {
    let nested = (0..100).fold(data(paths()[0]), |frame, _| Wrap::IpInIp.apply(&frame));
    assert_eq!((decode(&nested).fault(), decode(&nested).tunnel_depth()), (Some(Fault::TooDeep), MAX_TUNNELS));
    let tagged = (0..100).fold(data(paths()[0]), |frame, id| Wrap::Vlan(id).apply(&frame));
    assert_eq!((decode(&tagged).fault(), decode(&tagged).vlans()), (Some(Fault::TooDeep), &[99, 98][..]));
}

#[test]
fn damaged_frames_decode_alike_on_the_fast_and_the_general_path() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut seeds = Vec::new();
    for path in paths() {
        let inner = [data(path), path.unreachable(&data(path)), build::fragments(&data(path), 24, 1).remove(0)];
        seeds.extend(inner.iter().flat_map(|frame| Wrap::ALL.map(|wrap| wrap.apply(frame))));
        seeds.extend(inner);
    }
    for _ in 0..200_000 {
        let mut frame = rng.choice(&seeds).unwrap().clone();
        for _ in 0..rng.usize(..4) {
            let at = rng.usize(..frame.len());
            frame[at] = if rng.bool() { rng.u8(..) } else { 0 };
        }
        frame.truncate(rng.usize(..frame.len() * 2));
        let packet = decode(&frame);
        assert_eq!(packet.headers, Headers::decode_to_depth(&packet.frame, MAX_TUNNELS));
        assert_eq!(packet.fragment().is_some(), packet.is_fragment());
        assert_eq!(packet.tcp().is_some(), packet.is_tcp());
        for view in [Some(packet), Some(packet.through_first_fragment()), packet.quoted()].into_iter().flatten() {
            assert!(view.payload().len() <= view.payload_len() as usize);
            std::hint::black_box(view.tcp().map(|tcp| tcp.options().count()));
            assert_eq!(view.checksums_ok(), view.ip_checksum_ok() && view.transport_checksum_ok());
            let src = Endpoint { address: view.src(), port: view.src_port() };
            let dst = Endpoint { address: view.dst(), port: view.dst_port() };
            assert_eq!(view.flow_key(), FlowKey::new(src, dst, view.protocol(), view.is_ipv6()));
        }
    }
}

#[test]
fn a_burst_delivers_in_the_order_set_and_comes_back_empty() {
    let frames = Conversation::over(paths()[0]).open().request(b"hello").take();
    let pool = BurstPool::new();
    let mut burst = pool.take();
    for frame in &frames[..3] {
        burst.push(&decode(frame));
    }
    burst.reorder(&[2, 0, 1]);
    burst.push(&decode(&frames[3]));
    let delivered: Vec<_> = burst.iter().map(|packet| packet.frame.data.to_vec()).collect();
    assert_eq!(delivered, [2, 0, 1, 3].map(|index| frames[index].clone()));
    assert_eq!(burst.get(3).payload(), b"hello");
    drop(burst);
    assert_eq!(pool.take().iter().count(), 0);
}

#[test]
fn teredo_on_another_port_is_told_by_its_prefix() {
    for (client, depth) in [("[2001:0:1::1]:1286", 1), ("[2001:2::1]:1286", 0)] {
        let inner = Path::new(client, "[2001:2::2]:80").udp(b"x");
        let frame = Path::new("10.128.0.1:3797", "198.18.0.1:32900").udp(&inner[14..]);
        assert_eq!(decode(&frame).tunnel_depth(), depth);
    }
}
