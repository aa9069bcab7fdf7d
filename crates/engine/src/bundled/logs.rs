//! Where the events of all bundled sensors go.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, TryLockError};

use weir_io::{EventLog, LogTarget, WhenFull};
use weir_sensor::Events;

use crate::config::Config;
use crate::error::Result;
use crate::summary::{Alert, LATEST_ALERTS, TopAlert};
use crate::threads::lock;

/// How many rules the summary names.
const TOP_ALERTS: usize = 20;

/// Lines are passed on once there is this much of them, or at the next tick.
const BATCH: usize = 256 << 10;

/// The fraction of `flow.memory` that may wait for each log. As much again may be on its way out.
const QUEUE_SHARE: u64 = 32;
const MIN_QUEUE: usize = 4 * BATCH;

pub(crate) struct Logs {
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
        let limit = ((config.flow.memory.0 / QUEUE_SHARE) as usize).max(MIN_QUEUE);
        let open = |target: LogTarget| EventLog::open(&target, when_full.clone()).inspect(|log| log.limit_queue(limit));
        let eve: Vec<_> = config.eve_logs().into_iter().map(open).collect::<Result<_, _>>()?;
        if eve.is_empty() {
            tracing::warn!("alerts are counted but not logged; give -l DIR or eve.targets");
        }
        Ok(Self {
            eve,
            fast: config.fast_log().map(open).transpose()?,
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
        let mut pending = lock(&self.pending);
        let mut written = Ok(());
        for ((lines, logs), more) in pending.iter_mut().zip(self.by_format()).zip([&events.eve, &events.fast]) {
            lines.extend_from_slice(more);
            if lines.len() >= BATCH {
                written = logs.iter().map(|log| log.write(lines)).fold(written, weir_io::Result::and);
                lines.clear();
            }
        }
        Ok(written?)
    }

    /// Passes on the lines that have gathered, and then `eve`, without waiting.
    pub(super) fn flush(&self, eve: &[u8]) {
        let pending = match self.pending.try_lock() {
            Ok(pending) => Some(pending),
            Err(TryLockError::Poisoned(pending)) => Some(pending.into_inner()),
            // A worker has the lock, and may be waiting for a stalled reader.
            Err(TryLockError::WouldBlock) => None,
        };
        if let Some(mut pending) = pending {
            for (lines, logs) in pending.iter_mut().zip(self.by_format()) {
                for log in logs {
                    log.write_now(lines);
                }
                lines.clear();
            }
        }
        for log in &self.eve {
            log.write_now(eve);
        }
    }

    /// The logs, in the order of `pending`.
    fn by_format(&self) -> [&[EventLog]; 2] {
        [&self.eve, self.fast.as_slice()]
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &EventLog> {
        self.eve.iter().chain(&self.fast)
    }

    /// The rules with the most alerts, most first.
    pub(super) fn top_alerts(&self) -> Vec<TopAlert> {
        let recent = lock(&self.recent);
        let mut rules: Vec<_> = recent.by_rule.values().collect();
        rules.sort_unstable_by_key(|rule| (std::cmp::Reverse(rule.alerts), rule.priority, rule.sid));
        rules.into_iter().take(TOP_ALERTS).cloned().collect()
    }

    pub(crate) fn take_latest_alerts(&self) -> Vec<Alert> {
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
