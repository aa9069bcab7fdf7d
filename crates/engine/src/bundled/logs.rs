//! Where the events of all bundled sensors go.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use weir_io::{EventLog, LogTarget, WhenFull};
use weir_sensor::Events;

use crate::{Alert, Config, Error, LATEST_ALERTS, Result, TopAlert, lock};

/// How many rules the summary names.
const TOP_ALERTS: usize = 20;

pub(super) struct Logs {
    eve: Vec<EventLog>,
    fast: Option<EventLog>,
    recent: Mutex<Recent>,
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
        Ok(Self { eve, fast: in_dir("fast.log").map(open).transpose()?, recent: Mutex::default() })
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
            drop(recent);
            self.fast.iter().try_for_each(|log| log.write(&events.fast))?;
        }
        self.write_eve(&events.eve)
    }

    pub(super) fn write_eve(&self, lines: &[u8]) -> Result<()> {
        Ok(self.eve.iter().filter(|_| !lines.is_empty()).try_for_each(|log| log.write(lines))?)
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
