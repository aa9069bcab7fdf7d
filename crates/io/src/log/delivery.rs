//! The finer points of how lines reach a target.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Deserialize;

/// The options of an [`EventLog`](crate::EventLog). Each is for one kind of target.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Delivery {
    /// Whether a file that is there at the start keeps its lines.
    pub append: bool,
    /// A file's permissions.
    pub file_mode: Option<u32>,
    /// Whether `%Y` and the like in a file's path stand for the local time at which it is opened.
    pub dated: bool,
    /// A file is opened again at each multiple of this in local time.
    #[serde(with = "humantime_serde")]
    pub rotate: Option<Duration>,
    /// The program's name in the system log.
    pub syslog_identity: String,
    /// The facility times eight, plus the severity.
    pub syslog_priority: u8,
    /// How lines are given to Redis.
    pub redis: Redis,
}

impl Default for Delivery {
    fn default() -> Self {
        // Facility local5 and severity info, which is where Suricata's events go by default.
        Delivery {
            append: true,
            file_mode: None,
            dated: false,
            rotate: None,
            syslog_identity: "weir".into(),
            syslog_priority: 21 * 8 + 6,
            redis: Redis::default(),
        }
    }
}

/// What is done with each line in Redis.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Redis {
    /// The command.
    pub command: RedisCommand,
    /// The list, channel or stream.
    pub key: String,
    /// About how many entries a stream keeps. 0 is all.
    pub stream_length: u64,
    /// Who to log in as, if not the default user.
    pub username: Option<String>,
    /// The password.
    pub password: Option<String>,
}

impl Default for Redis {
    fn default() -> Self {
        Redis {
            command: RedisCommand::Lpush,
            key: "suricata".into(),
            stream_length: 100_000,
            username: None,
            password: None,
        }
    }
}

/// A command of Redis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RedisCommand {
    /// To the head of a list.
    Lpush,
    /// To its tail.
    Rpush,
    /// To a channel.
    Publish,
    /// To a stream, in the field `eve`.
    Xadd,
}

impl Delivery {
    /// The file that `pattern` stands for now.
    pub(super) fn path(&self, pattern: &Path) -> std::io::Result<PathBuf> {
        let Some(pattern) = pattern.to_str().filter(|_| self.dated) else { return Ok(pattern.into()) };
        jiff::fmt::strtime::format(pattern, &jiff::Zoned::now()).map(PathBuf::from).map_err(std::io::Error::other)
    }

    /// A number that changes when it is time to rotate.
    pub(super) fn period(&self) -> Option<u64> {
        let (interval, offset) = (self.rotate?.as_secs().max(1), jiff::Zoned::now().offset().seconds());
        Some(SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs().saturating_add_signed(offset.into()) / interval)
    }
}
