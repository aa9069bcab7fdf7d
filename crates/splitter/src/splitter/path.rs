//! A packet's way through the stages.

use weir_packet::{FlowKey, Frame, Headers, LinkType, Packet, Side, TcpFlags};

use super::Splitter;
use crate::clock::Tick;
use crate::flows::{FlowId, Key, NO_SLOT, Slot};
use crate::locality::{UNBUFFERED, announces};
use crate::shunt::Verdict;
use crate::{Dropped, FilterMode, Filtered, Flush};

/// The packets between two stages of a flow's lookup.
const AHEAD: usize = 15;
const UNDER_WAY: usize = (2 * AHEAD + 1).next_power_of_two();

/// What is known of a packet's flow before its turn.
#[derive(Clone, Copy, Default)]
struct Lookup {
    key: Key,
    hash: u32,
    side: Side,
    guess: Option<FlowId>,
}

impl Splitter {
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
        let mut packets = [Packet { frame: filler, headers: Headers::default() }; UNDER_WAY];
        let mut lookups = [Lookup::default(); UNDER_WAY];
        for step in 0..batch.len() + 2 * AHEAD {
            let place =
                |behind| Some(step.wrapping_sub(behind)).filter(|&at| at < batch.len()).map(|at| at % UNDER_WAY);
            if let Some(at) = place(0) {
                load(&mut packets[at], &batch[step]);
                let (lookup, (key, side)) = (&mut lookups[at], packets[at].flow_key());
                let key = key.into();
                (lookup.key, lookup.side, lookup.hash) = (key, side, self.flows.hash(&key));
                self.flows.prefetch(lookup.hash);
            }
            if let Some(at) = place(AHEAD) {
                lookups[at].guess = self.flows.guess(lookups[at].hash);
                if let Some(id) = lookups[at].guess.filter(|_| packets[at].is_tcp()) {
                    self.connections.prefetch(id);
                }
            }
            if let Some(at) = place(2 * AHEAD) {
                self.handle(&packets[at], &lookups[at]);
            }
        }
        self.settle();
    }

    #[inline(always)]
    fn handle(&mut self, packet: &Packet<'_>, lookup: &Lookup) {
        self.counters.packets_in += 1;
        self.counters.bytes_in += packet.frame.data.len() as u64;
        let at = self.clock.advance(packet.time());
        if self.clock.now() >= self.due.min(self.locality.due()) {
            self.run_timers();
        }
        if let Some(fault) = packet.fault() {
            self.counters.unparsed.count(fault);
        }
        if self.dedup.as_mut().is_some_and(|dedup| dedup.is_copy(packet, at)) {
            return self.counters.filtered.count(Filtered::Duplicate);
        }
        if !packet.has_ports() && self.handle_guest(packet, at) {
            return;
        }
        let id = match lookup.guess {
            Some(id) if self.flows[id].key == lookup.key => id,
            _ => self.find_or_begin(&lookup.key, lookup.hash),
        };
        self.handle_in_flow(id, lookup.side, packet, at);
    }

    /// Handles a packet that does not show a flow of its own. False if it is not one of those.
    #[inline(never)]
    fn handle_guest(&mut self, packet: &Packet<'_>, at: Tick) -> bool {
        if !packet.is_ip() {
            let macs = if packet.frame.link == LinkType::ETHERNET { packet.frame.data } else { &[] };
            let slot = self.balancer.by_link(macs);
            self.forward_alone(slot, [0, 0], packet, at);
        } else if packet.is_fragment() {
            let may_wait = self.balancer.has_choice() || !self.plan.is_off();
            let flow = self.fragments.route(packet, may_wait, self.clock.now());
            self.forward_released();
            if let Some(flow) = flow {
                self.forward_fragment(flow, packet, at);
            }
            self.set_timers();
        } else if let Some(quoted) = packet.quoted() {
            self.forward_icmp_error(quoted.flow_key().0, packet, at);
        } else {
            return false;
        }
        true
    }

    pub(super) fn forward_released(&mut self) {
        for (flow, waiting) in std::mem::take(&mut self.fragments.released) {
            waiting.iter().for_each(|packet| self.forward_fragment(flow, &packet, self.clock.now()));
        }
    }

    /// A fragment hides its sequence numbers and payload, so it ends merging in its flow, and is never shunted.
    fn forward_fragment(&mut self, key: FlowKey, packet: &Packet<'_>, at: Tick) {
        let key = key.into();
        let id = self.find_or_begin(&key, self.flows.hash(&key));
        let bytes = self.touch(id, packet);
        self.stop_merging(id);
        if !self.sheds(id, packet, bytes) {
            self.forward(id, packet, at);
        }
    }

    /// An error is no part of the flow that it quotes, and does not begin one.
    fn forward_icmp_error(&mut self, quoted: FlowKey, packet: &Packet<'_>, at: Tick) {
        let key = quoted.into();
        if let Some(id) = self.flows.find(&key, self.flows.hash(&key)) {
            self.keep_placed(id);
            self.forward(id, packet, at);
        } else {
            let slot = self.balancer.by_hash(&quoted);
            self.forward_alone(slot, quoted.ports, packet, at);
        }
    }

    #[inline(always)]
    fn handle_in_flow(&mut self, id: FlowId, side: Side, packet: &Packet<'_>, at: Tick) {
        let tcp = packet.tcp();
        if let Some(tcp) = tcp {
            if tcp.flags() & (TcpFlags::SYN | TcpFlags::ACK) == TcpFlags::SYN {
                self.restart(id);
            }
            if announces(packet.payload()) {
                self.unbuffer(id);
            }
        }
        let bytes = self.touch(id, packet);
        let mut urgent = false;
        if self.shunter.is_on() {
            match self.shunt(id, side, packet, bytes) {
                Verdict::Forward => {}
                Verdict::ForwardNow => urgent = true,
                Verdict::Filter(reason) => return self.counters.filtered.count(reason),
            }
        }
        if self.sheds(id, packet, bytes) {
            return;
        }
        match (self.config.filter.mode, tcp) {
            (FilterMode::Safe, Some(tcp)) => self.merge(id, side, packet, &tcp, urgent, at),
            (FilterMode::Safe, None) => {
                self.stop_merging(id);
                self.forward(id, packet, at);
            }
            (FilterMode::Stateless, _) if is_empty(packet) && !self.is_wanted(packet) => {
                self.counters.filtered.count(Filtered::NoPayload);
            }
            _ => self.forward(id, packet, at),
        }
    }

    /// Whether a header-only rule could match a packet that would otherwise be filtered.
    #[inline]
    pub(super) fn is_wanted(&mut self, packet: &Packet<'_>) -> bool {
        let wanted = self.rules.could_match(packet);
        self.counters.header_rule_matches += u64::from(wanted);
        wanted
    }

    fn shunt(&mut self, id: FlowId, side: Side, packet: &Packet<'_>, bytes: u64) -> Verdict {
        let flow = &mut self.flows[id];
        let was_shunted = flow.shunt.reason().is_some();
        let mut verdict = self.shunter.judge(id, flow, side, packet, bytes);
        if !was_shunted && flow.shunt.reason().is_some() {
            self.counters.shunted_flows += 1;
            self.stop_merging(id);
        }
        let mut shunted = None;
        if let Verdict::Filter(reason) = verdict {
            if self.is_wanted(packet) { verdict = Verdict::ForwardNow } else { shunted = Some(reason) }
        }
        if self.config.shunt.log {
            self.totals.count(id, side, packet, shunted);
        }
        verdict
    }

    /// Drops a packet that follows `bytes` of its flow, if its sensor cannot afford it.
    #[inline(always)]
    fn sheds(&mut self, id: FlowId, packet: &Packet<'_>, bytes: u64) -> bool {
        let flow = &mut self.flows[id];
        let Some(shedder) = self.shedders.get_mut(usize::from(flow.slot)) else { return false };
        let Some(reason) = shedder.judge(&mut flow.shed, bytes) else { return false };
        // The sensor has the head of this flow, and can let go of it on hearing of its end.
        if reason == Dropped::ShedTail
            && packet.tcp().is_some_and(|tcp| tcp.flags().intersects(TcpFlags::FIN | TcpFlags::RST))
        {
            return false;
        }
        self.stop_merging(id);
        self.counters.dropped.count(reason);
        true
    }

    /// Takes a flow that turns out to announce others out of its buffer, behind what it already has there.
    #[cold]
    fn unbuffer(&mut self, id: FlowId) {
        self.stop_merging(id);
        let flow = &mut self.flows[id];
        if flow.slot != NO_SLOT {
            self.locality.flush(flow.slot, flow.place.buffer, Flush::Change);
        }
        flow.place.buffer = UNBUFFERED;
    }

    /// Puts a packet that arrived `at` in its flow's buffer.
    #[inline(always)]
    pub(super) fn forward(&mut self, id: FlowId, packet: &Packet<'_>, at: Tick) {
        let flow = &mut self.flows[id];
        if flow.slot == NO_SLOT {
            return self.counters.dropped.count(Dropped::NoSensor);
        }
        self.balancer.charge(flow.slot);
        self.plan.redirect(&mut flow.place, packet.src_port(), packet.dst_port());
        self.locality.push(flow.slot, &mut flow.place, packet, at);
    }

    /// Puts a packet that has no flow in the buffer for `ports`.
    fn forward_alone(&mut self, slot: Slot, ports: [u16; 2], packet: &Packet<'_>, at: Tick) {
        if slot == NO_SLOT {
            return self.counters.dropped.count(Dropped::NoSensor);
        }
        self.balancer.charge(slot);
        self.locality.push(slot, &mut self.plan.place(ports), packet, at);
    }
}

/// Whether a packet has a whole transport header and nothing after it.
fn is_empty(packet: &Packet<'_>) -> bool {
    packet.payload_len() == 0 && packet.fault().is_none() && !packet.transport_header().is_empty()
}
