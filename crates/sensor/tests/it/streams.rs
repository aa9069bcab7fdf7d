//! Matches are found however the bytes travel.

use weir_packet::TcpFlags;
use weir_sensor::HostOs;

use super::*;

const MARKER: &str = r#"alert tcp any any -> any any (content:"evil-marker"; sid:1;)"#;

const RULES: &str = r#"
    alert tcp any any -> any any (flow:established,to_server; content:"evil-marker"; sid:1;)
    alert tcp any any -> any any (flow:to_client; content:"first"; content:"second"; distance:0; within:900; sid:2;)
    alert tcp any any -> any 8000 (content:"k="; pcre:"/^\d{4}&/R"; sid:3;)
    alert http any any -> any any (http.uri; content:"/b/login"; endswith; http.host; content:"weir"; sid:4;)
    alert http any any -> any any (http.request_body; content:"evil-marker"; flowbits:set,posted; sid:5;)
    alert http any any -> any any (flow:to_client; flowbits:isset,posted; file.data; content:"second"; sid:6;)
    alert http any any -> any any (flow:to_server; content:"POST /a"; sid:7;)
    alert http any any -> any any (http.header_names; content:!"Referer"; flow:to_server; sid:8;)
    alert tcp any any -> any any (content:"POST"; depth:4; content:"Host"; distance:0; sid:9;)
    alert tcp any any -> any any (content:"second"; content:"first"; distance:0; sid:20;)
    alert http any any -> any any (http.header_names; content:!"Host"; flow:to_server; sid:21;)
    alert tcp any any -> any any (content:"evil-marker"; content:!"&end"; within:4; sid:22;)"#;

/// Cuts `data` into segments of up to `longest` bytes, some overlapping, repeated or fragmented, in any order.
fn mangle(rng: &mut fastrand::Rng, path: Path, (seq, ack): (u32, u32), data: &[u8], longest: usize) -> Vec<Vec<u8>> {
    let (mut frames, mut at) = (Vec::new(), 0);
    while at < data.len() {
        let (start, end) = (at.saturating_sub(rng.usize(..3)), data.len().min(at + rng.usize(1..=longest)));
        let frame =
            path.tcp(build::Segment::new(TcpFlags::ACK, seq.wrapping_add(start as u32), ack), &data[start..end]);
        for _ in 0..1 + u32::from(rng.u8(..5) == 0) {
            match rng.u8(..4) {
                0 => {
                    frames.extend(build::fragments(&frame, 8 * rng.usize(1..6), seq.wrapping_add(frames.len() as u32)))
                }
                _ => frames.push(frame.clone()),
            }
        }
        at = end;
    }
    if rng.u8(..4) > 0 {
        rng.shuffle(&mut frames);
    }
    frames
}

#[test]
fn any_cutting_order_repetition_and_fragmentation_gives_the_same_alerts() {
    let body = format!("k=2026&{}evil-marker&end", "x".repeat(300));
    let request =
        format!("POST /a/../b/%6cogin HTTP/1.1\r\nHost: weir.test\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let page = format!("{}first{}second{}", ".".repeat(2300), ".".repeat(800), ".".repeat(3000));
    let response = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{page}", page.len());
    let detector = detector(RULES);
    for seed in 0..60 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let ends = if seed % 2 == 0 { [CLIENT, SERVER] } else { ["[2001:2::1]:40000", "[2001:2::2]:8000"] };
        let (path, longest) = (Path::new(ends[0], ends[1]), [1, 7, 100, 1400][seed as usize / 2 % 4]);
        // Sequence numbers wrap in the middle of each stream.
        let (client, server) = (u32::MAX - rng.u32(..400), u32::MAX - rng.u32(..6000));
        let mut frames = Conversation::over(path).sequence(client, server).open().take();
        let (client, server) = (client.wrapping_add(1), server.wrapping_add(1));
        frames.extend(mangle(rng, path, (client, server), request.as_bytes(), longest));
        let acked = client.wrapping_add(request.len() as u32);
        frames.extend(mangle(rng, path.reversed(), (server, acked), response.as_bytes(), longest));
        let mut bench = Bench::new("");
        bench.sensor.worker().set_detector(detector.clone());
        let mut sids = bench.feed(&frames).finish().sids();
        // An anchored rule also sees each copy of a segment by itself.
        sids.dedup_by(|a, b| (*a, *b) == (9, 9));
        assert_eq!(sids, [1, 2, 3, 4, 5, 6, 7, 8, 9], "seed {seed}");
    }
}

#[test]
fn data_alerts_before_it_is_acknowledged_and_without_a_handshake() {
    assert_eq!(Bench::new(MARKER).feed(&[segment(70, b"evil-"), segment(75, b"marker")]).sids(), [1]);
}

#[test]
fn data_in_a_syn_is_part_of_the_stream() {
    let syn = Path::new(CLIENT, SERVER).tcp(build::Segment::new(TcpFlags::SYN, 0, 0), b"evil-");
    assert_eq!(sids(MARKER, &[syn, segment(5, b"marker")]), [1]);

    let rules = r#"
        alert http any any -> any any (flow:established,to_server; http.uri; content:"/evil"; sid:1;)
        alert tcp any any -> any any (flow:established,to_server; content:"/evil"; sid:2;)"#;
    let (path, request) = (Path::new(CLIENT, SERVER), b"GET /evil HTTP/1.1\r\n\r\n");
    let acked = 1 + request.len() as u32;
    let frames = [
        path.tcp(build::Segment::new(TcpFlags::SYN, 0, 0), request),
        path.reversed().tcp(build::Segment::new(TcpFlags::SYN | TcpFlags::ACK, 0, acked), b""),
        path.reversed().tcp(build::Segment::new(TcpFlags::ACK, 1, acked), b"HTTP/1.1 204 OK\r\n\r\n"),
    ];
    assert_eq!(sids(rules, &frames), [1, 2]);
}

#[test]
fn nothing_matches_across_a_gap_but_what_follows_it_is_inspected() {
    let frames =
        [handshake(), vec![segment(0, b"evil-"), segment(9, b"marker evil-"), segment(21, b"marker")]].concat();
    let mut bench = Bench::new(MARKER);
    assert_eq!((bench.feed(&frames).finish().sids(), bench.stats().gaps), (vec![1], 1));
}

#[test]
fn a_hole_is_kept_open_until_bytes_behind_it_are_acknowledged() {
    let ack = Path::new(SERVER, CLIENT).tcp(build::Segment::new(TcpFlags::ACK, 1, 1 + 5), b"");
    assert_eq!(sids(MARKER, &[handshake(), vec![ack, segment(5, b"marker"), segment(0, b"evil-")]].concat()), [1]);
}

#[test]
fn bytes_that_come_after_they_were_given_up_are_searched_and_a_repeat_is_not() {
    let ack = Path::new(SERVER, CLIENT).tcp(build::Segment::new(TcpFlags::ACK, 1, 1 + 30), b"");
    let (early, late) = (segment(0, b"evil-marker"), segment(11, b"evil-marker"));
    let frames = [handshake(), vec![early.clone(), segment(22, b"the rest"), ack, early]].concat();
    let mut bench = Bench::new(MARKER);
    assert_eq!((bench.feed(&frames).sids(), bench.stats().gaps), (vec![1], 1));
    assert_eq!(bench.feed(&[late]).sids(), [1, 1]);
}

#[test]
fn a_check_that_waits_for_more_is_made_when_the_flow_goes_quiet() {
    let rules = r#"
        alert tcp any any -> any any (content:"POST"; content:!"Referer"; sid:1;)
        alert http any any -> any any (http.request_body; content:"evil"; sid:2;)"#;
    let mut bench = Bench::new(rules);
    assert_eq!(bench.feed(&[segment(0, b"POST / HTTP/1.1\r\nContent-Length: 99\r\n\r\nevil")]).sids(), [0; 0]);
    assert_eq!(bench.wait(2).sids(), [1, 2]);
    assert_eq!(bench.finish().sids(), [1, 2]);
}

#[test]
fn overlaps_are_settled_as_the_receiving_host_would() {
    let rules = r#"
        alert ip any any -> any any (content:"<first->"; sid:1;)
        alert ip any any -> any any (content:"<second>"; sid:2;)"#;
    let segments = [handshake(), vec![segment(1, b"first-"), segment(1, b"second>"), segment(0, b"<")]].concat();
    let whole = datagram(b".......<12345678");
    let piece = |offset, more, data: &[u8]| build::fragment(&whole, 7, offset, more, data);
    let head = piece(0, true, &build::decode(&whole).ip_payload()[..16]);
    let fragments = vec![piece(16, false, b"first->."), piece(16, false, b"second>."), head];
    for frames in [segments, fragments] {
        for (os, sid) in [(HostOs::Windows, 1), (HostOs::Linux, 2)] {
            let tune =
                |config: &mut Config| drop(config.stream.host_os.insert(os, vec!["198.18.0.0/24".parse().unwrap()]));
            assert_eq!(Bench::with(rules, tune).feed(&frames).finish().sids(), [sid], "{os:?}");
        }
    }
}

#[test]
fn a_retransmission_that_differs_is_inspected_too() {
    let frames = [handshake(), vec![segment(0, b"harmless..."), segment(0, b"evil-marker")]].concat();
    let mut bench = Bench::new(MARKER);
    assert_eq!((bench.feed(&frames).sids(), bench.stats().overlaps_differing), (vec![1], 1));
}

#[test]
fn a_segment_with_a_bad_checksum_does_not_take_the_place_of_a_good_one() {
    let mut decoy = segment(5, b"XXXXXX");
    *decoy.last_mut().unwrap() ^= 1;
    let frames = [handshake(), vec![segment(0, b"evil-"), decoy, segment(5, b"marker")]].concat();
    for (verify, expected) in [(true, &[1][..]), (false, &[])] {
        let mut bench = Bench::new(MARKER);
        bench.sensor.tracker().set_verify_checksums(verify);
        assert_eq!((&bench.feed(&frames).sids()[..], bench.stats().bad_checksums), (expected, verify.into()));
    }
}

#[test]
fn past_the_depth_packets_are_searched_one_by_one() {
    let frames =
        conversation().request(&[b'.'; 3000]).request(b"evil-").request(b"marker").request(b"evil-marker").take();
    let mut bench = Bench::with(MARKER, |config| config.stream.depth.0 = 2000);
    assert_eq!((bench.feed(&frames).sids(), bench.stats().depth_reached), (vec![1], 1));
    assert_eq!(Bench::with(MARKER, |config| config.stream.depth.0 = 0).feed(&frames).sids(), [1, 1]);
}

#[test]
fn a_reused_port_starts_a_new_flow() {
    let rule = r#"alert tcp any any -> any any (content:"hello"; flowbits:isnotset,seen; flowbits:set,seen; sid:1;)"#;
    let connection = |isn| {
        Conversation::new(CLIENT, SERVER).sequence(isn, isn).open().request(b"hello").request(b"hello").close().take()
    };
    assert_eq!(sids(rule, &[connection(5000), connection(100)].concat()), [1, 1]);
}

#[test]
fn the_inside_of_a_tunnel_is_inspected() {
    let frames: Vec<_> =
        conversation().mss(4).request(b"evil-marker").take().iter().map(|it| build::Wrap::Vxlan.apply(it)).collect();
    assert_eq!(sids(MARKER, &frames), [1]);
}

#[test]
fn the_outside_of_a_tunnel_is_searched_only_if_it_could_be_a_disguise() {
    let rules = r#"alert ip any any -> any any (content:"evil-marker"; sid:1;)
        alert ip !10.128.0.1 any -> any any (flow:to_server; sid:2;)"#;
    let whole = datagram(b"evil-marker");
    assert_eq!(sids(rules, &[build::Wrap::Vxlan.apply(&whole)]), [1, 2]);
    assert_eq!(sids(rules, &[build::Wrap::Gtp.apply(&whole)]), [1, 1, 2]);
    let pieces: Vec<_> = build::fragments(&whole, 16, 1).iter().map(|it| build::Wrap::Gre.apply(it)).collect();
    assert_eq!(sids(rules, &pieces), [1, 2, 2]);
}

#[test]
fn flows_expire_over_hours_of_packet_time() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut bench = Bench::new(MARKER);
    for step in 0..6 * 3600 / 5 {
        let client = format!("10.128.{}.{}:{}", step / 256, step % 256, rng.u16(1024..));
        let mut frames = Conversation::new(&client, SERVER).open().request(b"hello").response(b"hello").close().take();
        frames.truncate(rng.usize(1..=frames.len()));
        frames.push(Path::new(&client, SERVER).udp(b"hello"));
        bench.now += Duration::from_secs(5);
        // No flow outlives the longest timeout, in which time this many begin.
        assert!(bench.feed(&frames).stats().flows_active <= 2 * 610 / 5);
    }
    let stats = bench.wait(601).stats();
    assert_eq!((stats.flows_expired, stats.flows_active, stats.flow_memory), (2 * 6 * 3600 / 5, 0, 0));
}

#[test]
fn a_literal_at_a_fixed_place_is_found_whichever_piece_completes_it() {
    let rules = r#"alert tcp any any -> any any (content:"ab"; offset:41; depth:2; sid:1;)
        alert tcp any any -> any any (content:"b"; offset:42; depth:1; content:"z"; distance:20; sid:2;)
        alert tcp any any -> any any (content:"ab"; offset:30; depth:40; sid:3;)
        alert tcp any any -> any any (content:"ab"; offset:40; depth:2; sid:4;)"#;
    let data = [&[b'.'; 41][..], b"ab", &[b'.'; 30], b"z"].concat();
    for piece in [1, 2, 5, 14, 42] {
        for is_second_turn in [false, true] {
            let mut talk = conversation();
            if is_second_turn {
                talk.request(&[b'-'; 90]).request(&[b'-'; 90]).response(b"go on");
            }
            assert_eq!(sids(rules, &talk.mss(piece).request(&data).take()), [1, 2, 3], "{piece} {is_second_turn}");
        }
    }
}

#[test]
fn a_flow_that_has_gone_quiet_keeps_less_and_still_matches_across_the_pause() {
    let (mut bench, mut talk) = (Bench::new(MARKER), conversation());
    bench.feed(&talk.response(b"?").request(&[b'x'; 7000]).request(b"evil-").take());
    let busy = bench.stats().flow_memory;
    assert!(bench.wait(2).wait(2).stats().flow_memory + 1000 < busy);
    assert_eq!(bench.feed(&talk.request(b"marker").take()).sids(), [1]);
}

const ATTACK: &str = r#"alert http any any -> any any (http.uri; content:"/attack"; sid:1;)"#;

/// A connection whose SYN has `early` bytes that the server declines, and then the client's segments by their offsets.
fn after_handshake(early: &[u8], segments: &[(u32, TcpFlags, &str)]) -> Vec<Vec<u8>> {
    let path = Path::new("10.0.0.1:40000", "10.0.0.2:80");
    let mut frames = vec![
        path.tcp(build::Segment::new(TcpFlags::SYN, 0, 0), early),
        path.reversed().tcp(build::Segment::new(TcpFlags::SYN | TcpFlags::ACK, 0, 1), b""),
    ];
    for &(offset, flags, data) in segments {
        let mut frame = path.tcp(build::Segment::new(flags | TcpFlags::ACK, 1 + offset, 1), data.as_bytes());
        // The urgent pointer is the last field of the header.
        let pointer = frame.len() - data.len() - 1;
        frame[pointer] = if flags.contains(TcpFlags::URG) { data.len() as u8 } else { 0 };
        frames.push(frame);
    }
    frames
}

#[test]
fn bytes_and_flags_that_the_server_never_reads_hide_no_request() {
    let (plain, rest) = (TcpFlags::PSH, "ack HTTP/1.1\r\n\r\n");
    for frames in [
        after_handshake(b"", &[(0, TcpFlags::URG, "GET /att?"), (9, plain, rest)]),
        after_handshake(b"", &[(0, TcpFlags::FIN, "GET /att"), (8, plain, rest)]),
        after_handshake(b"GET /harmless", &[(0, plain, "GET /att"), (8, plain, rest)]),
        after_handshake(b"GET /att", &[(0, plain, "GET /att"), (8, plain, rest)]),
    ] {
        assert_eq!(sids(ATTACK, &frames), [1]);
    }
}

#[test]
fn an_urgent_byte_can_be_kept_in_its_stream() {
    let frames = after_handshake(b"", &[(0, TcpFlags::URG, "GET /att"), (8, TcpFlags::PSH, "ack HTTP/1.1\r\n\r\n")]);
    let inline = Bench::with(ATTACK, |config| config.stream.urgent_inline = true).feed(&frames).finish().sids();
    assert_eq!((sids(ATTACK, &frames), inline), (vec![], vec![1]));
}
