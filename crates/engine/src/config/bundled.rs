//! The tables that say how bundled sensors run and where they log.

use std::time::Duration;

use serde::{Deserialize, Deserializer};
use weir_io::LogTarget;
use weir_rules::Service;
use weir_sensor::{Parallel, RecordName, RecordType, Schedule};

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
#[serde(from = "EveTable")]
#[non_exhaustive]
pub struct EveConfig {
    /// Where records go, besides `eve.json` in `log.dir`.
    pub targets: Vec<LogTarget>,
    /// The kinds of record to write.
    pub types: Vec<RecordType>,
    /// The entries of the key `types` that no [`RecordType`] stands for.
    pub other_types: Vec<RecordName>,
    /// Whether alerts carry the bytes that matched.
    pub payload: bool,
    /// The seed of `community_id`.
    pub community_id_seed: u16,
    /// How often a `stats` record is written.
    pub stats_interval: Duration,
    /// The further logs, each with records of its own.
    pub outputs: Vec<super::OutputConfig>,
}

impl Default for EveConfig {
    fn default() -> Self {
        EveTable::default().into()
    }
}

/// The `[eve]` table as it is written, with all kinds of record in one list.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct EveTable {
    targets: Vec<LogTarget>,
    types: Option<Vec<Records>>,
    output: Vec<super::OutputConfig>,
    payload: bool,
    community_id_seed: u16,
    #[serde(with = "humantime_serde")]
    stats_interval: Duration,
}

/// What one entry of `types` stands for.
struct Records(Vec<RecordName>);

impl<'de> Deserialize<'de> for Records {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        RecordName::named(&String::deserialize(deserializer)?).map(Self)
    }
}

impl Default for EveTable {
    fn default() -> Self {
        let weir_sensor::Records { payload, community_id_seed, .. } = Default::default();
        Self {
            targets: Vec::new(),
            types: None,
            output: Vec::new(),
            payload,
            community_id_seed,
            stats_interval: Duration::from_secs(8),
        }
    }
}

impl From<EveTable> for EveConfig {
    fn from(table: EveTable) -> Self {
        let EveTable { targets, types: names, output: outputs, payload, community_id_seed, stats_interval } = table;
        let names = names.map(|entries| Vec::from_iter(entries.into_iter().flat_map(|entry| entry.0)));
        let types = match &names {
            Some(names) => names.iter().filter_map(|name| name.kind()).collect(),
            None => weir_sensor::Records::default().types,
        };
        let other_types = names.into_iter().flatten().filter(|name| name.kind().is_none()).collect();
        Self { targets, types, other_types, outputs, payload, community_id_seed, stats_interval }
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

/// A share of one processor's time, written like `25%`. `200%` is two processors.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct CpuShare(pub(crate) f64);

impl TryFrom<String> for CpuShare {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
        let percent = percent.filter(|percent| (1.0..=25_600.0).contains(percent));
        percent.map(|percent| Self(percent / 100.0)).ok_or("expected a share of one core from 1% up, such as \"25%\"")
    }
}

/// The `[host]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HostConfig {
    /// Whether to guard this machine rather than a network.
    pub enabled: bool,
    /// Services that count as listening although no socket shows it, such as ports forwarded to a container.
    #[serde(deserialize_with = "services")]
    pub services: Vec<Service>,
    /// How often addresses and listeners are read.
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    /// How long the rules of a listener that has gone are kept, since it may only be restarting.
    #[serde(with = "humantime_serde")]
    pub linger: Duration,
}

impl HostConfig {
    /// What host mode may use unless `sensor.cpu_budget` says otherwise.
    pub(crate) const DEFAULT_BUDGET: CpuShare = CpuShare(0.25);
}

impl Default for HostConfig {
    fn default() -> Self {
        Self { enabled: false, services: Vec::new(), interval: Duration::from_secs(1), linger: Duration::from_secs(5) }
    }
}

fn services<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Service>, D::Error> {
    Vec::<String>::deserialize(deserializer)?
        .iter()
        .map(|name| name.parse().map_err(serde::de::Error::custom))
        .collect()
}
