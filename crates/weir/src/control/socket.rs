//! The control socket: one line of JSON asks, and one answers. Both ends are here.

use std::fs;
use std::io::{self, BufRead, Write};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use nix::sys::stat::{Mode, umask};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};

use super::{Event, Events};

const MAX_REQUEST_BYTES: u64 = 4096;
const PATIENCE: Duration = Duration::from_secs(5);
/// A reload answers only once the new rules are compiled.
const RELOAD_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub(crate) enum Request {
    Status,
    Reload,
    Drain { sensor: String },
    Resume { sensor: String },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Ok(Value),
    Error(String),
}

/// Where the socket is when the config does not say.
pub(crate) fn default_path() -> PathBuf {
    match std::env::var_os("XDG_RUNTIME_DIR") {
        Some(dir) if !nix::unistd::geteuid().is_root() => Path::new(&dir).join("weir/control.sock"),
        _ => "/run/weir/control.sock".into(),
    }
}

/// Sends one request to a running Weir.
pub(crate) fn ask<T: DeserializeOwned>(path: &Path, request: &Request) -> anyhow::Result<T> {
    let mut stream = net::UnixStream::connect(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => {
            anyhow!("no weir is running at {}; name its socket with --socket, or its config with -c", path.display())
        }
        _ => anyhow!("cannot connect to {}: {error}", path.display()),
    })?;
    stream.set_read_timeout(Some(if matches!(request, Request::Reload) { RELOAD_PATIENCE } else { PATIENCE }))?;
    writeln!(stream, "{}", serde_json::to_string(request)?)?;
    let mut line = String::new();
    io::BufReader::new(stream).read_line(&mut line).with_context(|| format!("no answer from {}", path.display()))?;
    match serde_json::from_str(&line).with_context(|| format!("no answer from {}", path.display()))? {
        Reply::Ok(value) => Ok(serde_json::from_value(value)?),
        Reply::Error(message) => bail!(message),
    }
}

/// Creates the socket for its owner alone. The caller holds the ledger, so a socket already there is stale.
pub(super) fn bind(path: &Path) -> io::Result<UnixListener> {
    if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket()) {
        fs::remove_file(path)?;
    }
    // No other thread runs yet, and a chmod afterwards would leave a moment in which anyone could connect.
    let before = umask(Mode::from_bits_truncate(0o177));
    let listener = UnixListener::bind(path);
    umask(before);
    listener
}

pub(super) async fn serve(listener: UnixListener, events: Events) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(converse(stream, events.clone()))),
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn converse(mut stream: UnixStream, events: Events) -> io::Result<()> {
    let mut line = String::new();
    timeout(PATIENCE, BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).read_line(&mut line)).await??;
    let outcome = match serde_json::from_str(&line) {
        Ok(request) => answer(request, &events).await.unwrap_or_else(|| Err("weir is stopping".into())),
        Err(error) => Err(format!("not a request: {error}")),
    };
    let reply = serde_json::to_string(&outcome.map_or_else(Reply::Error, Reply::Ok))? + "\n";
    timeout(PATIENCE, stream.write_all(reply.as_bytes())).await?
}

async fn answer(request: Request, events: &Events) -> Option<Result<Value, String>> {
    let done = match request {
        Request::Status => {
            let survey = events.ask(Event::Survey).await?;
            let largest_flows = tokio::task::spawn_blocking(|| survey.wait(Duration::from_millis(500))).await.ok()?;
            let status = super::Status { largest_flows, ..events.ask(Event::Status).await? };
            return Some(serde_json::to_value(status).map_err(|error| error.to_string()));
        }
        Request::Reload => events.ask(Event::Reload).await?,
        Request::Drain { sensor } => events.ask(|reply| Event::Drain(sensor, true, reply)).await?,
        Request::Resume { sensor } => events.ask(|reply| Event::Drain(sensor, false, reply)).await?,
    };
    Some(done.map(Value::String))
}
