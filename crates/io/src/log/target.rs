//! Where event lines go.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, shown};

const REDIS: &str = "redis://";
const SYSLOG_SOCKET: &str = "/dev/log";

/// Where an [`EventLog`](crate::EventLog) writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum LogTarget {
    /// A file, appended to. Written as its path.
    File(PathBuf),
    /// Standard output. Written `-`.
    Stdout,
    /// A Unix socket, stream or datagram, on which another program listens. Written `unix:PATH`. A Redis server's
    /// socket is one too, with `redis://HOST:PORT` as its path and as its spelling.
    Unix(PathBuf),
    /// The system log's socket. Written `syslog`, or `syslog:PATH` if it is not `/dev/log`.
    Syslog(PathBuf),
}

impl FromStr for LogTarget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match (text, text.split_once(':')) {
            ("" | "unix:" | "syslog:", _) => {
                return Err(Error::Invalid(format!("the log target {text:?} lacks a path")));
            }
            ("-" | "stdout", _) => Self::Stdout,
            ("syslog", _) => Self::Syslog(SYSLOG_SOCKET.into()),
            (_, Some(("syslog", path))) => Self::Syslog(path.into()),
            (_, Some(("unix", path))) => Self::Unix(path.into()),
            _ if text.starts_with(REDIS) => Self::Unix(text.into()),
            _ => Self::File(text.into()),
        })
    }
}

impl fmt::Display for LogTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => f.write_str(&shown(path)),
            Self::Stdout => f.write_str("stdout"),
            Self::Unix(path) if self.redis_address().is_some() => f.write_str(&shown(path)),
            Self::Unix(path) => write!(f, "unix:{}", shown(path)),
            Self::Syslog(path) if path == Path::new(SYSLOG_SOCKET) => f.write_str("syslog"),
            Self::Syslog(path) => write!(f, "syslog:{}", shown(path)),
        }
    }
}

impl TryFrom<String> for LogTarget {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<LogTarget> for String {
    fn from(target: LogTarget) -> Self {
        target.to_string()
    }
}

impl LogTarget {
    pub(super) fn redis_address(&self) -> Option<&str> {
        if let Self::Unix(path) = self { path.to_str()?.strip_prefix(REDIS) } else { None }
    }

    /// Whether another program is at the far end, and may come and go.
    pub(super) fn is_socket(&self) -> bool {
        matches!(self, Self::Unix(_) | Self::Syslog(_))
    }
}
