//! What the fuzz targets share: their seeds, and the protocol tests' way of running a flow.

#[allow(dead_code, reason = "the tests use more of it")]
#[path = "../../crates/protocols/tests/it/flow.rs"]
mod flow;
pub mod pipeline;
pub mod protocols;
#[allow(dead_code, reason = "the tests use more of it")]
#[path = "../../crates/protocols/tests/it/samples/mod.rs"]
mod samples;

use weir_packet::build::{Conversation, Path, Wrap, fragments};

/// Writes a target's seeds into the folder that `WEIR_FUZZ_CORPUS` names, if any.
pub fn plant(seeds: Vec<Vec<u8>>) {
    let Some(folder) = std::env::var_os("WEIR_FUZZ_CORPUS") else { return };
    for (index, seed) in seeds.iter().enumerate() {
        std::fs::write(std::path::Path::new(&folder).join(format!("seed-{index}")), seed).expect("a writable corpus");
    }
}

/// Ethernet frames of each transport, IP version and tunnel, and fragments.
pub fn frames() -> Vec<Vec<u8>> {
    let mut frames = Vec::new();
    for (client, server) in [("10.128.0.1:40000", "198.18.0.1:80"), ("[2001:2::1]:40000", "[2001:2::2]:80")] {
        let path = Path::new(client, server);
        let datagram = path.udp(&[7; 40]);
        frames.extend(Conversation::new(client, server).open().request(b"ping").close().take());
        frames.extend(fragments(&datagram, 16, 1));
        frames.extend(Wrap::ALL.map(|wrap| wrap.apply(&datagram)));
        frames.push(path.reversed().unreachable(&datagram));
    }
    frames
}

/// Splits fuzz input into records: a tag, a 16-bit length, and as much of that many bytes as there is.
pub fn records(mut data: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[tag, high, low], rest) = data.split_first_chunk()?;
        let (record, rest) = rest.split_at(rest.len().min(u16::from_be_bytes([high, low]).into()));
        data = rest;
        Some((tag, record))
    })
}

/// The inverse of [`records`], for one.
pub fn record(tag: u8, data: &[u8]) -> Vec<u8> {
    [&[tag][..], &(data.len() as u16).to_be_bytes(), data].concat()
}
