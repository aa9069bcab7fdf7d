//! The [`Splitter`], and what its caller can ask of it.

use std::sync::Arc;

use weir_flow::{FlowId, Lookup, NEVER, ticks};
use weir_packet::kernel_shunt::{Report, Request};
use weir_packet::{Burst, Chunk, Frame, Headers, Packet, Time};
use weir_rules::{AddressSet, HeaderRules};

use crate::balance::{Member, MemberState, RelatedFlows};
use crate::config::Config;
use crate::counters::{Counters, Flush, Limit};
use crate::dedup::Dedup;
use crate::flow::{NO_SLOT, Slot, UNBUFFERED};
use crate::flows::FlowSummary;
use crate::locality::Plan;
use crate::pipeline::Pipeline;
use crate::shed::Pressure;
use crate::shunt::{FlowEnd, FlowTotals, ShuntFilter, ShuntedFlow};
use crate::triage::{Cause, Outlet, Screen, Triage, TriageCounters, TriageSettings};

/// The packets between two steps of a flow's lookup.
const AHEAD: usize = 15;
const UNDER_WAY: usize = (2 * AHEAD + 1).next_power_of_two();

/// Splits one stream of packets among the members of one group. See the [crate's tour](crate).
///
/// A member is known by its slot: its index in the list last given to [`set_members`](Self::set_members).
pub struct Splitter {
    pipeline: Pipeline,
    members: Vec<Member>,
    home_net: Option<AddressSet>,
    may_use_kernel: bool,
}

impl Splitter {
    /// A splitter without rules. `config` should have passed [`Config::validate`].
    pub fn new(config: Config, members: &[Member]) -> Splitter {
        let pipeline = Pipeline::new(config);
        let mut splitter = Splitter { pipeline, members: Vec::new(), home_net: None, may_use_kernel: false };
        splitter.configure_stages();
        splitter.set_members(members);
        splitter
    }

    /// Decodes and handles a batch of frames. Unbuffered packets leave when it ends.
    pub fn handle_frames(&mut self, frames: &[Frame<'_>]) {
        let Some(&frame) = frames.first() else { return };
        self.handle_batch(frames, frame, Packet::decode_from);
    }

    /// Handles a batch of packets. Unbuffered packets leave when it ends.
    pub fn handle_packets(&mut self, packets: &[Packet<'_>]) {
        let Some(first) = packets.first() else { return self.settle() };
        self.handle_batch(packets, first.frame, |packet, given| *packet = *given);
    }

    /// Each step begins one packet's lookup, continues another's, and handles a third, so that the cache misses of
    /// the first two pass during the work on the last.
    #[inline(always)]
    fn handle_batch<'a, T>(&mut self, batch: &[T], filler: Frame<'a>, load: impl Fn(&mut Packet<'a>, &T)) {
        let pipeline = &mut self.pipeline;
        let mut packets = [Packet { frame: filler, headers: Headers::default() }; UNDER_WAY];
        let mut lookups = [Lookup::default(); UNDER_WAY];
        for step in 0..batch.len() + 2 * AHEAD {
            let place =
                |behind| Some(step.wrapping_sub(behind)).filter(|&at| at < batch.len()).map(|at| at % UNDER_WAY);

            if let Some(at) = place(0) {
                load(&mut packets[at], &batch[step]);
            }
            // A step later, so that it does not wait for the headers to be stored.
            if let Some(at) = place(1) {
                lookups[at] = pipeline.flows.table.lookup(&packets[at]);
                pipeline.flows.table.prefetch(&lookups[at]);
            }
            if let Some(at) = place(AHEAD)
                && let Some(id) = pipeline.flows.table.guess(&mut lookups[at])
            {
                if let Some(triage) = pipeline.triage.as_ref().filter(|_| pipeline.shedding.is_on()) {
                    triage.prefetch(id);
                }
                // A datagram fetches what is already there, which costs less than a mispredicted branch.
                let id = std::hint::select_unpredictable(packets[at].is_tcp(), id, FlowId::default());
                pipeline.connections.prefetch(id);
                if let Some(connection) = pipeline.connections.peek(id) {
                    connection.prefetch_end();
                }

                pipeline.filter.merger.prefetch(id);
            }
            if let Some(at) = place(2 * AHEAD) {
                pipeline.handle(&packets[at], &lookups[at]);
            }
        }
        self.settle();
    }

    /// Names the chunk that the next frames lie in, which spares triage from copying them. Take it back after them.
    #[inline]
    pub fn set_chunk(&mut self, chunk: Option<&Arc<Chunk>>) {
        if let Some(round) = &mut self.pipeline.output.round {
            round.chunk = chunk.cloned();
        }
    }

    /// If there is triage, work for another thread that takes the history's memory ahead of need.
    pub fn history_reservation(&self) -> Option<impl FnOnce() + Send + use<>> {
        Some(self.pipeline.triage.as_ref()?.reservation())
    }

    /// Sets the rules whose packets must not be filtered, and the addresses that `balance.key = "home-host"` hashes.
    pub fn set_rules(&mut self, rules: HeaderRules, home_net: AddressSet) {
        // The held ACKs, and the flows that the kernel has, were tried against the old rules.
        self.pipeline.release_acks();
        self.withdraw_offers();
        for (_, flow) in self.pipeline.flows.table.iter_mut() {
            flow.needs = None;
        }
        self.pipeline.rules = rules;
        self.home_net = Some(home_net);
        self.configure_stages();
        self.settle();
    }

    /// Sets the compiled form of `shunt.bpf`.
    pub fn set_shunt_filter(&mut self, filter: Option<ShuntFilter>) {
        let had_one = std::mem::replace(&mut self.pipeline.shunter.filter, filter).is_some();
        if had_one {
            self.pipeline.review_shunts();
        }
    }

    /// Sends related flows where the other splitters that have `related` send them. They must have the same members.
    pub fn share_related_flows(&mut self, related: RelatedFlows) {
        self.pipeline.balancer.related = related;
    }

    /// Applies new settings. No packet is lost or reordered, and every flow keeps its sensor.
    pub fn reconfigure(&mut self, config: Config) {
        let pipeline = &mut self.pipeline;
        if config == pipeline.config {
            return;
        }
        pipeline.release_acks();
        pipeline.screen_round();
        let old = std::mem::replace(&mut pipeline.config, config);
        let new = &pipeline.config;
        if old.filter != new.filter {
            pipeline.dedup = Dedup::new(&new.filter);
        }
        if old.locality != new.locality {
            pipeline.output.locality.configure(&new.locality);
            let old_plan = std::mem::replace(&mut pipeline.output.plan, Plan::new(&new.locality));
            for (key, flow) in pipeline.flows.table.iter_mut() {
                let found_announcing =
                    flow.place.buffer == UNBUFFERED && old_plan.place(key.ports()).buffer != UNBUFFERED;
                if !found_announcing {
                    flow.place = pipeline.output.plan.place(key.ports());
                }
            }
        }
        if !new.shunt.log {
            pipeline.totals.clear();
        }
        let has_changed_shunts = old.shunt != new.shunt || old.filter.dedup != new.filter.dedup;
        self.configure_stages();
        if has_changed_shunts {
            self.withdraw_offers();
            self.pipeline.review_shunts();
        }
        self.settle();
    }

    /// Gives each stage the settings that it can take at any time.
    fn configure_stages(&mut self) {
        let Pipeline { config, flows, balancer, shunter, shedding, filter, output, .. } = &mut self.pipeline;
        flows.configure(&config.flows);
        balancer.configure(&config.balance, self.home_net.clone());
        shunter.configure(&config.shunt);
        // The kernel would count a mirror's copies as shunted packets.
        shunter.set_kernel(self.may_use_kernel && !config.filter.dedup);
        shedding.configure(&config.overload);
        output.locality.strip = config.strip;
        // An ACK is held no longer than any other packet waits.
        let longest = if output.plan.is_off() { NEVER } else { output.locality.timeout() };
        filter.configure(config.filter.mode, ticks(config.filter.ack_hold).min(longest));
    }

    /// Replaces the members. New flows follow the new list, and a flow moves only if its slot is down or gone.
    ///
    /// What is held for such a slot is flushed to it, so poll before taking its sink away.
    pub fn set_members(&mut self, members: &[Member]) {
        let pipeline = &mut self.pipeline;
        let members = &members[..members.len().min(NO_SLOT.into())];
        for (slot, old) in self.members.iter().enumerate().filter(|(_, old)| old.state != MemberState::Down) {
            if members.get(slot).is_none_or(|new| new.name != old.name || new.state == MemberState::Down) {
                pipeline.release_acks();
                pipeline.screen_round();
                pipeline.output.locality.flush_sensor(slot as Slot, Flush::Change);
                pipeline.shedding.reset(slot);
            }
        }
        self.members = members.to_vec();
        pipeline.balancer.charge(&mut pipeline.output.uncharged);
        pipeline.balancer.set_members(members);
        pipeline.output.grow(members.len());
        let sensors = &mut pipeline.counters.sensors;
        sensors.resize(members.len().max(sensors.len()), Default::default());
        pipeline.place_held_flows();
        self.settle();
    }

    /// Forwards only the flows in which a [`Screen`] finds that a rule could match. `screen` is called if there is none yet.
    ///
    /// Call it again with other settings, or when the screen has other rules: the undecided flows are inspected anew.
    pub fn set_triage(&mut self, settings: TriageSettings, screen: impl FnOnce() -> Box<dyn Screen>) {
        self.pipeline.set_triage(settings, screen);
        self.settle();
    }

    /// Releases every flow that triage holds, and forwards all later ones.
    pub fn end_triage(&mut self) {
        self.pipeline.screen_round();
        self.pipeline.with_triage(Triage::switch_off);
        self.settle();
    }

    /// Says whether the input is falling behind. While it is, triage inspects nothing and releases every flow that has
    /// a packet.
    pub fn report_backlog(&mut self, is_behind: bool) {
        if let Some(triage) = self.pipeline.triage.as_mut().filter(|triage| triage.unread != Some(Cause::SWITCHED_OFF))
        {
            triage.unread = is_behind.then_some(Cause::BEHIND);
        }
    }

    /// Says how many more bytes of history the sink in `slot` has room for.
    pub fn report_room(&mut self, slot: usize, bytes: usize) {
        if let Some(triage) = &mut self.pipeline.triage {
            triage.replays.set_room(slot, bytes);
        }
    }

    /// Whether released flows wait for their sensor's pace. After [`finish`](Self::finish), let time pass until none
    /// does, or else [`flush`](Self::flush).
    pub fn is_replaying(&self) -> bool {
        self.pipeline.triage.as_ref().is_some_and(|triage| triage.replays.packets() > 0)
    }

    /// The accounts of triage so far. Its filtered packets are in no other counter.
    pub fn triage_counters(&self) -> TriageCounters {
        self.pipeline.triage_counters()
    }

    /// Says how the sensor in `slot` has fared. Call it about every 100 ms on a live link, and never for a file.
    pub fn report_pressure(&mut self, slot: usize, pressure: Pressure) {
        self.pipeline.shedding.report(slot, self.members.len(), pressure);
    }

    /// Says whether shunted flows are offered to the kernel, by [`poll_kernel_request`](Self::poll_kernel_request).
    pub fn set_kernel_shunt(&mut self, is_on: bool) {
        if std::mem::replace(&mut self.may_use_kernel, is_on) && !is_on {
            self.withdraw_offers();
        }
        self.configure_stages();
    }

    /// The next thing to ask of the kernel's shunt. Poll until there is none after every other call.
    pub fn poll_kernel_request(&mut self) -> Option<Request> {
        self.pipeline.shunter.poll_request()
    }

    /// Takes in what the kernel has dropped of a flow that was offered. The packets count as in and as filtered.
    ///
    /// A busy flow needs a report every few seconds, or it is taken for idle. Give the last reports before
    /// [`finish`](Self::finish).
    pub fn handle_kernel_report(&mut self, report: &Report) {
        self.pipeline.handle_kernel_report(report);
    }

    fn withdraw_offers(&mut self) {
        for id in self.pipeline.shunted() {
            self.pipeline.shunter.withdraw(id);
        }
    }

    /// Lets time pass on a silent link. `now` is on the same clock as the packets.
    pub fn handle_timeout(&mut self, now: Time) {
        self.pipeline.clock.advance_idle(now);
        self.pipeline.run_timers();
        if self.pipeline.output.round.as_ref().is_some_and(|round| round.len() == 0) {
            self.pipeline.with_triage(Triage::handle_silence);
        }
        self.settle();
    }

    /// When to call [`handle_timeout`](Self::handle_timeout) if no packet comes first.
    pub fn next_deadline(&self) -> Option<Time> {
        let due = self.pipeline.due.min(self.pipeline.output.locality.due());
        (due != NEVER).then(|| self.pipeline.clock.time_of(due))
    }

    /// Lets go of every packet that is held, but for those of undecided flows. Flows are kept.
    pub fn flush(&mut self) {
        self.flush_with(Triage::flush);
    }

    fn flush_with(&mut self, in_triage: fn(&mut Triage, &mut Outlet<'_>)) {
        self.pipeline.fragments.give_up_until(NEVER);
        self.pipeline.forward_released_fragments();
        self.pipeline.release_acks();
        self.pipeline.screen_round();
        self.pipeline.with_triage(in_triage);
        self.pipeline.output.locality.flush_all(Flush::Exit);
        self.settle();
    }

    /// Flushes, takes its flows back from the kernel, and reports the totals of the shunted flows that are still open.
    pub fn finish(&mut self) {
        self.flush_with(Triage::finish);
        if self.may_use_kernel {
            self.withdraw_offers();
        }
        if self.pipeline.config.shunt.log {
            for id in Vec::from_iter(self.pipeline.flows.table.ids()) {
                self.pipeline.close_accounts(id, FlowEnd::Shutdown);
            }
        }
    }

    /// The next burst, and the slot of the sensor that it is for. Poll until there is none after every other call.
    pub fn poll_burst(&mut self) -> Option<(usize, Burst)> {
        let (slot, burst) = self.pipeline.output.locality.poll()?;
        let (slot, packets, bytes) = (usize::from(slot), burst.len() as u64, burst.bytes() as u64);
        let counters = &mut self.pipeline.counters;
        counters.packets_out += packets;
        counters.bytes_out += bytes;
        counters.sensors[slot].packets += packets;
        counters.sensors[slot].bytes += bytes;
        Some((slot, burst))
    }

    /// The next shunted flow that has ended, if `shunt.log` is set.
    pub fn poll_totals(&mut self) -> Option<FlowTotals> {
        self.pipeline.totals.poll()
    }

    /// As [`poll_totals`](Self::poll_totals), for a caller that wants only the ends and counts.
    pub fn poll_shunted(&mut self) -> Option<ShuntedFlow> {
        self.poll_totals().map(|totals| totals.flow)
    }

    /// Up to `count` of the largest flows that are remembered, the largest first. At most 64 are known.
    pub fn largest_flows(&self, count: usize) -> Vec<FlowSummary> {
        self.pipeline.flows.largest(count)
    }

    /// The accounts so far.
    pub fn counters(&self) -> Counters {
        let Pipeline { counters, fragments, shunter, totals, shedding, filter, output, .. } = &self.pipeline;
        let mut counters = counters.clone();
        counters.held = fragments.held() as u64 + self.pipeline.triage.as_ref().map_or(0, |triage| triage.held());
        counters.limits.merge(&fragments.limits);
        counters.limits.add(Limit::ShuntRecordLost, totals.lost);
        shunter.add_to(&mut counters);
        shedding.add_to(&mut counters);
        filter.add_to(&mut counters);
        output.add_to(&mut counters);
        counters
    }

    /// Ends a call from outside.
    fn settle(&mut self) {
        self.pipeline.output.locality.flush_unbuffered();
        self.pipeline.set_timers();
    }
}
