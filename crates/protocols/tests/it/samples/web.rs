//! HTTP/1 and HTTP/2.

use std::io::Read;

use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
use weir_rules::Direction::ToClient;

use super::{join, prefixed, secure};
use crate::flow::{Event, Flow};

pub(crate) const PAGE: &str = "<html>a page that is long enough to be worth compressing, compressing</html>";

fn read(mut encoder: impl Read) -> Vec<u8> {
    let mut encoded = Vec::new();
    encoder.read_to_end(&mut encoded).unwrap();
    encoded
}

pub(crate) fn gzip(data: impl AsRef<[u8]>) -> Vec<u8> {
    read(GzEncoder::new(data.as_ref(), Compression::default()))
}

/// A message with a body, given its head up to the length.
pub(crate) fn with_body(head: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    join!(format!("{head}\r\nContent-Length: {}\r\n\r\n", body.as_ref().len()), body)
}

pub(crate) fn pipeline() -> Flow {
    Flow::tcp(8123)
        .client("GET /a/../b%2Fc?x=%41+ HTTP/1.1\r\nHost: Example.com:8123\r\nUser-Agent: one\r\n two\r\n")
        .client("Cookie: a=1\r\ncookie: b=2\r\n\r\nHEAD /head HTTP/1.1\r\n\r\n")
        .client("POST /post HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nk=\r\n1\r\nv\r\n0\r\nSum: 1\r\n\r\n")
        .server(with_body("HTTP/1.1 200 OK\r\nServer: test\r\nContent-Type: text/html; charset=x", PAGE))
        .server("HTTP/1.1 404 Not Found\r\nContent-Length: 99\r\n\r\n")
        .server("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 302 Found\r\nLocation: /x\r\n\r\nuntil the end")
}

/// `PAGE` in each way that servers encode it, or claim to.
pub(crate) fn encodings() -> Flow {
    let zlib = read(ZlibEncoder::new(PAGE.as_bytes(), Compression::default()));
    let raw = read(DeflateEncoder::new(PAGE.as_bytes(), Compression::default()));
    let named = join!(b"\x1f\x8b\x08\x0c\0\0\0\0\0\0\x02\0xyname\0", raw);
    let bodies = [
        ("gzip", gzip(PAGE)),
        ("x-gzip", named),
        ("deflate, gzip", gzip(&zlib)),
        ("deflate", zlib),
        ("deflate", raw),
        ("deflate", gzip(PAGE)),
        ("gzip", PAGE.into()),
    ];
    bodies.into_iter().fold(Flow::tcp(80), |flow, (name, body)| {
        flow.client("GET / HTTP/1.1\r\n\r\n")
            .server(with_body(&format!("HTTP/1.1 200 OK\r\nContent-Encoding: {name}"), body))
    })
}

pub(crate) fn form() -> Flow {
    let body = "--B\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\nvalue\r\n\
        --B\r\nContent-Disposition: form-data; name=\"f\"; filename=\"a;b.txt\"\r\n\r\none\r\n--Bogus\r\n--B--";
    Flow::tcp(80)
        .client(with_body("POST /up HTTP/1.1\r\nContent-Type: multipart/form-data; boundary=B", body))
        .server(with_body("HTTP/1.1 200 OK\r\nContent-Disposition: attachment; filename=r.exe", "MZ"))
}

/// The client does not wait for the proxy's answer.
pub(crate) fn tunnel() -> Flow {
    Flow::tcp(3128)
        .client(join!("CONNECT example.com:443 HTTP/1.1\r\n\r\n", secure::record(22, secure::client_hello())))
        .server("HTTP/1.1 200 OK\r\n\r\n")
}

pub(crate) fn gaps() -> Flow {
    Flow::tcp(80)
        .client("GET /1 HTTP/1.1\r\n\r\nGET /2 HTTP/1.1\r\n\r\nGET /3 HTTP/1.1\r\n\r\n")
        .server("HTTP/1.1 201 OK\r\nContent-Length: 10\r\n\r\nabc")
        .then(Event::Gap(ToClient, 4))
        .server("hijHTTP/1.1 202 OK\r\nContent-Le")
        .then(Event::Gap(ToClient, 40))
        .server("the rest of a body\nHTTP/1.1 203 OK\r\n\r\n")
}

pub(crate) const PREFACE: &str = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

pub(crate) fn frame(kind: u8, flags: u8, stream: u32, payload: impl AsRef<[u8]>) -> Vec<u8> {
    join!(&prefixed(3, &payload)[..3], [kind, flags], stream.to_be_bytes(), payload)
}

pub(crate) fn http2() -> Flow {
    // GET, http, /, and a Huffman-coded authority that the second request takes from the table.
    let first = b"\x82\x86\x84\x41\x8c\xf1\xe3\xc2\xe5\xf2\x3a\x6b\xa0\xab\x90\xf4\xff";
    // One uncompressed Brotli block, and the empty last one.
    let brotli = b"\x40\x00\x10hello\x03";
    Flow::tcp(8080)
        .client(join!(PREFACE, frame(4, 0, 0, b"\0\x01\0\0\x10\0"), frame(1, 5, 1, first)))
        .client(join!(frame(1, 0x28, 3, b"\x02\0\0\0\0\xc8\x83\x04\x02/p\0\0"), frame(9, 4, 3, b"\xbe")))
        .client(frame(0, 9, 3, b"\x03k=v\0\0\0"))
        .server(join!(frame(1, 4, 3, b"\x8d\x5a\x02br"), frame(1, 4, 1, b"\x88\x5a\x04gzip")))
        .server(join!(frame(0, 0, 1, &gzip(PAGE)[..20]), frame(0, 1, 3, brotli), frame(0, 1, 1, &gzip(PAGE)[20..])))
        .server(join!(frame(8, 0, 0, 77u32.to_be_bytes()), frame(7, 0, 0, b"\0\0\0\x03\0\0\0\x0b")))
}

pub(crate) fn upgrade() -> Flow {
    Flow::tcp(80)
        .client("GET /up HTTP/1.1\r\nHost: a\r\nUpgrade: h2c\r\n\r\n")
        .server(join!("HTTP/1.1 101 Switching\r\nUpgrade: h2c\r\n\r\n", frame(1, 4, 1, b"\x88"), frame(0, 1, 1, PAGE)))
        .client(join!(PREFACE, frame(1, 5, 3, b"\x82\x85")))
}
