//! Follows an external sensor's EVE log, for its drop counter and its latest alerts.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde_json::Value;
use weir_engine::{Alert, LATEST_ALERTS, Monitor, SensorId};

use super::event::{Event, EventSender};

/// Read per poll. Of a log that grows faster only the end is read: only the newest records matter here.
const MAX_READ_BYTES: u64 = 4 << 20;

pub(super) async fn run(id: SensorId, path: PathBuf, monitor: Monitor, events: EventSender) {
    let wants_drops = !monitor.polls_drops();
    let mut tail = Tail::from_end(path);
    loop {
        tokio::time::sleep(monitor.interval).await;
        let poll = tokio::task::spawn_blocking(move || (tail.read().map(|lines| digest(&lines)), tail));
        let Ok((news, polled)) = poll.await else { return };
        tail = polled;
        match news {
            Ok((drops, alerts)) => {
                if let Some(total) = drops.filter(|_| wants_drops) {
                    events.send(Event::Drops(id.clone(), total)).await;
                }
                events.send(Event::Alerts(alerts)).await;
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound && !std::mem::replace(&mut tail.warned, true) => {
                tracing::warn!("sensor {id}: cannot read {}: {error}", tail.path.display());
            }
            Err(_) => {}
        }
    }
}

struct Tail {
    path: PathBuf,
    inode: u64,
    offset: u64,
    warned: bool,
}

impl Tail {
    fn from_end(path: PathBuf) -> Self {
        let (inode, offset) = path.metadata().map_or((0, 0), |file| (file.ino(), file.len()));
        Self { path, inode, offset, warned: false }
    }

    /// The whole lines written since the last call. It starts again when the log is rotated or truncated.
    fn read(&mut self) -> io::Result<String> {
        let mut file = File::open(&self.path)?;
        let metadata = file.metadata()?;
        if metadata.ino() != self.inode || metadata.len() < self.offset {
            (self.inode, self.offset) = (metadata.ino(), 0);
        }
        self.offset = self.offset.max(metadata.len().saturating_sub(MAX_READ_BYTES));
        file.seek(SeekFrom::Start(self.offset))?;
        let mut bytes = Vec::new();
        file.take(MAX_READ_BYTES).read_to_end(&mut bytes)?;
        bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1));
        self.offset += bytes.len() as u64;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// The newest drop count in `lines`, and the newest alerts, oldest first.
fn digest(lines: &str) -> (Option<u64>, Vec<Alert>) {
    let newest = |kind: &'static str| {
        let records = lines.lines().rev().filter(move |line| line.contains(kind));
        records.filter_map(|line| serde_json::from_str::<Value>(line).ok())
    };
    let drops = newest("\"stats\"").find_map(|record| record["stats"]["capture"]["kernel_drops"].as_u64());
    let mut alerts: Vec<_> = newest("\"alert\"").filter_map(|r| Alert::from_eve(&r)).take(LATEST_ALERTS).collect();
    alerts.reverse();
    (drops, alerts)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn stats(drops: u64) -> String {
        format!("{{\"event_type\":\"stats\",\"stats\":{{\"capture\":{{\"kernel_drops\":{drops}}}}}}}\n")
    }

    #[test]
    fn follows_appends_half_lines_and_rotation() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("eve.json");
        fs::write(&path, stats(1)).unwrap();
        let mut tail = Tail::from_end(path.clone());
        let mut drops = || digest(&tail.read().unwrap()).0;
        assert_eq!(drops(), None, "an earlier run's records are skipped");
        fs::write(&path, stats(1) + &stats(2) + &stats(3)[..20]).unwrap();
        assert_eq!(drops(), Some(2));
        fs::write(&path, stats(1) + &stats(2) + &stats(3)).unwrap();
        assert_eq!(drops(), Some(3));
        fs::rename(&path, dir.path().join("eve.json.1")).unwrap();
        fs::write(&path, stats(4)).unwrap();
        assert_eq!(drops(), Some(4));
    }
}
