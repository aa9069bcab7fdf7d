//! Which bare ACKs a later packet can stand in for.
//!
//! A sensor parses data only once it is acknowledged, and rejects data past the last window that it was shown. So an
//! ACK is never simply removed. Each side's newest is held until a later packet from that side says as much, and is
//! released if the other side needs the window that it opens. A packet that a sensor might reject neither waits nor
//! stands in for another: otherwise a forged ACK could hide the real one, and put the connection out of its sight.

use weir_packet::{Packet, Side, Tcp, TcpFlags};

use super::held::{MAX_FRAME, Ticket};
use crate::sequence::after;

/// The most data that may pass unacknowledged, however wide the window. It bounds how late a sensor parses.
const MAX_WINDOW: u32 = u16::MAX as u32;
/// RFC 7323 §2.3.
const MAX_SCALE: u8 = 14;
/// What may follow a bare ACK in its frame: padding to Ethernet's least size, and a check sequence.
const MAX_TRAILER: usize = 10;

/// What one side has sent.
#[derive(Clone, Copy, Default)]
struct Half {
    /// The sequence number after its furthest byte.
    next: u32,
    /// Its newest acknowledgment, the right edge of the window that came with it, and its timestamp.
    ack: u32,
    edge: u32,
    timestamp: u32,
    /// The right edge that the sensor has been shown.
    shown_edge: u32,
    ticket: Ticket,
    holding: bool,
    /// The window scale that its SYN offered.
    scale: Option<u8>,
    seen: bool,
    has_acked: bool,
    /// Whether the checksums of its first ACK were right. Under offloading, none is.
    checksums_ok: bool,
}

/// The filter's state for one TCP flow.
#[derive(Clone, Copy, Default)]
pub(crate) struct Connection {
    halves: [Half; 2],
    /// The side whose held ACK is the later one.
    latest: Side,
    /// Nothing more is merged until a new connection begins.
    stopped: bool,
}

/// What becomes of a packet and of the held ACKs.
#[derive(Default)]
pub(crate) struct Fate {
    /// Both held ACKs go ahead of it.
    pub(crate) release_both: bool,
    /// The other side's held ACK goes ahead of it.
    pub(crate) release_other: bool,
    /// It stands in for its own side's held ACK. If not, that goes ahead of it.
    pub(crate) replaces: bool,
    /// It may be held.
    pub(crate) may_wait: bool,
}

impl Connection {
    /// Judges a packet from `side`. Carry out the releases, and then call [`sent`](Self::sent).
    #[inline]
    pub(crate) fn judge(&self, side: Side, packet: &Packet<'_>, tcp: &Tcp<'_>) -> Fate {
        let (own, other) = (&self.halves[side.index()], &self.halves[side.other().index()]);
        let len = packet.payload_len();
        if tcp.flags().0 & !TcpFlags::PSH.0 != TcpFlags::ACK.0 || tcp.reserved() != 0 || packet.fault().is_some() {
            return Fate { release_both: true, ..Fate::default() };
        }
        let release_other = other.holding && after(tcp.seq().wrapping_add(len), other.shown_edge);
        let says_more = own.holding || tcp.ack() != own.ack || len == 0;
        let replaces = says_more
            && own.has_acked
            && tcp.seq() == own.next
            && !after(own.ack, tcp.ack())
            && !(other.seen && after(tcp.ack(), other.next))
            && timestamp(tcp).is_none_or(|timestamp| own.timestamp == 0 || !after(own.timestamp, timestamp))
            && packet.checksums_ok() == own.checksums_ok;
        let may_wait = replaces && len == 0 && !self.stopped && is_bare(packet, tcp);
        Fate { release_both: false, release_other, replaces, may_wait }
    }

    /// Takes note of a packet from `side`, which is now held or forwarded.
    #[inline]
    pub(crate) fn sent(&mut self, side: Side, packet: &Packet<'_>, tcp: &Tcp<'_>, fate: &Fate) {
        let flags = tcp.flags();
        if flags.intersects(TcpFlags::SYN | TcpFlags::FIN | TcpFlags::RST) {
            self.control(side, tcp);
        }
        let scale = match [self.halves[0].scale, self.halves[1].scale] {
            [Some(low), Some(high)] if !flags.contains(TcpFlags::SYN) => [low, high][side.index()],
            _ => 0,
        };
        let own = &mut self.halves[side.index()];
        let end = tcp.seq().wrapping_add(packet.payload_len()).wrapping_add(flags.contains(TcpFlags::SYN).into());
        if !own.seen || after(end, own.next) {
            (own.seen, own.next) = (true, end);
        }
        let first = !own.has_acked && flags.contains(TcpFlags::ACK);
        if first {
            (own.has_acked, own.checksums_ok) = (true, packet.checksums_ok());
        }
        let edge = tcp.ack().wrapping_add((u32::from(tcp.window()) << scale).min(MAX_WINDOW));
        if first || fate.replaces {
            (own.ack, own.edge) = (tcp.ack(), edge);
            own.timestamp = timestamp(tcp).unwrap_or(own.timestamp);
            if !own.holding {
                own.shown_edge = own.edge;
            }
        } else if flags.contains(TcpFlags::ACK) && after(own.shown_edge, edge) {
            // The sensor may or may not believe this packet, so it can only narrow the window.
            own.shown_edge = edge;
        }
    }

    fn control(&mut self, side: Side, tcp: &Tcp<'_>) {
        let flags = tcp.flags();
        if self.stopped && flags & (TcpFlags::SYN | TcpFlags::ACK) == TcpFlags::SYN {
            *self = Connection::default();
        }
        let established = self.halves.iter().all(|half| half.has_acked);
        let own = &mut self.halves[side.index()];
        let scale = tcp.window_scale().filter(|&scale| scale <= MAX_SCALE);
        if flags.intersects(TcpFlags::FIN | TcpFlags::RST) {
            self.stopped = true;
        } else if !own.seen {
            own.scale = scale;
        } else {
            // Which of two SYNs the sensor believes is unknown, so take the narrower window.
            own.scale = own.scale.min(scale);
            self.stopped |= established && !flags.contains(TcpFlags::ACK);
        }
    }

    /// Merges nothing more in this connection.
    pub(crate) fn stop(&mut self) {
        self.stopped = true;
    }

    /// The ticket of the ACK that `side` holds.
    #[inline]
    pub(crate) fn ticket(&self, side: Side) -> Option<Ticket> {
        let half = &self.halves[side.index()];
        half.holding.then_some(half.ticket)
    }

    pub(crate) fn hold(&mut self, side: Side, ticket: Ticket) {
        let half = &mut self.halves[side.index()];
        (half.holding, half.ticket, self.latest) = (true, ticket, side);
    }

    /// Gives up the ACK that `side` holds, which the sensor is about to see or no longer needs.
    #[inline]
    pub(crate) fn release(&mut self, side: Side) -> Option<Ticket> {
        let ticket = self.ticket(side)?;
        let half = &mut self.halves[side.index()];
        (half.holding, half.shown_edge) = (false, half.edge);
        Some(ticket)
    }

    /// The sides, in the order that their held ACKs came.
    pub(crate) fn sides(&self) -> [Side; 2] {
        [self.latest.other(), self.latest]
    }
}

/// Splits off a timestamp that comes first, as nearly every stack lays it out (RFC 7323 appendix A).
#[inline]
fn split_timestamp<'a>(tcp: &Tcp<'a>) -> (Option<u32>, &'a [u8]) {
    match tcp.option_bytes() {
        &[1, 1, 8, 10, a, b, c, d, _, _, _, _, ref rest @ ..] => (Some(u32::from_be_bytes([a, b, c, d])), rest),
        options => (None, options),
    }
}

#[inline]
fn timestamp(tcp: &Tcp<'_>) -> Option<u32> {
    split_timestamp(tcp).0.or_else(|| Some(tcp.timestamps()?.0))
}

/// Whether the options are at most a timestamp and selective acknowledgments, which a later ACK brings up to date.
#[inline]
fn has_routine_options(tcp: &Tcp<'_>) -> bool {
    match split_timestamp(tcp).1 {
        [] => true,
        [1, 1, 5, len, blocks @ ..] => usize::from(*len) == blocks.len() + 2,
        _ => false,
    }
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
