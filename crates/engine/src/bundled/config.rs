//! The tables that say how bundled sensors run and where they log.

use std::time::Duration;

use serde::Deserialize;
use weir_io::LogTarget;
use weir_sensor::{Parallel, RecordType, Schedule};

use crate::{Config, CpuShare};

const MAX_WORKERS: usize = 256;

/// The part of `config` that the sensor's logic takes.
pub(crate) fn for_logic(config: &Config) -> weir_sensor::Config {
    let mut logic = weir_sensor::Config::default();
    (logic.flow, logic.stream) = (config.flow.clone(), config.stream.clone());
    (logic.detect, logic.protocols) = (config.detect.clone(), config.protocols.clone());
    logic.records.types = config.eve.types.clone();
    (logic.records.payload, logic.records.community_id_seed) = (config.eve.payload, config.eve.community_id_seed);
    logic
}

/// The first key that cannot work, and why.
pub(crate) fn check(config: &Config) -> Option<(&'static str, &'static str)> {
    let Config { sensor, flow, stream, detect, .. } = config;
    let checks = [
        ((1..=MAX_WORKERS).contains(&sensor.workers), "sensor.workers", "must be from 1 to 256"),
        (flow.max > 0, "flow.max", "must be at least 1"),
        (flow.memory.0 >= 1 << 20, "flow.memory", "must be at least 1MiB"),
        ((64..=1 << 20).contains(&stream.window.0), "stream.window", "must be from 64 bytes to 1MiB"),
        (detect.pcre_match_limit > 0, "detect.pcre_match_limit", "must be at least 1"),
        (detect.step_limit > 0, "detect.step_limit", "must be at least 1"),
        (detect.packet_alerts > 0, "detect.packet_alerts", "must be at least 1"),
        (detect.host_entries > 0, "detect.host_entries", "must be at least 1"),
    ];
    checks.into_iter().find(|check| !check.0).map(|(_, key, cause)| (key, cause))
}

/// The `[sensor]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SensorConfig {
    /// Whether, if there is no group, all traffic goes to one bundled sensor.
    pub alone: bool,
    /// Threads for each bundled sensor.
    pub workers: usize,
    /// How flows are shared among them.
    pub parallel: Parallel,
    /// In optimistic mode, how many packets of one flow must be queued before its matching is spread.
    pub spread_after: u32,
    /// The processors that workers are pinned to, in turn.
    pub cpus: Vec<usize>,
    /// The most that workers and capture threads may use together. What they cannot keep up with is shed.
    pub cpu_budget: Option<CpuShare>,
}

impl Default for SensorConfig {
    fn default() -> Self {
        let Schedule { parallel, spread_after } = Schedule::default();
        Self { alone: false, workers: 1, parallel, spread_after, cpus: Vec::new(), cpu_budget: None }
    }
}

/// The `[eve]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EveConfig {
    /// Where records go, besides `eve.json` in `log.dir`.
    pub targets: Vec<LogTarget>,
    /// The kinds of record to write.
    pub types: Vec<RecordType>,
    /// Whether alerts carry the bytes that matched.
    pub payload: bool,
    /// The seed of `community_id`.
    pub community_id_seed: u16,
    /// How often a `stats` record is written.
    #[serde(with = "humantime_serde")]
    pub stats_interval: Duration,
}

impl Default for EveConfig {
    fn default() -> Self {
        let weir_sensor::Records { types, payload, community_id_seed, .. } = Default::default();
        Self { targets: Vec::new(), types, payload, community_id_seed, stats_interval: Duration::from_secs(8) }
    }
}

/// The `checksums` key.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Checksums {
    /// Ignored in files, and verified live unless the source shows offloading.
    #[default]
    Auto,
    /// A packet with a bad checksum is kept out of reassembly.
    Verify,
    /// They are not looked at.
    Ignore,
}
