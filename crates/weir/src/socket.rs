//! The control socket's protocol and its client: one line of JSON asks, and one answers.

use std::io::{self, BufRead, Write};
use std::os::unix::net;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How long either end waits for the other's line.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);
/// A reload answers only once the new rules are compiled.
const RELOAD_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub(crate) enum Request {
    Status,
    Reload {
        #[serde(default)]
        force: bool,
    },
    Drain {
        sensor: String,
    },
    Resume {
        sensor: String,
    },
    Extract {
        flow_id: u64,
    },
}

/// The most of one flow that is sent. The sensors wait while it is copied.
pub(crate) const MAX_EXTRACT: usize = 64 << 20;

/// The answer to [`Request::Extract`].
#[derive(Serialize, Deserialize)]
pub(crate) struct Extract {
    /// A capture file, in base64.
    pub(crate) pcap: String,
    pub(crate) packets: u64,
    pub(crate) lacks_beginning: bool,
    pub(crate) is_cut: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply {
    Ok(Value),
    Error(String),
}

/// Sends one request to a running Weir.
pub(crate) fn ask<T: DeserializeOwned>(path: &Path, request: &Request) -> anyhow::Result<T> {
    let mut stream = net::UnixStream::connect(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => {
            anyhow!("no weir is running at {}; name its socket with --socket, or its config with -c", path.display())
        }
        _ => anyhow!("cannot connect to {}: {error}", path.display()),
    })?;
    stream.set_read_timeout(Some(if matches!(request, Request::Reload { .. }) {
        RELOAD_PATIENCE
    } else {
        PATIENCE
    }))?;
    writeln!(stream, "{}", serde_json::to_string(request)?)?;
    let mut line = String::new();
    io::BufReader::new(stream).read_line(&mut line).with_context(|| format!("no answer from {}", path.display()))?;
    match serde_json::from_str(&line).with_context(|| format!("no answer from {}", path.display()))? {
        Reply::Ok(value) => Ok(serde_json::from_value(value)?),
        Reply::Error(message) => bail!(message),
    }
}
