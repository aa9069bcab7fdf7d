//! Reads an external sensor's own drop counter: a send succeeds even while the sensor's capture ring overflows.

use std::io;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::time::{sleep, timeout};
use weir_engine::{Monitor, SensorId};

use super::event::{Event, EventSender, Stall};
use super::polling::Polling;

const MAX_REPLY_BYTES: u64 = 1 << 16;

/// Polls the sensor's command or socket. A sensor that used to answer and now hangs is stalled, and counts as down.
pub(super) async fn run(id: SensorId, monitor: Monitor, mut polling: Polling, events: EventSender) {
    let mut suricata = None;
    let mut has_answered = false;
    let mut failures = 0u32;
    loop {
        let reading = async {
            match &monitor.suricata_socket {
                Some(path) => from_suricata(&mut suricata, path).await.map(|(drops, received)| (drops, Some(received))),
                None => from_command(&monitor.drops_command).await.map(|drops| (drops, None)),
            }
        };
        match timeout(monitor.timeout, reading).await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok((total, received)) => {
                has_answered = true;
                failures = 0;
                events.send(Event::Stall(id.clone(), Stall::NotAnswering, false)).await;
                events.send(Event::Drops(id.clone(), total)).await;
                if let Some(received) = received {
                    events.send(Event::Received(id.clone(), received)).await;
                }
            }
            Err(error) => {
                failures = failures.saturating_add(1);
                // The socket of an earlier run refuses connections until the sensor has made its own.
                let is_absent = matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused);
                let starting = !has_answered && is_absent && monitor.drops_command.is_empty();
                if failures == if starting { monitor.failures.saturating_mul(100) } else { monitor.failures } {
                    tracing::warn!("sensor {id}: cannot read its drop counter: {error}");
                }
                if failures >= monitor.failures {
                    let stalled = has_answered && error.kind() == io::ErrorKind::TimedOut;
                    // A stopped process also stops accepting, and a full backlog says nothing new.
                    if error.kind() != io::ErrorKind::WouldBlock {
                        events.send(Event::Stall(id.clone(), Stall::NotAnswering, stalled)).await;
                    }
                }
            }
        }
        if failures == 0 { polling.pause(monitor.interval).await } else { sleep(monitor.interval).await }
    }
}

/// Runs a command that prints the number of packets dropped so far.
async fn from_command(command: &[String]) -> io::Result<u64> {
    let mut child = Command::new(&command[0])
        .args(&command[1..])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let mut output = String::new();
    child.stdout.take().expect("stdout is piped").take(MAX_REPLY_BYTES).read_to_string(&mut output).await?;
    let status = child.wait().await?;
    if !status.success() {
        return Err(io::Error::other(format!("{} failed ({status})", command[0])));
    }
    output.trim().parse().map_err(|_| io::Error::other(format!("{} must print one whole number", command[0])))
}

/// The packets that Suricata has dropped and received. The connection is kept only after a whole exchange.
async fn from_suricata(kept: &mut Option<BufReader<UnixStream>>, path: &Path) -> io::Result<(u64, u64)> {
    let mut stream = match kept.take() {
        Some(stream) => stream,
        None => {
            let mut stream = BufReader::new(UnixStream::connect(path).await?);
            exchange(&mut stream, json!({"version": "0.2"})).await?;
            stream
        }
    };
    let list = exchange(&mut stream, json!({"command": "iface-list"})).await?;
    let mut drops = 0u64;
    let mut received = 0u64;
    for iface in list["ifaces"].as_array().into_iter().flatten() {
        let stat = exchange(&mut stream, json!({"command": "iface-stat", "arguments": {"iface": iface}})).await?;
        drops = drops.saturating_add(stat["drop"].as_u64().unwrap_or(0));
        received = received.saturating_add(stat["pkts"].as_u64().unwrap_or(0));
    }
    *kept = Some(stream);
    Ok((drops, received))
}

async fn exchange(stream: &mut BufReader<UnixStream>, request: Value) -> io::Result<Value> {
    stream.write_all(format!("{request}\n").as_bytes()).await?;
    let mut line = String::new();
    stream.take(MAX_REPLY_BYTES).read_line(&mut line).await?;
    let mut reply: Value = serde_json::from_str(&line)?;
    if reply["return"] != "OK" {
        return Err(io::Error::other(format!("Suricata answered {reply}")));
    }
    Ok(reply["message"].take())
}
