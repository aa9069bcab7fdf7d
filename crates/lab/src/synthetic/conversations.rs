//! One made-up conversation of each kind.

use std::iter::repeat_with;

use fastrand::Rng;
use weir_packet::build::{Conversation, Path};

/// The last bytes of every body, so that a rule for them needs the whole stream.
pub(super) const END_OF_BODY: &str = "end of the page";
pub(super) const DOMAIN: &str = "lab.example";
/// Ports of services in no known protocol.
const OTHER_PORTS: [u16; 6] = [1883, 3306, 5432, 5672, 6379, 9092];
const WORDS: [&str; 12] =
    ["river", "<div>", "gauge", "</div>", "level", "function", "flow", "return", "bank", "var", "sluice", "href"];

/// The frames of a conversation that carries at most `limit` bytes in one message.
pub(super) fn any(serial: u32, limit: u64, rng: &mut Rng) -> Vec<Vec<u8>> {
    let client = format!("10.128.{}.{}:{}", rng.u8(..8), rng.u8(1..255), rng.u16(32768..61000));
    let server = rng.u8(1..200);
    let to = |port: u16| Path::new(&client, &format!("198.18.0.{server}:{port}"));
    let name = format!("host{server}.{DOMAIN}");
    // Pareto's distribution: most flows are small, and a few carry most of the bytes.
    let size = ((3000.0 / (1.0 - rng.f64()).powf(0.9)) as u64).min(limit.max(3000)) as usize;
    match rng.u8(..100) {
        0..30 => web(to(80), &name, serial, &text(size, rng)),
        30..60 => tls(to(443), &name, size, rng),
        60..85 => dns(to(53), &name, rng.u16(..)),
        85..90 => mail(to(25), &text(size, rng)),
        _ => {
            let mut tcp = Conversation::over(to(OTHER_PORTS[rng.usize(..OTHER_PORTS.len())]));
            tcp.open().request(b"\x01hello, lab\n").response(&noise(size, rng)).close().take()
        }
    }
}

fn text(size: usize, rng: &mut Rng) -> String {
    let mut text = String::with_capacity(size + 64);
    while text.len() < size {
        text += WORDS[rng.usize(..WORDS.len())];
        text += if rng.u8(..10) == 0 { "\r\n" } else { " " };
    }
    text + END_OF_BODY
}

fn noise(size: usize, rng: &mut Rng) -> Vec<u8> {
    repeat_with(|| rng.u64(..).to_le_bytes()).flatten().take(size).collect()
}

fn web(path: Path, host: &str, serial: u32, body: &str) -> Vec<Vec<u8>> {
    let request = format!("GET /page/{serial} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: lab-browser/1.0\r\n\r\n");
    let response =
        format!("HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    Conversation::over(path).open().request(request.as_bytes()).response(response.as_bytes()).close().take()
}

fn dns(path: Path, name: &str, id: u16) -> Vec<Vec<u8>> {
    let labels: Vec<u8> = name.split('.').flat_map(|label| sized(1, label.as_bytes())).collect();
    let message =
        |flags: u8| [&id.to_be_bytes()[..], &[flags, 0, 0, 1, 0, 0, 0, 0, 0, 0], &labels, &[0, 0, 1, 0, 1]].concat();
    vec![path.udp(&message(0x01)), path.reversed().udp(&message(0x81))]
}

fn mail(path: Path, body: &str) -> Vec<Vec<u8>> {
    let message = format!("From: a@{DOMAIN}\r\nSubject: readings\r\n\r\n{body}\r\n.\r\n");
    let mut tcp = Conversation::over(path);
    tcp.open().response(b"220 mail ESMTP\r\n");
    for (command, reply) in [
        ("HELO lab\r\n", "250 hello\r\n"),
        (&format!("MAIL FROM:<a@{DOMAIN}>\r\n"), "250 ok\r\n"),
        (&format!("RCPT TO:<b@{DOMAIN}>\r\n"), "250 ok\r\n"),
        ("DATA\r\n", "354 go on\r\n"),
        (&message, "250 queued\r\n"),
        ("QUIT\r\n", "221 bye\r\n"),
    ] {
        tcp.request(command.as_bytes()).response(reply.as_bytes());
    }
    tcp.close().take()
}

/// `bytes` after their length, which takes `width` bytes.
fn sized(width: usize, bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes()[4 - width..], bytes].concat()
}

/// A TLS 1.3 handshake (RFC 8446 §4.1), then `size` bytes of records from the server.
fn tls(path: Path, name: &str, size: usize, rng: &mut Rng) -> Vec<Vec<u8>> {
    const CHANGE_CIPHER: u8 = 20;
    const HANDSHAKE: u8 = 22;
    const DATA: u8 = 23;
    let record = |kind: u8, body: &[u8]| [&[kind, 3, 3], &sized(2, body)[..]].concat();
    let extension = |kind: u8, body: &[u8]| [&[0, kind], &sized(2, body)[..]].concat();
    let mut hello = |kind: u8, ciphers: &[u8], extensions: &[u8]| {
        let body = [&[3, 3], &noise(32, rng)[..], &[0], ciphers, &sized(2, extensions)].concat();
        record(HANDSHAKE, &[&[kind], &sized(3, &body)[..]].concat())
    };
    let server_name = extension(0, &sized(2, &[&[0], &sized(2, name.as_bytes())[..]].concat()));
    let client_hello = hello(1, &[0, 2, 0x13, 1, 1, 0], &[server_name, extension(43, &[2, 3, 4])].concat());
    let server_hello = hello(2, &[0x13, 1, 0], &extension(43, &[3, 4]));
    let mut data = |size| noise(size, rng).chunks(16_000).flat_map(|chunk| record(DATA, chunk)).collect::<Vec<_>>();
    let change = record(CHANGE_CIPHER, &[1]);
    let mut tcp = Conversation::over(path);
    tcp.open().request(&client_hello).response(&[server_hello, change.clone(), data(2000)].concat());
    tcp.request(&[change, data(53)].concat()).request(&data(300)).response(&data(size)).close().take()
}
