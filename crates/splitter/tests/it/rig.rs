//! A splitter with a clock and a record of all that it sends.

use std::collections::BTreeSet;
use std::time::Duration;

use weir_packet::build::decode;
use weir_packet::{Frame, Packet, Time};
use weir_rules::{HeaderRules, RuleSet};
use weir_splitter::{Config, Counters, Member, Splitter};
use weir_testkit::frames::START;
pub(crate) use weir_testkit::frames::path;

pub(crate) const MS: Duration = Duration::from_millis(1);

/// A packet as a sensor got it.
pub(crate) struct Sent {
    pub(crate) sensor: usize,
    pub(crate) frame: Vec<u8>,
    /// Its timestamp, which no other packet has.
    pub(crate) time: Time,
    pub(crate) left: Time,
}

impl Sent {
    pub(crate) fn packet(&self) -> Packet<'_> {
        decode(&self.frame)
    }
}

pub(crate) struct Rig {
    pub(crate) splitter: Splitter,
    pub(crate) now: Time,
    sent: Vec<Sent>,
}

pub(crate) fn members(count: usize) -> Vec<Member> {
    (0..count).map(|n| Member::new(format!("sensor-{n}"))).collect()
}

/// The defaults, changed by `change`.
pub(crate) fn config(change: impl FnOnce(&mut Config)) -> Config {
    let mut config = Config::default();
    change(&mut config);
    config.validate().unwrap();
    config
}

pub(crate) fn sensors(sent: &[Sent]) -> BTreeSet<usize> {
    sent.iter().map(|sent| sent.sensor).collect()
}

pub(crate) fn frames(sent: Vec<Sent>) -> Vec<Vec<u8>> {
    sent.into_iter().map(|sent| sent.frame).collect()
}

impl Rig {
    pub(crate) fn new(sensors: usize, change: impl FnOnce(&mut Config)) -> Rig {
        let splitter = Splitter::new(config(change), &members(sensors));
        Rig { splitter, now: START, sent: Vec::new() }
    }

    pub(crate) fn plain(sensors: usize) -> Rig {
        Rig::new(sensors, |_| ())
    }

    pub(crate) fn with_rules(mut self, text: &str) -> Rig {
        let rules = RuleSet::from_text(text);
        // The splitter reckons with the options that only other sensors have.
        assert!(rules.refusals().is_empty() || text.contains("-event:") || text.contains("flow.pkts"));
        self.splitter.set_rules(HeaderRules::new(&rules), rules.home_net());
        self
    }

    /// Offers frames in one batch, a microsecond apart.
    pub(crate) fn send(&mut self, frames: &[Vec<u8>]) -> &mut Rig {
        let mut stamp = |frame| {
            self.now += Duration::from_micros(1);
            Frame::ethernet(frame, self.now)
        };
        let batch: Vec<_> = frames.iter().map(|frame| stamp(frame)).collect();
        self.splitter.handle_frames(&batch);
        self.collect()
    }

    /// Lets time pass on a silent link, waking the splitter only when it asks.
    pub(crate) fn wait(&mut self, time: Duration) -> &mut Rig {
        let end = self.now + time;
        while let Some(deadline) = self.splitter.next_deadline().filter(|deadline| *deadline <= end) {
            self.now = deadline.max(self.now);
            self.splitter.handle_timeout(self.now);
            self.collect();
        }
        self.now = end;
        self
    }

    pub(crate) fn collect(&mut self) -> &mut Rig {
        while let Some((sensor, burst)) = self.splitter.poll_burst() {
            let record = |packet: Packet| Sent {
                sensor,
                frame: packet.frame.data.to_vec(),
                time: packet.time(),
                left: self.now,
            };
            self.sent.extend(burst.iter().map(record));
        }
        let Counters { packets_in, packets_out, filtered, dropped, held, .. } = self.counters();
        assert_eq!(packets_in, packets_out + filtered.total() + dropped.total() + held);
        self
    }

    /// What has left since the last call.
    pub(crate) fn take(&mut self) -> Vec<Sent> {
        std::mem::take(&mut self.sent)
    }

    /// The same, after a flush.
    pub(crate) fn flush(&mut self) -> Vec<Sent> {
        self.splitter.flush();
        assert_eq!(self.collect().counters().held, 0);
        self.take()
    }

    /// The sensor that a frame goes to.
    pub(crate) fn sensor_of(&mut self, frame: Vec<u8>) -> usize {
        self.send(&[frame]).flush().pop().unwrap().sensor
    }

    pub(crate) fn counters(&self) -> Counters {
        self.splitter.counters()
    }
}
