//! Each TCP flow as a sensor that saw all of it would know it: which segments it takes, and which it rejects.

use std::hint::select_unpredictable;

use prefetch_index::prefetch_index;
use weir_flow::tcp::{Connection, Segment, Sender, State, after, is_outdated_ack};
use weir_packet::kernel_shunt::Dropped;
use weir_packet::{CACHE_LINE, Packet, Side, Tcp, TcpFlags};

/// How a segment fits its connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    /// It is the next of its side, and acknowledges data that was seen.
    InOrder,
    /// A sensor takes it, but it is part of a handshake, repeats something, or follows a gap.
    Loose,
    /// A sensor rejects it, for its acknowledgment, its place in the window or its timestamp.
    Rejected,
}

/// A segment, judged against the connection before it.
#[derive(Clone, Copy)]
pub(crate) struct Review {
    pub(crate) segment: Segment,
    pub(crate) timestamp: Option<u32>,
    pub(crate) fit: Fit,
}

impl Review {
    #[inline]
    pub(crate) fn is_control(&self) -> bool {
        self.segment.flags.intersects(TcpFlags::SYN | TcpFlags::FIN | TcpFlags::RST)
    }
}

/// What a sensor remembers of one side, beyond its sequence space.
#[derive(Clone, Copy, Default)]
struct Half {
    /// Its newest timestamp, and that of its latest segment that began at or before what was acknowledged, which later
    /// segments are held to (RFC 7323 §4.3). Each is 0 until there is one.
    timestamp: u32,
    least_timestamp: u32,
    window: u16,
    has_sent_fin: bool,
}

/// Its alignment keeps it in two cache lines.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub(crate) struct TcpFlow {
    pub(crate) connection: Connection,
    halves: [Half; 2],
    /// Whether a sensor may have lost track of it, so that any later segment could raise an event.
    pub(crate) is_damaged: bool,
}

const _: () = assert!(size_of::<TcpFlow>() == 96 && std::mem::offset_of!(TcpFlow, is_damaged) >= CACHE_LINE);

impl TcpFlow {
    /// Starts to fetch its second cache line.
    #[inline]
    pub(crate) fn prefetch_end(&self) {
        prefetch_index(std::slice::from_ref(&self.is_damaged), 0);
    }

    #[inline]
    pub(crate) fn sender(&self, side: Side) -> &Sender {
        self.connection.sender(side)
    }

    pub(crate) fn has_sent_fin(&self, side: Side) -> bool {
        self.halves[side.index()].has_sent_fin
    }

    /// The timestamp that a segment from `side` must not precede.
    pub(crate) fn least_timestamp(&self, side: Side) -> Option<u32> {
        Some(self.halves[side.index()].least_timestamp).filter(|&timestamp| timestamp != 0)
    }

    /// The newest timestamp from `side`, or 0.
    pub(crate) fn newest_timestamp(&self, side: Side) -> u32 {
        self.halves[side.index()].timestamp
    }

    /// Whether a SYN opens a new connection on the same ports.
    pub(crate) fn is_replaced_by(&self, syn: &Segment) -> bool {
        let reopens = self.connection.state() == State::Closed && !syn.flags.contains(TcpFlags::ACK);
        reopens || self.connection.is_replaced_by(syn)
    }

    /// The least and the greatest acknowledgment that `side` can send (RFC 5961 §5.2), if the window scale is known.
    #[inline]
    pub(crate) fn ack_bounds(&self, side: Side) -> Option<(u32, u32)> {
        let peer = self.sender(side.other());
        let window = u32::from(self.halves[side.index()].window) << self.connection.window_scale(side)?;
        // Behind a closed window, no acknowledgment is too old.
        let reach = if window == 0 { 1 << 30 } else { window };
        Some((peer.acked()?.wrapping_sub(reach), peer.edge()?))
    }

    /// How far a segment's acknowledgment lies above those bounds, or below them if negative.
    #[inline]
    pub(crate) fn ack_excess(&self, segment: &Segment) -> Option<i32> {
        let (ack, (least, greatest)) = (segment.acknowledges()?, self.ack_bounds(segment.sender)?);
        let bound = if after(ack, greatest) { greatest } else { Some(least).filter(|&least| after(least, ack))? };
        Some(ack.wrapping_sub(bound).cast_signed())
    }

    /// How far a segment reaches past the window. A probe of a closed window does not (RFC 9293 §3.8.6.1).
    #[inline]
    pub(crate) fn window_excess(&self, segment: &Segment) -> Option<u32> {
        let edge = self.sender(segment.sender).edge().filter(|&edge| after(segment.end(), edge))?;
        let is_probe = segment.len == 1 && self.sender(segment.sender).acked() == Some(segment.seq);
        self.connection.window_scale(segment.sender).filter(|_| !is_probe)?;
        Some(segment.end().wrapping_sub(edge))
    }

    /// Whether a segment, or its acknowledgment, lies past a window. Then it did so at any earlier moment too.
    pub(crate) fn is_past_window(&self, segment: &Segment) -> bool {
        self.ack_excess(segment).is_some_and(|excess| excess > 0) || self.window_excess(segment).is_some()
    }

    /// How much too old a timestamp from `side` is (RFC 7323 §5.3).
    #[inline]
    pub(crate) fn timestamp_deficit(&self, side: Side, timestamp: Option<u32>) -> Option<u32> {
        let (timestamp, least) = (timestamp?, self.least_timestamp(side)?);
        after(least, timestamp).then(|| least.wrapping_sub(timestamp))
    }

    /// Judges `packet`, from `side`. Pass the result to [`handle`](Self::handle).
    #[inline(always)]
    pub(crate) fn review(&self, side: Side, packet: &Packet<'_>, tcp: &Tcp<'_>) -> Review {
        let timestamp = match split_timestamp(tcp) {
            (None, [_, ..]) => tcp.timestamps().map(|timestamps| timestamps.0),
            (timestamp, _) => timestamp,
        };
        let mut review = self.review_segment(Segment::of(side, packet, tcp), timestamp);
        if review.fit == Fit::Rejected && self.is_overtaken(review.segment, tcp) {
            review.fit = Fit::Loose;
        }
        review
    }

    /// The same without its options, and so without allowing for an ACK that has been overtaken.
    #[inline(always)]
    pub(crate) fn review_segment(&self, segment: Segment, timestamp: Option<u32>) -> Review {
        let newest = self.halves[segment.sender.index()].timestamp;
        let is_stale = timestamp.is_some_and(|timestamp| (newest != 0) & after(newest, timestamp));
        let is_in_order = self.connection.is_next(&segment) & !is_stale;
        let fit = if is_in_order { Fit::InOrder } else { self.misfit(segment, timestamp) };
        Review { segment, timestamp, fit }
    }

    /// It takes a copy, so that the caller's stays in registers. Read back from the stack, that would wait for every
    /// store before it, and those of a burst's bytes miss the cache.
    #[inline(never)]
    fn misfit(&self, segment: Segment, timestamp: Option<u32>) -> Fit {
        let is_rejected = !segment.flags.contains(TcpFlags::SYN)
            && (self.ack_excess(&segment).is_some()
                || self.window_excess(&segment).is_some()
                || self.timestamp_deficit(segment.sender, timestamp).is_some());
        if is_rejected { Fit::Rejected } else { Fit::Loose }
    }

    /// Whether a segment is an outdated ACK that is otherwise in its place. A sensor does not look at its timestamp.
    #[inline(never)]
    fn is_overtaken(&self, segment: Segment, tcp: &Tcp<'_>) -> bool {
        self.sender(segment.sender).next() == Some(segment.seq)
            && self.ack_excess(&segment).is_none()
            && self.sender(segment.sender.other()).acked().is_some_and(|acked| is_outdated_ack(tcp, segment.len, acked))
    }

    /// Takes in a segment. If `is_strict`, a rejected one changes as little here as it does in the sensor.
    #[inline(always)]
    pub(crate) fn handle(&mut self, review: &Review, is_strict: bool) {
        let segment = &review.segment;
        if review.fit == Fit::InOrder {
            self.connection.handle_next(segment);
        } else if review.fit == Fit::Rejected && is_strict {
            self.is_damaged = true;
            return;
        } else {
            self.handle_misfit(*review);
        }
        let half = &mut self.halves[segment.sender.index()];
        half.window = segment.window;
        half.has_sent_fin |= segment.flags.contains(TcpFlags::FIN);
        if let Some(timestamp) = review.timestamp {
            let is_newest = (half.timestamp == 0) | after(timestamp, half.timestamp);
            half.timestamp = select_unpredictable(is_newest, timestamp, half.timestamp);
            let acked = self.connection.sender(segment.sender).acked();
            let is_least = acked.is_some_and(|acked| !after(segment.seq, acked))
                & (review.fit != Fit::Rejected)
                & ((half.least_timestamp == 0) | after(timestamp, half.least_timestamp));
            half.least_timestamp = select_unpredictable(is_least, timestamp, half.least_timestamp);
        }
    }

    /// A sensor counts even a stale segment's window from the newest acknowledgment.
    #[inline(never)]
    fn handle_misfit(&mut self, review: Review) {
        let mut segment = review.segment;
        if let Some(acked) = self.sender(segment.sender.other()).acked()
            && after(acked, segment.ack)
            && !review.is_control()
        {
            segment.ack = acked;
        }
        self.connection.handle_segment(&segment);
    }

    /// Goes on from where the segments that the kernel dropped of each side have led.
    pub(crate) fn skip(&mut self, dropped: &[Dropped; 2]) {
        const SIDES: [Side; 2] = [Side::Low, Side::High];
        const MAX_IN_FLIGHT: u32 = 16 << 20;
        let heard = |side: Side| Some(dropped[side.index()]).filter(|dropped| dropped.packets > 0);
        let before = *self;
        let mut next = [0; 2];
        let mut acked = [0; 2];
        for side in SIDES {
            let known = before.sender(side);
            let ack = heard(side.other()).map(|dropped| dropped.ack);
            let end = heard(side).map(|dropped| dropped.next_seq).or(known.next()).or(ack).unwrap_or(0);
            next[side.index()] = ack.filter(|&ack| after(ack, end)).unwrap_or(end);
            // Of a peer that has been silent for this long, only one direction is seen.
            let earlier = known.acked().filter(|&acked| end.wrapping_sub(acked) <= MAX_IN_FLIGHT);
            acked[side.index()] = ack.or(earlier).unwrap_or(end);
            self.connection.skip_to(&Segment::new(side, TcpFlags(0), acked[side.index()], 0, 0));
        }
        for side in SIDES {
            let (own, peer) = (side.index(), side.other().index());
            let in_flight = next[own].wrapping_sub(acked[own]);
            let mut segment = Segment::new(side, TcpFlags::ACK, acked[own], acked[peer], in_flight);
            segment.window = heard(side).map_or(self.halves[own].window, |dropped| dropped.window);
            self.halves[own].window = segment.window;
            if let Some(timestamp @ 1..) = heard(side).map(|dropped| dropped.bare_timestamp) {
                self.halves[own].timestamp = timestamp;
                self.halves[own].least_timestamp = timestamp;
            }
            self.connection.handle_segment(&segment);
        }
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

/// Whether the options are at most a timestamp and selective acknowledgments, which a later ACK brings up to date.
#[inline]
pub(crate) fn has_routine_options(tcp: &Tcp<'_>) -> bool {
    match split_timestamp(tcp).1 {
        [] => true,
        [1, 1, 5, len, blocks @ ..] => usize::from(*len) == blocks.len() + 2 && blocks.len() % 8 == 0,
        _ => false,
    }
}
