//! The oddities that event rules ask about. The expected events are those of Suricata 8.

use weir_packet::TcpFlags;
use weir_testkit::frames::path;

use super::*;

fn raises(keyword: &str, event: &str, frames: &[Vec<u8>]) -> bool {
    !sids(&format!("alert ip any any -> any any ({keyword}:{event}; sid:1;)"), frames).is_empty()
}

#[test]
fn quic_without_keys_is_at_fault_only_if_a_frame_overruns() {
    let initial = |version: &[u8], start: [u8; 4]| {
        let payload = [&start[..], &[0; 56]].concat();
        vec![path(1, 443).udp(&[&[0xc0], version, &[8, 1, 2, 3, 4, 5, 6, 7, 8, 0, 0, 60], &payload].concat())]
    };
    for version in [&b"T050"[..], &[0x1a, 0x2a, 0x3a, 0x4a]] {
        for (start, expected) in [([0xa0, 1, 0x40, 0], true), ([0xa0, 1, 0, 8], false), ([0x80, 1, 0x40, 0], false)] {
            assert_eq!(
                raises("app-layer-event", "quic.error_on_data", &initial(version, start)),
                expected,
                "{start:?}"
            );
        }
    }
}

#[test]
fn quic_is_recognised_after_the_middle_of_another_connection_on_its_ports() {
    let (out, back) = (path(1, 443), path(1, 443).reversed());
    let initial = [&[0xc0, 0, 0, 0, 1, 8, 1, 2, 3, 4, 5, 6, 7, 8, 0, 0, 60][..], &[0; 60]].concat();
    let mut frames = vec![out.udp(&[0x40; 40]), back.udp(&[0x40; 40]), out.udp(&[0x40; 40])];
    assert!(!raises("app-layer-event", "quic.failed_decrypt", &frames));
    frames.push(out.udp(&initial));
    assert!(raises("app-layer-event", "quic.failed_decrypt", &frames));
}

#[test]
fn a_second_line_of_what_is_no_http_response_answers_nothing() {
    let answered = |lines: &[&str]| {
        let mut talk = conversation();
        talk.request(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n");
        for line in lines {
            talk.response(line.as_bytes());
        }
        talk.close().take()
    };
    let unmatched = |lines| raises("app-layer-event", "http.unable_to_match_response_to_request", &answered(lines));
    assert!(unmatched(&["SSH-2.0-a\r\n", "Protocol mismatch.\n"]));
    assert!(!unmatched(&["HTTP/1.0 200 OK\r\n\r\n", "one\n", "two\n"]));
    let is_invalid = |line| raises("app-layer-event", "http.response_invalid_protocol", &answered(&[line]));
    assert!(is_invalid("HTTP/1.7 200 OK\r\n\r\n") && !is_invalid("http/1.1 200 OK\r\n\r\n"));
}

#[test]
fn a_head_that_is_cut_short_is_not_faulted_for_what_it_lacks() {
    for (event, head) in [
        ("http.missing_host_header", "Accept: a"),
        ("http.invalid_content_length_field_in_request", "Content-Length: "),
    ] {
        let request = |end| conversation().request(format!("GET / HTTP/1.1\r\n{head}{end}").as_bytes()).close().take();
        assert!(raises("app-layer-event", event, &request("\r\n\r\n")));
        assert!(!raises("app-layer-event", event, &request("")));
    }
}

#[test]
fn a_response_whose_start_was_lost_is_of_no_other_protocol() {
    let mut talk = conversation();
    let request = talk.request(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").take();
    let (_lost, rest) = (talk.response(b"HTTP/1.1 200 OK\r\n\r\n").take(), talk.response(&[0xee; 600]).close().take());
    assert!(!raises("app-layer-event", "applayer_detect_protocol_only_one_direction", &[request, rest].concat()));
}

#[test]
fn recognition_waits_for_a_silent_side_as_long_as_suricata_does() {
    let upload = |length| conversation().request(&vec![0xee; length]).take();
    assert!(!raises("app-layer-event", "applayer_proto_detection_skipped", &upload(99_000)));
    assert!(raises("app-layer-event", "applayer_proto_detection_skipped", &upload(102_000)));
}

#[test]
fn a_second_greeting_is_a_duplicate_field() {
    let mut talk = conversation();
    let mut frames = talk.response(b"220 a\r\n").request(b"EHLO b\r\n").response(b"500 no\r\n").take();
    assert!(!raises("app-layer-event", "smtp.duplicate_fields", &frames));
    frames.extend(talk.request(b"HELO b\r\n").response(b"250 ok\r\n").take());
    assert!(raises("app-layer-event", "smtp.duplicate_fields", &frames));
}

#[test]
fn only_a_syn_with_data_may_be_answered_before_the_handshake_ends() {
    for early in [&b""[..], b"request"] {
        let (client, acked) = (path(1, 80), 101 + early.len() as u32);
        let frames = [
            client.tcp(build::Segment::new(TcpFlags::SYN, 100, 0), early),
            client.reversed().tcp(build::Segment::new(TcpFlags::SYN | TcpFlags::ACK, 500, acked), b""),
            client.reversed().tcp(build::Segment::new(TcpFlags::ACK, 501, acked), b"answer"),
        ];
        assert_eq!(raises("stream-event", "3whs_ack_data_inject", &frames), early.is_empty());
    }
}

#[test]
fn a_fragment_that_covers_the_last_one_overlaps_it() {
    let last = |length: usize| build::fragments(&path(1, 53).udp(&vec![0; length]), 64, 7).pop().unwrap();
    let first = |size: usize| build::fragments(&path(1, 53).udp(&[0; 400]), size, 7).remove(0);
    assert!(raises("decode-event", "ipv4.frag_overlap", &[last(100), first(304)]));
    assert!(!raises("decode-event", "ipv4.frag_overlap", &[last(100), first(32)]));
}

#[test]
fn a_reset_at_the_number_of_a_fin_under_way_closes_the_connection() {
    let client = |flags, seq| path(1, 80).tcp(build::Segment::new(flags, seq, 1), b"");
    let goes_on_after_reset = |server_acknowledges| {
        let answer = path(1, 80).reversed().tcp(build::Segment::new(TcpFlags::ACK, 1, server_acknowledges), b"");
        let closing = vec![client(TcpFlags::FIN | TcpFlags::ACK, 1), answer, client(TcpFlags::RST, 1)];
        let opening = Conversation::over(path(1, 80)).sequence(0, 0).open().take();
        raises("stream-event", "suspected_rst_inject", &[opening, closing, vec![client(TcpFlags::ACK, 2)]].concat())
    };
    assert!(goes_on_after_reset(1) && !goes_on_after_reset(2));
}

#[test]
fn a_tab_within_a_target_is_a_wrong_delimiter() {
    for (line, expected) in [("GET /a\tb HTTP/1.1", true), ("GET /a b HTTP/1.1", false)] {
        let frames = conversation().request(format!("{line}\r\n\r\n").as_bytes()).take();
        assert_eq!(raises("app-layer-event", "http.uri_delim_non_compliant", &frames), expected, "{line}");
    }
}
