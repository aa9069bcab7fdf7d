//! What Weir says about a run: while it lasts, and at its end.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_engine::{Alert, Flow, StageOff, Summary, TriageSummary};
use weir_io::EventLog;
use weir_io::health::{self, Problem};

/// The output of `--summary`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct RunSummary {
    #[serde(flatten)]
    pub(crate) summary: Summary,
    #[serde(flatten)]
    pub(crate) notes: Notes,
}

/// What the control plane adds to the engine's counters. An older Weir's status has none of it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    /// What was not inspected or not recorded, one sentence each.
    pub(crate) warnings: Vec<String>,
    /// The splitter's stages that rules switch off.
    pub(crate) stages_off: Vec<StageOff>,
    /// The alerts in the EVE log of each external sensor, by `GROUP/NAME`.
    pub(crate) external_alerts: BTreeMap<String, u64>,
    pub(crate) logs: Vec<LogSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) triage: Option<TriageSummary>,
}

impl Notes {
    /// The stages that are off and the warnings, one sentence each.
    pub(crate) fn all_warnings(&self) -> impl Iterator<Item = String> {
        self.stages_off.iter().map(ToString::to_string).chain(self.warnings.iter().cloned())
    }
}

/// What became of the lines for one event log.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct LogSummary {
    pub(crate) target: String,
    pub(crate) written: u64,
    pub(crate) dropped: u64,
}

impl From<&EventLog> for LogSummary {
    fn from(log: &EventLog) -> Self {
        let stats = log.stats();
        Self { target: log.target().to_string(), written: stats.written, dropped: stats.dropped }
    }
}

/// The output of `weir status --json`, and the source of the metrics.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) version: String,
    pub(crate) pid: u32,
    pub(crate) resident_bytes: u64,
    /// Why `/healthz` fails. Empty while all is well.
    pub(crate) problems: Vec<String>,
    /// The same problems with their kind and age, and those that do not fail `/healthz`.
    #[serde(default)]
    pub(crate) conditions: Vec<Problem>,
    pub(crate) reloads: Reloads,
    #[serde(flatten)]
    pub(crate) run: RunSummary,
    pub(crate) largest_flows: Vec<Flow>,
    /// Oldest first.
    pub(crate) latest_alerts: Vec<Alert>,
}

impl Status {
    /// The status of this process, without its largest flows.
    pub(crate) fn new(run: RunSummary, reloads: Reloads, latest_alerts: Vec<Alert>) -> Self {
        let mut status = Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            resident_bytes: resident_bytes(),
            reloads,
            run,
            latest_alerts,
            ..Self::default()
        };
        status.read_health();
        status
    }

    /// Brings the problems up to date.
    pub(crate) fn read_health(&mut self) {
        self.conditions = health::problems();
        let failing = self.conditions.iter().filter(|problem| problem.condition.fails_health());
        self.problems = failing.map(|problem| problem.message.clone()).collect();
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reloads {
    pub(crate) ok: u64,
    pub(crate) failed: u64,
    /// Why the latest reload failed, if it did.
    pub(crate) error: Option<String>,
}

fn resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    kibibytes.unwrap_or(0u64) * 1024
}
