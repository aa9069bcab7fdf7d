//! The bare ACKs that are being held, in the order that they fall due.

use std::collections::VecDeque;

use weir_flow::{FlowId, Tick};
use weir_packet::{Frame, Headers, LinkType, Packet, Time};

/// Room for an IPv6 ACK with timestamps in an IPv6 VXLAN tunnel. A longer one is not held.
pub(super) const MAX_FRAME: usize = 168;
/// Stops a flood of ACKs on as many flows from taking more than 30 MB.
const MAX_HELD: usize = 1 << 17;

/// Finds an ACK in the queue.
pub(super) type Ticket = u32;

#[derive(Clone, Copy)]
pub(super) struct HeldAck {
    pub(super) flow: FlowId,
    /// When the first of the ACKs that it stands for arrived.
    pub(super) since: Tick,
    live: bool,
    time: Time,
    wire_len: u32,
    link: LinkType,
    headers: Headers,
    len: u8,
    data: [u8; MAX_FRAME],
}

impl HeldAck {
    fn packet(&self) -> Packet<'_> {
        let frame =
            Frame { data: &self.data[..self.len.into()], time: self.time, wire_len: self.wire_len, link: self.link };
        Packet { frame, headers: self.headers }
    }

    fn set(&mut self, packet: &Packet<'_>) {
        let Frame { data, time, wire_len, link } = packet.frame;
        self.time = time;
        self.wire_len = wire_len;
        self.link = link;
        self.headers = packet.headers;
        self.len = data.len() as u8;
        self.data[..data.len()].copy_from_slice(data);
    }
}

#[derive(Default)]
pub(super) struct HeldAcks {
    /// An ACK that has gone keeps its place until it reaches the front, which is always live.
    queue: VecDeque<HeldAck>,
    front: Ticket,
    live: usize,
}

impl HeldAcks {
    pub(super) fn len(&self) -> usize {
        self.live
    }

    pub(super) fn is_full(&self) -> bool {
        self.queue.len() >= MAX_HELD
    }

    #[inline]
    pub(super) fn oldest(&self) -> Option<&HeldAck> {
        self.queue.front()
    }

    pub(super) fn hold(&mut self, flow: FlowId, packet: &Packet<'_>, since: Tick) -> Ticket {
        let Frame { time, wire_len, link, .. } = packet.frame;
        let headers = packet.headers;
        let mut ack = HeldAck { flow, since, live: true, time, wire_len, link, headers, len: 0, data: [0; MAX_FRAME] };
        ack.set(packet);
        self.queue.push_back(ack);
        self.live += 1;
        self.front.wrapping_add(self.queue.len() as Ticket - 1)
    }

    /// Gives back the memory that a flood took.
    pub(super) fn shrink(&mut self) {
        self.queue.shrink_to(2 * self.queue.len());
    }

    fn entry(&mut self, ticket: Ticket) -> &mut HeldAck {
        &mut self.queue[ticket.wrapping_sub(self.front) as usize]
    }

    /// Puts a newer ACK in the place of one, keeping its deadline.
    pub(super) fn replace(&mut self, ticket: Ticket, packet: &Packet<'_>) {
        self.entry(ticket).set(packet);
    }

    pub(super) fn packet(&mut self, ticket: Ticket) -> Packet<'_> {
        self.entry(ticket).packet()
    }

    pub(super) fn discard(&mut self, ticket: Ticket) {
        self.entry(ticket).live = false;
        self.live -= 1;
        while self.queue.front().is_some_and(|ack| !ack.live) {
            self.queue.pop_front();
            self.front = self.front.wrapping_add(1);
        }
    }
}
