//! What tells one connection from another, and what ends one.

use weir_packet::TcpFlags;
use weir_packet::build::{Segment, Wrap};

use super::*;

const URI: &str = r#"alert http any any -> any any (http.uri; content:"marker"; sid:1;)"#;
const BODY: &str = r#"alert http any any -> any any (file.data; content:"marker"; sid:1;)"#;
const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nHost: weir.test\r\n\r\n";
const RESPONSE: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nmarker";
const SYN_ACK: TcpFlags = TcpFlags(TcpFlags::SYN.0 | TcpFlags::ACK.0);

fn client(flags: TcpFlags, seq: u32, ack: u32, payload: &[u8]) -> Vec<u8> {
    Path::new(CLIENT, SERVER).tcp(Segment::new(flags, seq, ack), payload)
}

fn server(flags: TcpFlags, seq: u32, ack: u32, payload: &[u8]) -> Vec<u8> {
    Path::new(SERVER, CLIENT).tcp(Segment::new(flags, seq, ack), payload)
}

/// The alerts of a request that is cut in two by `injected` and a pause longer than `flow.closed_timeout`.
fn sids_around(injected: &[Vec<u8>]) -> Vec<u32> {
    let mut bench = Bench::new(URI);
    bench.sensor.tracker().set_verify_checksums(true);
    bench.feed(&handshake()).feed(&[segment(0, b"GET /mar")]).feed(injected).wait(120);
    bench.feed(&[segment(8, b"ker HTTP/1.1\r\n\r\n")]).finish().sids()
}

#[test]
fn only_a_reset_or_fins_that_the_hosts_would_take_end_a_flow() {
    let fin = TcpFlags::FIN | TcpFlags::ACK;
    let mut damaged = client(TcpFlags::RST, 9, 0, b"");
    damaged[50] ^= 1;
    assert_eq!(sids_around(&[client(TcpFlags::RST, 900_000, 0, b"")]), [1]);
    assert_eq!(sids_around(&[server(TcpFlags::RST, 1 << 31, 0, b"")]), [1]);
    assert_eq!(sids_around(&[client(fin, 900_000, 1, b""), server(fin, 900_000, 9, b"")]), [1]);
    assert_eq!(sids_around(&[damaged]), [1]);
    assert!(sids_around(&[client(TcpFlags::RST, 9, 0, b"")]).is_empty());
}

#[test]
fn one_tuple_on_two_vlans_is_two_flows() {
    let on = |vlan, isn, uri: &str| {
        let mut talk = Conversation::new(CLIENT, SERVER);
        talk.sequence(isn, isn).mss(8).open().request(format!("GET /{uri} HTTP/1.1\r\n\r\n").as_bytes());
        talk.take().into_iter().map(move |frame| Wrap::Vlan(vlan).apply(&frame))
    };
    for other_isn in [7, 900_000] {
        let frames: Vec<_> = on(10, 7, "benign").zip(on(20, other_isn, "marker")).flat_map(<[_; 2]>::from).collect();
        let mut bench = Bench::new(URI);
        assert_eq!((bench.feed(&frames).finish().sids(), bench.stats().flows), (vec![1], 2));
        assert_eq!(bench.records()[0]["vlan"], serde_json::json!([20]));
    }
}

#[test]
fn a_tag_on_one_direction_is_one_flow() {
    let tag =
        |frame: Vec<u8>| if build::decode(&frame).src_port() == 8000 { Wrap::Vlan(10).apply(&frame) } else { frame };
    let frames: Vec<_> = conversation().request(REQUEST).response(RESPONSE).take().into_iter().map(tag).collect();
    let mut bench = Bench::new(BODY);
    assert_eq!((bench.feed(&frames).finish().sids(), bench.stats().flows), (vec![1], 1));
}

#[test]
fn fragments_stay_on_their_vlan() {
    let on = |vlan, frames: &[Vec<u8>]| frames.iter().map(|frame| Wrap::Vlan(vlan).apply(frame)).collect::<Vec<_>>();
    let pieces = |uri: &str| build::fragments(&segment(0, format!("GET /{uri} HTTP/1.1\r\n\r\n").as_bytes()), 24, 5);
    let mut bench = Bench::new(URI);
    bench.feed(&on(10, &handshake())).feed(&on(20, &handshake()));
    for (benign, attack) in on(10, &pieces("benign")).into_iter().zip(on(20, &pieces("marker"))) {
        bench.feed(&[benign, attack]);
    }
    assert_eq!((bench.finish().sids(), bench.stats().flows), (vec![1], 2));
}

#[test]
fn the_streams_start_where_the_hosts_agreed() {
    let (syn, real) = (client(TcpFlags::SYN, 100, 0, b""), server(SYN_ACK, 5000, 101, b""));
    let decoys = [
        server(SYN_ACK, 900_000, 101, b""),
        server(SYN_ACK, 4000, 101, b""),
        server(SYN_ACK, 5010, 101, b""),
        server(SYN_ACK, 900_000, 777_777, b""),
        server(SYN_ACK, 5000, 777_777, b""),
        client(TcpFlags::SYN, 777_777, 0, b""),
    ];
    let rules = format!("{BODY}\nalert http any any -> any any (http.host; content:\"weir.test\"; sid:2;)");
    let rest =
        [client(TcpFlags::ACK, 101, 5001, REQUEST), server(TcpFlags::ACK, 5001, 101 + REQUEST.len() as u32, RESPONSE)];
    for (index, decoy) in decoys.iter().enumerate() {
        for (order, opening) in [[&syn, &real, decoy], [&syn, decoy, &real]].into_iter().enumerate() {
            let frames: Vec<_> = opening.into_iter().chain(&rest).cloned().collect();
            assert_eq!(Bench::new(&rules).feed(&frames).sids(), [1, 2], "decoy {index}, order {order}");
        }
    }
}

#[test]
fn data_in_a_syn_ack_that_was_not_taken_does_not_displace_the_stream() {
    let frames = [
        client(TcpFlags::SYN, 100, 0, b""),
        server(SYN_ACK, 5000, 101, b""),
        server(SYN_ACK, 900_000, 101, b"decoy"),
        client(TcpFlags::ACK, 101, 5001, b""),
        server(TcpFlags::ACK, 5001, 101, b"mar"),
        server(TcpFlags::ACK, 5004, 101, b"ker"),
    ];
    assert_eq!(sids(r#"alert tcp any any -> any any (content:"marker"; sid:1;)"#, &frames), [1]);
}

/// A connection with timestamps whose client sends `junk` with this acknowledgment and time, and then a request.
fn request_after_junk(junk: &[u8], (ack, time): (u32, u32)) -> Vec<Vec<u8>> {
    let stamped = |path: Path, mut segment: Segment, time: u32, payload: &[u8]| {
        segment.options = [&[1, 1, 8, 10], &time.to_be_bytes(), &[0; 4]].map(|part| &part[..]).concat();
        path.tcp(segment, payload)
    };
    let (up, down) = (Path::new(CLIENT, SERVER), Path::new(SERVER, CLIENT));
    vec![
        stamped(up, Segment::new(TcpFlags::SYN, 0, 0), 500, b""),
        stamped(down, Segment::new(SYN_ACK, 1_000_000, 1), 9, b""),
        stamped(up, Segment::new(TcpFlags::ACK, 1, 1_000_001), 600, b""),
        stamped(up, Segment::new(TcpFlags::ACK, 1, ack), time, junk),
        stamped(up, Segment::new(TcpFlags::ACK, 1, 1_000_001), 600, b"GET /marker HTTP/1.1\r\n\r\n"),
    ]
}

/// The acknowledgments and times for which the server discards a segment.
const DISCARDED: [(u32, u32); 4] = [(1_000_002, 600), (1_070_000, 600), (900_000, 600), (1_000_001, 598)];

#[test]
fn junk_that_the_receiver_discards_hides_no_request() {
    for header in DISCARDED {
        assert_eq!(sids(URI, &request_after_junk(b"GET /other HTTP/1.1\r\n\r\n", header)), [1], "{header:?}");
    }
    // The server takes these, and so ignores the request.
    for header in [(990_000, 600), (1_000_001, 599), (1_000_001, 0)] {
        assert!(sids(URI, &request_after_junk(b"GET /other HTTP/1.1\r\n\r\n", header)).is_empty(), "{header:?}");
    }
}

#[test]
fn data_that_only_seems_discarded_is_inspected_once_it_is_acknowledged_or_its_flow_ends() {
    for header in DISCARDED {
        let frames = &request_after_junk(b"GET /marker HTTP/1.1\r\n\r\n", header)[..4];
        let mut bench = Bench::new(URI);
        assert!(bench.feed(frames).sids().is_empty(), "{header:?}");
        assert_eq!(bench.feed(&[server(TcpFlags::ACK, 1_000_001, 25, b"")]).sids(), [1], "{header:?}");
        assert_eq!(sids(URI, frames), [1], "{header:?}");
    }
}

/// The frame with an IP length that is a byte too long.
fn short(mut frame: Vec<u8>) -> Vec<u8> {
    frame[17] += 1;
    frame
}

#[test]
fn a_packet_that_claims_more_than_the_wire_carried_hides_no_request() {
    let mut frames = request_after_junk(b"GET /other HTTP/1.1\r\n\r\n", (1_000_001, 600));
    let mut in_tunnel = Vec::from_iter(frames.iter().map(|frame| Wrap::Gre.apply(frame)));
    frames[3] = short(frames[3].clone());
    in_tunnel[3] = short(in_tunnel[3].clone());
    assert_eq!(sids(URI, &frames), [1]);
    assert_eq!(sids(URI, &in_tunnel), [1]);
}

#[test]
fn a_fragment_that_the_receiver_discards_takes_no_place_in_its_datagram() {
    let fragments = |data: &[u8]| build::fragments(&Path::new(CLIENT, SERVER).udp(data), 16, 1);
    let (real, junk) = (fragments(b"........marker"), fragments(b"..............").remove(1));
    let mut damaged = junk.clone();
    damaged[24] ^= 1;
    for (junk, verifies) in [(short(junk), false), (damaged, true)] {
        let mut bench = Bench::new(r#"alert udp any any -> any any (content:"marker"; sid:1;)"#);
        bench.sensor.tracker().set_verify_checksums(verifies);
        assert_eq!(bench.feed(&[real[0].clone(), junk, real[1].clone()]).sids(), [1]);
        assert_eq!((bench.stats().fragments, bench.stats().fragments_invalid), (3, 1));
    }
}

#[test]
fn what_the_snap_length_cut_off_is_a_gap() {
    let rules = r#"
        alert tcp any any -> any any (content:"marker"; sid:1;)
        alert http any any -> any any (file.data; content:"marker"; sid:2;)
        alert http any any -> any any (http.request_body; content:"marker"; sid:3;)
        alert http any any -> any any (file.data; content:"after"; sid:4;)
        alert http any any -> any any (file.data; content:"mar"; startswith; content:"after"; distance:0; sid:5;)"#;
    let mut talk = conversation();
    talk.request(b"POST / HTTP/1.1\r\nContent-Length: 11\r\n\r\nmarCUT!!").request(b"ker");
    talk.response(b"HTTP/1.1 200 OK\r\nContent-Length: 16\r\n\r\nmarCUT!!").response(b"kerafter").close();
    let mut snapped = Burst::default();
    for frame in talk.take() {
        let data = frame.strip_suffix(b"CUT!!").unwrap_or(&frame);
        snapped.push(&Packet::decode(Frame { wire_len: frame.len() as u32, ..Frame::ethernet(data, START) }));
    }
    let mut bench = Bench::new(rules);
    bench.sensor.handle_burst(snapped, &mut keep(&mut bench.log));
    let stats = bench.finish().stats();
    assert_eq!((bench.sids(), stats.gaps, stats.frames_cut, stats.bytes_cut), (vec![4, 5], 2, 2, 10));
}

#[test]
fn what_cannot_be_inspected_is_counted() {
    let mut bench = Bench::with(URI, |config| config.stream.depth.0 = 4);
    let nested = (0..40).fold(datagram(b"x"), |frame, _| Wrap::Gre.apply(&frame));
    bench.feed(&handshake()).feed(&[segment(0, b"12345"), segment(5, b"678"), nested]);
    let mut unknown = Burst::default();
    unknown.push(&Packet::decode(Frame { link: LinkType(147), ..Frame::ethernet(&datagram(b"x"), START) }));
    bench.sensor.handle_burst(unknown, &mut keep(&mut bench.log));
    let Stats { unknown_link, too_deep, depth_reached, bytes_past_depth, .. } = bench.stats();
    assert_eq!([unknown_link, too_deep, depth_reached, bytes_past_depth], [1, 1, 1, 3]);
}

#[test]
fn one_of_many_listed_networks_is_found_at_its_edges() {
    let rules =
        String::from_iter((0..200).map(|n| format!("alert ip 10.{n}.254.0/23 any -> any any (sid:{};)\n", n + 1)));
    let rules = rules + "alert ip [11.0.0.0/15,2001:2::/112] any -> any any (sid:900;)";
    for (client, expected) in [
        ("10.77.254.0", &[78][..]),
        ("10.199.255.255", &[200]),
        ("11.1.2.3", &[900]),
        ("10.77.253.255", &[]),
        ("10.200.255.1", &[]),
    ] {
        assert_eq!(sids(&rules, &[Path::new(&format!("{client}:9"), SERVER).udp(b"a")]), expected, "{client}");
    }
    assert_eq!(sids(&rules, &[Path::new("[2001:2::5]:9", "[2001:2:1::5]:9").udp(b"a")]), [900]);
}

#[test]
fn segments_of_an_earlier_connection_in_a_handshake_hide_no_response() {
    let (syn, answered) = (client(TcpFlags::SYN, 1000, 0, b""), 1001 + REQUEST.len() as u32);
    let challenge = |ack, data| vec![server(TcpFlags::ACK, 1 << 30, ack, data), client(TcpFlags::RST, ack, 0, b"")];
    let late_ack = vec![client(TcpFlags::ACK, 1 << 29, 1 << 30, b"")];
    for left_over in [challenge(1 << 29, b""), challenge(1 << 29, b"old"), challenge(1300, b""), late_ack] {
        let rest = vec![
            syn.clone(),
            server(SYN_ACK, 5000, 1001, b""),
            client(TcpFlags::ACK, 1001, 5001, REQUEST),
            server(TcpFlags::ACK, 5001, answered, RESPONSE),
        ];
        assert_eq!(sids(BODY, &[vec![syn.clone()], left_over, rest].concat()), [1]);
    }
}
