//! The tables that say how a group finds, feeds and watches its sensors.

use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use toml::Table;
use weir_io::{SINK_KINDS, SinkKind, SinkSettings};

use super::error::{KeyError, parse, require};
use super::rate::Rate;

/// The `[group.discover]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DiscoverConfig {
    /// `HOST:PORT`. Each address of the host is a sensor, fed over VXLAN.
    pub name: String,
    /// The time between look-ups.
    #[serde(with = "humantime_serde", default = "five_seconds")]
    pub refresh: Duration,
}

fn five_seconds() -> Duration {
    Duration::from_secs(5)
}

/// The `[sink]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SinkConfig {
    /// The memory that may wait for one sensor.
    pub queue: ByteSize,
    /// The pace of each sensor's link.
    pub rate: Option<Rate>,
    /// The network identifier in VXLAN headers.
    pub vni: u32,
    /// When a pcap sink starts a new file.
    pub rotate: weir_io::Rotation,
    /// Whether TCP that is too long for a link is cut into segments, rather than dropped.
    pub segment: bool,
    /// The size of each ring, and who may read it.
    pub ring: weir_io::RingConfig,
    /// The tables `[sink.NAME]`, which each kind of sink defines for itself.
    #[serde(skip)]
    own_tables: Table,
}

impl Default for SinkConfig {
    fn default() -> Self {
        Self {
            queue: ByteSize::mib(32),
            rate: None,
            vni: 1,
            rotate: Default::default(),
            segment: true,
            ring: Default::default(),
            own_tables: Table::new(),
        }
    }
}

impl SinkConfig {
    pub(super) fn resolve(mut table: Table) -> Result<Self, KeyError> {
        let mut own_tables = Table::new();
        let mut own_keys = Vec::new();
        for kind in SINK_KINDS {
            let Some(check) = kind.check_settings else { continue };
            own_keys.push(kind.name);
            let Some(own) = table.remove(kind.name) else { continue };
            let own: Table = parse(own, &[]).map_err(|error| error.inside(kind.name))?;
            check(&own).map_err(|error| KeyError::new(kind.name, error))?;
            own_tables.insert(kind.name.into(), own.into());
        }
        let config = Self { own_tables, ..parse(table, &own_keys)? };
        config.validate().map(|()| config)
    }

    /// The settings for a sink of this kind.
    pub(crate) fn settings(&self, kind: &SinkKind) -> SinkSettings {
        let mut settings = SinkSettings::default();
        settings.vni = self.vni;
        settings.rotate = self.rotate;
        settings.segment = self.segment;
        settings.ring = self.ring.clone();
        settings.own = self.own_tables.get(kind.name).and_then(|own| own.as_table()).cloned().unwrap_or_default();
        settings
    }

    fn validate(&self) -> Result<(), KeyError> {
        require(self.queue >= ByteSize::kib(64), "queue", "must be at least 64KiB")?;
        let ring_sizes = ByteSize::mib(1)..=ByteSize::gib(1);
        require(ring_sizes.contains(&self.ring.size), "ring.size", "must be from 1MiB to 1GiB")?;
        require(self.vni < 1 << 24, "vni", "must be below 16777216")
    }
}

/// The `[health]` table. Its first four keys are templates for each sensor's [`Monitor`](super::Monitor).
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HealthConfig {
    pub(super) probe: Option<String>,
    pub(super) suricata_socket: Option<String>,
    pub(super) drops_command: Vec<String>,
    pub(super) eve: Option<String>,
    #[serde(with = "humantime_serde")]
    pub(super) interval: Duration,
    #[serde(with = "humantime_serde")]
    pub(super) timeout: Duration,
    pub(super) failures: u32,
    pub(crate) max_loss: f64,
    #[serde(with = "humantime_serde")]
    pub(crate) max_loss_for: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) retry: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) drain_timeout: Duration,
}

impl Default for HealthConfig {
    fn default() -> Self {
        Self {
            probe: None,
            suricata_socket: None,
            drops_command: Vec::new(),
            eve: None,
            interval: Duration::from_millis(250),
            timeout: Duration::from_secs(1),
            failures: 3,
            max_loss: 0.5,
            max_loss_for: Duration::from_secs(10),
            retry: Duration::from_secs(30),
            drain_timeout: Duration::from_secs(300),
        }
    }
}

impl HealthConfig {
    pub(super) fn validate(&self) -> Result<(), KeyError> {
        require(self.interval >= Duration::from_millis(10), "interval", "must be at least 10ms")?;
        require(self.timeout >= Duration::from_millis(10), "timeout", "must be at least 10ms")?;
        require(self.failures > 0, "failures", "must be at least 1")?;
        require(self.max_loss > 0.0 && self.max_loss <= 1.0, "max_loss", "must be a fraction above 0, at most 1")
    }
}
