//! One running group: its sensors by slot, and what the capture threads have been told about them.
//!
//! A change comes in two steps. [`Fleet::prepare`] opens what is new and may fail, having changed nothing;
//! [`Fleet::commit`] cannot fail.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Instant;

use weir_splitter::{MemberState, Pressure, SensorCounters};

use crate::capture::{Captures, Command};
use crate::crew::Crew;
use crate::lane::{LaneCounters, LaneId, Routes, Setup};
use crate::outlet::{OpenSink, Outlet};
use crate::sinks::{self, Occasion, Veth};
use crate::slot::{Life, Slot};
use crate::summary::tally;
use crate::{Counts, Error, Group, GroupSummary, Member, Mode, Result, SensorId, SensorState, SensorSummary, Target};

pub(crate) struct Fleet {
    pub(crate) id: LaneId,
    pub(crate) group: Group,
    /// False once the group has left the config, while its sensors are closing.
    pub(crate) listed: bool,
    pub(crate) discovered: BTreeSet<SocketAddr>,
    slots: Vec<Option<Slot>>,
    /// What sensors that are gone delivered and dropped.
    departed: Counts,
    live: bool,
    mode: Mode,
    told: Vec<weir_splitter::Member>,
    /// The splitter's counters by slot, as of the last tick.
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

impl Fleet {
    pub(crate) fn new(id: LaneId, group: Group, live: bool, mode: Mode) -> Self {
        let (discovered, slots, departed, told, latest) = Default::default();
        Self { id, group, listed: true, discovered, slots, departed, live, mode, told, latest }
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().flatten()
    }

    pub(crate) fn slots_mut(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.slots.iter_mut().flatten()
    }

    /// The sensors, each with the number of its slot.
    pub(crate) fn names(&self) -> impl Iterator<Item = (usize, &SensorId)> {
        self.slots.iter().enumerate().filter_map(|(index, slot)| Some((index, &slot.as_ref()?.id)))
    }

    /// Opens what `member` needs and its present self, if any, does not have.
    pub(crate) fn prepare(&self, member: Member, occasion: &Occasion) -> Result<Prepared> {
        let old = self.slots().find(|slot| slot.id.name == member.name);
        if old.is_some_and(|old| old.life != Life::Closed && sinks::is_reusable(&old.member, &member)) {
            return Ok(Prepared { member, sink: None, veth: None });
        }
        let in_use = |old: &Slot| match (&old.member.target, &member.target) {
            (old @ Target::Veth { .. }, new @ Target::Veth { .. }) => old != new,
            (target, new) => target == new && target.is_exclusive() && !old.is_done(),
        };
        if let Some(Slot { id, member, .. }) = old.filter(|old| in_use(old)) {
            return Err(Error::Refused(format!("sensor {id}: {} cannot be changed while it is open", member.target)));
        }
        let has_veth = old.is_some_and(|old| old.veth.is_some());
        let veth = if has_veth { None } else { Veth::of(&member.target)? };
        Ok(Prepared { sink: Some(sinks::open(&member, occasion)?), member, veth })
    }

    /// Makes `members` the group's sensors. The others drain and then close. Follow it with [`Self::tell`].
    pub(crate) fn commit(&mut self, members: Vec<Prepared>, crew: &mut Crew) {
        let listed = self.listed;
        for slot in self.slots_mut().filter(|slot| members.iter().all(|new| new.member.name != slot.id.name)) {
            match slot.life {
                _ if !listed => slot.close(),
                Life::Listed => slot.life = Life::Leaving(Instant::now()),
                Life::Leaving(_) | Life::Closed => {}
            }
        }
        for Prepared { member, sink, veth } in members {
            let id = SensorId { group: self.group.name.clone(), name: member.name.clone() };
            let outlet = sink.map(|sink| Outlet::start(id.to_string(), sink, self.live, self.mode, crew));
            let slot = match self.slots.iter().position(|slot| slot.as_ref().is_some_and(|slot| slot.id == id)) {
                Some(index) => {
                    let slot = self.slots[index].as_mut().expect("it was just found");
                    slot.relist(member);
                    outlet.into_iter().for_each(|outlet| slot.replace_outlet(outlet));
                    slot
                }
                None => self.occupy(id, member, outlet.expect("a new member has a new sink")),
            };
            slot.outlet.tune(&slot.member.sink);
            slot.veth = veth.or(slot.veth.take().filter(|_| matches!(slot.member.target, Target::Veth { .. })));
        }
    }

    fn occupy(&mut self, id: SensorId, member: Member, outlet: Outlet) -> &mut Slot {
        let index = self.slots.iter().position(Option::is_none).unwrap_or(self.slots.len());
        self.slots.resize_with(self.slots.len().max(index + 1), || None);
        let flows_before = self.latest.get(index).map_or(0, |counters| counters.flows);
        self.slots[index].insert(Slot::new(id, member, outlet, flows_before, self.live))
    }

    fn members(&self) -> Vec<weir_splitter::Member> {
        let vacant = weir_splitter::Member { state: MemberState::Down, ..weir_splitter::Member::new("") };
        let all_down = self.is_all_down();
        self.slots
            .iter()
            .map(|slot| slot.as_ref().map_or_else(|| vacant.clone(), |slot| slot.route(all_down)))
            .collect()
    }

    pub(crate) fn is_all_down(&self) -> bool {
        self.slots().all(|slot| slot.life == Life::Closed || slot.state() == SensorState::Down)
    }

    /// Tells the capture threads where to send, and with a `setup` also what to do.
    pub(crate) fn tell(&mut self, setup: Option<Setup>, captures: &Captures) {
        self.told = self.members();
        let inlets = self.slots.iter().map(|slot| slot.as_ref()?.outlet.inlet()).collect();
        captures.send(&Command::Plan(self.id, setup.map(Box::new), Routes { members: self.told.clone(), inlets }));
    }

    /// Logs changes of state, and passes them on to the capture threads.
    pub(crate) fn sync(&mut self, captures: &Captures) {
        for (index, slot) in self.slots.iter_mut().enumerate() {
            let shedding = self.latest.get(index).is_some_and(|counters| counters.shedding > 0.0);
            slot.iter_mut().for_each(|slot| slot.announce(shedding));
        }
        if self.members() != self.told {
            self.tell(None, captures);
        }
    }

    pub(crate) fn tick(&mut self, counters: LaneCounters, captures: &Captures, now: Instant) {
        self.latest = counters.splitter.sensors;
        let is_well = |slot: &Slot| slot.state() == SensorState::Up && slot.load.heavy_for().is_none();
        let has_relief = self.slots().any(is_well);
        let mut pressures = vec![Pressure::default(); self.slots.len()];
        let mut closed_any = false;
        for (index, place) in self.slots.iter_mut().enumerate() {
            // A supervised sensor keeps its link until its process has ended.
            if let Some(gone) = place.take_if(|slot| slot.life == Life::Closed && slot.is_done() && slot.pid.is_none())
            {
                self.departed.add(&gone.counts());
            }
            let Some(slot) = place.as_mut().filter(|slot| slot.life != Life::Closed) else { continue };
            pressures[index] = slot.tick(&self.group.health, self.live, has_relief, now);
            slot.retire_if_due(self.latest.get(index).map_or(0, |c| c.live_flows), &self.group.health, now);
            closed_any |= slot.life == Life::Closed;
        }
        if closed_any {
            self.tell(None, captures);
        }
        self.sync(captures);
        if self.live {
            captures.send(&Command::Pressure(self.id, pressures));
        }
    }

    /// What each slot's outlets have done. Read it before the splitters' counters, which must not be older.
    pub(crate) fn delivered(&self) -> Vec<Counts> {
        self.slots.iter().map(|slot| slot.as_ref().map(Slot::counts).unwrap_or_default()).collect()
    }

    pub(crate) fn summary(&self, delivered: &[Counts], lane: &LaneCounters) -> (GroupSummary, Vec<SensorSummary>) {
        let LaneCounters { splitter, unselected, capture_filtered, capture_dropped } = lane;
        let mut counts = self.departed.clone();
        delivered.iter().for_each(|slot| counts.add(slot));
        counts.held = splitter.held + splitter.packets_out.saturating_sub(counts.packets_out + counts.total_dropped());
        counts.packets_in = splitter.packets_in + unselected.0 + capture_filtered + capture_dropped;
        counts.bytes_in = splitter.bytes_in + unselected.1;
        tally(
            &mut counts.filtered,
            splitter.filtered.iter().chain([("selector", unselected.0), ("bpf", *capture_filtered)]),
        );
        tally(&mut counts.dropped, splitter.dropped.iter().chain([("capture", *capture_dropped)]));

        let mut group = GroupSummary {
            name: self.group.name.clone(),
            counts,
            flows: splitter.sensors.iter().map(|sensor| sensor.live_flows).sum(),
            mean_run_before: splitter.runs_before.mean(),
            mean_run_after: splitter.runs_after.mean(),
            ..GroupSummary::default()
        };
        tally(&mut group.flushes, splitter.flushes.iter());
        group.events.extend(splitter.unparsed.iter().map(|(fault, count)| (format!("unparsed_{fault}"), count)));
        let notable = [("header_rule_match", splitter.header_rule_matches), ("shunted_flow", splitter.shunted_flows)];
        tally(&mut group.events, splitter.limits.iter().chain(notable));

        let sensor = |(index, slot): (usize, &Option<Slot>)| {
            Some(slot.as_ref()?.summary(&delivered[index], splitter.sensors.get(index).copied().unwrap_or_default()))
        };
        (group, self.slots.iter().enumerate().filter_map(sensor).collect())
    }
}
