//! What the loss experiment measures, and the names of its rows.

use super::testbed::Trial;
use crate::report::{Metric, Row, Unit};

pub(super) const OFFERED: Metric = Metric::new("offered_rate", "Offered rate", Unit::Megabits);
pub(super) const LOSS: Metric = Metric::new("packet_loss", "Packets lost", Unit::Percent);
pub(super) const MISSED: Metric = Metric::new("findings_missed", "Findings missed", Unit::Percent);
pub(super) const HIGHEST: Metric = Metric::new("highest_rate", "Highest rate without loss", Unit::Megabits);

pub(super) const SHED: &str = "overload.shed";
pub(super) const STEADY: &str = "steady";
pub(super) const BURSTS: &str = "own bursts";
pub(super) const SHEDDING: &str = "steady with shedding";
pub(super) const UNCHANGED: &str = "no remedy";
pub(super) const WITH_SHEDDING: &str = "shedding";
pub(super) const PRUNED: &str = "pruned rules";

/// What the experiment found out before it chose its rates, all in bits per second.
pub(super) struct Speeds {
    /// The fastest that this machine can replay.
    pub(super) sender: f64,
    /// What the sensor manages on a file.
    pub(super) capacity: f64,
    /// The share of that which it is allowed, so that the sender can overload it.
    pub(super) share: f64,
}

pub(super) struct Outcome {
    pub(super) speeds: Speeds,
    pub(super) curves: Vec<Row>,
    pub(super) remedies: Vec<Row>,
    pub(super) limits: Vec<Row>,
    /// The gentle replay.
    pub(super) reference: Trial,
    pub(super) pruned_rules: u64,
    pub(super) replay_bits: f64,
    pub(super) passes: u32,
}
