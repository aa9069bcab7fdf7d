//! The listening end of the control socket.

use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use nix::sys::stat::{Mode, umask};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};
use weir_io::PcapFormat;
use weir_sensor::Recorder;

use super::event::{Event, EventSender};
use crate::socket::{Extract, MAX_EXTRACT, PATIENCE, Reply, Request};
use crate::status::Status;

const MAX_REQUEST_BYTES: u64 = 4096;
/// How long the capture threads have to name their largest flows.
const SURVEY_PATIENCE: Duration = Duration::from_millis(500);
/// The controller answers nothing until the rules are loaded. The client is told so before it would give up.
const START_PATIENCE: Duration = PATIENCE.saturating_sub(Duration::from_secs(1));

/// Creates the socket for its owner alone. No other process can own `path`, so a socket already there is stale.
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

pub(super) async fn serve(listener: UnixListener, events: EventSender) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(handle_client(stream, events.clone()))),
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn handle_client(mut stream: UnixStream, events: EventSender) -> io::Result<()> {
    let mut line = String::new();
    timeout(PATIENCE, BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).read_line(&mut line)).await??;
    let outcome = match serde_json::from_str(&line) {
        Ok(request) => answer(request, &events).await.unwrap_or_else(|| Err("weir is stopping".into())),
        Err(error) => Err(format!("not a request: {error}")),
    };
    let reply = serde_json::to_string(&outcome.map_or_else(Reply::Error, Reply::Ok))? + "\n";
    timeout(PATIENCE, stream.write_all(reply.as_bytes())).await?
}

async fn answer(request: Request, events: &EventSender) -> Option<Result<Value, String>> {
    let done = match request {
        Request::Status => {
            let Ok(survey) = timeout(START_PATIENCE, events.ask(Event::Survey)).await else {
                return Some(Err("weir is still loading its rules or opening its files".into()));
            };
            let flows = move || survey.map(|survey| survey.wait(SURVEY_PATIENCE)).unwrap_or_default();
            let largest_flows = tokio::task::spawn_blocking(flows).await.ok()?;
            let status = Status { largest_flows, ..events.ask(Event::Status).await? };
            return Some(serde_json::to_value(status).map_err(|error| error.to_string()));
        }
        Request::Extract { flow_id } => {
            let recorder = events.ask(Event::Recorder).await?;
            return tokio::task::spawn_blocking(move || extract(recorder.as_deref(), flow_id)).await.ok();
        }
        Request::Reload { force } => events.ask(|answer| Event::Reload { force, answer }).await?,
        Request::Drain { sensor } => events.ask(|reply| Event::Drain(sensor, true, reply)).await?,
        Request::Resume { sensor } => events.ask(|reply| Event::Drain(sensor, false, reply)).await?,
    };
    Some(done.map(Value::String))
}

fn extract(recorder: Option<&Recorder>, flow_id: u64) -> Result<Value, String> {
    let recorder = recorder.ok_or("this weir keeps no history; start it with --evidence, or with --triage and -l")?;
    let (packets, has_beginning) = recorder.extract(flow_id, MAX_EXTRACT).ok_or_else(|| {
        format!("the history has no flow {flow_id}: it is too old, or the id is not from Weir's own log")
    })?;
    let frames = Vec::from_iter(packets.iter().map(|packet| packet.frame));
    let format = PcapFormat::of(&frames);
    let mut pcap = format.header();
    for frame in &frames {
        format.push(&mut pcap, frame);
    }
    let (pcap, is_cut) = (BASE64_STANDARD.encode(pcap), packets.bytes() >= MAX_EXTRACT);
    let extract = Extract { pcap, packets: frames.len() as u64, lacks_beginning: !has_beginning, is_cut };
    serde_json::to_value(extract).map_err(|error| error.to_string())
}
