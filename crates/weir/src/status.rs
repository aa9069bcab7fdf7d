//! What a running Weir says about itself.

use serde::{Deserialize, Serialize};
use weir_engine::{Alert, Flow, Summary};

/// The output of `weir status --json`, and the source of the metrics.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) version: String,
    pub(crate) pid: u32,
    pub(crate) resident_bytes: u64,
    /// Why `/healthz` fails. Empty while all is well.
    pub(crate) problems: Vec<String>,
    pub(crate) reloads: Reloads,
    #[serde(flatten)]
    pub(crate) summary: Summary,
    pub(crate) largest_flows: Vec<Flow>,
    /// Oldest first.
    pub(crate) latest_alerts: Vec<Alert>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reloads {
    pub(crate) ok: u64,
    pub(crate) failed: u64,
    /// Why the latest reload failed, if it did.
    pub(crate) error: Option<String>,
}

pub(crate) fn resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    kibibytes.unwrap_or(0u64) * 1024
}
