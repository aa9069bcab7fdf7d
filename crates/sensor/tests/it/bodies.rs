//! Bodies that take many packets: none of a gzip body is left waiting, and no rule about the raw bytes misses them.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use weir_packet::TcpFlags;

use super::*;

const RULE: &str = r#"alert http any any -> any any (file.data; content:"evil-marker"; sid:1;)"#;

/// The start of a response, which has the marker after so many bytes of `padding`.
fn response(padding: usize) -> Vec<u8> {
    let head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 999999\r\n\r\n";
    let mut encoder = GzEncoder::new(head.to_vec(), Compression::none());
    encoder.write_all(&[&vec![b'a'; padding][..], b"evil-marker"].concat()).and_then(|()| encoder.flush()).unwrap();
    encoder.get_ref().clone()
}

fn requested() -> Conversation {
    let mut talk = Conversation::new(CLIENT, SERVER);
    talk.open().request(b"GET / HTTP/1.1\r\n\r\n");
    talk
}

fn download(padding: usize) -> Conversation {
    let mut talk = requested();
    talk.response(&response(padding));
    talk
}

#[test]
fn the_last_bytes_are_inspected_when_the_flow_goes_quiet_closes_or_ends() {
    for padding in [0, 5000, 32 << 10, 70_000] {
        let mut talk = download(padding);
        let (frames, closing) = (talk.take(), talk.close().take());
        assert_eq!(Bench::new(RULE).feed(&frames).wait(3).sids(), [1], "quiet after {padding}");
        assert_eq!(Bench::new(RULE).feed(&frames).feed(&closing).sids(), [1], "closed after {padding}");
        assert_eq!(sids(RULE, &frames), [1], "ended after {padding}");
    }
}

#[test]
fn a_gap_comes_after_the_bytes_that_waited() {
    let (mut talk, response) = (requested(), response(40_000));
    let (batch, waiting) = response.split_at(response.windows(6).position(|it| it == b"marker").unwrap());
    let before = talk.mss(50_000).response(batch).response(waiting).take();
    let _lost = talk.server(TcpFlags::ACK, b"lost").take();
    let after = talk.server(TcpFlags::ACK, b"later").client(TcpFlags::ACK, b"").take();
    assert_eq!(sids(RULE, &[before, after].concat()), [1]);
}

#[test]
fn a_body_ends_at_its_limit_without_waiting_for_the_flow() {
    let inspected = |limit: u64| {
        let mut bench = Bench::with(RULE, |config| config.protocols.response_body_limit.0 = limit);
        let mut talk = download(1000);
        bench.feed(&talk.response(&[0; 40_000]).take()).sids()
    };
    assert_eq!([1010, 1011].map(inspected), [vec![], vec![1]]);
}

#[test]
fn a_client_cannot_hide_the_waiting_bytes_by_leaving_http() {
    let mut talk = requested();
    talk.request(b"CONNECT weir.example:443 HTTP/1.1\r\n\r\n").response(&response(100)).request(&[7; 20_000]);
    assert_eq!(sids(RULE, &talk.take()), [1]);
}

#[test]
fn nor_by_sending_more_requests_than_are_kept() {
    let mut bench = Bench::with(RULE, |config| config.protocols.max_transactions = 2);
    let frames = download(100).request(&b"GET / HTTP/1.1\r\n\r\n".repeat(3)).take();
    assert_eq!(bench.feed(&frames).finish().sids(), [1]);
}

fn upload(header: &str, body: &str) -> Vec<Vec<u8>> {
    let request = format!("POST / HTTP/1.1\r\n{header}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    conversation().request(request.as_bytes()).close().take()
}

#[test]
fn raw_bytes_are_found_in_a_message_whose_body_ends_long_after_them() {
    let rule = r#"alert http any any -> any any (content:"Key: a"; http.request_body; content:"evil-marker"; sid:1;)"#;
    for padding in [0, 5000, 60_000, 200_000].map(|length| "x".repeat(length)) {
        assert_eq!(sids(rule, &upload("Key: a", &format!("evil-marker{padding}"))), [1], "{}", padding.len());
        assert_eq!(sids(rule, &upload("Key: b", &format!("evil-marker Key: a{padding}"))), [1], "{}", padding.len());
        assert_eq!(sids(rule, &upload("Key: b", &format!("evil-marker{padding}"))), [0; 0], "{}", padding.len());
    }
}

#[test]
fn a_raw_rule_sees_once_the_flowbit_that_its_own_message_sets() {
    let reader = r#"alert http any any -> any any (flowbits:isset,seen; content:"evil-marker"; sid:1;)"#;
    for setter in [r#"http.header; content:"Key: a";"#, r#"http.request_body; content:"MZ"; startswith;"#] {
        let rules = format!("{reader}\nalert http any any -> any any ({setter} flowbits:set,seen; noalert; sid:2;)");
        for [before, after] in [[0, 0], [0, 2000], [0, 60_000], [30_000, 30_000], [30_000, 0]] {
            let rest = format!("{}evil-marker{}", "x".repeat(before), "x".repeat(after));
            assert_eq!(sids(&rules, &upload("Key: a", &format!("MZ{rest}"))), [1], "{setter} {before} {after}");
            assert_eq!(sids(&rules, &upload("Key: b", &rest)), [0; 0], "{setter} {before} {after}");
        }
    }
}

#[test]
fn a_message_sees_the_flowbit_of_a_raw_rule_that_waits_for_its_end() {
    let rules = r#"
        alert http any any -> any any (content:"Key: a"; content:!"harmless"; flowbits:set,seen; noalert; sid:2;)
        alert http any any -> any any (flowbits:isset,seen; http.request_body; content:"evil-marker"; sid:1;)"#;
    assert_eq!(sids(rules, &upload("Key: a", "evil-marker")), [1]);
    assert_eq!(sids(rules, &upload("Key: a", "evil-marker harmless")), [0; 0]);
}
