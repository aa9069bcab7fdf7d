//! Which bare ACKs a later packet can stand in for.
//!
//! A sensor parses data only once it is acknowledged, and rejects data past the last window that it was shown. So an
//! ACK is never simply removed. Each side's newest is held until a later packet from that side says as much, and is
//! released if the other side needs the window that it opens. A packet that a sensor might reject neither waits nor
//! stands in for another: it may raise an event, and a forged ACK could hide the real one.

use weir_flow::tcp::{Segment, after};
use weir_packet::{Packet, Side, Tcp, TcpFlags};

use super::held::{MAX_FRAME, Ticket};
use crate::connection::{Fit, Review, TcpFlow, has_routine_options};

/// The most data that may pass unacknowledged, however wide the window. It bounds how late a sensor parses.
const MAX_WINDOW: u32 = u16::MAX as u32;
/// The scale that a sensor assumes if it missed the handshake: the largest (RFC 7323 §2.3).
const ASSUMED_SCALE: u8 = 14;
/// What may follow a bare ACK in its frame: padding to Ethernet's least size, and a check sequence.
const MAX_TRAILER: usize = 10;
/// The ACKs that pass after a change of protocol. A sensor changes parsers between two ACKs, so one that covers bytes
/// of both protocols makes it miss the start of the second. Four cover a request, its answer and both hellos.
const ACKS_AFTER_UPGRADE: u8 = 4;

/// A sensor tells a protocol and matches raw stream rules on the pieces that ACKs make of a message, so larger pieces
/// can change its events and add matches. This much of a message covers Suricata's first piece, of about 2,560 bytes.
const HEAD: u32 = 3072;

/// The window that one side has opened.
#[derive(Clone, Copy, Default)]
struct Window {
    /// Its right edge, as a sensor reckons it.
    edge: u32,
    /// How far data may go before a newer window has to be shown.
    limit: u32,
}

#[derive(Clone, Copy, Default)]
struct Half {
    /// The window of the held ACK, and the one that the sensor has been shown.
    held: Window,
    shown: Window,
    ticket: Ticket,
    /// Where the head of the other side's message ends, and whether the sensor has yet to inspect up to there.
    head_end: u32,
    is_in_head: bool,
    is_holding: bool,
    has_acked: bool,
    /// Whether the checksums of its first ACK were right. Under offloading, none is.
    checksums_ok: bool,
}

/// The filter's state for one TCP flow, which fills a cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct Acks {
    halves: [Half; 2],
    /// The side whose held ACK is the later one.
    latest: Side,
    /// Nothing more is merged in this connection.
    is_stopped: bool,
    /// So many ACKs pass before the next is held.
    to_pass: u8,
}

/// What becomes of a packet and of the held ACKs.
#[derive(Default)]
pub(super) struct Decision {
    /// Both held ACKs go ahead of the packet.
    pub(super) releases_both: bool,
    /// The other side's held ACK goes ahead of it.
    pub(super) releases_other: bool,
    /// It stands in for its own side's held ACK. If not, that goes ahead of it.
    pub(super) replaces: bool,
    /// It may be held.
    pub(super) may_wait: bool,
    /// Any sensor believes the window that it opens.
    is_trusted: bool,
    window: Window,
}

impl Acks {
    /// Decides on a packet that `flow` has yet to take in. Carry out the releases, then call [`note`](Self::note).
    ///
    /// A retransmission must find the sensor knowing all that was acknowledged, since that decides whether it fills a hole
    /// or comes after a gap. So must a segment that has overtaken another. If `is_strict`, so must any segment that may raise
    /// an event, and the data that follows an ACK of a message's head.
    #[inline(always)]
    pub(super) fn decide(
        &self,
        flow: &TcpFlow,
        review: &Review,
        packet: &Packet<'_>,
        tcp: &Tcp<'_>,
        is_strict: bool,
    ) -> Decision {
        let Review { segment, fit, .. } = *review;
        let (own, other) = (&self.halves[segment.sender.index()], &self.halves[segment.sender.other().index()]);
        let scale =
            if segment.flags.contains(TcpFlags::SYN) { Some(0) } else { flow.connection.window_scale(segment.sender) };
        let window = Window {
            edge: segment.ack.wrapping_add(u32::from(segment.window) << scale.unwrap_or(ASSUMED_SCALE)),
            limit: segment.ack.wrapping_add((u32::from(segment.window) << scale.unwrap_or(0)).min(MAX_WINDOW)),
        };
        let is_irregular =
            segment.flags.0 & !TcpFlags::PSH.0 != TcpFlags::ACK.0 || tcp.reserved() != 0 || packet.fault().is_some();
        let is_repeat =
            || segment.len > 0 && flow.sender(segment.sender).next().is_some_and(|next| after(next, segment.seq));
        if is_irregular || fit != Fit::InOrder && (is_strict || is_repeat() || overtakes(flow, &segment)) {
            return Decision { releases_both: true, window, ..Decision::default() };
        }
        let says_more =
            own.is_holding || segment.len == 0 || flow.sender(segment.sender.other()).acked() != Some(segment.ack);
        let is_trusted = says_more && own.has_acked && fit == Fit::InOrder && packet.checksums_ok() == own.checksums_ok;
        let is_valid = is_trusted && !after(segment.ack, own.shown.edge);
        // A sensor keeps the furthest edge that it has seen, so it needs an ACK whose edge no other reaches.
        let shrinks = own.is_holding
            && scale.is_some()
            && after(own.held.edge, window.edge)
            && after(own.held.edge, own.shown.edge);
        let follows_piece = is_strict && segment.len > 0 && other.is_in_head;
        Decision {
            releases_both: false,
            releases_other: other.is_holding && (after(segment.end(), other.shown.limit) || follows_piece),
            replaces: is_valid && !shrinks,
            may_wait: is_valid
                && segment.len == 0
                && !(self.is_stopped || flow.is_damaged)
                && self.to_pass == 0
                && is_bare(packet, tcp),
            is_trusted,
            window,
        }
    }

    /// Takes note of a packet, which is now held or forwarded.
    #[inline(always)]
    pub(super) fn note(&mut self, flow: &TcpFlow, review: &Review, packet: &Packet<'_>, decision: &Decision) {
        let segment = &review.segment;
        if review.is_control() {
            // A sensor may believe a FIN, reset or SYN that the hosts do not.
            let is_handshake = !segment.flags.intersects(TcpFlags::FIN | TcpFlags::RST)
                && (segment.flags.contains(TcpFlags::ACK) || !flow.connection.is_established());
            self.is_stopped |= !is_handshake;
        }
        self.to_pass = self.to_pass.saturating_sub((segment.len == 0).into());
        // Where the next ACK falls decides which bytes a sensor gives up.
        if review.fit != Fit::InOrder && overtakes(flow, segment) {
            self.to_pass = self.to_pass.max(1);
        }
        if segment.len > 0 {
            let other = &mut self.halves[segment.sender.other().index()];
            other.is_in_head &= flow.sender(segment.sender).acked().is_some_and(|acked| after(other.head_end, acked));
        }
        let own = &mut self.halves[segment.sender.index()];
        if segment.len > 0 || !own.has_acked {
            own.head_end = segment.ack.wrapping_add(HEAD);
            own.is_in_head = true;
        }
        if own.is_holding {
            own.held = decision.window;
        } else if decision.is_trusted {
            own.show(decision.window);
        } else if segment.flags.contains(TcpFlags::ACK) {
            if !own.has_acked {
                own.has_acked = true;
                own.checksums_ok = packet.checksums_ok();
                own.shown = decision.window;
            } else if after(own.shown.limit, decision.window.limit) {
                // The sensor may or may not believe this packet, so it can only narrow the window.
                own.shown.limit = decision.window.limit;
            }
        }
    }

    /// Merges nothing more in this connection.
    pub(super) fn stop(&mut self) {
        self.is_stopped = true;
    }

    /// Merges nothing until the sensor has got past a change of protocol.
    pub(super) fn pause(&mut self) {
        self.to_pass = ACKS_AFTER_UPGRADE;
    }

    /// The ticket of the ACK that `side` holds.
    #[inline]
    pub(super) fn ticket(&self, side: Side) -> Option<Ticket> {
        let half = &self.halves[side.index()];
        half.is_holding.then_some(half.ticket)
    }

    #[inline]
    pub(super) fn hold(&mut self, side: Side, ticket: Ticket) {
        let half = &mut self.halves[side.index()];
        half.is_holding = true;
        half.ticket = ticket;
        self.latest = side;
    }

    /// Gives up the ACK that `side` holds, which the sensor is about to see or no longer needs.
    #[inline]
    pub(super) fn release(&mut self, side: Side) -> Option<Ticket> {
        let ticket = self.ticket(side)?;
        let half = &mut self.halves[side.index()];
        half.is_holding = false;
        half.show(half.held);
        Some(ticket)
    }

    /// The sides, in the order that their held ACKs came.
    pub(super) fn sides(&self) -> [Side; 2] {
        [self.latest.other(), self.latest]
    }
}

impl Half {
    #[inline]
    fn show(&mut self, window: Window) {
        let edge = if after(window.edge, self.shown.edge) { window.edge } else { self.shown.edge };
        self.shown = Window { edge, limit: window.limit };
    }
}

/// Whether a segment follows bytes that have yet to be seen, or acknowledges some.
#[inline]
fn overtakes(flow: &TcpFlow, segment: &Segment) -> bool {
    let is_ahead = |side, number| flow.sender(side).next().is_some_and(|next| after(number, next));
    is_ahead(segment.sender, segment.seq)
        || segment.acknowledges().is_some_and(|ack| is_ahead(segment.sender.other(), ack))
}

/// Whether a packet without payload says nothing but its acknowledgment and an open window.
#[inline]
fn is_bare(packet: &Packet<'_>, tcp: &Tcp<'_>) -> bool {
    tcp.flags() == TcpFlags::ACK
        && tcp.window() != 0
        && has_routine_options(tcp)
        && packet.ip_header().len() == if packet.is_ipv6() { 40 } else { 20 }
        && packet.frame.data.len() <= MAX_FRAME.min(packet.payload_offset() + MAX_TRAILER)
}
