//! Reading a run without disturbing it.

use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use weir_io::net::Interface;
use weir_sensor::Recorder;
use weir_splitter::{Audit, TriageCounters};

use super::Engine;
use crate::capture::Command;
use crate::config::Target;
use crate::group::RunningGroup;
use crate::summary::{Alert, CaptureSummary, SensorSummary, Summary};
use crate::survey::Survey;
use crate::triage_summary::TriageSummary;

/// A live capture thread reports at least four times a second, so one that is silent this long has hung.
const STUCK_AFTER: Duration = Duration::from_secs(10);

impl Engine {
    /// The counters so far. They add up at any instant.
    pub fn summary(&self) -> Summary {
        let delivered: Vec<_> = self.groups.iter().map(RunningGroup::delivered).collect();
        let reports = self.captures.reports();
        let mut summary =
            Summary { counts: self.removed.clone(), rules: self.plan.rules().counts(), ..Summary::default() };
        for (group, delivered) in self.groups.iter().zip(delivered) {
            let (part, sensors) = group.summary(&delivered, &reports.group(group.id));
            summary.counts.add(&part.counts);
            summary.groups.push(part);
            summary.sensors.extend(sensors);
        }
        summary.capture = reports.capture();
        if self.config().groups.is_empty() {
            count_lone_sensor(&mut summary);
        }
        if let Some(bundled) = &self.bundled {
            bundled.summarise(&mut summary);
        }
        summary.load_seconds = self.plan.rules().load_time.as_secs_f64();
        summary.peak_memory_bytes = getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.max_rss() as u64 * 1024);
        if let Some((at, cpu)) = self.started {
            summary.seconds = at.elapsed().as_secs_f64();
            summary.cpu_seconds = weir_io::process::cpu_time().saturating_sub(cpu).as_secs_f64();
        }
        summary
    }

    /// What triage has done, if any group has it or has had it.
    pub fn triage(&self) -> Option<TriageSummary> {
        let (reports, mut counters) = (self.captures.reports(), TriageCounters::default());
        for group in &self.groups {
            counters.merge(&reports.group(group.id).triage);
        }
        let misses = self.groups.iter().flat_map(|group| group.audit.misses());
        (self.config().has_triage() || counters != TriageCounters::default())
            .then(|| TriageSummary::new(&counters, misses))
    }

    /// The audit of a group's triage. Give it the alerts of the group's sensors.
    pub fn audit(&self, group: &str) -> Option<Audit> {
        self.groups.iter().find(|running| running.config.name == group).map(|running| running.audit.clone())
    }

    /// What keeps the packets of recent flows, if the run has evidence, or has triage and logs on a live link.
    pub fn recorder(&self) -> Option<Arc<Recorder>> {
        self.bundled.as_ref()?.config.records.storage.recorder.clone()
    }

    /// For files: the bytes read so far, and their total, which is zero if it is not known.
    pub fn progress(&self) -> Option<(u64, u64)> {
        self.progress.as_ref().map(|progress| (progress.done(), progress.total().unwrap_or(0)))
    }

    /// The latest alerts, oldest first.
    pub fn latest_alerts(&self) -> Vec<Alert> {
        self.alerts.iter().cloned().collect()
    }

    /// Whether a capture thread has hung. With files it may rightly wait for a sensor.
    pub fn is_stuck(&self) -> bool {
        self.config().is_live() && self.captures.silence() > STUCK_AFTER
    }

    /// What keeps traffic from being inspected, one sentence each. A dead sensor among live ones does not.
    pub fn problems(&self) -> Vec<String> {
        let is_down = |name: &&String| !Interface::open(name).is_ok_and(|interface| interface.is_up());
        let links = self.config().captured_interfaces().filter(is_down).map(|name| format!("{name} has no link"));
        let is_blind = |group: &&RunningGroup| group.is_listed() && group.is_all_down();
        let blind = self
            .groups
            .iter()
            .filter(is_blind)
            .map(|group| format!("group {} has no working sensor", group.config.name));
        links.chain(blind).chain(self.is_stuck().then(|| "a capture thread has hung".to_owned())).collect()
    }

    /// Asks the capture threads for their largest flows.
    pub fn survey(&self) -> Survey {
        let (sender, answers) = channel();
        self.captures.send(&Command::LargestFlows(sender));
        let names =
            self.groups.iter().flat_map(|group| group.names().map(|(index, id)| ((group.id, index), id.to_string())));
        Survey { answers, names: names.collect() }
    }
}

/// Fills in the accounts of a bundled sensor that reads its files itself, and so belongs to no group.
fn count_lone_sensor(summary: &mut Summary) {
    let CaptureSummary { packets, bytes, filtered, .. } = summary.capture;
    summary.counts.packets_in = packets + filtered;
    summary.counts.packets_out = packets;
    summary.counts.bytes_in = bytes;
    summary.counts.bytes_out = bytes;
    summary.counts.filtered.insert("bpf".into(), filtered);
    let name = "sensor-0".into();
    let sink = Target::Sensor.to_string();
    summary.sensors.push(SensorSummary { packets, bytes, name, sink, weight: 1, ..SensorSummary::default() });
}
