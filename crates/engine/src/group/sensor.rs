//! One running sensor: its output, its health, and its way out of the group.

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, Instant};

use weir_splitter::{MemberState, Pressure, SensorCounters};

use super::load::{Load, Sample};
use super::stall::StallWatch;
use crate::config::{HealthConfig, Member, Target};
use crate::output::{Delivered, Output, Veth};
use crate::summary::{Counts, Fault, Reasons, SensorState, SensorSummary, tally};

/// By then every capture thread has heard that a sensor is draining, and has counted its flows since.
const COUNTS_SETTLE: Duration = Duration::from_millis(500);

/// Names a sensor across reloads. It displays as `GROUP/NAME`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SensorId {
    /// Its group's name.
    pub group: String,
    /// Its name in that group.
    pub name: String,
}

impl fmt::Display for SensorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.group, self.name)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Membership {
    Listed,
    /// It has left the config or DNS, and keeps the flows that it has.
    Leaving(Instant),
    /// Its output is closed.
    Closed,
}

pub(crate) struct RunningSensor {
    pub(crate) id: SensorId,
    pub(crate) member: Member,
    pub(crate) membership: Membership,
    pub(crate) output: Output,
    /// Outputs that a reload replaced, until they have emptied.
    replaced: Vec<Output>,
    /// What the replaced outputs that have emptied delivered, and their sinks' own counters.
    earlier: Counts,
    earlier_events: Reasons,
    pub(crate) veth: Option<Veth>,
    pub(crate) faults: BTreeSet<Fault>,
    /// Whether an operator has drained it, which outlasts reloads.
    pub(crate) drained: bool,
    pub(crate) load: Load,
    stall_watch: StallWatch,
    /// Whether the control plane finds it stalled. The fault holds while that or `stall_watch` does.
    is_reported_stalled: bool,
    /// When a sensor that was down for its drops gets another chance.
    retry_at: Option<Instant>,
    pub(crate) pid: Option<u32>,
    pub(crate) starts: u64,
    /// Flows that the splitter gave to earlier sensors with the same index.
    flows_before: u64,
    /// The state that was last logged, and whether it was shedding.
    logged: (SensorState, bool),
}

impl RunningSensor {
    pub(crate) fn new(id: SensorId, member: Member, output: Output, flows_before: u64, live: bool) -> Self {
        let mut sensor = Self {
            faults: member.process.iter().map(|_| Fault::Process).collect(),
            id,
            member,
            membership: Membership::Listed,
            output,
            replaced: Vec::new(),
            earlier: Counts::default(),
            earlier_events: Reasons::new(),
            veth: None,
            drained: false,
            load: Load::default(),
            stall_watch: StallWatch::default(),
            is_reported_stalled: false,
            retry_at: None,
            pid: None,
            starts: 0,
            flows_before,
            logged: Default::default(),
        };
        sensor.check_output(live);
        // A process that has yet to start is not logged as down.
        if sensor.member.process.is_some() {
            sensor.logged.0 = sensor.state();
        }
        sensor
    }

    pub(crate) fn replace_output(&mut self, output: Output) {
        self.output.close();
        self.replaced.push(std::mem::replace(&mut self.output, output));
    }

    pub(crate) fn relist(&mut self, member: Member) {
        // A process that was told to end, or whose command has changed, is replaced.
        if (self.membership == Membership::Closed && self.is_done()) || self.member.process != member.process {
            self.set_fault(Fault::Process, member.process.is_some());
        }
        self.member = member;
        self.membership = Membership::Listed;
    }

    pub(crate) fn close(&mut self) {
        self.membership = Membership::Closed;
        self.output.close();
    }

    /// Whether every packet that it will ever get has been delivered.
    pub(crate) fn is_done(&self) -> bool {
        self.output.is_done() && self.replaced.iter().all(Output::is_done)
    }

    pub(crate) fn state(&self) -> SensorState {
        if !self.faults.is_empty() {
            SensorState::Down
        } else if self.drained || self.member.drain || matches!(self.membership, Membership::Leaving(_)) {
            SensorState::Draining
        } else {
            SensorState::Up
        }
    }

    /// What the splitters are told.
    ///
    /// If `all_down`, a sensor that may yet take packets gets them: a probe can be wrong, and a link can have just
    /// come back.
    pub(crate) fn route(&self, all_down: bool) -> weir_splitter::Member {
        let is_dead = self.faults.contains(&Fault::Process) || self.faults.contains(&Fault::Sink);
        let state = match self.state() {
            _ if self.membership == Membership::Closed => MemberState::Down,
            SensorState::Down if all_down && !is_dead => MemberState::Up,
            SensorState::Up => MemberState::Up,
            SensorState::Draining => MemberState::Draining,
            SensorState::Down => MemberState::Down,
        };
        weir_splitter::Member { name: self.member.name.clone(), weight: self.member.weight, state }
    }

    /// Returns whether that is a change.
    pub(crate) fn set_fault(&mut self, fault: Fault, mut present: bool) -> bool {
        if fault == Fault::Stalled {
            self.is_reported_stalled = present;
            present |= self.stall_watch.is_stalled();
        }
        if present { self.faults.insert(fault) } else { self.faults.remove(&fault) }
    }

    /// A file waits for a sensor without a link, where live traffic goes to the others.
    fn check_output(&mut self, live: bool) {
        let Delivered { link_down, is_failing, .. } = self.output.delivered();
        self.set_fault(Fault::Link, live && link_down);
        self.set_fault(Fault::Sink, is_failing);
    }

    /// `has_fallback` says that some other sensor is well enough to take this one's traffic.
    pub(crate) fn tick(&mut self, health: &HealthConfig, live: bool, has_fallback: bool, now: Instant) -> Pressure {
        for output in self.replaced.extract_if(.., |output| output.is_done()) {
            let delivered = output.delivered();
            self.earlier.add(&counts_of(&delivered));
            tally(&mut self.earlier_events, delivered.counters);
        }
        self.check_output(live);
        let counts = self.counts();
        let (bytes, limit) = self.output.fill();
        // A bundled sensor pauses on purpose, to keep to its CPU budget.
        if live && self.member.target != Target::Sensor {
            self.stall_watch.tick(&self.output.delivered(), bytes > 0, now);
            self.set_fault(Fault::Stalled, self.is_reported_stalled);
        }
        let overflowed = ["queue_full", "sink_full"].iter().filter_map(|reason| counts.dropped.get(*reason)).sum();
        let sample = Sample { sent: counts.packets_out, overflowed, fill: bytes as f64 / limit.max(1) as f64 };
        let pressure = self.load.tick(sample, health.max_loss, now);

        if self.retry_at.take_if(|at| now >= *at || !has_fallback).is_some() {
            self.load.end_episode();
        } else if live && has_fallback && self.load.heavy_for().is_some_and(|time| time >= health.max_loss_for) {
            self.retry_at.get_or_insert(now + health.retry);
        }
        self.set_fault(Fault::Drops, self.retry_at.is_some());
        pressure
    }

    /// Closes a leaving sensor once it has no flows left, or no use for them.
    pub(crate) fn retire_if_due(&mut self, live_flows: u64, health: &HealthConfig, now: Instant) {
        let Membership::Leaving(since) = self.membership else { return };
        let waited = now - since;
        if (live_flows == 0 && waited >= COUNTS_SETTLE) || waited >= health.drain_timeout || !self.faults.is_empty() {
            tracing::info!("sensor {} is removed", self.id);
            self.close();
        }
    }

    /// Logs what has changed since the last call.
    pub(crate) fn log_changes(&mut self, shedding: bool) {
        let (id, state) = (&self.id, self.state());
        let (was, was_shedding) = std::mem::replace(&mut self.logged, (state, shedding));
        match state {
            _ if state == was || self.membership == Membership::Closed => {}
            SensorState::Up => tracing::info!("sensor {id} is up"),
            SensorState::Draining => tracing::info!("sensor {id} is draining: it gets no new flows"),
            SensorState::Down => {
                let faults: Vec<_> = self.faults.iter().map(Fault::to_string).collect();
                tracing::warn!("sensor {id} is down: {}", faults.join(", "));
            }
        }
        match (was_shedding, shedding) {
            (false, true) => {
                tracing::warn!("sensor {id} cannot keep up: shedding the tails of large flows, then flows")
            }
            (true, false) => tracing::info!("sensor {id} has caught up: shedding has stopped"),
            _ => {}
        }
    }

    /// What its outputs have delivered and dropped.
    pub(crate) fn counts(&self) -> Counts {
        let mut counts = self.earlier.clone();
        for output in self.replaced.iter().chain([&self.output]) {
            counts.add(&counts_of(&output.delivered()));
        }
        counts
    }

    /// Adds the own counters of all its sinks to `events`.
    pub(crate) fn tally_sink_counters(&self, events: &mut Reasons) {
        tally(events, self.earlier_events.iter().map(|(name, &count)| (name.as_str(), count)));
        for output in self.replaced.iter().chain([&self.output]) {
            tally(events, output.delivered().counters);
        }
    }

    pub(crate) fn summary(&self, counts: &Counts, splitter: SensorCounters) -> SensorSummary {
        let (queue_bytes, queue_limit) = self.output.fill();
        SensorSummary {
            packets: counts.packets_out,
            bytes: counts.bytes_out,
            group: self.id.group.clone(),
            name: self.id.name.clone(),
            sink: self.member.target.to_string(),
            weight: self.member.weight,
            state: self.state(),
            faults: self.faults.iter().copied().collect(),
            flows: splitter.flows.saturating_sub(self.flows_before),
            live_flows: splitter.live_flows,
            dropped: counts.total_dropped(),
            reported_drops: self.load.reported_drops,
            queue_bytes: queue_bytes as u64,
            queue_limit: queue_limit as u64,
            shedding: splitter.shedding > 0.0,
            pid: self.pid,
            restarts: self.starts.saturating_sub(1),
        }
    }
}

fn counts_of(delivered: &Delivered) -> Counts {
    let Delivered { sink, queue_full, unsent, .. } = delivered;
    let mut counts = Counts { packets_out: sink.packets, bytes_out: sink.bytes, ..Counts::default() };
    tally(&mut counts.dropped, sink.dropped.iter().chain([("queue_full", *queue_full), ("sink_error", *unsent)]));
    counts
}
