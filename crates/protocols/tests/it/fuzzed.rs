//! Inputs that fuzzers found, cut down to what matters.

use weir_rules::Buffer::*;
use weir_rules::Direction::ToClient;

use crate::flow::{Event, Flow};
use crate::samples::web::{PREFACE, brotli, encoded, frame};
use crate::samples::{join, secure};

#[test]
fn a_damaged_end_does_not_hide_a_brotli_body() {
    let response = join!(frame(1, 4, 1, b"\x88\x5a\x02br"), frame(0, 1, 1, b"\x40\x00\x10hellooe"));
    assert_eq!(Flow::tcp(80).client(PREFACE).server(response).assert_same_in(1).texts(FileData), ["hello"]);
}

#[test]
fn what_follows_a_proxys_answer_does_not_hide_what_the_client_sent_before_it() {
    let early = join!("CONNECT example.com:443 HTTP/1.1\r\n\r\n", secure::record(22, secure::client_hello()));
    let flow = Flow::tcp(3128).client(early).server(join!("HTTP/1.1 200 OK\r\n\r\n", [0; 20]));
    assert_eq!(flow.assert_same_in(1).texts(TlsSni), ["example.com"]);
}

#[test]
fn a_long_gzip_header_does_not_hold_back_the_body() {
    let (comment, extra) = (join!([0x12; 7], [b'c'; 70], [0, 1, 1]), join!([4; 7], [70, 0], [b'e'; 70]));
    for header in [comment, extra] {
        // "hello", deflated without a zero.
        let body = join!([0x1f, 0x8b, 8], header, b"\xcb\x48\xcd\xc9\xc9\x07");
        let flow = Flow::tcp(80).server(join!("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n", body));
        assert_eq!(flow.then(Event::Gap(ToClient, 9)).assert_same_in(1).texts(FileData), ["hello"]);
    }
}

#[test]
fn a_fault_after_an_inner_encoding_has_ended_is_not_met() {
    let inner = join!(brotli("hello"), [0; 100]);
    let length = inner.len() as u8;
    // A stored block, and then one of no valid type.
    let body = join!([0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3], [0, length, 0, !length, 0xff], inner, [0xff; 8]);
    let outcome = Flow::tcp(80).server(encoded("br, gzip", body)).assert_same_in(1);
    assert_eq!((outcome.texts(FileData), outcome.stats.decompression_failed), (vec!["hello".into()], 0));
}
