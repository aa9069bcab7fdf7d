//! Whole captures, between addresses in the ranges that test hosts own.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use weir_packet::Time;
use weir_packet::build::{self, Conversation, Path};

/// A frame and its time.
pub type Record = (Time, Vec<u8>);

/// Interleaved HTTP, DNS and plain TCP conversations of `clients` hosts, over IPv4 and IPv6.
///
/// Each client makes about 45 packets and 20 kB, and one finding for each of the five rules in
/// `tests/data/canary.rules`.
pub fn sample(clients: u16) -> Vec<Record> {
    let mut rng = fastrand::Rng::with_seed(clients.into());
    let conversations = (0..clients).flat_map(|n| {
        let (client, server) = match n % 4 {
            0 => (format!("[2001:2::1:{n:x}]"), format!("[2001:2::2:{:x}]", n % 7)),
            _ => (format!("10.128.{}.{}", n / 250, 1 + n % 250), format!("198.18.0.{}", 1 + n % 7)),
        };
        let mut path = |port| Path::new(&format!("{client}:{}", rng.u16(32768..)), &format!("{server}:{port}"));
        [web(path(80), 2000 + usize::from(n) * 997 % 14_000), dns(path(53)), plain(path(7000))]
    });
    timed(interleave(conversations.collect(), 32))
}

/// Connections in which the server speaks first, so that only the handshake tells a sensor which end it is.
pub fn greeted(clients: u16) -> Vec<Record> {
    let connection = |n| {
        let mut tcp = Conversation::new(&format!("10.128.0.1:{}", 40_000 + n), "198.18.0.1:7000");
        tcp.open().mss(12).response(&[b'x'; 200]).request(b"a line cut-into-two-segments\n").close().take()
    };
    timed(interleave((0..clients).map(connection).collect(), 8))
}

fn web(path: Path, body_len: usize) -> Vec<Vec<u8>> {
    let mut tcp = Conversation::over(path);
    tcp.open();
    for (page, end) in [("first", ""), ("second", "end-of-body")] {
        let body = "x".repeat(body_len) + end;
        tcp.request(format!("GET /{page} HTTP/1.1\r\nHost: canary.example\r\n\r\n").as_bytes());
        tcp.response(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
    }
    tcp.close().take()
}

fn dns(path: Path) -> Vec<Vec<u8>> {
    let message =
        |flags: u8| [&[0, 7, flags, 0, 0, 1, 0, 0, 0, 0, 0, 0][..], b"\x06canary\x07example\0\0\x01\0\x01"].concat();
    vec![path.udp(&message(0x01)), path.reversed().udp(&message(0x81))]
}

fn plain(path: Path) -> Vec<Vec<u8>> {
    Conversation::over(path).open().mss(12).request(b"a line cut-into-two-segments\n").response(b"ok\n").close().take()
}

/// Shuffles conversations together, `at_once` at a time, keeping the order within each.
pub fn interleave(conversations: Vec<Vec<Vec<u8>>>, at_once: usize) -> Vec<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut open: Vec<_> = conversations.into_iter().rev().map(Vec::into_iter).collect();
    let mut frames = Vec::new();
    while !open.is_empty() {
        let index = rng.usize(open.len().saturating_sub(at_once)..open.len());
        match open[index].next() {
            Some(frame) => frames.push(frame),
            None => drop(open.remove(index)),
        }
    }
    frames
}

/// Stamps frames 20 µs apart.
pub fn timed(frames: impl IntoIterator<Item = Vec<u8>>) -> Vec<Record> {
    (0..).map(|n| Time::new(1_700_000_000, 0) + Duration::from_micros(20 * n)).zip(frames).collect()
}

/// The bytes of a pcap file.
pub fn pcap(records: &[Record]) -> Vec<u8> {
    build::pcap(records.iter().map(|(time, data)| (*time, data)))
}

/// Writes a pcap file, and returns its path.
pub fn write(path: impl Into<PathBuf>, records: &[Record]) -> PathBuf {
    let path = path.into();
    fs::write(&path, pcap(records)).unwrap();
    path
}

/// The frames without their times.
pub fn frames(records: &[Record]) -> Vec<&[u8]> {
    records.iter().map(|(_, data)| data.as_slice()).collect()
}
