//! The [`Splitter`], and what its caller can ask of it. What happens to a packet is in `path`, and to a flow in `life`.

mod acks;
mod life;
mod path;

use weir_packet::{Burst, Time};
use weir_rules::{AddressSet, HeaderRules};

use crate::balance::Balancer;
use crate::clock::{Clock, NEVER, Tick, ticks};
use crate::filter::{Connection, Dedup, HeldAcks};
use crate::flows::{FlowId, FlowTable, Largest, NO_SLOT, PerFlow, Slot};
use crate::fragments::Fragments;
use crate::locality::{Locality, Plan, UNBUFFERED};
use crate::shed::Shedder;
use crate::shunt::{Shunt, Shunter, Totals};
use crate::{Config, Counters, FlowSummary, Flush, Member, MemberState, Pressure, ShuntFilter, ShuntedFlow};

/// Splits one stream of packets among the members of one group. See the [crate's tour](crate).
///
/// A member is known by its slot: its index in the list last given to [`set_members`](Self::set_members).
pub struct Splitter {
    config: Config,
    members: Vec<Member>,
    rules: HeaderRules,
    home_net: Option<AddressSet>,

    clock: Clock,
    /// No timer but the buffers' is due before this.
    due: Tick,
    /// When flows were last swept.
    swept: Tick,

    dedup: Option<Dedup>,
    flows: FlowTable,
    largest: Largest,
    fragments: Fragments,
    balancer: Balancer,
    shunter: Shunter,
    totals: Totals,
    /// By slot, for those that pressure has been reported on.
    shedders: Vec<Shedder>,
    connections: PerFlow<Connection>,
    held: HeldAcks,
    plan: Plan,
    locality: Locality,
    counters: Counters,
}

fn dedup(config: &Config) -> Option<Dedup> {
    config.filter.dedup.then(|| Dedup::new(ticks(config.filter.dedup_window)))
}

impl Splitter {
    /// A splitter without rules. `config` should have passed [`Config::validate`].
    pub fn new(config: Config, members: &[Member]) -> Splitter {
        let clock = Clock::default();
        let mut splitter = Splitter {
            members: Vec::new(),
            rules: HeaderRules::default(),
            home_net: None,
            due: NEVER,
            swept: clock.now(),
            clock,
            dedup: dedup(&config),
            flows: FlowTable::new(config.flows.max),
            largest: Largest::default(),
            fragments: Fragments::default(),
            balancer: Balancer::new(&config.balance),
            shunter: Shunter::new(&config.shunt),
            totals: Totals::default(),
            shedders: Vec::new(),
            connections: PerFlow::default(),
            held: HeldAcks::default(),
            plan: Plan::new(&config.locality),
            locality: Locality::new(&config.locality, config.strip),
            counters: Counters::default(),
            config,
        };
        splitter.set_members(members);
        splitter
    }

    /// Sets the rules whose packets must not be filtered, and the addresses that `balance.key = "home-host"` hashes.
    pub fn set_rules(&mut self, rules: HeaderRules, home_net: AddressSet) {
        // The held ACKs were tried against the old rules.
        self.release_acks_until(NEVER);
        self.rules = rules;
        self.home_net = Some(home_net);
        self.balancer.configure(&self.config.balance, self.home_net.clone());
        self.settle();
    }

    /// Sets the compiled form of `shunt.bpf`.
    pub fn set_shunt_filter(&mut self, filter: Option<ShuntFilter>) {
        let had_one = std::mem::replace(&mut self.shunter.filter, filter).is_some();
        if had_one {
            self.review_shunts();
        }
    }

    /// Applies new settings. No packet is lost or reordered, and every flow keeps its sensor.
    pub fn reconfigure(&mut self, config: Config) {
        if config == self.config {
            return;
        }
        self.release_acks_until(NEVER);
        let old = std::mem::replace(&mut self.config, config);
        if old.filter != self.config.filter {
            self.dedup = dedup(&self.config);
            self.flows.iter_mut().for_each(|flow| flow.merging = false);
        }
        self.balancer.configure(&self.config.balance, self.home_net.clone());
        self.locality.strip = self.config.strip;
        if old.locality != self.config.locality {
            self.locality.configure(&self.config.locality);
            let old_plan = std::mem::replace(&mut self.plan, Plan::new(&self.config.locality));
            for flow in self.flows.iter_mut() {
                let ports = weir_packet::FlowKey::from(flow.key).ports;
                let found_announcing = flow.place.buffer == UNBUFFERED && old_plan.place(ports).buffer != UNBUFFERED;
                if !found_announcing {
                    flow.place = self.plan.place(ports);
                }
            }
        }
        if old.shunt != self.config.shunt {
            self.shunter.configure(&self.config.shunt);
            self.review_shunts();
            if !self.config.shunt.log {
                self.totals = Totals::default();
            }
        }
        if !self.config.overload.shed {
            self.shedders.clear();
        }
        self.settle();
    }

    /// Ends the shunts that the settings no longer call for.
    fn review_shunts(&mut self) {
        for flow in self.flows.iter_mut() {
            if flow.shunt.reason().is_some_and(|reason| !self.shunter.upholds(reason, flow.bytes)) {
                flow.shunt = Shunt::Clear;
            }
        }
    }

    /// Replaces the members. New flows follow the new list, and a flow moves only if its slot is down or gone.
    ///
    /// What is held for such a slot is flushed to it, so poll before taking its sink away.
    pub fn set_members(&mut self, members: &[Member]) {
        let members = &members[..members.len().min(NO_SLOT.into())];
        let stays = |slot: usize, old: &Member| {
            members.get(slot).is_some_and(|new| new.name == old.name && new.state != MemberState::Down)
        };
        let leaving =
            self.members.iter().enumerate().filter(|(slot, old)| old.state != MemberState::Down && !stays(*slot, old));
        let leaving: Vec<_> = leaving.map(|(slot, _)| slot).collect();
        if !leaving.is_empty() {
            self.release_acks_until(NEVER);
        }
        for slot in leaving {
            self.locality.flush_sensor(slot as Slot, Flush::Change);
            if let Some(shedder) = self.shedders.get_mut(slot) {
                *shedder = Shedder::default();
            }
        }
        self.members = members.to_vec();
        self.balancer.set_members(members);
        self.locality.grow(members.len());
        self.counters.sensors.resize(members.len().max(self.counters.sensors.len()), Default::default());
        self.settle();
    }

    /// Says how the sensor in `slot` has fared. Call it about every 100 ms on a live link, and never for a file.
    pub fn report_pressure(&mut self, slot: usize, pressure: Pressure) {
        if self.config.overload.shed && slot < self.members.len() {
            self.shedders.resize_with(self.members.len().max(self.shedders.len()), Shedder::default);
            self.shedders[slot].report(pressure, self.config.overload.head.as_u64());
        }
    }

    /// Lets time pass on a silent link. `now` is on the same clock as the packets.
    pub fn handle_timeout(&mut self, now: Time) {
        self.clock.advance(now);
        self.run_timers();
        self.settle();
    }

    /// When to call [`handle_timeout`](Self::handle_timeout) if no packet comes first.
    pub fn next_deadline(&self) -> Option<Time> {
        let due = self.due.min(self.locality.due());
        (due != NEVER).then(|| self.clock.time_of(due))
    }

    /// Lets go of every packet that is held. Flows are kept.
    pub fn flush(&mut self) {
        self.fragments.give_up_until(NEVER);
        self.forward_released();
        self.release_acks_until(NEVER);
        self.locality.flush_all(Flush::Exit);
        self.settle();
    }

    /// Flushes, and reports the totals of the shunted flows that are still open.
    pub fn finish(&mut self) {
        self.flush();
        for id in (0..self.flows.entries() as FlowId).filter(|_| self.config.shunt.log) {
            self.totals.end(id, &self.flows[id], true, &mut self.counters.limits);
        }
    }

    /// The next burst, and the slot of the sensor that it is for. Poll until there is none after every other call.
    pub fn poll_burst(&mut self) -> Option<(usize, Burst)> {
        let (slot, burst) = self.locality.poll()?;
        let (slot, packets, bytes) = (usize::from(slot), burst.len() as u64, burst.bytes() as u64);
        self.counters.packets_out += packets;
        self.counters.bytes_out += bytes;
        self.counters.sensors[slot].packets += packets;
        self.counters.sensors[slot].bytes += bytes;
        Some((slot, burst))
    }

    /// The next shunted flow that has ended, if `shunt.log` is set.
    pub fn poll_shunted(&mut self) -> Option<ShuntedFlow> {
        self.totals.poll()
    }

    /// Up to `count` of the largest flows that are remembered, the largest first. At most 64 are known.
    pub fn largest_flows(&self, count: usize) -> Vec<FlowSummary> {
        self.largest.list(&self.flows, count)
    }

    /// The accounts so far.
    pub fn counters(&self) -> Counters {
        let mut counters = self.counters.clone();
        counters.held = (self.locality.held() + self.held.len() + self.fragments.held()) as u64;
        counters.flushes = self.locality.flushes;
        (counters.runs_before, counters.runs_after) = (self.locality.runs_before, self.locality.runs_after);
        counters.limits.merge(&self.fragments.limits);
        for (sensor, shedder) in counters.sensors.iter_mut().zip(&self.shedders) {
            sensor.shedding = shedder.shedding();
        }
        counters
    }

    /// Ends a call from outside.
    fn settle(&mut self) {
        self.locality.flush_unbuffered();
        self.set_timers();
    }

    fn set_timers(&mut self) {
        let ack = self.held.oldest().map_or(NEVER, |ack| ack.since).saturating_add(self.ack_hold());
        let fragment = self.fragments.waiting_since().saturating_add(ticks(self.config.balance.fragment_wait));
        self.due = ack.min(fragment).min(self.next_sweep());
    }

    #[inline(never)]
    fn run_timers(&mut self) {
        let now = self.clock.now();
        if let Some(limit) = now.checked_sub(self.ack_hold()) {
            self.release_acks_until(limit);
        }
        if let Some(limit) = now.checked_sub(ticks(self.config.balance.fragment_wait)) {
            self.fragments.give_up_until(limit);
            self.forward_released();
        }
        if now >= self.next_sweep() {
            self.sweep(now);
        }
        self.locality.handle_timeout(now);
        self.set_timers();
    }
}
