//! Bytes that the parsers take, and that another sensor may read otherwise.

use weir_rules::Buffer::*;

use crate::flow::Flow;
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
