//! A packet's way through the stages.

use weir_flow::tcp::Segment;
use weir_flow::{Clock, FlowId, Lookup, NEVER, PerFlow, Tick, Vlans};
use weir_packet::{FlowKey, LinkType, Packet, Side, Tcp, TcpFlags};
use weir_rules::HeaderRules;

use crate::balance::Balancer;
use crate::config::Config;
use crate::connection::{Fit, TcpFlow};
use crate::counters::{Counters, Filtered};
use crate::cue::{Cue, data_port};
use crate::dedup::{Dedup, Novelty};
use crate::filter::Filter;
use crate::flow::{Second, Shunt};
use crate::flows::Flows;
use crate::fragments::Fragments;
use crate::output::Output;
use crate::rewrite::decode_instead;
use crate::shed::Shedding;
use crate::shunt::{Shunter, Totals, Verdict};
use crate::subject::Subject;
use crate::triage::{Cause, Triage, TriageCounters};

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
    pub(crate) shedding: Shedding,
    pub(crate) filter: Filter,
    pub(crate) triage: Option<Box<Triage>>,
    /// The accounts of triage that has been switched off.
    pub(crate) earlier_triage: TriageCounters,
    pub(crate) output: Output,
}

impl Pipeline {
    /// A pipeline whose stages have yet to be configured.
    pub(crate) fn new(config: Config) -> Pipeline {
        Pipeline {
            rules: HeaderRules::default(),
            clock: Clock::default(),
            due: NEVER,
            counters: Counters::default(),
            dedup: Dedup::new(&config.filter),
            fragments: Fragments::default(),
            flows: Flows::new(&config.flows),
            balancer: Balancer::new(&config.balance),
            connections: PerFlow::default(),
            shunter: Shunter::default(),
            totals: Totals::default(),
            shedding: Shedding::default(),
            filter: Filter::new(config.filter.mode),
            triage: None,
            earlier_triage: TriageCounters::default(),
            output: Output::new(&config),
            config,
        }
    }

    /// Passes one packet through every stage. `lookup` is the search for its flow.
    #[inline(always)]
    pub(crate) fn handle(&mut self, packet: &Packet<'_>, lookup: &Lookup) {
        self.counters.packets_in += 1;
        self.counters.bytes_in += packet.frame.data.len() as u64;
        let at = self.clock.advance(packet.time());
        if self.clock.now() >= self.due.min(self.output.locality.due()) {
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
        let id = self.find_or_begin(lookup, packet);
        // Two copies of the rest, so that datagrams pay for no test that is about TCP.
        match packet.tcp() {
            Some(tcp) => self.handle_in_flow(id, lookup, packet, Some(tcp), at),
            None => self.handle_in_flow(id, lookup, packet, None, at),
        }
    }

    #[inline(always)]
    fn handle_in_flow(&mut self, id: FlowId, lookup: &Lookup, packet: &Packet<'_>, tcp: Option<Tcp<'_>>, at: Tick) {
        let (side, now) = (lookup.sender, self.clock.now());
        let mut known = None;
        if let Some(tcp) = &tcp {
            if tcp.flags().contains(TcpFlags::SYN) {
                self.handle_syn(id, &Segment::of(side, packet, tcp));
            }
            if let Some(cue) = Cue::of(packet.payload()) {
                self.handle_cue(id, side, packet, cue);
            }
            self.filter.make_room(&mut self.flows.table, &mut self.output, now);
            let connection = self.connections.get(id);
            known = Some((connection.review(side, packet, tcp), connection));
        }
        let Pipeline { flows, rules, filter, output, .. } = self;
        let (mut flow, bytes) = flows.count(id, packet.frame.wire_len.into(), Second::at(self.clock.arrival()));
        let tcp = known.as_ref().map(|(review, connection)| (&**connection, review));
        let subject = Subject { id, key: &lookup.key, side, packet, tcp, bytes, at, now };

        // Shunt.
        let mut verdict = Verdict::Forward;
        if self.shunter.is_on() || flow.shunt == Shunt::Resumed {
            let was_shunted = flow.shunt.reason().is_some();
            verdict = self.shunter.judge(subject, flow, rules);
            if !was_shunted && flow.shunt.reason().is_some() {
                filter.stop(id, lookup.key.protocol(), flow, output, now);
            }
            if self.shunter.may_offer() && verdict.reason().is_some() {
                self.shunter.offer(subject, &flows.table, rules.has_event_rules());
                flow = &mut flows.table[id];
            }
            if self.config.shunt.log {
                self.totals.count(id, side, packet, verdict.reason());
            }
        }

        // Shed, filter, and on to triage or a buffer.
        if let Verdict::Filter(reason) = verdict {
            self.counters.filtered.count(reason);
        } else if self.shedding.is_on()
            && self.triage.as_ref().is_none_or(|triage| triage.is_released(id))
            && self.shedding.drops(flow, packet, bytes)
        {
            filter.stop(id, lookup.key.protocol(), flow, output, now);
        } else if let Verdict::Rewrite(edit) = verdict {
            output.forward_edited(id, flow, packet, &edit, at);
        } else if filter.passes(subject, verdict == Verdict::ForwardNow, flow, rules, output) {
            output.forward(id, flow, packet, at);
        } else {
            self.due = self.due.min(filter.merger.due());
        }

        // The stages have judged the segment by the connection before it. Now the connection takes it in.
        if let Some((review, connection)) = &mut known {
            let is_strict = review.fit == Fit::Rejected
                && rules.has_event_rules()
                && (!self.shunter.is_overtaken(id, packet.time()) || connection.is_past_window(&review.segment));
            connection.handle(review, is_strict);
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
            let may_wait = self.balancer.has_choice() || !self.output.plan.is_off() || self.triage.is_some();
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
                    self.release(id, Cause::ICMP_ERROR);
                    self.output.forward(id, &mut self.flows.table[id], packet, at);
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
        self.release(id, Cause::FRAGMENT);
        let (flow, bytes) = self.flows.count(id, packet.frame.wire_len.into(), Second::at(self.clock.arrival()));
        self.filter.stop(id, key.protocol, flow, &mut self.output, self.clock.now());
        if !self.shedding.drops(flow, packet, bytes) {
            self.output.forward(id, flow, packet, at);
        }
    }

    /// Acts on a payload that changes how its flow must be handled.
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
            Cue::Hello | Cue::Upgrade => self.filter.merger.pause(id, flow, &mut self.output, now),
            Cue::Login => self.balancer.handle_ftp(cue, &key, flow.slot, packet.payload(), packet.time()),
            Cue::DataChannel => {
                self.filter.merger.stop(id, flow, &mut self.output, now);
                self.output.unbuffer(flow);
                self.balancer.handle_ftp(cue, &key, flow.slot, packet.payload(), packet.time());
                self.with_triage(|triage, outlet| triage.handle_announcement(id, data_port(packet.payload()), outlet));
            }
        }
    }
}
