//! Holding, replacing and releasing bare ACKs, as [`Acks`] decides.

use weir_flow::{FlowId, NEVER, PerFlow, Table, Tick};
use weir_packet::Side;

use super::acks::Acks;
use super::held::{HeldAcks, Ticket};
use crate::flow::Flow;
use crate::output::Output;
use crate::subject::Subject;

/// What keeps a packet from being merged, apart from itself.
#[derive(Clone, Copy)]
pub(super) struct Strictness {
    /// The packet goes at once, behind both held ACKs.
    pub(super) is_urgent: bool,
    pub(super) has_event_rules: bool,
}

#[derive(Default)]
pub(crate) struct Merger {
    flows: PerFlow<Acks>,
    held: HeldAcks,
    /// How long an ACK is held.
    hold: Tick,
    /// The ACKs that a later packet stood in for.
    pub(super) merged: u64,
    /// The times that an ACK was released early to make room.
    pub(super) released_early: u64,
}

impl Merger {
    pub(super) fn set_hold(&mut self, hold: Tick) {
        self.hold = hold;
    }

    pub(super) fn held(&self) -> usize {
        self.held.len()
    }

    /// When the oldest held ACK has to go.
    #[inline]
    pub(crate) fn due(&self) -> Tick {
        self.held.oldest().map_or(NEVER, |ack| ack.since.saturating_add(self.hold))
    }

    #[inline]
    pub(crate) fn prefetch(&self, id: FlowId) {
        self.flows.prefetch(id);
    }

    /// Starts afresh with a flow that holds no ACK.
    pub(super) fn begin(&mut self, id: FlowId) {
        *self.flows.get(id) = Acks::default();
    }

    /// Releases what must go ahead of a TCP packet, and tells whether the packet is now held.
    /// `is_needed` is asked only about one that could be.
    #[inline(always)]
    pub(super) fn holds(
        &mut self,
        subject: Subject<'_>,
        flow: &mut Flow,
        strictness: Strictness,
        output: &mut Output,
        is_needed: impl FnOnce(&mut Flow, &Output) -> bool,
    ) -> bool {
        let Subject { id, side, packet, at, .. } = subject;
        let (Some((state, review)), Some(tcp)) = (subject.tcp, &packet.tcp()) else { return false };
        let acks = self.flows.get(id);
        let decision = acks.decide(state, review, packet, tcp, strictness.has_event_rules);
        let mut release = |acks: &mut Acks, side| {
            if let Some(ticket) = acks.release(side) {
                forward(&mut self.held, ticket, id, flow, output, at);
            }
        };
        if decision.releases_both || strictness.is_urgent {
            for side in acks.sides() {
                release(acks, side);
            }
        } else {
            if decision.releases_other {
                release(acks, side.other());
            }
            if !decision.replaces {
                release(acks, side);
            }
        }
        let waits = decision.may_wait && !strictness.is_urgent && !is_needed(flow, output);
        let replaced = if waits { acks.ticket(side) } else { acks.release(side) };
        match (replaced, waits) {
            (Some(ticket), true) => {
                self.held.replace(ticket, packet);
                acks.hold(side, ticket);
            }
            (None, true) => acks.hold(side, self.held.hold(id, packet, at)),
            (Some(ticket), false) => self.held.discard(ticket),
            (None, false) => {}
        }
        acks.note(state, review, packet, &decision);
        self.merged += u64::from(replaced.is_some());
        waits
    }

    /// Releases the oldest ACK if the queue has no room for another.
    #[inline]
    pub(super) fn make_room(&mut self, flows: &mut Table<Flow>, output: &mut Output, now: Tick) {
        if self.held.is_full() {
            self.released_early += 1;
            self.release_oldest(flows, output, now);
        }
    }

    /// Releases a TCP flow's held ACKs in the order that they came.
    pub(super) fn release(&mut self, id: FlowId, flow: &mut Flow, output: &mut Output, now: Tick) {
        let acks = self.flows.get(id);
        let sides: [Side; 2] = acks.sides();
        for ticket in sides.into_iter().filter_map(|side| acks.release(side)) {
            forward(&mut self.held, ticket, id, flow, output, now);
        }
    }

    /// Releases them, and merges no more in this connection.
    #[inline(never)]
    pub(crate) fn stop(&mut self, id: FlowId, flow: &mut Flow, output: &mut Output, now: Tick) {
        self.release(id, flow, output, now);
        self.flows.get(id).stop();
    }

    /// Releases them, and merges no more until the sensor has got past a change of protocol.
    pub(crate) fn pause(&mut self, id: FlowId, flow: &mut Flow, output: &mut Output, now: Tick) {
        self.release(id, flow, output, now);
        self.flows.get(id).pause();
    }

    /// Releases the ACKs whose time is up at `limit`.
    pub(crate) fn release_due(&mut self, limit: Tick, flows: &mut Table<Flow>, output: &mut Output, now: Tick) {
        while self.held.oldest().is_some() && self.due() <= limit {
            self.release_oldest(flows, output, now);
        }
    }

    /// These ACKs have waited already, so they take a buffer only if they must, to stay behind their flow.
    #[inline(never)]
    fn release_oldest(&mut self, flows: &mut Table<Flow>, output: &mut Output, now: Tick) {
        let Some(id) = self.held.oldest().map(|ack| ack.flow) else { return };
        let flow = &mut flows[id];
        match output.shortcut(flow) {
            Some(mut unbuffered) => self.release(id, &mut unbuffered, output, now),
            None => self.release(id, flow, output, now),
        }
    }

    /// Gives back the memory of flows that have gone.
    pub(crate) fn shrink(&mut self, flows: &Table<Flow>) {
        self.flows.shrink(flows);
        self.held.shrink();
    }
}

#[inline(never)]
fn forward(held: &mut HeldAcks, ticket: Ticket, id: FlowId, flow: &mut Flow, output: &mut Output, at: Tick) {
    output.forward(id, flow, &held.packet(ticket), at);
    held.discard(ticket);
}
