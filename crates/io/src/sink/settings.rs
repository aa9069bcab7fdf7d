//! The keys of the config's `[sink]` table that sinks read.

use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

/// The settings of one sink. Its [kind](crate::SinkKind) says which of them it reads.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SinkSettings {
    /// The network identifier in VXLAN headers.
    pub vni: u32,
    /// When to start a new capture file.
    pub rotate: Rotation,
    /// Whether TCP that is too long for a link is cut into segments, rather than dropped.
    pub segment: bool,
    /// The size of a ring, and who may read it.
    pub ring: RingConfig,
    /// The table `[sink.NAME]`, which the sink of that name defines in its own file.
    pub own: toml::Table,
}

impl SinkSettings {
    /// Whether `other` has the same own table, and the same values for `keys`.
    pub fn agrees_with(&self, other: &Self, keys: &[&str]) -> bool {
        let agreement = [
            ("vni", self.vni == other.vni),
            ("rotate", self.rotate == other.rotate),
            ("segment", self.segment == other.segment),
            ("ring", self.ring == other.ring),
        ];
        self.own == other.own && agreement.iter().all(|(key, agrees)| *agrees || !keys.contains(key))
    }
}

/// When a [`PcapSink`](crate::PcapSink) starts a new file. By default it never does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rotation {
    /// The size that no file exceeds, unless one packet does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<ByteSize>,
    /// The longest span of packet time in a file.
    #[serde(with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub interval: Option<Duration>,
    /// How many rotated files to keep, those of earlier runs included. By default all are kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<std::num::NonZeroUsize>,
}

impl Rotation {
    /// Whether a new file is ever started.
    pub fn is_on(&self) -> bool {
        self.size.is_some() || self.interval.is_some()
    }
}

/// Settings for the rings that a process writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RingConfig {
    /// Each ring's size: 1 MiB to 1 GiB, rounded up to a power of two.
    pub size: ByteSize,
    /// A group, by name or number, whose members may read. Otherwise only this user and root may.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
}

impl Default for RingConfig {
    fn default() -> Self {
        Self { size: ByteSize::mib(32), group: None }
    }
}
