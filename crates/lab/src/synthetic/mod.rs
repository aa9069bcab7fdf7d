//! Traffic and rules for a user who gives none. They are the same on every run.

mod conversations;
mod rules;

use std::time::Duration;

use fastrand::Rng;
use weir_packet::Time;
use weir_packet::build::{self, Conversation};

pub(crate) use self::rules::rules;

const START: Time = Time::new(1_700_000_000, 0);
/// The mean rate of the made-up link, in bytes per second.
const RATE: f64 = 50e6;
/// Flows start in waves: for one period in four they come this many times as fast as in the others.
const WAVE: f64 = 5.0;
const WAVE_PERIOD: Duration = Duration::from_millis(100);

/// A pcap file with about `bytes` of web, TLS, DNS, mail and other conversations, from 10.128.0.0/9 to 198.18.0.0/15.
pub(crate) fn traffic(bytes: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(1);
    let (mut frames, mut made, mut now) = (Vec::new(), 0, START);
    for serial in 0.. {
        let conversation = conversations::any(serial, bytes / 32, &mut rng);
        let size: u64 = conversation.iter().map(|frame| frame.len() as u64).sum();
        let (gap, mut time) = (rng.u64(50..2000).min(1_000_000 / conversation.len() as u64), now);
        for frame in conversation {
            time += Duration::from_micros(rng.u64(1..=2 * gap.max(1)));
            frames.push((time, frame));
        }
        let in_wave = ((now - START).as_nanos() / WAVE_PERIOD.as_nanos()).is_multiple_of(4);
        let speed = if in_wave { WAVE } else { 1.0 } * 4.0 / (WAVE + 3.0);
        now += Duration::from_secs_f64(size as f64 / RATE / speed);
        made += size;
        if made >= bytes {
            break;
        }
    }
    frames.sort_by_key(|(time, _)| *time);
    build::pcap(frames)
}

/// A pcap file of one TCP connection, in no known protocol, in which the server sends `payload`.
pub(crate) fn one_flow(payload: &[u8]) -> Vec<u8> {
    let mut tcp = Conversation::new("10.128.0.1:40000", "198.18.0.1:9000");
    let frames = tcp.open().request(&[b'?'; 1024]).response(&[b'!'; 1024]).response(payload).close().take();
    build::pcap((0..).map(|index| START + Duration::from_micros(10 * index)).zip(frames))
}
