//! The sensor as its callers see it: packets and rule text in, events out.

mod bodies;
mod connections;
mod events;
mod floods;
mod kernel_shunt;
mod keywords;
mod memory;
mod named;
mod order;
mod parallel;
mod records;
mod state;
mod streams;
mod taps;
mod tunnels;
mod verdicts;
mod zones;

use std::sync::Arc;
use std::time::Duration;

use weir_packet::build::{self, Conversation, Path};
use weir_packet::{Burst, Frame, LinkType, Packet, Time};
use weir_rules::RuleSet;
use weir_sensor::{Config, Detector, Events, Sensor, Stats};
use weir_testkit::frames::{CLIENT, SERVER, START, burst, conversation, datagram, handshake, segment, tls_record};

fn detector(rules: &str) -> Arc<Detector> {
    let set = RuleSet::from_text(rules);
    assert!(set.refusals().is_empty(), "{}", set.refusals()[0]);
    let detector = Detector::new(Arc::new(set)).unwrap();
    assert!(detector.refusals().is_empty(), "{}", detector.refusals()[0]);
    Arc::new(detector)
}

/// A sensor with a clock that the test moves, and all that it has logged.
struct Bench {
    sensor: Sensor,
    now: Time,
    log: Events,
}

fn keep(log: &mut Events) -> impl FnMut(&Events) {
    |events| {
        log.eve.extend_from_slice(&events.eve);
        log.fast.extend_from_slice(&events.fast);
        log.alerts.extend_from_slice(&events.alerts);
        log.verdicts.extend_from_slice(&events.verdicts);
    }
}

impl Bench {
    fn new(rules: &str) -> Bench {
        Bench::with(rules, |_| {})
    }

    fn with(rules: &str, tune: impl FnOnce(&mut Config)) -> Bench {
        let mut config = Config::default();
        tune(&mut config);
        Bench { sensor: Sensor::with_detector(detector(rules), Arc::new(config)), now: START, log: Events::default() }
    }

    fn feed(&mut self, frames: &[Vec<u8>]) -> &mut Bench {
        for frames in frames.chunks(64) {
            self.sensor.handle_burst(burst(frames, self.now), &mut keep(&mut self.log));
        }
        self
    }

    /// Lets time pass on a silent link.
    fn wait(&mut self, seconds: u64) -> &mut Bench {
        self.now += Duration::from_secs(seconds);
        self.sensor.handle_timeout(self.now, &mut keep(&mut self.log));
        self
    }

    fn finish(&mut self) -> &mut Bench {
        self.sensor.finish(&mut keep(&mut self.log));
        self
    }

    /// The sid of each alert so far, in rising order.
    fn sids(&self) -> Vec<u32> {
        let mut sids: Vec<u32> = self.log.alerts.iter().map(|alert| alert.sid).collect();
        sids.sort_unstable();
        sids
    }

    fn records(&self) -> Vec<serde_json::Value> {
        str::from_utf8(&self.log.eve).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn stats(&self) -> Stats {
        self.sensor.stats()
    }
}

fn sids(rules: &str, frames: &[Vec<u8>]) -> Vec<u32> {
    Bench::new(rules).feed(frames).finish().sids()
}

/// The `n`th of a flood's clients.
fn stranger(n: u32) -> Path {
    Path::new(&format!("10.{}.{}.{}:{}", 129 + (n >> 16), n >> 8 & 255, n & 255, 1024 + n % 60000), "198.18.0.9:80")
}

/// A connection that has had both hellos of TLS 1.3, and whose sequence numbers both start at 0.
fn greeted() -> Conversation {
    let hello = |kind, choices: &[u8]| {
        tls_record(22, [&[kind, 0, 0, 35 + choices.len() as u8, 3, 3][..], &[0; 33], choices].concat())
    };
    let mut talk = Conversation::new(CLIENT, SERVER);
    talk.sequence(0, 0).open().request(&hello(1, &[0, 2, 0x13, 1, 1, 0])).response(&hello(2, &[0x13, 1, 0]));
    talk
}

/// The same after a record of ciphertext from each side.
fn encrypted() -> Conversation {
    let mut talk = greeted();
    talk.response(&tls_record(23, [0; 50])).request(&tls_record(23, [0; 50]));
    talk
}
