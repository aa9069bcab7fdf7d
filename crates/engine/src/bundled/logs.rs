//! Where the events of all bundled sensors go.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use weir_io::{EventLog, LogTarget, WhenFull};
use weir_sensor::Events;

use crate::{Alert, Config, Error, LATEST_ALERTS, Result, TopAlert, lock};

/// How many rules the summary names.
const TOP_ALERTS: usize = 20;

/// Lines are passed on once there is this much of them, or at the next tick.
const BATCH: usize = 256 << 10;

pub(super) struct Logs {
    eve: Vec<EventLog>,
    fast: Option<EventLog>,
    recent: Mutex<Recent>,
    /// Lines for the EVE targets and for `fast.log`, gathered so that their threads are woken seldom.
    pending: Mutex<[Vec<u8>; 2]>,
}

#[derive(Default)]
struct Recent {
    /// One entry for each rule that has fired.
    by_rule: HashMap<(u32, u32), TopAlert>,
    /// The latest alerts that the engine has not yet taken.
    latest: VecDeque<weir_sensor::Alert>,
}

impl Logs {
    pub(super) fn open(config: &Config, when_full: &WhenFull) -> Result<Self> {
        let dir = config.log.dir.as_deref();
        if let Some(dir) = dir {
            let cannot = |error| Error::Failed(format!("cannot make {}: {error}", dir.display()));
            std::fs::create_dir_all(dir).map_err(cannot)?;
        } else if config.eve.targets.is_empty() {
            tracing::warn!("alerts are counted but not logged; give -l DIR or eve.targets");
        }
        let in_dir = |name| dir.map(|dir| LogTarget::File(dir.join(name)));
        let open = |target: LogTarget| EventLog::open(&target, when_full.clone());
        let eve = in_dir("eve.json").into_iter().chain(config.eve.targets.iter().cloned());
        let eve = eve.map(open).collect::<Result<_, _>>()?;
        Ok(Self {
            eve,
            fast: in_dir("fast.log").map(open).transpose()?,
            recent: Mutex::default(),
            pending: Mutex::default(),
        })
    }

    pub(super) fn write(&self, events: &Events) -> Result<()> {
        if !events.alerts.is_empty() {
            let mut recent = lock(&self.recent);
            for alert in &events.alerts {
                let weir_sensor::Alert { gid, sid, priority, ref msg, .. } = *alert;
                let new = || TopAlert { gid, sid, priority, message: msg.clone(), alerts: 0 };
                recent.by_rule.entry((gid, sid)).or_insert_with(new).alerts += 1;
            }
            recent.latest.extend(events.alerts.iter().rev().take(LATEST_ALERTS).rev().cloned());
            let excess = recent.latest.len().saturating_sub(LATEST_ALERTS);
            recent.latest.drain(..excess);
        }
        self.append(&events.eve, &events.fast, BATCH)
    }

    /// Passes on all that has gathered, and then `eve`.
    pub(super) fn flush(&self, eve: &[u8]) -> Result<()> {
        self.append(eve, &[], 1)
    }

    fn append(&self, eve: &[u8], fast: &[u8], least: usize) -> Result<()> {
        let mut pending = lock(&self.pending);
        let mut written = Ok(());
        for ((lines, more), logs) in pending.iter_mut().zip([eve, fast]).zip([&self.eve[..], self.fast.as_slice()]) {
            lines.extend_from_slice(more);
            if lines.len() >= least {
                written = logs.iter().map(|log| log.write(lines)).fold(written, weir_io::Result::and);
                lines.clear();
            }
        }
        Ok(written?)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &EventLog> {
        self.eve.iter().chain(&self.fast)
    }

    /// The rules with the most alerts, most first.
    pub(super) fn top_alerts(&self) -> Vec<TopAlert> {
        let recent = lock(&self.recent);
        let mut rules: Vec<_> = recent.by_rule.values().collect();
        rules.sort_unstable_by_key(|rule| (std::cmp::Reverse(rule.alerts), rule.priority, rule.sid));
        rules.into_iter().take(TOP_ALERTS).cloned().collect()
    }

    pub(super) fn take_latest(&self) -> Vec<Alert> {
        let brief = |alert: weir_sensor::Alert| Alert {
            time: alert.timestamp(),
            sid: alert.sid.into(),
            message: alert.msg,
            source: alert.source.to_string(),
            destination: alert.destination.to_string(),
        };
        lock(&self.recent).latest.drain(..).map(brief).collect()
    }
}
