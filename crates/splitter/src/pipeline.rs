//! The stages, a packet's way through them, and what they all hear of a flow's life.

use weir_flow::tcp::{Segment, State};
use weir_flow::{Clock, FlowId, Lookup, NEVER, PerFlow, Tick, Vlans, ticks};
use weir_packet::kernel_shunt::Report;
use weir_packet::{FlowKey, LinkType, Packet, Side, TcpFlags, protocol};
use weir_rules::HeaderRules;

use crate::balance::{Balancer, Opening};
use crate::config::{Config, FilterMode};
use crate::connection::{Fit, Review, TcpFlow};
use crate::counters::{Counters, Dropped, Filtered, Limit};
use crate::cue::Cue;
use crate::dedup::{Dedup, Novelty};
use crate::flow::{Flow, NO_SLOT, Second, Shed, Shunt};
use crate::flows::Flows;
use crate::fragments::Fragments;
use crate::merge::{Latitude, Merger};
use crate::output::Output;
use crate::rewrite::decode_instead;
use crate::shed::Shedder;
use crate::shunt::{FlowEnd, Shunter, Subject, Totals, Verdict};

pub(crate) struct Pipeline {
    pub(crate) config: Config,
    pub(crate) rules: HeaderRules,
    pub(crate) clock: Clock,
    /// No timer but the buffers' is due before this.
    pub(crate) due: Tick,
    pub(crate) counters: Counters,

    pub(crate) dedup: Option<Dedup>,
    pub(crate) fragments: Fragments,
    pub(crate) flows: Flows,
    pub(crate) balancer: Balancer,
    pub(crate) connections: PerFlow<TcpFlow>,
    pub(crate) shunter: Shunter,
    pub(crate) totals: Totals,
    /// By slot, for those that pressure has been reported on.
    pub(crate) shedders: Vec<Shedder>,
    pub(crate) merger: Merger,
    pub(crate) output: Output,
}

impl Pipeline {
    /// Passes one packet through every stage. `lookup` is the search for its flow.
    #[inline(always)]
    pub(crate) fn handle(&mut self, packet: &Packet<'_>, lookup: &Lookup) {
        self.counters.packets_in += 1;
        self.counters.bytes_in += packet.frame.data.len() as u64;
        let at = self.clock.advance(packet.time());
        let now = self.clock.now();
        if now >= self.due.min(self.output.locality.due()) {
            self.run_timers();
        }
        if let Some(fault) = packet.fault() {
            self.counters.unparsed.count(fault);
        }

        // Dedup.
        let (frame, retagged);
        let (packet, lookup) = match self.dedup.as_mut().map(|dedup| dedup.judge(packet, at)) {
            None | Some(Novelty::Original) => (packet, lookup),
            Some(Novelty::Copy) => return self.counters.filtered.count(Filtered::Duplicate),
            Some(Novelty::Retagged(data)) => {
                frame = data;
                let packet = decode_instead(packet, &frame);
                retagged = (packet, self.flows.table.lookup(&packet));
                (&retagged.0, &retagged.1)
            }
        };

        // Flow and sensor.
        if !packet.has_ports() && self.handle_flowless(packet, at) {
            return;
        }
        let (id, side) = (self.find_or_begin(lookup, packet), lookup.sender);
        let tcp = packet.tcp();
        if let Some(tcp) = &tcp {
            if tcp.flags().contains(TcpFlags::SYN) {
                self.handle_syn(id, &Segment::of(side, packet, tcp));
            }
            if let Some(cue) = Cue::of(packet.payload()) {
                self.handle_cue(id, side, packet, cue);
            }
        }
        let bytes = self.flows.count(id, packet.frame.wire_len.into(), Second::at(self.clock.arrival()));
        let review = tcp.as_ref().map(|tcp| self.connections.get(id).review(side, packet, tcp));
        let is_strict = self.rules.has_stream_events();

        // Shunt.
        let mut verdict = Verdict::Forward;
        if self.shunter.is_on() || self.flows.table[id].shunt == Shunt::Resumed {
            verdict = self.shunt(id, side, packet, review.as_ref(), bytes);
        }

        // Shed, filter and buffer.
        match (verdict, tcp.as_ref().zip(review.as_ref())) {
            (Verdict::Filter(reason), _) => self.counters.filtered.count(reason),
            _ if self.sheds(id, packet, bytes) => {}
            (Verdict::Rewrite(edit), _) => self.forward_instead(id, packet, &edit.apply(packet), at),
            (_, Some((tcp, review))) if self.config.filter.mode == FilterMode::Safe => {
                self.merger.make_room(&mut self.flows.table, &mut self.output, now);
                let is_needed = |flow: &mut Flow, output: &Output| {
                    let needs = flow.needs(&lookup.key, &self.rules);
                    if !needs.allows_filter() || output.is_announcing(flow, lookup.key.ports()) {
                        return true;
                    }
                    let is_wanted = self.rules.could_match_in(needs, packet);
                    self.counters.header_rule_matches += u64::from(is_wanted);
                    is_wanted
                };
                let (flow, state) = (&mut self.flows.table[id], &*self.connections.get(id));
                let latitude = Latitude { is_urgent: verdict == Verdict::ForwardNow, is_strict };
                if self.merger.holds(
                    (id, flow),
                    (state, review),
                    (packet, tcp, at),
                    latitude,
                    &mut self.output,
                    is_needed,
                ) {
                    self.due = self.due.min(self.merger.due());
                } else {
                    self.output.forward(flow, packet, at);
                }
            }
            _ if self.config.filter.mode == FilterMode::Stateless && self.is_dispensable(id, packet) => {
                self.counters.filtered.count(Filtered::NoPayload);
            }
            _ => {
                // A segment whose header is cut off hides its numbers.
                if tcp.is_none() && lookup.key.protocol() == protocol::TCP {
                    self.stop_merging(id);
                }
                self.output.forward(&mut self.flows.table[id], packet, at);
            }
        }

        // The stages have judged the segment by the connection before it. Now the connection takes it in.
        if let Some(review) = &review {
            let is_strict = is_strict && review.fit == Fit::Rejected && !self.shunter.is_overtaken(id, packet.time());
            self.connections.get(id).handle(review, is_strict);
        }
    }

    /// Handles a packet that does not show a flow of its own. False if it is not one of those.
    #[inline(never)]
    fn handle_flowless(&mut self, packet: &Packet<'_>, at: Tick) -> bool {
        if !packet.is_ip() {
            let macs = if packet.frame.link == LinkType::ETHERNET { packet.frame.data } else { &[] };
            let slot = self.balancer.by_link(macs);
            self.output.forward_alone(slot, [0, 0], packet, at);
        } else if packet.is_fragment() {
            let may_wait = self.balancer.has_choice() || !self.output.plan.is_off();
            let flow = self.fragments.route(packet, may_wait, self.clock.now());
            self.forward_released_fragments();
            if let Some(flow) = flow {
                self.forward_fragment(flow, packet, at);
            }
            self.set_timers();
        } else if let Some(quoted) = packet.quoted() {
            // An ICMP error is no part of the flow that it quotes, and does not begin one.
            let (key, side) = quoted.flow_key();
            let lookup = self.flows.table.lookup_key(key, side, Vlans::of(packet));
            match self.flows.table.find_related(&lookup) {
                Some(id) => {
                    self.keep_placed(id, packet);
                    self.output.forward(&mut self.flows.table[id], packet, at);
                }
                None => self.output.forward_alone(self.balancer.by_hash(&key), key.ports, packet, at),
            }
        } else {
            return false;
        }
        true
    }

    pub(crate) fn forward_released_fragments(&mut self) {
        for (flow, waiting) in std::mem::take(&mut self.fragments.released) {
            for packet in waiting.iter() {
                self.forward_fragment(flow, &packet, self.clock.now());
            }
        }
    }

    /// A fragment hides its sequence numbers and payload, so it ends merging in its flow, and is never shunted.
    fn forward_fragment(&mut self, key: FlowKey, packet: &Packet<'_>, at: Tick) {
        let side = if key.addresses[0] == packet.src() { Side::Low } else { Side::High };
        let id = self.find_or_begin(&self.flows.table.lookup_key(key, side, Vlans::of(packet)), packet);
        let bytes = self.flows.count(id, packet.frame.wire_len.into(), Second::at(self.clock.arrival()));
        self.stop_merging(id);
        if !self.sheds(id, packet, bytes) {
            self.output.forward(&mut self.flows.table[id], packet, at);
        }
    }

    #[inline(never)]
    fn forward_instead(&mut self, id: FlowId, packet: &Packet<'_>, frame: &[u8], at: Tick) {
        self.output.forward(&mut self.flows.table[id], &decode_instead(packet, frame), at);
    }

    #[inline(never)]
    fn handle_cue(&mut self, id: FlowId, side: Side, packet: &Packet<'_>, cue: Cue) {
        let (key, now) = (self.flows.table.key(id).into(), self.clock.now());
        let flow = &mut self.flows.table[id];
        let is_first = self
            .connections
            .get(id)
            .sender(side)
            .start()
            .is_none_or(|start| packet.tcp().is_some_and(|tcp| tcp.seq() == start));
        match cue {
            Cue::Hello if is_first => {}
            Cue::Hello | Cue::Upgrade => self.merger.pause(id, flow, &mut self.output, now),
            Cue::Login => self.balancer.handle_ftp(cue, &key, flow.slot, packet.payload(), packet.time()),
            Cue::DataChannel => {
                self.merger.stop(id, flow, &mut self.output, now);
                self.output.unbuffer(flow);
                self.balancer.handle_ftp(cue, &key, flow.slot, packet.payload(), packet.time());
            }
        }
    }

    fn shunt(&mut self, id: FlowId, side: Side, packet: &Packet<'_>, review: Option<&Review>, bytes: u64) -> Verdict {
        let was_shunted = self.flows.table[id].shunt.reason().is_some();
        let tcp = review.map(|review| (&*self.connections.get(id), review));
        let subject = Subject { id, side, packet, tcp, bytes, now: self.clock.now() };
        let verdict = self.shunter.judge(&subject, &mut self.flows.table, &self.rules);
        if !was_shunted && self.flows.table[id].shunt.reason().is_some() {
            self.stop_merging(id);
        }
        if self.config.shunt.log {
            self.totals.count(
                id,
                side,
                packet,
                if let Verdict::Filter(reason) = verdict { Some(reason) } else { None },
            );
        }
        verdict
    }

    /// Drops a packet that follows `bytes` of its flow, if its sensor cannot afford it.
    #[inline(always)]
    fn sheds(&mut self, id: FlowId, packet: &Packet<'_>, bytes: u64) -> bool {
        if self.shedders.is_empty() {
            return false;
        }
        let flow = &mut self.flows.table[id];
        let Some(shedder) = self.shedders.get_mut(usize::from(flow.slot)) else { return false };
        let Some(reason) = shedder.judge(&mut flow.shed, bytes) else { return false };
        // The sensor has the head of this flow, and can let go of it on hearing of its end or of its successor.
        let control = TcpFlags::SYN | TcpFlags::FIN | TcpFlags::RST;
        if reason == Dropped::ShedTail && packet.tcp().is_some_and(|tcp| tcp.flags().intersects(control)) {
            return false;
        }
        self.stop_merging(id);
        self.counters.dropped.count(reason);
        true
    }

    /// Whether a packet has a whole transport header, nothing after it, and no rule that could match it.
    fn is_dispensable(&mut self, id: FlowId, packet: &Packet<'_>) -> bool {
        if packet.payload_len() > 0 || packet.fault().is_some() || packet.transport_header().is_empty() {
            return false;
        }
        let key = self.flows.table.key(id);
        let needs = self.flows.table[id].needs(&key, &self.rules);
        let is_wanted = !needs.allows_filter() || self.rules.could_match(packet);
        self.counters.header_rule_matches += u64::from(is_wanted);
        !is_wanted
    }

    fn is_tcp(&self, id: FlowId) -> bool {
        self.flows.table.key(id).protocol() == protocol::TCP
    }

    /// Releases a flow's held ACKs, and merges no more in its connection.
    fn stop_merging(&mut self, id: FlowId) {
        if self.is_tcp(id) {
            self.merger.stop(id, &mut self.flows.table[id], &mut self.output, self.clock.now());
        }
    }

    /// Takes a flow's held ACKs to its sensor, and starts merging afresh.
    fn restart_merging(&mut self, id: FlowId) {
        if self.is_tcp(id) {
            self.merger.release(id, &mut self.flows.table[id], &mut self.output, self.clock.now());
            self.merger.begin(id);
        }
    }

    /// The flow of `packet`, which has a live sensor if there is one.
    #[inline(always)]
    fn find_or_begin(&mut self, lookup: &Lookup, packet: &Packet<'_>) -> FlowId {
        let id = self.flows.table.find(lookup).unwrap_or_else(|| self.begin(lookup));
        self.keep_placed(id, packet);
        id
    }

    #[inline(never)]
    fn begin(&mut self, lookup: &Lookup) -> FlowId {
        // Two at a time shrinks a table whose cap has been lowered.
        for _ in 0..2 {
            let Some(victim) = self.flows.victim(Second::at(self.clock.flow_time())) else { break };
            self.counters.limits.count(Limit::FlowEvicted);
            self.end(victim, FlowEnd::Evicted);
        }
        self.counters.flows += 1;
        let flow = Flow::new(self.output.plan.place(lookup.key.ports()), NO_SLOT, Second::at(self.clock.arrival()));
        let id = self.flows.insert(lookup, flow, self.clock.now());
        self.due = self.due.min(self.flows.next_sweep());
        if lookup.key.protocol() == protocol::TCP {
            *self.connections.get(id) = TcpFlow::default();
        }
        id
    }

    /// Finds a sensor for a flow that has none, or whose sensor is down.
    #[inline(always)]
    fn keep_placed(&mut self, id: FlowId, packet: &Packet<'_>) {
        if !self.balancer.is_alive(self.flows.table[id].slot) {
            self.place(id, packet);
        }
    }

    #[inline(never)]
    fn place(&mut self, id: FlowId, packet: &Packet<'_>) {
        self.leave_sensor(id);
        let key = FlowKey::from(self.flows.table.key(id));
        let flow = &mut self.flows.table[id];
        let opening = Opening { key, client: client_of(&key, flow.place.service, packet), packet };
        flow.slot = self.balancer.place(&opening, &self.rules, &mut self.output.uncharged);
        if let Some(sensor) = self.counters.sensors.get_mut(usize::from(flow.slot)) {
            sensor.flows += 1;
            sensor.live_flows += 1;
        }
        self.admit(id);
    }

    fn admit(&mut self, id: FlowId) {
        let flow = &mut self.flows.table[id];
        flow.shed = self.shedders.get_mut(usize::from(flow.slot)).map_or(Shed::No, Shedder::admit);
    }

    fn leave_sensor(&mut self, id: FlowId) {
        self.restart_merging(id);
        if let Some(sensor) = self.counters.sensors.get_mut(usize::from(self.flows.table[id].slot)) {
            sensor.live_flows -= 1;
        }
    }

    /// If a SYN opens a new connection on a flow's ports, that is inspected afresh, on the same sensor.
    #[inline(never)]
    fn handle_syn(&mut self, id: FlowId, syn: &Segment) {
        if self.connections.get(id).is_replaced_by(syn) {
            self.restart_merging(id);
            self.close_accounts(id, FlowEnd::Reused);
            self.shunter.end(id, &self.flows.table[id]);
            self.flows.renew(id);
            *self.connections.get(id) = TcpFlow::default();
            self.admit(id);
        }
    }

    pub(crate) fn close_accounts(&mut self, id: FlowId, end: FlowEnd) {
        if self.config.shunt.log {
            let is_closed = self.is_tcp(id) && self.connections.get(id).connection.state() == State::Closed;
            self.totals.end(id, &self.flows.table, end, is_closed);
        }
    }

    fn end(&mut self, id: FlowId, end: FlowEnd) {
        self.leave_sensor(id);
        self.close_accounts(id, end);
        self.shunter.end(id, &self.flows.table[id]);
        self.flows.remove(id);
    }

    /// Ends the shunts that the settings no longer call for.
    pub(crate) fn review_shunts(&mut self) {
        for id in self.shunted() {
            let tcp = self.is_tcp(id).then(|| &*self.connections.get(id));
            let flow = &mut self.flows.table[id];
            if flow.shunt.reason().is_some_and(|reason| !self.shunter.upholds(reason, flow.bytes)) {
                self.shunter.resume(id, flow, tcp, None);
            }
        }
    }

    /// The flows that are shunted.
    pub(crate) fn shunted(&self) -> Vec<FlowId> {
        self.flows.table.ids().filter(|&id| self.flows.table[id].shunt.reason().is_some()).collect()
    }

    /// Counts the packets that the kernel dropped, and brings their flow up to date as if they had passed here.
    pub(crate) fn handle_kernel_report(&mut self, report: &Report) {
        self.counters.packets_in += report.packets();
        self.counters.bytes_in += report.bytes();
        self.counters.filtered.add(Shunter::reason_of(report), report.packets());

        let lookup = self.flows.table.lookup_key(report.flow.key, Side::Low, Vlans::new(&report.flow.vlans[0]));
        let Some(id) = self.flows.table.find_related(&lookup) else { return };
        // A link that carries only shunted flows looks silent.
        let ahead = report.last - self.clock.time_of(self.clock.now());
        let tcp = self.is_tcp(id).then(|| self.connections.get(id));
        let now = self.clock.now().saturating_add(ticks(ahead));
        if self.shunter.handle_report((id, &mut self.flows.table[id]), tcp, report, now) && report.packets() > 0 {
            self.flows.count(id, report.bytes(), Second::at(self.clock.arrival().saturating_add(ticks(ahead))));
            if self.config.shunt.log {
                self.totals.count_dropped(id, report);
            }
        }
    }

    /// Releases every held ACK.
    pub(crate) fn release_acks(&mut self) {
        self.merger.release_due(NEVER, &mut self.flows.table, &mut self.output, self.clock.now());
    }

    pub(crate) fn set_timers(&mut self) {
        let fragment = self.fragments.waiting_since().saturating_add(ticks(self.config.balance.fragment_wait));
        self.due = self.merger.due().min(fragment).min(self.flows.next_sweep());
    }

    #[inline(never)]
    pub(crate) fn run_timers(&mut self) {
        let now = self.clock.now();
        self.merger.release_due(now, &mut self.flows.table, &mut self.output, now);
        if let Some(limit) = now.checked_sub(ticks(self.config.balance.fragment_wait)) {
            self.fragments.give_up_until(limit);
            self.forward_released_fragments();
        }
        if now >= self.flows.next_sweep() {
            self.sweep(now);
        }
        self.output.locality.handle_timeout(now);
        self.set_timers();
    }

    /// Ends the silent flows in the next part of the table, and gives back their memory.
    fn sweep(&mut self, now: Tick) {
        let (elapsed, expired) = self.flows.sweep(now, Second::at(self.clock.flow_time()));
        self.balancer.charge(&mut self.output.uncharged);
        self.balancer.decay(elapsed as f64 / 1e9);
        for &id in &expired {
            self.end(id, FlowEnd::Timeout);
        }
        if !expired.is_empty() && self.flows.table.shrink() {
            self.connections.shrink(&self.flows.table);
            self.shunter.shrink(&self.flows.table);
            self.totals.shrink(&self.flows.table);
            self.merger.shrink(&self.flows.table);
        }
    }
}

/// The side that opened a flow. A handshake shows it. Otherwise it is the one without the `service` port, so that a
/// flow which was forgotten and picked up again gets the same answer.
fn client_of(key: &FlowKey, service: u16, packet: &Packet<'_>) -> Side {
    let sender =
        if key.addresses[0] == packet.src() && key.ports[0] == packet.src_port() { Side::Low } else { Side::High };
    match packet.tcp().map(|tcp| tcp.flags() & (TcpFlags::SYN | TcpFlags::ACK)) {
        Some(TcpFlags::SYN) => sender,
        Some(flags) if flags.contains(TcpFlags::SYN) => sender.other(),
        _ if key.ports[0] == key.ports[1] => sender,
        _ if key.ports[0] == service => Side::High,
        _ => Side::Low,
    }
}
