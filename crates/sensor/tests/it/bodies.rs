//! A gzip body is inflated in batches, and none of it is left waiting.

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
