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

/// `PAGE` from `zstd -19` through a pipe: a compressed block, a window of megabytes and a checksum.
pub(crate) const ZSTD_PAGE: &[u8] = b"(\xb5/\xfd\x04h\xfd\x01\x00\x02\x84\x0d\x12\xb0\xb9\x01@!v-\xc7\xd6\x9a\xa0\x04D\
    \xc2\xe3\x94@\x04cOk\x10\x20\x91Y\x0bU:\x5c\xae\xad\xb8\x1d\xc9\xb9\xaf\xc9\x18\xe1\
    \x13\xf1~\x99\xf7i\x1f\xf3\xd2o\xeci\x15\x01\x01\x00\x09\xdc\x84\x02\xb4,\xf5\x16";

/// A Brotli stream with a window of 16 MiB, and one uncompressed block of at most 64 KiB.
pub(crate) fn brotli(data: impl AsRef<[u8]>) -> Vec<u8> {
    let header = 0x0f | (data.as_ref().len() as u32 - 1) << 7 | 1 << 23;
    join!(&header.to_le_bytes()[..3], data, [3])
}

/// One literal `0`, and one copy that repeats it through a window of 16 MiB.
pub(crate) const BROTLI_BOMB: &[u8] = b"\x9f\xff\xff\xff\x00\x20\x60\xe2\xb1\x80\x72\xef\xff\x01";

/// A Zstandard frame with a window of 128 MiB. Each block is its type, its decoded length and its content.
pub(crate) fn zstd(blocks: &[(u32, usize, &[u8])]) -> Vec<u8> {
    let mut frame = b"\x28\xb5\x2f\xfd\0\x88".to_vec();
    for (index, &(kind, length, content)) in blocks.iter().enumerate() {
        let header = (length as u32) << 3 | kind << 1 | u32::from(index + 1 == blocks.len());
        frame.extend(join!(&header.to_le_bytes()[..3], content));
    }
    frame
}

pub(crate) fn encoded(encoding: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    with_body(&format!("HTTP/1.1 200 OK\r\nContent-Encoding: {encoding}"), body)
}

/// `PAGE` in Brotli and Zstandard, alone and in chains, and as a transfer encoding.
pub(crate) fn newer_encodings() -> Flow {
    let stored = |data: &[u8]| zstd(&[(0, 0, b""), (0, data.len(), data)]);
    let (start, end) = PAGE.as_bytes().split_at(9);
    let packed = gzip(PAGE);
    Flow::tcp(80)
        .server(encoded("br", brotli(PAGE)))
        .server(encoded("zstd", ZSTD_PAGE))
        .server(encoded("ZSTD", join!(b"\x5a\x2a\x4d\x18\x02\0\0\0--", stored(start), stored(end))))
        .server(encoded("br, gzip", gzip(brotli(PAGE))))
        .server(encoded("gzip, zstd", stored(&packed)))
        .server(encoded("zstd,identity\r\nContent-Encoding: br", brotli(ZSTD_PAGE)))
        .server(encoded("br", PAGE))
        .server(encoded("zstd", PAGE))
        .server(format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n{:x}\r\n", packed.len()))
        .server(join!(packed, "\r\n0\r\n\r\n"))
}

pub(crate) fn refused_expectation() -> Flow {
    Flow::tcp(80)
        .client("PUT /big HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 5000\r\n\r\n")
        .server(with_body("HTTP/1.1 401 No", ""))
        .client("GET /next HTTP/1.1\r\n\r\n")
        .server(with_body("HTTP/1.1 200 OK", "ok"))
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
