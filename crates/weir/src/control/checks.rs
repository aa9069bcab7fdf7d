//! Reads from the engine's counters what keeps it from detecting or recording, and reports that to [`weir_io::health`].

use std::collections::{BTreeMap, BTreeSet};

use weir_engine::{Engine, SensorState, Summary};
use weir_io::health::{Alarm, Condition};
use weir_io::net::Interface;

use crate::coverage;

/// The share of undecodable packets is judged over at least this many, so that a few stray frames raise nothing.
const DECODE_SAMPLE: u64 = 100;

#[derive(Default)]
pub(super) struct HealthChecks {
    alarms: BTreeMap<(Condition, String), Alarm>,
    /// The alarms that the current run of the checks has set.
    checked: BTreeSet<(Condition, String)>,
    /// The groups that have had a working sensor.
    have_started: BTreeSet<String>,
    /// The bundled sensors' packets when the last sample ended, and how many of those could not be decoded.
    sampled: (u64, u64),
    is_undecodable: bool,
}

impl HealthChecks {
    pub(super) fn run(&mut self, engine: &Engine, summary: &Summary) {
        let config = engine.config();
        for name in config.captured_interfaces() {
            let is_up = Interface::open(name).is_ok_and(|interface| interface.is_up());
            self.alarm(Condition::CaptureDown, name).set(!is_up, format_args!("{name} has no link"));
        }
        self.alarm(Condition::CaptureStuck, "").set(engine.is_stuck(), "a capture thread has hung");
        for group in &config.groups {
            self.check_group(&group.name, summary);
        }
        if config.has_bundled() {
            // Loading the rules has logged this already.
            let alarm = self.alarm(Condition::NoRules, "");
            set_unlogged(alarm, summary.rules.loaded == 0, "the bundled sensor has no rule to run");
            self.check_decoding(summary);
        }
        for log in engine.logs() {
            log.check_for_stall();
        }
        // An alarm that was not set is about a group or a sensor that a reload has removed.
        let checked = std::mem::take(&mut self.checked);
        self.alarms.retain(|key, _| checked.contains(key));
    }

    fn check_group(&mut self, name: &str, summary: &Summary) {
        let works = summary.sensors.iter().any(|sensor| sensor.group == name && sensor.state != SensorState::Down);
        if works && self.have_started.insert(name.to_owned()) {
            self.alarms.remove(&(Condition::NoSensor, name.to_owned()));
        }
        let message = format!("group {name} has no working sensor");
        if self.have_started.contains(name) {
            self.alarm(Condition::NoSensor, name).set(!works, message);
        } else {
            // Sensors take a while to start, which fails the health check and deserves no line in the log.
            set_unlogged(self.alarm(Condition::NoSensor, name), true, &message);
        }
    }

    fn check_decoding(&mut self, summary: &Summary) {
        let Some(bundled) = &summary.bundled else { return };
        let totals = (coverage::counter(bundled, "packets"), coverage::undecoded(bundled));
        let packets = totals.0.saturating_sub(self.sampled.0);
        if packets >= DECODE_SAMPLE {
            self.is_undecodable = totals.1.saturating_sub(self.sampled.1) > packets / 2;
            self.sampled = totals;
        }
        let holds = self.is_undecodable;
        self.alarm(Condition::Undecodable, "").set(holds, "most packets cannot be decoded, so no rule sees them");
    }

    fn alarm(&mut self, condition: Condition, subject: &str) -> &Alarm {
        let key = (condition, subject.to_owned());
        self.checked.insert(key.clone());
        self.alarms.entry(key).or_insert_with(|| Alarm::new(condition, subject))
    }
}

/// As [`Alarm::set`], but only the recovery is logged.
fn set_unlogged(alarm: &Alarm, holds: bool, message: &str) {
    if !holds {
        alarm.clear();
    } else if !alarm.is_raised() {
        alarm.raise_unlogged(message);
    }
}
