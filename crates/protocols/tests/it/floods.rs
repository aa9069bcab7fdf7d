//! Abuse: memory stays bounded, a counter tells, and the attack that follows is still seen.

use weir_rules::Buffer::*;

use crate::flow::{Flow, Outcome};
use crate::samples::web::{PREFACE, frame, gzip, with_body};
use crate::samples::{join, secure, windows};

const ATTACK: &str = "GET /attack HTTP/1.1\r\n\r\n";
const BODY_LIMIT: usize = 100 << 10;

#[track_caller]
fn run_within(megabytes: usize, flow: Flow) -> Outcome {
    let outcome = flow.run();
    assert!(outcome.peak_memory < megabytes << 20, "{} bytes", outcome.peak_memory);
    outcome
}

#[test]
fn endless_headers_and_lines() {
    let numbered: String = (0..400_000).map(|number| format!("H{number}: x\r\n")).collect();
    let floods = [numbered, "A: b\r\n".repeat(800_000), " folded\r\n".repeat(500_000), "a".repeat(5 << 20) + "\r\n"];
    for flood in floods {
        let head = join!("GET / HTTP/1.1\r\nX: y\r\n", flood, "User-Agent: hidden\r\nContent-Length: 1\r\n\r\nx");
        let outcome = run_within(3, Flow::tcp(80).client(head).client(ATTACK));
        assert_eq!(outcome.texts(HttpUri), ["/", "/attack"]);
        assert_eq!([HttpUserAgent, HttpRequestBody].map(|it| outcome.texts(it)), [["hidden"], ["x"]]);
        assert_eq!(outcome.stats.oversized, 1);
    }
}

#[test]
fn compression_bombs() {
    let zeros = gzip(vec![0; 32 << 20]);
    let empty_blocks = gzip(join!([0x78, 0x9c], [0, 0, 0, 0xff, 0xff].repeat(4 << 20)));
    for (encoding, bomb, length) in
        [("gzip, gzip", gzip(&zeros), BODY_LIMIT), ("gzip", zeros, BODY_LIMIT), ("deflate, gzip", empty_blocks, 0)]
    {
        let response = with_body(&format!("HTTP/1.1 200 OK\r\nContent-Encoding: {encoding}"), bomb);
        let outcome = run_within(1, Flow::tcp(80).server(response).server(with_body("HTTP/1.1 200 OK", "attack")));
        let bodies = outcome.texts(FileData);
        assert_eq!((bodies[0].len(), &*bodies[1]), (length, "attack"));
        assert_eq!(outcome.stats.bodies_truncated, u64::from(length > 0));
    }
}

#[test]
fn a_run_of_bombs_costs_no_more_than_its_length() {
    let bomb = with_body("HTTP/1.1 200 OK\r\nContent-Encoding: gzip, gzip", gzip(gzip(vec![0; 1 << 20])));
    let flood = bomb.repeat(2000);
    let outcome = run_within(2, Flow::tcp(80).server(&flood).server(with_body("HTTP/1.1 200 OK", "attack")));
    let bodies = outcome.texts(FileData);
    assert!(bodies.iter().map(String::len).sum::<usize>() < 100 * flood.len());
    assert_eq!(bodies[2000], "attack");
    assert!(outcome.stats.decompression_refused > 0);
}

#[test]
fn requests_that_are_never_answered() {
    let outcome = run_within(1, Flow::tcp(80).client("GET / HTTP/1.1\r\n\r\n".repeat(5000)).client(ATTACK));
    assert_eq!(outcome.texts(HttpUri)[5000], "/attack");
    assert_eq!(outcome.stats.transactions_evicted, 5001 - 512);
}

#[test]
fn http2_streams_continuations_and_table_references() {
    let streams: Vec<u8> = (1..5000).flat_map(|stream| frame(1, 4, 2 * stream + 1, b"\x82\x84")).collect();
    let continuations = join!(frame(1, 0, 1, ""), frame(9, 0, 1, [0x82; 16_000]).repeat(300), frame(9, 4, 1, ""));
    let entry = frame(1, 5, 1, join!(b"\x40\x01x\x7f\x81\x7f", [b'y'; 16_384]));
    let references = join!(entry, frame(1, 4, 3, [0xbe; 16_000]).repeat(100));
    for flood in [streams, continuations, references] {
        let attack = frame(1, 5, 99_999, b"\x82\x04\x07/attack");
        let outcome = run_within(16, Flow::tcp(80).client(PREFACE).client(flood).client(attack));
        assert_eq!(outcome.texts(HttpUri).pop().unwrap(), "/attack");
        assert!(outcome.stats.oversized + outcome.stats.transactions_evicted > 0);
    }
}

#[test]
fn endless_attachments_and_nesting() {
    let nested: String =
        (0..20_000).map(|it| format!("Content-Type: multipart/mixed; boundary={it}\r\n\r\n--{it}\r\n")).collect();
    let parts = "Content-Type: a/b; name=c\r\n\r\nd\r\n--0\r\n".repeat(20_000);
    for flood in [nested + "\r\n--0\r\n", parts] {
        let start = "EHLO a\r\nDATA\r\nContent-Type: multipart/mixed; boundary=0\r\n\r\n--0\r\n";
        let attack = "Content-Type: a/b; name=e\r\n\r\nattack\r\n--0--\r\n.\r\n";
        let outcome = run_within(2, Flow::tcp(25).client(join!(start, flood, attack)));
        assert!(outcome.texts(FileData).pop().unwrap().ends_with("attack"));
    }
}

#[test]
fn a_huge_tls_message_and_endless_small_ones() {
    let huge = join!([11, 0x40, 0, 0], vec![0; 4 << 20]);
    for flood in [huge, [16, 0, 0, 0].repeat(1 << 20)] {
        let records: Vec<u8> = flood.chunks(16_000).flat_map(|piece| secure::record(22, piece)).collect();
        let outcome = run_within(1, Flow::tcp(443).client(records).client(secure::record(22, secure::client_hello())));
        assert_eq!(outcome.texts(TlsSni), ["example.com"]);
        assert_eq!(outcome.stats.oversized + outcome.stats.transactions_truncated, 1);
    }
}

#[test]
fn a_call_that_never_ends() {
    let flood = windows::call(0, 0, 0, [0; 4000]).repeat(2000);
    let outcome = run_within(
        1,
        Flow::tcp(135).client(flood).client(windows::call(0, 2, 0, "")).client(windows::call(0, 3, 0, "attack")),
    );
    assert_eq!(outcome.texts(DceStubData)[1], "attack");
    assert_eq!(outcome.stats.oversized, 1);
}

#[test]
fn one_side_that_talks_nonsense_alone() {
    assert_eq!(run_within(1, Flow::tcp(80).client(vec![b'?'; 4 << 20])).stats.unrecognised, 1);
}

#[test]
fn tunnels_in_tunnels() {
    let flow = Flow::tcp(3128).client("CONNECT a:1 HTTP/1.1\n\n".repeat(700)).server("HTTP/1.1 200 OK\n\n".repeat(700));
    let outcome = flow.assert_same_in(1448);
    assert_eq!((outcome.texts(HttpMethod).len(), outcome.stats.switches_refused), (9, 1));
}

#[test]
fn too_many_questions_parts_within_parts_or_bytes_in_an_smb_message_are_counted() {
    let query = |questions: u8| {
        Flow::udp(53).client(join!([0, 1, 1, 0, 0, questions], [0; 6], b"\x01a\0\0\x01\0\x01".repeat(questions.into())))
    };
    let mail = |depth: usize| {
        let heads: String =
            (0..depth).map(|it| format!("Content-Type: multipart/mixed; boundary={it}x\r\n\r\n--{it}x\r\n")).collect();
        Flow::tcp(25).client(join!("EHLO a\r\nDATA\r\n", heads, "\r\n.\r\n"))
    };
    let write = |length| Flow::tcp(445).client(windows::smb2_write(7, 0, &vec![b'x'; length]));
    let cases = [("dns", query(64), query(65)), ("mail", mail(16), mail(17)), ("smb", write(1 << 20), write(2 << 20))];
    for (name, within, past) in cases {
        assert_eq!([within, past].map(|flow| flow.run().stats.oversized > 0), [false, true], "{name}");
    }
}
