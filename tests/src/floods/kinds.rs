//! A flood for each thing that buffers or inflates. No flow ever finishes what it starts.

use weir_packet::TcpFlags;
use weir_packet::build::{self, Conversation, Path, Segment};

use super::messages::*;
use super::{Flood, Frames};

/// Every flood.
pub fn all() -> Vec<Flood> {
    [encodings(), web(), services(), transport()].into_iter().flatten().collect()
}

fn flood(name: &'static str, kilobytes: u64, port: u16, flow: impl Fn(Path) -> Frames + 'static) -> Flood {
    Flood { name, flow_memory: kilobytes * 1000, port, flow: Box::new(flow) }
}

fn exchange(name: &'static str, kilobytes: u64, port: u16, request: Vec<u8>, response: Vec<u8>) -> Flood {
    flood(name, kilobytes, port, move |path| {
        Conversation::over(path).open().request(&request).response(&response).take()
    })
}

fn upload(name: &'static str, kilobytes: u64, port: u16, request: Vec<u8>) -> Flood {
    exchange(name, kilobytes, port, request, Vec::new())
}

fn numbered(count: u32, each: impl Fn(u32) -> Vec<u8>) -> Vec<u8> {
    (1..=count).flat_map(each).collect()
}

fn encodings() -> Vec<Flood> {
    let download = |name, kilobytes, encoding: &str, body: &[u8]| {
        let response = join!("HTTP/1.1 200 OK\r\nContent-Encoding: ", encoding, "\r\n\r\n", body);
        exchange(name, kilobytes, 80, join!("GET / HTTP/1.1\r\n\r\n"), response)
    };
    let body = open_gzip(&filler(90_000));
    vec![
        download("gzip", 140, "gzip", &body),
        download("gzip-start", 45, "gzip", &body[..11]),
        download("gzip-twice", 180, "gzip, gzip", &open_gzip(&join!(body, [0; 4]))),
        download("brotli", 60, "br", &open_brotli()),
        download("brotli-in-gzip", 100, "br, gzip", &open_gzip(&join!(open_brotli(), filler(50_000)))),
        download("zstd", 80, "zstd", &open_zstd()),
        upload(
            "gzip-request",
            140,
            80,
            join!("POST / HTTP/1.1\r\nContent-Encoding: gzip\r\nContent-Length: 999\r\n\r\n", body),
        ),
    ]
}

fn web() -> Vec<Flood> {
    let http2 = |name, kilobytes, frames| exchange(name, kilobytes, 80, join!(HTTP2_PREFACE), frames);
    let body = open_gzip(&filler(90_000));
    let stream = |id| join!(http2_frame(1, 4, id, b"\x88\x5a\x04gzip"), http2_frame(0, 0, id, &body));
    let form =
        "POST / HTTP/1.1\r\nContent-Length: 99999\r\nContent-Type: multipart/form-data; boundary=B\r\n\r\n--B\r\n";
    // One header of 4 kB enters the table, and each later byte repeats it.
    let repeats = join!(b"\x40\x01x\x7f\xa1\x1e", filler(4000), [0xbe; 50]);
    vec![
        upload("http-line", 60, 80, join!("GET /", filler(60_000))),
        upload("http-headers", 60, 80, join!("GET / HTTP/1.1\r\n", "A: 0123456789abcdef\r\n".repeat(2000))),
        upload("http-pipeline", 200, 80, join!("GET / HTTP/1.1\r\n\r\n".repeat(600))),
        upload("http-form", 120, 80, join!(form, "Content-Disposition: a; filename=b\r\n\r\n", filler(60_000))),
        exchange(
            "http-body",
            90,
            80,
            join!("GET / HTTP/1.1\r\n\r\n"),
            join!("HTTP/1.1 200 OK\r\n\r\n", filler(90_000)),
        ),
        http2("http2-streams", 6000, numbered(60, stream)),
        http2("http2-hpack", 2000, numbered(10, |id| http2_frame(1, 4, id, &repeats))),
        http2("http2-continuation", 60, http2_frame(1, 0, 1, filler(60_000))),
    ]
}

fn services() -> Vec<Flood> {
    let mail = |name, kilobytes, message: Vec<u8>| upload(name, kilobytes, 25, join!("EHLO a\r\nDATA\r\n", message));
    let nested = join!("Content-Type: multipart/a; boundary=", filler(2000), "\r\n\r\n--", filler(2000), "\r\n");
    let connect = join!([0x10], prefixed(1, join!(prefixed(2, "MQTT"), [5, 2, 0, 60, 0], prefixed(2, "id"))));
    let subscription = join!([0x82, 0x80, 0x1f, 0, 1, 0], filler(3965));
    let fragment = dcerpc_fragment(&filler(4000));
    let announce = |n: u32| join!(format!("EPRT |1|10.128.0.1|{}|\r\nRETR ", 2000 + n), filler(4000), "\r\n");
    vec![
        mail("smtp-attachment", 200, join!("Content-Disposition: a; filename=b\r\n\r\n", filler(200_000))),
        mail("smtp-multiparts", 60, nested.repeat(16)),
        upload("tls", 64, 443, tls_handshake(join!([11, 3, 0, 0], filler(16_000))).repeat(4)),
        flood("quic", 30, 443, |path| vec![path.udp(QUIC_INITIAL)]),
        flood("quic-small", 12, 443, |path| vec![path.udp(QUIC_INITIAL_SMALL)]),
        upload("ssh", 40, 22, join!("SSH-2.0-a\r\n", 34_000u32.to_be_bytes(), [0, 20], filler(33_000))),
        upload("smb-files", 300, 445, numbered(30, |id| smb2_write(id, &filler(9000)))),
        upload("smb-pipes", 150, 445, numbered(30, |id| smb2_write(id, &join!(fragment, "x")))),
        upload("dcerpc", 200, 135, fragment.repeat(50)),
        upload("dns-tcp", 50, 53, prefixed(2, join!(DNS_QUERY, filler(60_000)))[..50_000].to_vec()),
        upload("sip", 50, 5060, join!("INVITE sip:a SIP/2.0\r\nl: 60000\r\n\r\n", filler(50_000))),
        upload("kerberos", 90, 88, join!(kerberos_start(), filler(90_000))),
        upload("mqtt", 80, 1883, join!(connect, subscription.repeat(20))),
        upload("proxy", 60, 80, join!(b"\r\n\r\n\0\r\nQUIT\n\x21\x11\xff\xff", filler(60_000))),
        upload("ftp-announcements", 200, 21, join!("USER a\r\n", numbered(50, announce))),
        flood("ftp-data", 500, 21, ftp_transfer),
    ]
}

fn ftp_transfer(control: Path) -> Frames {
    let mut frames = Conversation::over(control)
        .open()
        .request(b"USER a\r\nPASV\r\n")
        .response(b"227 Entering Passive Mode (198,18,0,1,19,136)\r\n")
        .request(b"RETR a\r\n")
        .take();
    let (mut client, mut server) = (control.src, control.dst);
    client.set_port(40_001);
    server.set_port(5000);
    frames.extend(Conversation::over(Path::between(client, server)).open().response(&filler(500_000)).take());
    frames
}

fn transport() -> Vec<Flood> {
    let behind_hole = |name, kilobytes, count: u32, size: usize| {
        flood(name, kilobytes, 9000, move |path| {
            let mut frames = Conversation::over(path).sequence(0, 0).open().take();
            let segment = |n| path.tcp(Segment::new(TcpFlags::ACK, 1 + n * size.max(2) as u32, 1), &filler(size));
            frames.extend((1..=count).map(segment));
            frames
        })
    };
    let unfinished = |name, kilobytes, count: usize, size: usize| {
        flood(name, kilobytes, 9000, move |path| {
            let frame = path.udp(b"");
            (0..count).map(|n| build::fragment(&frame, 7, n * size, true, &filler(size))).collect()
        })
    };
    vec![
        upload("unknown-protocol", 60, 9000, vec![b'?'; 60_000]),
        behind_hole("out-of-order", 30, 20, 1400),
        behind_hole("out-of-order-long", 1000, 700, 1400),
        behind_hole("out-of-order-bytes", 100, 1000, 1),
        unfinished("fragments", 30, 20, 1400),
        unfinished("fragments-small", 1, 1, 8),
        flood("syns", 1, 80, |path| vec![path.tcp(Segment::new(TcpFlags::SYN, 0, 0), b"")]),
        flood("alerts", 1, 9000, |path| vec![path.udp(b"noise")]),
    ]
}
