//! What the stages hear of a flow's life: its start, its sensor, its reuse and its end, and the timers.

use weir_flow::tcp::{Segment, State};
use weir_flow::{FlowId, Lookup, NEVER, Vlans, ticks};
use weir_packet::kernel_shunt::Report;
use weir_packet::{FlowKey, Packet, Side, TcpFlags, protocol};

use super::path::Pipeline;
use crate::balance::Opening;
use crate::connection::TcpFlow;
use crate::counters::Limit;
use crate::flow::{Flow, NO_SLOT, Second};
use crate::shunt::{FlowEnd, Shunter};

impl Pipeline {
    fn is_tcp(&self, id: FlowId) -> bool {
        self.flows.table.key(id).protocol() == protocol::TCP
    }

    /// The flow of `packet`, which has a live sensor if there is one.
    #[inline(always)]
    pub(super) fn find_or_begin(&mut self, lookup: &Lookup, packet: &Packet<'_>) -> FlowId {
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
        let id = self.flows.insert(lookup, flow, &self.clock);
        self.due = self.due.min(self.flows.next_sweep());
        if lookup.key.protocol() == protocol::TCP {
            *self.connections.get(id) = TcpFlow::default();
        }
        id
    }

    /// Finds a sensor for a flow that has none, or whose sensor is down.
    #[inline(always)]
    pub(super) fn keep_placed(&mut self, id: FlowId, packet: &Packet<'_>) {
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
        self.shedding.admit(&mut self.flows.table[id]);
        if self.triage.is_some() && self.balancer.may_be_ftp_data(&key, packet.time()) {
            self.with_triage(|triage, outlet| triage.handle_data_channel(id, outlet));
        }
    }

    fn leave_sensor(&mut self, id: FlowId) {
        self.filter.restart(id, &mut self.flows.table, &mut self.output, self.clock.now());
        if let Some(sensor) = self.counters.sensors.get_mut(usize::from(self.flows.table[id].slot)) {
            sensor.live_flows -= 1;
        }
    }

    /// If a SYN opens a new connection on a flow's ports, that is inspected afresh, on the same sensor.
    #[inline(never)]
    pub(super) fn handle_syn(&mut self, id: FlowId, syn: &Segment) {
        if syn.flags.contains(TcpFlags::ACK) {
            self.balancer.handle_answer(self.connections.get(id).sender(syn.sender.other()).start().is_some());
        }
        if self.connections.get(id).is_replaced_by(syn) {
            self.filter.restart(id, &mut self.flows.table, &mut self.output, self.clock.now());
            self.close_accounts(id, FlowEnd::Reused);
            self.shunter.end(id, &self.flows.table[id]);
            self.flows.renew(id);
            if let Some(triage) = &mut self.triage {
                triage.renew(id);
            }
            *self.connections.get(id) = TcpFlow::default();
            self.shedding.admit(&mut self.flows.table[id]);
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
        self.end_in_triage(id);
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
        self.filter.merger.release_due(NEVER, &mut self.flows.table, &mut self.output, self.clock.now());
    }

    pub(crate) fn set_timers(&mut self) {
        let fragment = self.fragments.waiting_since().saturating_add(ticks(self.config.balance.fragment_wait));
        self.due = self.filter.merger.due().min(fragment).min(self.flows.next_sweep()).min(self.triage_due());
    }

    #[inline(never)]
    pub(crate) fn run_timers(&mut self) {
        let now = self.clock.now();
        self.filter.merger.release_due(now, &mut self.flows.table, &mut self.output, now);
        if let Some(limit) = now.checked_sub(ticks(self.config.balance.fragment_wait)) {
            self.fragments.give_up_until(limit);
            self.forward_released_fragments();
        }
        self.run_triage_timers();
        if now >= self.flows.next_sweep() {
            self.sweep();
        }
        self.output.locality.handle_timeout(now);
        self.set_timers();
    }

    /// Ends the silent flows in the next part of the table, and gives back their memory.
    fn sweep(&mut self) {
        let (elapsed, expired) =
            self.flows.sweep(&self.clock, |id| self.triage.as_ref().is_some_and(|it| it.last_held(id).is_some()));
        self.balancer.charge(&mut self.output.uncharged);
        self.balancer.decay(elapsed as f64 / 1e9);
        for &id in &expired {
            self.end(id, FlowEnd::Timeout);
        }
        if !expired.is_empty() && self.flows.table.shrink() {
            self.connections.shrink(&self.flows.table);
            self.shunter.shrink(&self.flows.table);
            self.totals.shrink(&self.flows.table);
            self.with_triage(|triage, outlet| triage.shrink(outlet));
            self.filter.merger.shrink(&self.flows.table);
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
