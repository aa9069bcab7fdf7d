//! How a flow begins, keeps or changes its sensor, and ends.

use weir_packet::{FlowKey, Packet};

use super::Splitter;
use crate::Limit;
use crate::clock::{NEVER, Tick};
use crate::flows::{Flow, FlowId, Key, NO_SLOT, Second};
use crate::shed::Shed;
use crate::shunt::Shunt;

const SWEEP_EVERY: Tick = 100_000_000;
/// How long a round of the whole table should take.
const SWEEP_ROUND: Tick = 10_000_000_000;
/// The most flows that one sweep looks at, which bounds the pause.
const MAX_SWEEP: usize = 4096;

impl Splitter {
    #[inline(never)]
    pub(super) fn find_or_begin(&mut self, key: &Key, hash: u32) -> FlowId {
        if let Some(id) = self.flows.find(key, hash) {
            return id;
        }
        let now = self.clock.now();
        // Two at a time shrinks a table whose cap has been lowered.
        for _ in 0..2 {
            if self.flows.len() >= self.config.flows.max.max(1)
                && let Some(victim) = self.flows.victim(Second::at(now))
            {
                self.counters.limits.count(Limit::FlowEvicted);
                self.end(victim);
            }
        }
        if self.flows.len() == 0 {
            self.swept = now;
            self.due = self.due.min(now + SWEEP_EVERY);
        }
        self.counters.flows += 1;
        let flow = Flow {
            key: *key,
            bytes: 0,
            place: self.plan.place(FlowKey::from(*key).ports),
            slot: NO_SLOT,
            seen: Second::at(now),
            shunt: Shunt::Undecided,
            shed: Shed::No,
            merging: false,
        };
        self.flows.insert(flow, hash)
    }

    /// Counts a packet in its flow, and returns the bytes before it.
    #[inline(always)]
    pub(super) fn touch(&mut self, id: FlowId, packet: &Packet<'_>) -> u64 {
        self.keep_placed(id);
        let flow = &mut self.flows[id];
        let before = flow.bytes;
        flow.bytes += u64::from(packet.frame.wire_len);
        flow.seen = Second::at(self.clock.now());
        self.largest.grew(id, before, flow.bytes);
        before
    }

    /// Finds a sensor for a flow that has none, or whose sensor is down.
    #[inline(always)]
    pub(super) fn keep_placed(&mut self, id: FlowId) {
        if !self.balancer.is_alive(self.flows[id].slot) {
            self.place(id);
        }
    }

    #[inline(never)]
    fn place(&mut self, id: FlowId) {
        // A new sensor has seen none of the flow's ACKs.
        self.leave(id);
        let flow = &mut self.flows[id];
        flow.slot = self.balancer.place(&flow.key.into());
        if let Some(sensor) = self.counters.sensors.get_mut(usize::from(flow.slot)) {
            sensor.flows += 1;
            sensor.live_flows += 1;
        }
        self.admit(id);
    }

    fn admit(&mut self, id: FlowId) {
        let flow = &mut self.flows[id];
        flow.shed = self.shedders.get_mut(usize::from(flow.slot)).map_or(Shed::No, |shedder| shedder.admit());
    }

    /// Takes a flow off its sensor.
    fn leave(&mut self, id: FlowId) {
        self.release_acks(id);
        let flow = &mut self.flows[id];
        flow.merging = false;
        if let Some(sensor) = self.counters.sensors.get_mut(usize::from(flow.slot)) {
            sensor.live_flows -= 1;
        }
    }

    /// A SYN on a tuple that was cut short or has carried data: what follows is inspected afresh, on the same sensor.
    pub(super) fn restart(&mut self, id: FlowId) {
        let flow = &self.flows[id];
        if flow.shunt != Shunt::Undecided || flow.shed == Shed::Tail {
            self.close_accounts(id);
            let flow = &mut self.flows[id];
            (flow.bytes, flow.shunt) = (0, Shunt::Undecided);
            self.admit(id);
        }
    }

    fn close_accounts(&mut self, id: FlowId) {
        self.largest.ended(id, self.flows[id].bytes);
        if self.config.shunt.log {
            self.totals.end(id, &self.flows[id], false, &mut self.counters.limits);
        }
    }

    fn end(&mut self, id: FlowId) {
        self.leave(id);
        self.close_accounts(id);
        self.flows.remove(id);
    }

    pub(super) fn next_sweep(&self) -> Tick {
        if self.flows.len() == 0 { NEVER } else { self.swept + SWEEP_EVERY }
    }

    /// Ends the silent flows in the next part of the table.
    pub(super) fn sweep(&mut self, now: Tick) {
        let elapsed = now - std::mem::replace(&mut self.swept, now);
        self.balancer.decay(elapsed as f64 / 1e9);
        let share = (self.flows.entries() as u64 * elapsed.min(SWEEP_ROUND)).div_ceil(SWEEP_ROUND);
        let timeout = self.config.flows.timeout.as_secs().min(Second::MAX_AGE.into());
        for _ in 0..share.min(MAX_SWEEP as u64) {
            let id = self.flows.turn();
            if self.flows[id].is_live() && u64::from(Second::at(now).since(self.flows[id].seen)) > timeout {
                self.end(id);
            }
        }
    }
}
