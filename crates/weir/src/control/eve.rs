//! Follows an external sensor's EVE log, for its alerts and its drop counter.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use memchr::{memchr, memmem, memrchr};
use serde_json::Value;
use weir_engine::{Alert, LATEST_ALERTS, SensorId};
use weir_splitter::Audit;

use super::event::{Event, EventSender};
use super::polling::Polling;

/// The most that is read at once. A longer line is skipped.
const CHUNK_BYTES: u64 = 4 << 20;
/// Only the type of a record is looked for, since parsing every record would cost a good part of what Weir saves.
/// Quotes within JSON strings are escaped, so text from a packet cannot imitate this.
const TYPE_KEY: &[u8] = b"\"event_type\":";

/// One log file, whichever sensors write to it.
pub(super) struct EveLog {
    path: PathBuf,
    tail: Mutex<Tail>,
    alerts: AtomicU64,
    /// That of the group whose sensors write it.
    audit: Audit,
}

/// What a log has gained since it was last read.
#[derive(Default)]
pub(super) struct News {
    /// The newest drop count.
    drops: Option<u64>,
    /// The newest alerts, oldest first.
    latest: VecDeque<Alert>,
    alerts: u64,
    /// Where every alert goes, if any flow is under audit.
    audit: Option<Audit>,
}

impl EveLog {
    /// The records that the file has now are from an earlier run, and are skipped.
    pub(super) fn from_end(path: PathBuf, audit: Audit) -> Self {
        let file = open(&path).ok();
        let offset = file.as_ref().and_then(|file| file.metadata().ok()).map_or(0, |file| file.len());
        Self { path, tail: Mutex::new(Tail { file, offset }), alerts: AtomicU64::new(0), audit }
    }

    /// The alerts read so far.
    pub(super) fn alerts(&self) -> u64 {
        self.alerts.load(Ordering::Relaxed)
    }

    /// Reads the lines written since the last call. A log that was rotated is read to its end, and then its successor.
    pub(super) fn read(&self) -> io::Result<News> {
        let mut tail = self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        let mut news = News { audit: Some(self.audit.clone()).filter(Audit::has_flows), ..News::default() };
        let result = tail.follow(&self.path, &mut news);
        self.alerts.fetch_add(news.alerts, Ordering::Relaxed);
        result.map(|()| news)
    }
}

/// Polls `log`. The drop counter goes to the controller only if `wants_drops`.
pub(super) async fn run(
    id: SensorId,
    log: Arc<EveLog>,
    interval: Duration,
    wants_drops: bool,
    mut polling: Polling,
    events: EventSender,
) {
    let mut has_warned = false;
    loop {
        polling.pause(interval).await;
        let reader = log.clone();
        let Ok(news) = tokio::task::spawn_blocking(move || reader.read()).await else { return };
        match news {
            Ok(news) => {
                has_warned = false;
                if let Some(total) = news.drops.filter(|_| wants_drops) {
                    events.send(Event::Drops(id.clone(), total)).await;
                }
                if !news.latest.is_empty() {
                    events.send(Event::Alerts(news.latest.into())).await;
                }
            }
            Err(error) if !has_warned => {
                has_warned = true;
                tracing::warn!("sensor {id}: cannot read {}: {error}", log.path.display());
            }
            Err(_) => {}
        }
    }
}

/// Opens only a regular file: opening a named pipe would block, and reading it would take another reader's records.
fn open(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() { File::open(path) } else { Err(io::Error::other("it is not a regular file")) }
}

struct Tail {
    file: Option<File>,
    offset: u64,
}

impl Tail {
    fn follow(&mut self, path: &Path, news: &mut News) -> io::Result<()> {
        self.read_to_end(news)?;
        let named = match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            other => other?,
        };
        let opened = self.file.as_ref().map(File::metadata).transpose()?;
        if opened.is_none_or(|opened| (opened.dev(), opened.ino()) != (named.dev(), named.ino())) {
            *self = Self { file: Some(open(path)?), offset: 0 };
            self.read_to_end(news)?;
        }
        Ok(())
    }

    fn read_to_end(&mut self, news: &mut News) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let length = file.metadata()?.len();
        if length < self.offset {
            self.offset = 0;
        }
        let mut buffer = vec![0; (length - self.offset).min(CHUNK_BYTES) as usize];
        while self.offset < length {
            let read = file.read_at(&mut buffer, self.offset)?;
            let whole = match memrchr(b'\n', &buffer[..read]) {
                Some(newline) => newline + 1,
                None if read as u64 == CHUNK_BYTES => read,
                None => break,
            };
            news.add(&buffer[..whole]);
            self.offset += whole as u64;
        }
        Ok(())
    }
}

impl News {
    fn add(&mut self, lines: &[u8]) {
        let record_at = |at: usize| {
            let start = memrchr(b'\n', &lines[..at]).map_or(0, |newline| newline + 1);
            let end = memchr(b'\n', &lines[at..]).map_or(lines.len(), |newline| at + newline);
            serde_json::from_slice::<Value>(&lines[start..end]).ok()
        };
        let mut alerts = Vec::new();
        for at in memmem::find_iter(lines, TYPE_KEY) {
            let kind = lines[at + TYPE_KEY.len()..].trim_ascii_start();
            if kind.starts_with(b"\"alert\"") {
                alerts.push(at);
            } else if kind.starts_with(b"\"stats\"") {
                let drops = record_at(at).and_then(|record| record["stats"]["capture"]["kernel_drops"].as_u64());
                self.drops = drops.or(self.drops);
            }
        }
        self.alerts += alerts.len() as u64;
        if let Some(audit) = &self.audit {
            for record in alerts.iter().filter_map(|&at| record_at(at)) {
                check_audit(audit, &record);
            }
        }
        let newest = &alerts[alerts.len().saturating_sub(LATEST_ALERTS)..];
        self.latest.extend(newest.iter().filter_map(|&at| Alert::from_eve(&record_at(at)?)));
        self.latest.drain(..self.latest.len().saturating_sub(LATEST_ALERTS));
    }
}

/// Logs an alert if it is on a flow that triage would have kept from the sensors.
fn check_audit(audit: &Audit, record: &Value) -> Option<()> {
    let has_ports = matches!(record["proto"].as_str(), Some("TCP" | "UDP"));
    let end = |address: &str, port: &str| {
        let port = record[port].as_u64().filter(|_| has_ports).unwrap_or(0);
        Some(SocketAddr::new(record[address].as_str()?.parse().ok()?, port.try_into().ok()?))
    };
    let sid = record["alert"]["signature_id"].as_u64()?.try_into().ok()?;
    let [source, destination] = [end("src_ip", "src_port")?, end("dest_ip", "dest_port")?];
    audit.handle_alert(sid, [source, destination]).then(|| {
        tracing::warn!(
            "triage would have missed sid {sid} from {source} to {destination}, which only the audit released"
        );
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;

    fn stats(drops: u64) -> String {
        format!("{{\"event_type\":\"stats\",\"stats\":{{\"capture\":{{\"kernel_drops\":{drops}}}}}}}\n")
    }

    #[test]
    fn follows_appends_half_lines_and_rotation() {
        let dir = weir_testkit::scratch();
        let path = dir.path().join("eve.json");
        fs::write(&path, stats(1)).unwrap();
        let log = EveLog::from_end(path.clone(), Audit::default());
        let drops = || log.read().unwrap().drops;
        assert_eq!(drops(), None, "an earlier run's records are skipped");
        fs::write(&path, stats(1) + &stats(2) + &stats(3)[..20]).unwrap();
        assert_eq!(drops(), Some(2));
        fs::write(&path, stats(1) + &stats(2) + &stats(3)).unwrap();
        assert_eq!(drops(), Some(3));
        fs::rename(&path, dir.path().join("eve.json.1")).unwrap();
        fs::write(&path, stats(4)).unwrap();
        assert_eq!(drops(), Some(4));
    }

    #[test]
    fn every_alert_counts_once_in_a_long_log_and_across_a_rotation() {
        let dir = weir_testkit::scratch();
        let path = dir.path().join("eve.json");
        let alert = |sid| format!("{}\n", json!({"event_type": "alert", "alert": {"signature_id": sid}}));
        let decoy = format!("{}\n", json!({"event_type": "http", "url": alert(0).repeat(100)}));
        let log = EveLog::from_end(path.clone(), Audit::default());
        fs::write(&path, alert(1)).unwrap();
        assert_eq!(log.read().unwrap().alerts, 1);

        let old = alert(1) + &(decoy + &alert(2)).repeat(1000);
        assert!(old.len() as u64 > CHUNK_BYTES);
        fs::write(&path, old).unwrap();
        fs::rename(&path, dir.path().join("eve.json.1")).unwrap();
        fs::write(&path, alert(3)).unwrap();
        let news = log.read().unwrap();
        assert_eq!(log.alerts(), 1002);
        assert_eq!((news.latest.len(), news.latest.back().unwrap().sid), (LATEST_ALERTS, 3));
    }
}
