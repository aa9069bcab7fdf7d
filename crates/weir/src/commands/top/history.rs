//! Turns successive counters into rates.

use std::collections::VecDeque;

use weir_engine::{SensorSummary, Summary};

use crate::status::Status;

/// Wider than any terminal.
const KEPT_RATES: usize = 1000;

pub(super) struct History {
    pub(super) status: Status,
    /// Empty at first, so the first rates are the means since the start.
    before: Summary,
    /// Bits read per second, newest first.
    pub(super) bit_rates: VecDeque<u64>,
}

impl History {
    pub(super) fn new(status: Status) -> Self {
        Self { status, before: Summary::default(), bit_rates: VecDeque::new() }
    }

    pub(super) fn push(&mut self, status: Status) {
        let same_run = status.pid == self.status.pid && status.run.summary.seconds >= self.status.run.summary.seconds;
        let before = std::mem::replace(&mut self.status, status).run.summary;
        self.before = if same_run { before } else { Summary::default() };
        self.bit_rates.push_front(8 * self.rate(|summary| summary.capture.bytes) as u64);
        self.bit_rates.truncate(KEPT_RATES);
    }

    /// How fast a counter has risen, per second.
    pub(super) fn rate(&self, read: impl Fn(&Summary) -> u64) -> f64 {
        let now = &self.status.run.summary;
        read(now).saturating_sub(read(&self.before)) as f64 / (now.seconds - self.before.seconds).max(1e-3)
    }

    pub(super) fn sensor_rate(&self, sensor: &SensorSummary, read: impl Fn(&SensorSummary) -> u64) -> f64 {
        let is_same = |other: &&SensorSummary| (&other.group, &other.name) == (&sensor.group, &sensor.name);
        self.rate(|summary| summary.sensors.iter().find(is_same).map_or(0, &read))
    }

    /// The cores in use.
    pub(super) fn cores(&self) -> f64 {
        self.rate(|summary| (summary.cpu_seconds * 1e6) as u64) / 1e6
    }
}
