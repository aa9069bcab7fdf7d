//! Traffic that makes the sensor hold as much as it can, with attacks in between, and the program's memory under it.

mod kinds;
mod messages;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::net::Ipv4Addr;
use std::time::Duration;

use weir_packet::Time;
use weir_packet::build::{self, Conversation, Path};

pub use kinds::all;

use crate::{Summary, findings, scratch, weir};

/// Rules that want every kind of body kept. The first is for the attacks, and the last for the flood of alerts.
pub const RULES: &str = r#"
alert http any any -> any any (file.data; content:"attack-marker"; sid:1;)
alert http any any -> any any (http.request_body; content:"absent"; sid:2;)
alert http any any -> any any (http.uri; content:"absent"; http.header; content:"absent"; sid:3;)
alert tcp any any -> any any (file.data; content:"absent"; file.name; content:"absent"; sid:4;)
alert tcp any any -> any any (dce_stub_data; content:"absent"; sid:5;)
alert tls any any -> any any (tls.certs; content:"absent"; sid:6;)
alert ip any any -> any any (content:"absent"; sid:7;)
alert udp any any -> any any (content:"noise"; sid:8;)
"#;
/// How many attacks are spread over a flood.
pub const ATTACKS: usize = 10;
const QUIET_MILLISECONDS: u32 = 3000;
const PCAP_HEADER: usize = 24;

type Frames = Vec<Vec<u8>>;

/// One way to fill the sensor's memory.
pub struct Flood {
    /// What its flows make the sensor hold.
    pub name: &'static str,
    /// About how much one flow would hold if nothing limited it.
    flow_memory: u64,
    port: u16,
    flow: Box<dyn Fn(Path) -> Frames>,
}

/// What a run came to.
#[derive(Debug)]
pub struct Outcome {
    /// The peak resident size in bytes.
    pub peak: u64,
    /// How many of the attacks raised their alert.
    pub attacks_found: usize,
    /// How often a flow, a datagram or a table entry was given up for room.
    pub given_up: u64,
}

impl Flood {
    /// The flood of this name.
    pub fn named(name: &str) -> Flood {
        all().into_iter().find(|flood| flood.name == name).expect("a flood has that name")
    }

    /// How many flows would take this much memory.
    pub fn flows_for(&self, bytes: u64) -> u32 {
        bytes.div_ceil(self.flow_memory).max(2 * ATTACKS as u64) as u32
    }

    /// Writes a capture of this many `flows`. The flood goes on between the packets of each attack. Then its flows all go
    /// quiet, which makes the sensor do the work that it had put off.
    pub fn write(&self, capture: &std::path::Path, flows: u32) {
        let mut file = BufWriter::new(File::create(capture).unwrap());
        file.write_all(&build::pcap(Vec::<(Time, Vec<u8>)>::new())).unwrap();
        let mut time = Time::new(1_700_000_000, 0);
        let mut put_after = |interval: Duration, frame: Vec<u8>| {
            time += interval;
            file.write_all(&build::pcap([(time, frame)])[PCAP_HEADER..]).unwrap();
        };
        let mut put = |frame| put_after(Duration::from_micros(2), frame);
        let mut attacks = (0..ATTACKS as u32).map(|n| ((2 * n + 1) * flows / (2 * ATTACKS as u32), n)).peekable();
        let (mut attack, mut since) = (Frames::new().into_iter(), 0);
        for n in 0..flows {
            if let Some((_, index)) = attacks.next_if(|&(start, _)| n >= start) {
                attack.by_ref().for_each(&mut put);
                attack = attack_frames(index).into_iter();
            }
            let client = (Ipv4Addr::from_bits(0x0a80_0000 + n), 40_000);
            for frame in (self.flow)(Path::between(client.into(), ([198, 18, 0, 1], self.port).into())) {
                put(frame);
                since += 1;
                if since % 20 == 0
                    && let Some(frame) = attack.next()
                {
                    put(frame);
                }
            }
        }
        attack.for_each(put);
        for _ in 0..QUIET_MILLISECONDS {
            put_after(Duration::from_millis(1), Path::new("198.19.0.3:9", "198.19.0.4:9").udp(b""));
        }
        file.flush().unwrap();
    }
}

/// A compressed download in small segments, each of which is fragmented, so that finding it takes all kinds of state.
fn attack_frames(index: u32) -> Frames {
    let mut talk = Conversation::new(&format!("198.19.0.1:{}", 2000 + index), "198.19.0.2:80");
    let body = messages::gzip(b"a harmless start, and then the attack-marker");
    let head = format!("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: {}\r\n\r\n", body.len());
    let mut frames = talk.open().request(b"GET / HTTP/1.1\r\n\r\n").response(head.as_bytes()).take();
    for (id, frame) in (100 * index..).zip(talk.mss(24).response(&body).take()) {
        frames.extend(build::fragments(&frame, 32, id));
    }
    frames
}

/// Runs `weir sense` on `capture` with `rules` and `flags`.
pub fn measure(capture: &std::path::Path, rules: &str, flags: &[&str]) -> Outcome {
    let dir = scratch();
    let (rule_file, summary) = (dir.path().join("test.rules"), dir.path().join("summary.json"));
    fs::write(&rule_file, rules).unwrap();
    // A process inherits the peak of the one that forked it, so a shell, which is small, does the forking.
    let mut command = std::process::Command::new("sh");
    command.args(["-c", r#""$@"; exit"#, "sh"]).arg(weir().get_program());
    command.args(["sense", "-q", "-r"]).arg(capture).arg("-S").arg(&rule_file).arg("-l").arg(dir.path());
    let output = command.arg("--summary").arg(&summary).args(flags).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let summary = Summary::read(summary);
    let limits = ["flows_evicted_for_memory", "flows_trimmed_for_memory", "datagrams_evicted", "host_entries_evicted"];
    Outcome {
        peak: summary.count("peak_memory_bytes"),
        attacks_found: findings([dir.path().join("eve.json")]).iter().filter(|it| it.starts_with("1 ")).count(),
        given_up: limits.iter().filter_map(|name| summary["bundled"]["counters"][name].as_u64()).sum(),
    }
}

/// The peak resident size of `weir sense` on a capture of one packet.
pub fn idle_size(rules: &str, flags: &[&str]) -> u64 {
    let dir = scratch();
    let frame = Path::new("10.128.0.1:9", "198.18.0.1:9").udp(b"x");
    measure(&crate::traffic::write(dir.path().join("one.pcap"), &crate::traffic::timed([frame])), rules, flags).peak
}
