//! Writes the demo's capture: an office that browses the web, and one incident for each rule of `demo.rules`.
//!
//! `cargo run --example sample-capture -- FILE [VISITS]`

use std::time::Duration;

use fastrand::Rng;
use weir_packet::build::{self, Conversation, Path, Wrap};
use weir_packet::{TcpFlags, Time};

type Frames = Vec<Vec<u8>>;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let file = args.next().ok_or("usage: sample-capture FILE [VISITS]")?;
    let visits: u32 = args.next().map_or(Ok(300), |visits| visits.parse())?;

    let mut rng = Rng::with_seed(1);
    let mut conversations: Vec<Frames> = (0..visits).map(|_| visit(&mut rng)).chain(incidents()).collect();
    rng.shuffle(&mut conversations);

    // A conversation starts every 2 ms and sends a frame about every millisecond, so dozens overlap.
    let mut frames = Vec::new();
    for (conversation, number) in conversations.into_iter().zip(0..) {
        let mut time = Time::new(1_750_000_000, 0) + Duration::from_millis(2 * number);
        for frame in conversation {
            time += Duration::from_micros(rng.u64(100..2000));
            frames.push((time, frame));
        }
    }
    frames.sort_by_key(|&(time, _)| time);
    Ok(std::fs::write(file, build::pcap(frames))?)
}

/// A lookup, then a few pages from the site.
fn visit(rng: &mut Rng) -> Frames {
    let (client, site) = (format!("10.128.0.{}", rng.u8(20..200)), rng.u8(10..60));
    let host = format!("site{site}.example");
    let mut frames = lookup(Path::new(&format!("{client}:{}", rng.u16(32768..)), "10.128.0.2:53"), &host);
    let port = [80, 80, 80, 8080, 8000, 3000][usize::from(site) % 6];
    let mut tcp = Conversation::new(&format!("{client}:{}", rng.u16(32768..)), &format!("198.18.0.{site}:{port}"));
    tcp.open();
    for page in 0..rng.u8(1..4) {
        let text: String =
            (0..rng.usize(2000..60_000)).map(|n| if n % 7 == 6 { ' ' } else { rng.lowercase() }).collect();
        fetch(&mut tcp, &host, &format!("/page/{page}"), &format!("<html><body>{text}</body></html>"));
    }
    frames.extend(tcp.close().take());
    frames
}

/// Each hides in a way that a sensor or a splitter could get wrong.
fn incidents() -> [Frames; 6] {
    let mut traversal = Conversation::new("198.18.9.9:40001", "10.128.0.10:80");
    fetch(traversal.open().mss(5), "intranet.example", "/files/%2e%2e/%2e%2e/%65tc/passwd", "denied");

    let mut download = Conversation::new("10.128.0.23:40002", "198.18.9.10:8080");
    fetch(
        download.open(),
        "cdn.example",
        "/logo.png",
        &format!("MZ{}This program cannot be run in DOS mode", "\0".repeat(76)),
    );

    let mut shell = Conversation::new("10.128.0.23:40003", "198.18.9.10:4444");
    shell.open().response(b"id\n").request(b"uid=0(root) gid=0(root) groups=0(root)\n");

    let mut login = Conversation::new("[2001:2::17]:40004", "[2001:2::21]:21");
    login.open().response(b"220 ready\r\n").request(b"USER admin\r\n").response(b"331 go on\r\n");
    login.request(b"PASS admin\r\n").response(b"230 welcome\r\n");

    let scan = Conversation::new("198.18.9.9:40005", "10.128.0.10:22").client(TcpFlags(0x29), b"").take();
    let beacon = lookup(Path::new("10.128.0.23:40006", "10.128.0.2:53"), "a1b2c3.beacon.example");
    [
        traversal.close().take(),
        download.close().take(),
        shell.close().take().iter().map(|frame| Wrap::Vxlan.apply(frame)).collect(),
        login.close().take(),
        scan,
        beacon.iter().flat_map(|frame| build::fragments(frame, 16, 1)).collect(),
    ]
}

fn fetch(tcp: &mut Conversation, host: &str, path: &str, body: &str) {
    tcp.request(format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: demo/1.0\r\n\r\n").as_bytes());
    tcp.mss(1400).response(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
}

/// A query for the address of `name`, and an empty answer.
fn lookup(path: Path, name: &str) -> Frames {
    let labels = Vec::from_iter(name.split('.').flat_map(|label| [label.len() as u8].into_iter().chain(label.bytes())));
    let message = |flags| [&[0, 7, flags, 0, 0, 1, 0, 0, 0, 0, 0, 0], &labels[..], &[0, 0, 1, 0, 1]].concat();
    vec![path.udp(&message(0x01)), path.reversed().udp(&message(0x81))]
}
