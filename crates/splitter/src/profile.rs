//! Safe defaults for each kind of sensor.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::config::{Config, Encrypted, FilterMode, LocalityPolicy};

/// The kind of sensor that a group feeds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Profile {
    /// Merged ACKs and locality buffers.
    #[default]
    Suricata,
    /// As for Suricata.
    Snort,
    /// Zeek counts capture loss per ACK, infers logins from SSH packet sizes and times its logs by packet order, so it
    /// keeps all three.
    Zeek,
    /// As for Suricata.
    Weir,
    /// Every packet, in order.
    Recorder,
}

impl Profile {
    /// Every profile.
    pub const ALL: [Profile; 5] = [Profile::Suricata, Profile::Snort, Profile::Zeek, Profile::Weir, Profile::Recorder];

    /// Its name on the command line and in the configuration.
    pub fn name(self) -> &'static str {
        match self {
            Profile::Suricata => "suricata",
            Profile::Snort => "snort",
            Profile::Zeek => "zeek",
            Profile::Weir => "weir",
            Profile::Recorder => "recorder",
        }
    }

    /// Its defaults.
    pub fn config(self) -> Config {
        let mut config = Config::default();
        if matches!(self, Profile::Zeek | Profile::Recorder) {
            config.filter.mode = FilterMode::Off;
            config.locality.policy = LocalityPolicy::Off;
            config.shunt.protocols.retain(|protocol| *protocol != Encrypted::Ssh);
        }
        if self == Profile::Recorder {
            config.shunt.protocols.clear();
            config.overload.shed = false;
        }
        config
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Profile {
    type Err = String;

    fn from_str(name: &str) -> Result<Profile, String> {
        let known = Profile::ALL.into_iter().find(|profile| profile.name() == name);
        known.ok_or_else(|| {
            format!("unknown profile {name:?}: use one of {}", Profile::ALL.map(Profile::name).join(", "))
        })
    }
}
