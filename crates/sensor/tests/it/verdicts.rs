//! What the sensor concludes about whole flows.

use weir_packet::TcpFlags;
use weir_sensor::{Doubt, VerdictKind};

use super::*;

fn verdicts(rules: &str, frames: &[Vec<u8>]) -> Vec<VerdictKind> {
    let mut bench = Bench::with(rules, |config| config.verdicts = true);
    bench.feed(frames).finish().log.verdicts.iter().map(|verdict| verdict.kind).collect()
}

#[test]
fn a_match_counts_once_and_before_thresholds() {
    let rules = r#"
        alert udp any any -> any any (content:"x"; flowbits:set,quiet; noalert; sid:1;)
        alert udp any any -> any any (content:"y"; threshold:type threshold, track by_src, count 9, seconds 9; sid:2;)"#;
    assert_eq!(verdicts(rules, &[datagram(b"x")]), []);
    assert_eq!(verdicts(rules, &[datagram(b"y"), datagram(b"y")]), [VerdictKind::Matched { gid: 1, sid: 2 }]);
    assert!(Bench::new(rules).feed(&[datagram(b"y")]).log.verdicts.is_empty(), "they are off unless asked for");
}

#[test]
fn a_gap_and_an_overlap_that_differs_raise_doubt() {
    let rule = r#"alert tcp any any -> any any (content:"marker"; sid:1;)"#;
    let frames = [handshake(), vec![segment(0, b"aaaa"), segment(0, b"bbbb"), segment(9, b"cccc")]].concat();
    assert_eq!(verdicts(rule, &frames), [Doubt::OverlapDiffers, Doubt::Gap].map(VerdictKind::Doubt));
}

#[test]
fn data_past_a_fin_or_without_an_ack_and_a_second_handshake_raise_doubt() {
    let rule = r#"alert tcp any any -> any any (content:"marker"; sid:1;)"#;
    let odd = |flags, seq, data: &[u8]| Path::new(CLIENT, SERVER).tcp(build::Segment::new(flags, seq, 1), data);
    for frames in [
        vec![odd(TcpFlags::FIN | TcpFlags::ACK, 1, b""), segment(0, b"more")],
        vec![odd(TcpFlags::PSH, 1, b"more")],
        vec![odd(TcpFlags::SYN, 5000, b"")],
    ] {
        assert_eq!(verdicts(rule, &[handshake(), frames].concat()), [VerdictKind::Doubt(Doubt::StrayData)]);
    }
}

#[test]
fn ciphertext_is_finished_unless_a_rule_could_match_its_headers() {
    for (options, is_finished) in
        [(r#"content:"marker";"#, true), ("flags:S;", true), ("ttl:1;", false), ("stream_size:server,>,9000;", false)]
    {
        let found = verdicts(&format!("alert tcp any any -> any any ({options} sid:1;)"), &encrypted().take());
        assert_eq!(found.contains(&VerdictKind::Finished), is_finished, "{options}");
    }
}

/// A request whose body lacks its second four bytes of twelve, of which the server acknowledges `acknowledged`.
fn upload(header: &str, acknowledged: usize, later: &[(usize, &[u8])]) -> Vec<Vec<u8>> {
    let head = format!("POST / HTTP/1.1\r\n{header}\r\n\r\n");
    let body = |&(offset, data): &(usize, &[u8])| segment(head.len() + offset, data);
    let ack = build::Segment::new(TcpFlags::ACK, 1, (1 + head.len() + acknowledged) as u32);
    let sent = vec![segment(0, head.as_bytes()), body(&(0, b"AAAA")), body(&(8, b"BBBB"))];
    [handshake(), sent, vec![Path::new(SERVER, CLIENT).tcp(ack, b"")], later.iter().map(body).collect()].concat()
}

const PLAIN: &str = "Content-Length: 99";
const GAP: [VerdictKind; 1] = [VerdictKind::Doubt(Doubt::Gap)];

fn in_body(text: &str) -> String {
    format!(r#"alert http any any -> any any (http.request_body; content:"{text}"; sid:1;)"#)
}

#[test]
fn a_gap_in_a_plain_body_is_a_doubt_only_if_it_could_matter() {
    let hidden = in_body("hide");
    assert_eq!(verdicts(&hidden, &upload(PLAIN, 12, &[(12, b"next")])), []);
    assert_eq!(verdicts(&in_body("AAAABBBB"), &upload(PLAIN, 12, &[])), GAP, "another sensor joins the two sides");
    assert_eq!(verdicts(&hidden, &upload(PLAIN, 12, &[(4, b"hide")])), GAP, "its bytes come late");
    for acknowledged in [4, 8] {
        assert_eq!(verdicts(&hidden, &upload(PLAIN, acknowledged, &[])), GAP, "what follows is not acknowledged");
    }
    for header in ["Content-Length: 6", "Content-Length: 99\r\nContent-Encoding: gzip", "Transfer-Encoding: chunked"] {
        assert!(verdicts(&hidden, &upload(header, 12, &[])).contains(&GAP[0]), "{header}");
    }
    let events = "alert tcp any any -> any any (stream-event:reassembly_seq_gap; sid:2;)";
    assert!(verdicts(events, &upload(PLAIN, 12, &[])).contains(&GAP[0]), "a rule waits for gaps");
}

#[test]
fn a_hole_is_a_doubt_as_soon_as_its_connection_closes() {
    for (acknowledged, expected) in [(4, &GAP[..]), (8, &GAP), (12, &[])] {
        let mut bench = Bench::with(&in_body("hide"), |config| config.verdicts = true);
        assert!(bench.feed(&upload(PLAIN, acknowledged, &[])).log.verdicts.is_empty());
        bench.feed(&[Path::new(SERVER, CLIENT).tcp(build::Segment::new(TcpFlags::RST, 1, 0), b"")]);
        assert_eq!(Vec::from_iter(bench.log.verdicts.iter().map(|verdict| verdict.kind)), expected);
    }
}

#[test]
fn so_is_one_whose_connection_goes_quiet() {
    let mut bench = Bench::with(&in_body("hide"), |config| config.verdicts = true);
    bench.feed(&upload(PLAIN, 8, &[])).wait(3);
    assert_eq!(Vec::from_iter(bench.log.verdicts.iter().map(|verdict| verdict.kind)), GAP);
}

#[test]
fn a_silent_link_brings_that_doubt_forward_and_no_check() {
    let unless = r#"alert tcp any any -> any any (content:"AAAA"; content:!"later"; sid:2;)"#;
    let after = |frames: &[Vec<u8>], millis| {
        let mut bench = Bench::with(&format!("{}\n{unless}", in_body("hide")), |config| config.verdicts = true);
        bench.feed(frames).now += Duration::from_millis(millis);
        Vec::from_iter(bench.wait(0).log.verdicts.iter().map(|verdict| verdict.kind))
    };
    let with_hole = [handshake(), vec![segment(0, b"aaaa"), segment(9, b"cccc")]].concat();
    assert_eq!(after(&with_hole, 100), []);
    assert_eq!(after(&with_hole, 250), GAP);
    let unfinished = [handshake(), vec![segment(0, b"AAAA")]].concat();
    assert_eq!(after(&unfinished, 250), []);
    assert_eq!(after(&unfinished, 3000), [VerdictKind::Matched { gid: 1, sid: 2 }]);
}

#[test]
fn bytes_after_the_end_of_an_http_message_are_a_doubt() {
    for (request, response) in [
        ("GET / HTTP/1.1\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nlonger\n"),
        ("GET / HTTP/1.1\r\n\r\n", "HTTP/1.1 101 Switching\r\nContent-Length: 2\r\n\r\nhi"),
        ("POST / HTTP/1.1\r\n\r\na=b HTTP/1.0\r\n", ""),
        ("GET /\r\nno header\r\n", ""),
    ] {
        let frames = conversation().request(request.as_bytes()).response(response.as_bytes()).take();
        assert_eq!(verdicts(&in_body("hide"), &frames), [VerdictKind::Doubt(Doubt::Parser)], "{request}{response}");
    }
}

#[test]
fn a_range_that_suricata_may_join_to_others_is_in_doubt_if_a_rule_reads_files() {
    let part = |range: &str| {
        let response = format!("HTTP/1.1 206 Part\r\nContent-Range: bytes {range}\r\nContent-Length: 999999\r\n\r\nx");
        conversation().request(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").response(response.as_bytes()).take()
    };
    let rule = r#"alert http any any -> any any (file.data; content:"hide"; sid:1;)"#;
    for range in ["0-99/200", "500000-500099/*", "100-999999/1000000"] {
        assert_eq!(verdicts(rule, &part(range)), [VerdictKind::Doubt(Doubt::Parser)], "{range}");
        assert_eq!(verdicts(&in_body("hide"), &part(range)), [], "{range}");
    }
    for range in ["0-199/200", "0-499999/1000000", "500000-999999/1000000"] {
        assert_eq!(verdicts(rule, &part(range)), [], "{range}");
    }
}

#[test]
fn stub_data_that_suricata_starts_earlier_is_in_doubt_if_a_rule_reads_it() {
    let request = |flags: u8| {
        let header = [5, 0, 0, flags, 0x10, 0, 0, 0, 48, 0, 0, 0, 1, 0, 0, 0];
        conversation().request(&[&header[..], &[0; 32]].concat()).take()
    };
    let (plain, with_object) = (request(0x03), request(0x83));
    let rule = r#"alert dcerpc any any -> any any (dcerpc.stub_data; content:"hide"; depth:4; sid:1;)"#;
    assert_eq!(verdicts(rule, &plain), []);
    assert_eq!(verdicts(rule, &with_object), [VerdictKind::Doubt(Doubt::Parser)]);
    assert_eq!(verdicts(&in_body("hide"), &with_object), []);
}

#[test]
fn an_upload_without_a_length_is_irregular_under_event_rules_and_in_doubt_once_it_has_bytes() {
    let rule = "alert http any any -> any any (app-layer-event:http.request_body_unexpected; sid:1;)";
    let upload =
        |body: &str| conversation().request(format!("POST / HTTP/1.1\r\nHost: a\r\n\r\n{body}").as_bytes()).take();
    assert_eq!(verdicts(rule, &upload("")), [VerdictKind::Doubt(Doubt::Irregular)]);
    assert_eq!(verdicts(&in_body("hide"), &upload("")), []);
    assert_eq!(verdicts(&in_body("hide"), &upload("a\r\nb")), [VerdictKind::Doubt(Doubt::Parser)]);
}

#[test]
fn a_second_tls_hello_is_irregular_under_event_rules_unless_it_is_a_retry() {
    let rule = "alert tls any any -> any any (app-layer-event:tls.multiple_sni_extensions; sid:1;)";
    let hello = tls_record(22, [&[1, 0, 0, 41, 3, 3][..], &[0; 33], &[0, 2, 0x13, 1, 1, 0]].concat());
    assert_eq!(verdicts(rule, &greeted().request(&hello).take()), []);
    let frames = greeted().response(&tls_record(22, [14, 0, 0, 0])).request(&hello).take();
    assert_eq!(verdicts(rule, &frames), [VerdictKind::Doubt(Doubt::Irregular)]);
}

#[test]
fn a_tls_server_that_speaks_first_is_irregular_under_event_rules() {
    let rule = "alert ip any any -> any any (app-layer-event:applayer_wrong_direction_first_data; sid:1;)";
    let frames = conversation().response(b"\x16\x03\x01\x00\x09\x02").take();
    assert_eq!(verdicts(rule, &frames), [VerdictKind::Doubt(Doubt::Irregular)]);
    assert_eq!(verdicts(rule, &conversation().response(b"SSH-2.0-server\r\n").take()), []);
}

#[test]
fn so_is_a_long_download_of_no_known_protocol_after_a_request_of_a_few_bytes() {
    let rule = "alert ip any any -> any any (app-layer-event:applayer_proto_detection_skipped; sid:1;)";
    let download = |request: &[u8]| {
        let mut talk = Conversation::new(CLIENT, "10.0.0.2:7000");
        verdicts(rule, &talk.open().request(request).response(&[0xee; 110_000]).take())
    };
    assert_eq!(download(&[0xee; 9]), [VerdictKind::Doubt(Doubt::Irregular)]);
    assert_eq!(download(&[0xee; 90]), []);
}

#[test]
fn so_is_a_syn_with_data_or_with_other_options_than_the_last() {
    let rule = "alert tcp any any -> any any (stream-event:pkt_invalid_ack; sid:1;)";
    let syn = |options: &[u8], data: &[u8]| {
        let mut segment = build::Segment::new(TcpFlags::SYN, 7, 0);
        segment.options = options.to_vec();
        Path::new(CLIENT, SERVER).tcp(segment, data)
    };
    let (scaled, irregular) = (syn(&[1, 3, 3, 7], b""), [VerdictKind::Doubt(Doubt::Irregular)]);
    assert_eq!(verdicts(rule, &[syn(&[], b"early")]), irregular);
    assert_eq!(verdicts(rule, &[scaled.clone(), syn(&[], b"")]), irregular);
    assert_eq!(verdicts(rule, &[scaled.clone(), scaled]), []);
}

#[test]
fn so_is_an_answer_that_overtakes_its_request() {
    let rule = "alert ip any any -> any any (app-layer-event:http.unable_to_match_response_to_request; sid:1;)";
    let request = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n";
    let answer = build::Segment::new(TcpFlags::ACK, 1, 1 + request.len() as u32);
    let answer = Path::new(SERVER, CLIENT).tcp(answer, b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
    let in_order = [handshake(), vec![segment(0, request), answer.clone()]].concat();
    assert_eq!(verdicts(rule, &in_order), []);
    let swapped = [handshake(), vec![answer, segment(0, request)]].concat();
    assert_eq!(verdicts(rule, &swapped).first(), Some(&VerdictKind::Doubt(Doubt::Irregular)));
}
