//! One running group: its sensors, and what the capture threads have been routed about them.
//!
//! A change comes in two steps. [`RunningGroup::prepare`] opens what is new and may fail, having changed nothing;
//! [`RunningGroup::commit`] cannot fail.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Instant;

use weir_splitter::{Audit, MemberState, Pressure, SensorCounters};

use super::sensor::{Membership, RunningSensor, SensorId};
use crate::capture::{Captures, Command, GroupCounters, GroupId, Reports, Routes, Setup};
use crate::config::{Group, Member, Target};
use crate::error::{Error, Result};
use crate::mode::Mode;
use crate::output::{OpenSink, Output, SinkOpener, Veth, is_reusable};
use crate::summary::{Counts, GroupSummary, Reasons, SensorState, SensorSummary, tally};
use crate::threads::Threads;

pub(crate) struct RunningGroup {
    pub(crate) id: GroupId,
    pub(crate) config: Group,
    /// Once the group has left the config, the number of the command that closed it.
    closed_by: Option<u64>,
    pub(crate) discovered: BTreeSet<SocketAddr>,
    pub(crate) audit: Audit,
    /// By their index in the splitter, which a sensor keeps for life.
    sensors: Vec<Option<RunningSensor>>,
    /// What sensors that are gone delivered and dropped, and their sinks' own counters.
    removed: Counts,
    removed_events: Reasons,
    live: bool,
    mode: Mode,
    /// The members as the capture threads last heard of them.
    routed: Vec<weir_splitter::Member>,
    /// The splitter's counters for each index, as of the last tick.
    latest: Vec<SensorCounters>,
}

/// A member to be, with whatever had to be opened for it.
pub(crate) struct Prepared {
    member: Member,
    sink: Option<OpenSink>,
    veth: Option<Veth>,
}

impl Prepared {
    pub(crate) fn name(&self) -> &str {
        &self.member.name
    }
}

impl RunningGroup {
    pub(crate) fn new(id: GroupId, config: Group, live: bool, mode: Mode) -> Self {
        Self {
            id,
            config,
            closed_by: None,
            discovered: BTreeSet::new(),
            audit: Audit::default(),
            sensors: Vec::new(),
            removed: Counts::default(),
            removed_events: Reasons::new(),
            live,
            mode,
            routed: Vec::new(),
            latest: Vec::new(),
        }
    }

    pub(crate) fn sensors(&self) -> impl Iterator<Item = &RunningSensor> {
        self.sensors.iter().flatten()
    }

    pub(crate) fn sensors_mut(&mut self) -> impl Iterator<Item = &mut RunningSensor> {
        self.sensors.iter_mut().flatten()
    }

    /// The sensors, each with its index.
    pub(crate) fn names(&self) -> impl Iterator<Item = (usize, &SensorId)> {
        self.sensors.iter().enumerate().filter_map(|(index, sensor)| Some((index, &sensor.as_ref()?.id)))
    }

    /// Opens what `member` needs and its present self, if any, does not have.
    pub(crate) fn prepare(&self, member: Member, opener: &SinkOpener<'_>) -> Result<Prepared> {
        let old = self.sensors().find(|sensor| sensor.id.name == member.name);
        if old.is_some_and(|old| old.membership != Membership::Closed && is_reusable(&old.member, &member)) {
            return Ok(Prepared { member, sink: None, veth: None });
        }
        let in_use = |old: &RunningSensor| match (&old.member.target, &member.target) {
            (old @ Target::Veth { .. }, new @ Target::Veth { .. }) => old != new,
            (target, new) => target == new && target.is_exclusive() && !old.is_done(),
        };
        if let Some(RunningSensor { id, member, .. }) = old.filter(|old| in_use(old)) {
            return Err(Error::Refused(format!("sensor {id}: {} cannot be changed while it is open", member.target)));
        }
        let has_veth = old.is_some_and(|old| old.veth.is_some());
        let veth = if has_veth { None } else { Veth::of(&member.target)? };
        Ok(Prepared { sink: Some(opener.open(&member)?), member, veth })
    }

    /// Makes `members` the group's sensors. The others drain and then close. Send the routes next.
    pub(crate) fn commit(&mut self, members: Vec<Prepared>, threads: &mut Threads) {
        for sensor in self.sensors_mut().filter(|sensor| sensor.membership == Membership::Listed) {
            if members.iter().all(|new| new.member.name != sensor.id.name) {
                sensor.membership = Membership::Leaving(Instant::now());
            }
        }
        for Prepared { member, sink, veth } in members {
            let id = SensorId { group: self.config.name.clone(), name: member.name.clone() };
            let output = sink.map(|sink| Output::start(id.to_string(), sink, self.live, self.mode, threads));
            let sensor =
                match self.sensors.iter().position(|sensor| sensor.as_ref().is_some_and(|sensor| sensor.id == id)) {
                    Some(index) => {
                        let sensor = self.sensors[index].as_mut().expect("it was just found");
                        sensor.relist(member);
                        if let Some(output) = output {
                            sensor.replace_output(output);
                        }
                        sensor
                    }
                    None => self.add_sensor(id, member, output.expect("a new member has a new sink")),
                };
            sensor.output.configure(&sensor.member.sink);
            sensor.veth = veth.or(sensor.veth.take().filter(|_| matches!(sensor.member.target, Target::Veth { .. })));
        }
    }

    fn add_sensor(&mut self, id: SensorId, member: Member, output: Output) -> &mut RunningSensor {
        let index = self.sensors.iter().position(Option::is_none).unwrap_or(self.sensors.len());
        self.sensors.resize_with(self.sensors.len().max(index + 1), || None);
        let flows_before = self.latest.get(index).map_or(0, |counters| counters.flows);
        self.sensors[index].insert(RunningSensor::new(id, member, output, flows_before, self.live))
    }

    fn members(&self) -> Vec<weir_splitter::Member> {
        let vacant = weir_splitter::Member { state: MemberState::Down, ..weir_splitter::Member::new("") };
        let all_down = self.is_all_down();
        self.sensors
            .iter()
            .map(|sensor| sensor.as_ref().map_or_else(|| vacant.clone(), |sensor| sensor.route(all_down)))
            .collect()
    }

    pub(crate) fn is_all_down(&self) -> bool {
        self.sensors().all(|sensor| sensor.membership == Membership::Closed || sensor.state() == SensorState::Down)
    }

    fn routes(&mut self) -> Routes {
        self.routed = self.members();
        let outputs = self.sensors.iter().map(|sensor| sensor.as_ref()?.output.sender()).collect();
        Routes { members: self.routed.clone(), outputs }
    }

    /// Tells the capture threads where to send.
    pub(crate) fn send_routes(&mut self, captures: &Captures) {
        captures.send(&Command::Route(self.id, self.routes()));
    }

    /// Tells the capture threads what to do to the group's packets, and where to send them.
    pub(crate) fn send_stages(&mut self, setup: Setup, captures: &Captures) {
        self.closed_by = None;
        captures.send(&Command::Configure(self.id, Box::new(setup), self.routes()));
    }

    /// Takes the group out of the run. What it holds is still delivered.
    pub(crate) fn close(&mut self, captures: &Captures) {
        self.closed_by = Some(captures.send(&Command::Close(self.id)));
        for sensor in self.sensors_mut() {
            sensor.close();
        }
        self.send_routes(captures);
    }

    /// Whether the group is in the config.
    pub(crate) fn is_listed(&self) -> bool {
        self.closed_by.is_none()
    }

    /// Whether a closed group's counts are final, given these `reports`. Its sensors can finish before the capture
    /// threads have reported the last packets that they gave it.
    pub(crate) fn has_ended(&self, reports: &Reports) -> bool {
        self.sensors().next().is_none() && self.closed_by.is_some_and(|command| reports.include(command))
    }

    /// Logs changes of state, and passes them on to the capture threads.
    pub(crate) fn sync(&mut self, captures: &Captures) {
        for (index, sensor) in self.sensors.iter_mut().enumerate() {
            if let Some(sensor) = sensor {
                sensor.log_changes(self.latest.get(index).is_some_and(|counters| counters.shedding > 0.0));
            }
        }
        if self.members() != self.routed {
            self.send_routes(captures);
        }
    }

    pub(crate) fn tick(&mut self, counters: GroupCounters, captures: &Captures, now: Instant) {
        self.latest = counters.splitter.sensors;
        let is_well = |sensor: &RunningSensor| sensor.state() == SensorState::Up && sensor.load.heavy_for().is_none();
        let has_fallback = self.sensors().any(is_well);
        let mut pressures = vec![Pressure::default(); self.sensors.len()];
        let mut closed_any = false;
        for (index, entry) in self.sensors.iter_mut().enumerate() {
            // A supervised sensor keeps its link until its process has ended.
            if let Some(gone) = entry
                .take_if(|sensor| sensor.membership == Membership::Closed && sensor.is_done() && sensor.pid.is_none())
            {
                self.removed.add(&gone.counts());
                gone.tally_sink_counters(&mut self.removed_events);
            }
            let Some(sensor) = entry.as_mut().filter(|sensor| sensor.membership != Membership::Closed) else {
                continue;
            };
            pressures[index] = sensor.tick(&self.config.health, self.live, has_fallback, now);
            sensor.retire_if_due(self.latest.get(index).map_or(0, |c| c.live_flows), &self.config.health, now);
            closed_any |= sensor.membership == Membership::Closed;
        }
        if closed_any {
            self.send_routes(captures);
        }
        self.sync(captures);
        if self.live {
            captures.send(&Command::Pressure(self.id, pressures));
        }
    }

    /// What each sensor's outputs have done. Read it before the splitters' counters, which must not be older.
    pub(crate) fn delivered(&self) -> Vec<Counts> {
        self.sensors.iter().map(|sensor| sensor.as_ref().map(RunningSensor::counts).unwrap_or_default()).collect()
    }

    pub(crate) fn summary(&self, delivered: &[Counts], counters: &GroupCounters) -> (GroupSummary, Vec<SensorSummary>) {
        let GroupCounters { splitter, unselected_packets, unselected_bytes, capture_filtered, capture_dropped, .. } =
            counters;
        let mut counts = self.removed.clone();
        for part in delivered {
            counts.add(part);
        }
        counts.held = splitter.held + splitter.packets_out.saturating_sub(counts.packets_out + counts.total_dropped());
        counts.packets_in = splitter.packets_in + unselected_packets + capture_filtered + capture_dropped;
        counts.packets_in += counters.bypassed_packets;
        counts.bytes_in = splitter.bytes_in + unselected_bytes + counters.bypassed_bytes;
        tally(
            &mut counts.filtered,
            splitter.filtered.iter().chain([("selector", *unselected_packets), ("bpf", *capture_filtered)]),
        );
        tally(
            &mut counts.filtered,
            [("sensor_bypass", counters.bypassed_packets), ("triage", counters.triage.filtered)],
        );
        tally(&mut counts.dropped, splitter.dropped.iter().chain([("capture", *capture_dropped)]));

        let mut group = GroupSummary {
            name: self.config.name.clone(),
            counts,
            flows: splitter.sensors.iter().map(|sensor| sensor.live_flows).sum(),
            mean_run_before: splitter.runs_before.mean(),
            mean_run_after: splitter.runs_after.mean(),
            events: self.removed_events.clone(),
            ..GroupSummary::default()
        };
        tally(&mut group.flushes, splitter.flushes.iter());
        group.events.extend(splitter.unparsed.iter().map(|(fault, count)| (format!("unparsed_{fault}"), count)));
        let notable = [("header_rule_match", splitter.header_rule_matches), ("shunted_flow", splitter.shunted_flows)];
        let kernel = [("kernel_shunted", counters.kernel_shunted), ("kernel_shunt_full", counters.kernel_table_full)];
        tally(&mut group.events, kernel);
        tally(&mut group.events, splitter.limits.iter().chain(notable));
        for sensor in self.sensors() {
            sensor.tally_sink_counters(&mut group.events);
        }

        let sensor = |(index, sensor): (usize, &Option<RunningSensor>)| {
            Some(sensor.as_ref()?.summary(&delivered[index], splitter.sensors.get(index).copied().unwrap_or_default()))
        };
        (group, self.sensors.iter().enumerate().filter_map(sensor).collect())
    }
}
