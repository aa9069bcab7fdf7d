//! Bytes that the parsers take, and that another sensor may read otherwise.

use weir_rules::Buffer::*;

use crate::flow::{Flow, Outcome};
use crate::samples::web::{PAGE, encoded, gzip};

const REQUEST: &str = "POST /a?b HTTP/1.1\r\nHost: a.example:80\r\nUser-Agent: b\r\n\
    Content-Type: multipart/form-data; boundary=cc\r\nContent-Length: 77\r\n\r\n\
    --cc\r\nContent-Disposition: form-data; name=\"d\"; filename=\"e f\"\r\n\r\ng\r\n--cc--\r\n";
const RESPONSE: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n";

#[test]
fn well_formed_http_has_none() {
    let flow = Flow::tcp(80).client(REQUEST).server(RESPONSE);
    let flow = flow.client("GET http://[::1]/ HTTP/1.0\r\n\r\n").server(encoded("gzip", gzip(PAGE)));
    for piece in [1, 1000] {
        let outcome = flow.assert_same_in(piece);
        assert_eq!((outcome.ambiguities, outcome.stats.malformed), (0, 0));
        assert_eq!(outcome.texts(FileData), ["g", "hi", PAGE]);
    }
}

#[test]
fn each_departure_from_the_grammar_of_http_is_one() {
    for (usual, odd) in [
        ("b HTTP/1.1", "b HTTP/1.\t1"),
        ("/a?b", "http://:a/"),
        ("1.1\r\nHost", "1.1\n\r\r\nHost"),
        ("example:80", "example/./"),
        ("User-Agent:", "User-Agent\r\n :"),
        ("Agent: b", "Agent: \x0bb"),
        ("User-Agent: b", "Content-Length: 77"),
        ("multipart/form", "multipartform"),
        ("--cc\r\nC", "--cc-\nC"),
        ("\"d\"; ", "\"d\"\t "),
        ("200 OK", "-200 OK"),
        ("Transfer-Encoding: chunked", "Content-Encoding: gzip"),
        ("chunked", "chunked\r\nContent-Length: 2"),
        ("\r\nTransfer-Encoding: chunked", ""),
        ("\r\n2\r\n", "\r\n\r2\r\n"),
        ("hi\r\n", "hi!\r\n"),
    ] {
        let outcome = Flow::tcp(80).client(REQUEST.replace(usual, odd)).server(RESPONSE.replace(usual, odd)).run();
        assert!(outcome.ambiguities > 0, "{odd:?}");
    }
}

#[test]
fn odd_white_space_and_zeros_hide_no_header() {
    for header in ["\x0bUser-Agent: a", "User-Agent\0: a", "\0User-Agent:\x0b a\x0b"] {
        let outcome = Flow::tcp(80).client(format!("GET / HTTP/1.1\r\n{header}\r\n\r\n")).run();
        assert_eq!(outcome.texts(HttpUserAgent), ["a"], "{header:?}");
    }
}

#[test]
fn a_short_deflate_body_may_have_zlibs_checksum_without_its_header() {
    let body = b"\xb3I\xb2+\xb0\xd1O\xb2\x03\x00\n\xb9\x02X";
    assert_eq!(Flow::tcp(80).server(encoded("deflate", body)).assert_same_in(1).texts(FileData), ["<b>p</b>"]);
}

#[test]
fn a_mail_has_one_if_a_name_is_folded_or_its_encoding_has_junk() {
    let mail = |name: &str, encoding: &str, text: &str| {
        let head = format!("Content-Type: a/b;\r\n name=\"{name}\"\r\nContent-Transfer-Encoding: {encoding}\r\n");
        let flow = Flow::tcp(25).server("220 a\r\n").client("EHLO b\r\nDATA\r\n").server("250 a\r\n354 go\r\n");
        flow.client(format!("{head}\r\n{text}\r\n.\r\n")).run().ambiguities
    };
    assert_eq!([mail("a", "base64", "YWI="), mail("a", "quoted-printable", "=41=\r\nb")], [0, 0]);
    for (name, encoding, text) in [("a\r\n b", "8bit", ""), ("a", "base64", "YW@I="), ("a", "quoted-printable", "=\rb")]
    {
        assert!(mail(name, encoding, text) > 0, "{name:?} {text:?}");
    }
}

/// A frame of stream 1.
fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
    [&[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, 1], payload].concat()
}

fn http2(frames: &[Vec<u8>]) -> Outcome {
    Flow::tcp(80).client("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").client(frames.concat()).run()
}

#[test]
fn http2_has_one_for_a_capital_in_a_name_too_much_padding_or_a_broken_header_block() {
    let headers = frame(1, 4, b"\0\x01a\x01b");
    assert_eq!(http2(&[headers.clone(), frame(0, 9, b"\x01c\0")]).ambiguities, 0);
    for frames in [
        vec![frame(1, 4, b"\0\x01A\x01b")],
        vec![headers.clone(), frame(0, 9, b"\x09c\0")],
        vec![frame(1, 0, b"\0\x01a"), frame(0, 0, b"c"), frame(9, 4, b"\x01b")],
        vec![frame(1, 0, b"\0\x01a\x01b")],
    ] {
        assert!(http2(&frames).ambiguities > 0, "{frames:?}");
    }
}

#[test]
fn http2_has_a_path_without_a_method_and_takes_its_host_from_the_authority() {
    let outcome = http2(&[frame(1, 5, b"\0\x05:path\x09http://a/\0\x0a:authority\x01b")]);
    assert_eq!([HttpUri, HttpHost].map(|buffer| outcome.texts(buffer)), [["http://a/"], ["b"]]);
}

#[test]
fn http2_with_a_damaged_preface_is_told_by_the_servers_settings() {
    let flow = Flow::tcp(80).client("PRI ?").server(b"\0\0\0\x04\0\0\0\0\0").server(frame(1, 5, b"\0\x06server\x01a"));
    assert_eq!(flow.assert_same_in(1).texts(HttpServer), ["a"]);
}
