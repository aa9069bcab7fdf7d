//! Holding, replacing and releasing bare ACKs, as [`Connection`] decides.

use weir_packet::{FlowKey, Packet, Side, Tcp};

use super::Splitter;
use crate::clock::{Tick, ticks};
use crate::filter::{Connection, HeldAck, Ticket};
use crate::flows::FlowId;
use crate::locality::UNBUFFERED;
use crate::{Filtered, Limit};

impl Splitter {
    /// How long an ACK is held: no longer than any other packet waits.
    pub(super) fn ack_hold(&self) -> Tick {
        let hold = ticks(self.config.filter.ack_hold);
        if self.plan.is_off() { hold } else { hold.min(self.locality.timeout()) }
    }

    /// Forwards or holds a TCP packet. An `urgent` one is not held.
    pub(super) fn merge(&mut self, id: FlowId, side: Side, packet: &Packet<'_>, tcp: &Tcp<'_>, urgent: bool, at: Tick) {
        let connection = self.connections.get(id);
        if !std::mem::replace(&mut self.flows[id].merging, true) {
            *connection = Connection::default();
        }
        let fate = connection.judge(side, packet, tcp);
        if fate.release_both || urgent {
            self.release_acks(id);
        } else {
            if fate.release_other {
                self.release_ack(id, side.other());
            }
            if !fate.replaces {
                self.release_ack(id, side);
            }
        }
        let waits = fate.may_wait && !urgent && !self.is_announcing(id) && !self.is_wanted(packet);
        if waits && self.held.is_full() {
            self.counters.limits.count(Limit::AckReleased);
            self.release_oldest_ack();
        }
        let connection = self.connections.get(id);
        let replaced = if waits { connection.ticket(side) } else { connection.release(side) };
        match (replaced, waits) {
            (Some(ticket), true) => {
                self.held.replace(ticket, packet);
                connection.hold(side, ticket);
            }
            (None, true) => connection.hold(side, self.held.hold(id, packet, at)),
            (Some(ticket), false) => self.held.discard(ticket),
            (None, false) => {}
        }
        connection.sent(side, packet, tcp, &fate);
        if replaced.is_some() {
            self.counters.filtered.count(Filtered::MergedAck);
        }
        if waits {
            self.due = self.due.min(at.saturating_add(self.ack_hold()));
        } else {
            self.forward(id, packet, at);
        }
    }

    /// A sensor acts on an announcement only once it is acknowledged, so the ACKs of such a flow must not wait either.
    fn is_announcing(&self, id: FlowId) -> bool {
        let flow = &self.flows[id];
        flow.place.buffer == UNBUFFERED
            && (!self.plan.is_off() || self.plan.is_announcing(FlowKey::from(flow.key).ports))
    }

    /// Releases a flow's held ACKs, and merges no more until it begins a new connection.
    #[inline]
    pub(super) fn stop_merging(&mut self, id: FlowId) {
        if self.flows[id].merging {
            self.release_acks(id);
            self.connections.get(id).stop();
        }
    }

    /// Releases a flow's held ACKs in the order that they came.
    pub(super) fn release_acks(&mut self, id: FlowId) {
        if self.flows[id].merging {
            self.connections.get(id).sides().into_iter().for_each(|side| self.release_ack(id, side));
        }
    }

    #[inline]
    fn release_ack(&mut self, id: FlowId, side: Side) {
        if let Some(ticket) = self.connections.get(id).release(side) {
            self.forward_ack(ticket);
        }
    }

    #[inline(never)]
    fn forward_ack(&mut self, ticket: Ticket) {
        let ack = self.held.take(ticket);
        self.forward(ack.flow, &ack.packet(), self.clock.now());
    }

    /// These ACKs have waited already, so they take a buffer only if they must, to stay behind their flow.
    fn release_oldest_ack(&mut self) {
        let Some(&HeldAck { flow: id, .. }) = self.held.oldest() else { return };
        let place = self.flows[id].place;
        if self.locality.is_buffering(self.flows[id].slot, &place) {
            return self.release_acks(id);
        }
        self.flows[id].place.buffer = UNBUFFERED;
        self.release_acks(id);
        self.flows[id].place = place;
    }

    /// Releases the ACKs that have been held since `limit` or before.
    pub(super) fn release_acks_until(&mut self, limit: Tick) {
        while self.held.oldest().is_some_and(|ack| ack.since <= limit) {
            self.release_oldest_ack();
        }
    }
}
