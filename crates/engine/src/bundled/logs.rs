//! Where the events of all bundled sensors go.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, TryLockError};

use weir_io::{Delivery, EventLog, LogTarget, WhenFull};
use weir_sensor::{Events, RecordType};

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
    /// The logs that get the same lines: the main EVE targets, `fast.log`, and then each further output.
    groups: Vec<Vec<EventLog>>,
    /// For each group, whether it has `stats` records.
    has_stats: Vec<bool>,
    /// `stats.log`.
    table: Option<EventLog>,
    recent: Mutex<Recent>,
    /// Lines for each group, gathered so that their threads are woken seldom.
    pending: Mutex<Vec<Vec<u8>>>,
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
        let open_with = |target: &LogTarget, delivery| {
            EventLog::open_with(target, when_full.clone(), delivery).inspect(|log| log.limit_queue(limit))
        };
        let open = |target: LogTarget| open_with(&target, Delivery::default());
        let eve: Vec<_> = config.eve_logs().into_iter().map(open).collect::<Result<_, _>>()?;
        let (mut groups, mut has_stats) = (
            vec![eve, Vec::from_iter(config.fast_log().map(open).transpose()?)],
            vec![config.eve.types.contains(&RecordType::Stats), false],
        );
        for output in &config.eve.outputs {
            groups.push(vec![open_with(&output.target, output.delivery.clone())?]);
            has_stats.push(output.records.has("stats"));
        }
        if groups.iter().all(Vec::is_empty) && (config.has_bundled() || config.logging_triage().is_some()) {
            tracing::warn!("alerts are counted but not logged; give -l DIR or eve.targets");
        }
        let (table, pending) =
            (config.log.stats.clone().map(open).transpose()?, Mutex::new(vec![Vec::new(); groups.len()]));
        Ok(Self { groups, has_stats, table, recent: Mutex::default(), pending })
    }

    pub(crate) fn write(&self, events: &Events) -> Result<()> {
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
        for ((lines, logs), more) in
            pending.iter_mut().zip(&self.groups).zip([&events.eve, &events.fast].into_iter().chain(&events.outputs))
        {
            lines.extend_from_slice(more);
            if lines.len() >= BATCH {
                written = logs.iter().map(|log| log.write(lines)).fold(written, weir_io::Result::and);
                lines.clear();
            }
        }
        Ok(written?)
    }

    /// Passes on the lines that have gathered, and then `stats`, without waiting.
    pub(super) fn flush(&self, stats: Option<&serde_json::Value>) {
        let pending = match self.pending.try_lock() {
            Ok(pending) => Some(pending),
            Err(TryLockError::Poisoned(pending)) => Some(pending.into_inner()),
            // A worker has the lock, and may be waiting for a stalled reader.
            Err(TryLockError::WouldBlock) => None,
        };
        if let Some(mut pending) = pending {
            for (lines, logs) in pending.iter_mut().zip(&self.groups) {
                for log in logs {
                    log.write_now(lines);
                }
                lines.clear();
            }
        }
        let Some(stats) = stats else { return };
        let record = weir_sensor::stats_record(weir_io::now(), stats).expect("the counters are plain data");
        for log in self.groups.iter().zip(&self.has_stats).filter(|group| *group.1).flat_map(|group| group.0) {
            log.write_now(&record);
        }
        if let Some(log) = &self.table {
            let now = weir_eve::Timestamp(weir_io::now()).to_string();
            log.write_now(
                crate::counters::table(
                    stats,
                    &format!("{}/{}/{} -- {}", &now[5..7], &now[8..10], &now[..4], &now[11..19]),
                )
                .as_bytes(),
            );
        }
    }

    pub(super) fn wants_stats(&self) -> bool {
        self.table.is_some() || self.has_stats.contains(&true)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &EventLog> {
        self.groups.iter().flatten().chain(&self.table)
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
