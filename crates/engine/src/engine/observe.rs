//! Reading a run without disturbing it.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use weir_io::net::Interface;
use weir_splitter::FlowSummary;

use super::Engine;
use crate::capture::{Command, LARGEST_FLOWS, Report};
use crate::fleet::Fleet;
use crate::lane::{LaneCounters, LaneId};
use crate::{Alert, CaptureSummary, Flow, SensorSummary, Summary, Target};

/// A live capture thread reports twenty times a second, so one that is silent this long has hung.
const STUCK_AFTER: Duration = Duration::from_secs(10);

impl Engine {
    /// The counters so far. They add up at any instant.
    pub fn summary(&self) -> Summary {
        let delivered: Vec<_> = self.fleets.iter().map(Fleet::delivered).collect();
        let reports = self.captures.reports();
        let mut summary = Summary { counts: self.departed.clone(), rules: self.rules.counts(), ..Summary::default() };
        for (fleet, delivered) in self.fleets.iter().zip(delivered) {
            let (group, sensors) = fleet.summary(&delivered, &lane_counters(&reports, fleet.id));
            summary.counts.add(&group.counts);
            summary.groups.push(group);
            summary.sensors.extend(sensors);
        }
        for Report { capture, .. } in &reports {
            summary.capture.packets += capture.packets;
            summary.capture.bytes += capture.bytes;
            summary.capture.dropped += capture.dropped;
            summary.capture.filtered += capture.filtered;
            summary.capture.malformed += capture.malformed;
        }
        if self.config.groups.is_empty() {
            let (CaptureSummary { packets, bytes, filtered, .. }, counts) =
                (summary.capture.clone(), &mut summary.counts);
            (counts.packets_in, counts.packets_out) = (packets + filtered, packets);
            (counts.bytes_in, counts.bytes_out) = (bytes, bytes);
            counts.filtered.insert("bpf".into(), filtered);
            let (name, sink) = ("sensor-0".into(), Target::Sensor.to_string());
            summary.sensors.push(SensorSummary { packets, bytes, name, sink, weight: 1, ..SensorSummary::default() });
        }
        self.bundled.iter().for_each(|bundled| bundled.summarise(&mut summary));
        summary.load_seconds = self.rules.load_time.as_secs_f64();
        summary.peak_memory_bytes = getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.max_rss() as u64 * 1024);
        if let Some((at, cpu)) = self.started {
            summary.seconds = at.elapsed().as_secs_f64();
            summary.cpu_seconds = weir_io::process::cpu_time().saturating_sub(cpu).as_secs_f64();
        }
        summary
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
        self.config.is_live() && self.captures.silence() > STUCK_AFTER
    }

    /// What keeps traffic from being inspected, one sentence each. A dead sensor among live ones does not.
    pub fn problems(&self) -> Vec<String> {
        let is_down = |name: &&String| !Interface::open(name).is_ok_and(|interface| interface.is_up());
        let links = self.config.captured_interfaces().filter(is_down).map(|name| format!("{name} has no link"));
        let is_blind = |fleet: &&Fleet| fleet.listed && fleet.is_all_down();
        let groups =
            self.fleets.iter().filter(is_blind).map(|f| format!("group {} has no working sensor", f.group.name));
        links.chain(groups).chain(self.is_stuck().then(|| "a capture thread has hung".to_owned())).collect()
    }

    /// Asks the capture threads for their largest flows.
    pub fn survey(&self) -> Survey {
        let (sender, answers) = channel();
        self.captures.send(&Command::Survey(sender));
        let names =
            self.fleets.iter().flat_map(|fleet| fleet.names().map(|(slot, id)| ((fleet.id, slot), id.to_string())));
        Survey { answers, names: names.collect() }
    }
}

/// One group's counters, over all capture threads.
pub(super) fn lane_counters(reports: &[Report], lane: LaneId) -> LaneCounters {
    let mut sum = LaneCounters::default();
    reports.iter().flat_map(|report| &report.lanes).filter(|(id, _)| *id == lane).for_each(|(_, part)| sum.merge(part));
    sum
}

/// A question to the capture threads, which answer between two batches.
pub struct Survey {
    answers: Receiver<Vec<(LaneId, FlowSummary)>>,
    names: HashMap<(LaneId, usize), String>,
}

impl Survey {
    /// The largest flows, largest first, from the threads that answer in time.
    pub fn wait(self, patience: Duration) -> Vec<Flow> {
        let deadline = Instant::now() + patience;
        let answer = || self.answers.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        let mut found: Vec<_> = std::iter::from_fn(answer).flatten().collect();
        // A flow that several groups get is listed once, with the first group's sensor.
        found.sort_by_key(|(lane, _)| *lane);
        let mut flows: Vec<Flow> = Vec::new();
        for (lane, FlowSummary { client, server, protocol, bytes, sensor, shunted }) in found {
            let flow = format!("{} {client} > {server}", if protocol == 6 { "TCP" } else { "UDP" });
            if flows.iter().all(|other| other.flow != flow) {
                let sensor = sensor.and_then(|slot| self.names.get(&(lane, slot))).cloned().unwrap_or_default();
                flows.push(Flow { flow, sensor, bytes, shunted });
            }
        }
        flows.sort_by_key(|flow| std::cmp::Reverse(flow.bytes));
        flows.truncate(LARGEST_FLOWS);
        flows
    }
}
