//! The `[lab]` table: which sensor to measure, how often, and over which values.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use toml::Value;

use crate::With;

const MAX_REPEATS: usize = 100;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LabConfig {
    with: SensorName,
    suricata: PathBuf,
    suricata_config: Option<PathBuf>,
    pub(crate) repeats: usize,
    /// How much of the start of the capture to use; 0 is all. Each experiment has its own default.
    pub(crate) sample: Option<ByteSize>,
    /// The size of the fleet, where that is not what varies.
    pub(crate) sensors: u32,
    pub(crate) filter: Filter,
    pub(crate) balance: Balance,
    pub(crate) locality: Locality,
    pub(crate) parallel: Parallel,
    pub(crate) loss: Loss,
    pub(crate) size: Size,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum SensorName {
    Weir,
    Suricata,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Filter {
    pub(crate) modes: Vec<Value>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Balance {
    pub(crate) sensors: Vec<Value>,
    pub(crate) modes: Vec<Value>,
    pub(crate) keys: Vec<Value>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Locality {
    pub(crate) policies: Vec<Value>,
    pub(crate) buffers: Vec<Value>,
    pub(crate) sizes: Vec<Value>,
    pub(crate) sensors: Vec<Value>,
    /// Whether to try every combination too.
    pub(crate) grid: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Parallel {
    pub(crate) modes: Vec<Value>,
    pub(crate) workers: Vec<Value>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Loss {
    /// Offered rates, as multiples of what the sensor manages on a file.
    pub(crate) loads: Vec<f64>,
    /// The load at which the remedies are compared.
    pub(crate) overload: f64,
    /// How long a replay lasts at a load of 1.
    #[serde(with = "humantime_serde")]
    pub(crate) duration: Duration,
    pub(crate) batch_timeouts: Vec<Value>,
    pub(crate) ring_sizes: Vec<Value>,
    pub(crate) queues: Vec<Value>,
    /// How often the search for the highest rate without loss halves its range.
    pub(crate) search_steps: u8,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Size {
    pub(crate) gbps: Option<f64>,
    /// How busy the busiest core may be at the full rate.
    pub(crate) utilisation: f64,
}

fn values<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Vec<Value> {
    items.into_iter().map(Into::into).collect()
}

/// The processors that this process may use.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Default for LabConfig {
    fn default() -> Self {
        Self {
            with: SensorName::Weir,
            suricata: "suricata".into(),
            suricata_config: None,
            repeats: 3,
            sample: None,
            sensors: 4,
            filter: Filter::default(),
            balance: Balance::default(),
            locality: Locality::default(),
            parallel: Parallel::default(),
            loss: Loss::default(),
            size: Size::default(),
        }
    }
}

impl Default for Filter {
    fn default() -> Self {
        Self { modes: values(["off", "safe", "stateless"]) }
    }
}

impl Default for Balance {
    fn default() -> Self {
        Self {
            sensors: values([2, 4, 8, 16, 32, 64]),
            modes: values(["hash", "least-loaded"]),
            keys: values(["five-tuple", "ip-pair", "home-host"]),
        }
    }
}

impl Default for Locality {
    fn default() -> Self {
        Self {
            policies: values(["sd", "d", "td"]),
            buffers: values([4, 8, 16, 32, 64]),
            sizes: values(["64KiB", "128KiB", "256KiB", "512KiB"]),
            sensors: values([1, 2, 4, 8]),
            grid: false,
        }
    }
}

impl Default for Parallel {
    fn default() -> Self {
        let workers = [1, 2, 4, 8].into_iter().filter(|&workers| workers as usize <= cores().max(2));
        Self { modes: values(["static", "conservative", "optimistic"]), workers: values::<u32>(workers) }
    }
}

impl Default for Loss {
    fn default() -> Self {
        Self {
            loads: vec![0.6, 0.8, 1.0, 1.4, 2.0],
            overload: 1.4,
            duration: Duration::from_secs(2),
            batch_timeouts: values(["1ms", "64ms"]),
            ring_sizes: values(["2MiB", "256MiB"]),
            queues: values(["4MiB", "128MiB"]),
            search_steps: 4,
        }
    }
}

impl Default for Size {
    fn default() -> Self {
        Self { gbps: None, utilisation: 0.7 }
    }
}

impl LabConfig {
    pub(crate) fn with(&self) -> With {
        match self.with {
            SensorName::Weir => With::Weir,
            SensorName::Suricata => {
                With::Suricata { program: self.suricata.clone(), yaml: self.suricata_config.clone() }
            }
        }
    }

    /// Each list's own key, the config key that it sweeps, and its values.
    pub(crate) fn sweeps(&self) -> [(&'static str, &'static str, &[Value]); 13] {
        let Self { filter, balance, locality, parallel, loss, .. } = self;
        [
            ("lab.filter.modes", "filter.mode", &filter.modes),
            ("lab.balance.sensors", crate::changes::SENSORS, &balance.sensors),
            ("lab.balance.modes", "balance.mode", &balance.modes),
            ("lab.balance.keys", "balance.key", &balance.keys),
            ("lab.locality.policies", "locality.policy", &locality.policies),
            ("lab.locality.buffers", "locality.buffers", &locality.buffers),
            ("lab.locality.sizes", "locality.size", &locality.sizes),
            ("lab.locality.sensors", crate::changes::SENSORS, &locality.sensors),
            ("lab.parallel.modes", "sensor.parallel", &parallel.modes),
            ("lab.parallel.workers", "sensor.workers", &parallel.workers),
            ("lab.loss.batch_timeouts", "capture.batch_timeout", &loss.batch_timeouts),
            ("lab.loss.ring_sizes", "capture.ring_size", &loss.ring_sizes),
            ("lab.loss.queues", "sink.queue", &loss.queues),
        ]
    }

    /// The first key that cannot work, and why. The values in [`sweeps`](Self::sweeps) are the engine's to judge.
    pub(crate) fn fault(&self) -> Option<(&'static str, &'static str)> {
        let Self { loss, size, .. } = self;
        let is_load = |load: &f64| (0.05..=20.0).contains(load);
        let durations = Duration::from_millis(10)..=Duration::from_secs(60);
        let checks = [
            ((1..=MAX_REPEATS).contains(&self.repeats), "lab.repeats", "must be from 1 to 100"),
            (!loss.loads.is_empty() && loss.loads.iter().all(is_load), "lab.loss.loads", "give loads from 0.05 to 20"),
            (is_load(&loss.overload), "lab.loss.overload", "must be from 0.05 to 20"),
            (durations.contains(&loss.duration), "lab.loss.duration", "must be from 10ms to 60s"),
            (loss.search_steps <= 10, "lab.loss.search_steps", "must be at most 10"),
            (
                size.gbps.is_none_or(|gbps| (0.001..=10_000.0).contains(&gbps)),
                "lab.size.gbps",
                "must be from 0.001 to 10000",
            ),
            ((0.05..=1.0).contains(&size.utilisation), "lab.size.utilisation", "must be from 0.05 to 1"),
        ];
        // The loss experiment is whole without any of its remedies.
        let lists = self.sweeps().into_iter().filter(|(key, ..)| !key.starts_with("lab.loss."));
        let lists = lists.map(|(key, _, values)| (!values.is_empty(), key, "give at least one value"));
        checks.into_iter().chain(lists).find(|check| !check.0).map(|(_, key, cause)| (key, cause))
    }
}
