//! Asks a sensor over TCP or HTTP whether it is alive.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{MissedTickBehavior, interval, timeout};
use weir_engine::{Fault, Monitor, Probe, SensorId};

use super::event::{Event, EventSender};

/// One success brings a sensor up; `monitor.failures` in a row take it down.
pub(super) async fn run(id: SensorId, probe: Probe, monitor: Monitor, events: EventSender) {
    let mut ticks = interval(monitor.interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut failures = 0u32;
    loop {
        ticks.tick().await;
        match timeout(monitor.timeout, ask(&probe)).await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(()) => {
                failures = 0;
                events.send(Event::Fault(id.clone(), Fault::Probe, false)).await;
            }
            Err(error) => {
                failures = failures.saturating_add(1);
                if failures == monitor.failures {
                    tracing::warn!("sensor {id}: the probe of {} failed: {error}", probe.address);
                    events.send(Event::Fault(id.clone(), Fault::Probe, true)).await;
                }
            }
        }
    }
}

async fn ask(probe: &Probe) -> io::Result<()> {
    let mut stream = TcpStream::connect(&probe.address).await?;
    let Some(path) = &probe.http_path else { return Ok(()) };
    let request = format!("GET {path} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\r\n", probe.address);
    stream.write_all(request.as_bytes()).await?;
    let mut line = String::new();
    BufReader::new(stream.take(256)).read_line(&mut line).await?;
    match line.strip_prefix("HTTP/").and_then(|rest| rest.split_whitespace().nth(1)?.parse().ok()) {
        Some(200..400u16) => Ok(()),
        _ => Err(io::Error::other(format!("it answered {:?}", line.trim_end()))),
    }
}
