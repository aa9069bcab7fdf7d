//! One direction's sequence space.

use std::hint::select_unpredictable;

use super::segment::after;

/// How far from the expected place a number may lie and still be followed. No receiver of ordinary traffic has a larger
/// window open, and a capture seldom misses as much.
const MAX_DISTANCE: u32 = 64 << 20;

/// Where one side of a connection is in its stream, and how much of it the other side has taken and will take.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sender {
    /// The sequence number of its first byte.
    pub(super) start: u32,
    pub(super) next: u32,
    acked: u32,
    edge: u32,
    /// The window scale that its SYN offered.
    pub(super) scale: Option<u8>,
    is_placed: bool,
    is_acked: bool,
}

impl Sender {
    /// The sequence number of its first byte, or of the first that was seen or acknowledged.
    #[inline]
    pub fn start(&self) -> Option<u32> {
        self.is_placed.then_some(self.start)
    }

    /// Whether a SYN with this number would start its stream elsewhere than it has been placed.
    #[inline]
    pub fn is_moved_by(&self, syn: u32) -> bool {
        self.start().is_some_and(|start| start != syn.wrapping_add(1))
    }

    /// The sequence number after its furthest byte, sent or acknowledged.
    #[inline]
    pub fn next(&self) -> Option<u32> {
        self.is_placed.then_some(self.next)
    }

    /// How far the other side has acknowledged.
    #[inline]
    pub fn acked(&self) -> Option<u32> {
        self.is_acked.then_some(self.acked)
    }

    /// The furthest right edge of the windows that the other side has opened.
    #[inline]
    pub fn edge(&self) -> Option<u32> {
        self.is_acked.then_some(self.edge)
    }

    /// Whether a reset or FIN at `seq` is where this sender could be: not before what was acknowledged, not past what
    /// was sent, and in the window (RFC 9293 §3.10.7.4).
    #[inline]
    pub fn could_be_at(&self, seq: u32) -> bool {
        let (first, last) = (self.acked().unwrap_or(self.start), self.next.wrapping_add(1));
        let last = self.edge().map(|edge| edge.wrapping_add(1)).filter(|&edge| after(last, edge)).unwrap_or(last);
        self.is_placed && seq.wrapping_sub(first) <= last.wrapping_sub(first)
    }

    /// Whether `seq` is that of its SYN, or near enough after it.
    #[inline]
    pub(super) fn could_follow_syn(&self, seq: u32) -> bool {
        seq.wrapping_add(1).wrapping_sub(self.start) <= MAX_DISTANCE
    }

    /// Whether no byte of it has been sent or acknowledged.
    pub(super) fn is_at_start(&self) -> bool {
        self.next == self.start
    }

    /// Forgets all but the window scale, and begins the stream at `start`.
    pub(super) fn restart(&mut self, start: u32) {
        *self = Sender { start, next: start, is_placed: true, scale: self.scale, ..Sender::default() };
    }

    /// Goes on at `next`, however far that is.
    pub(super) fn skip_to(&mut self, next: u32) {
        *self = Sender { next, acked: next, edge: next, is_placed: true, is_acked: true, ..*self };
    }

    /// Whether `seq` is near enough to be part of this stream. Anything is, of a stream that has not been placed.
    #[inline]
    pub fn is_near(&self, seq: u32) -> bool {
        !self.is_placed || seq.wrapping_sub(self.next).wrapping_add(MAX_DISTANCE) <= 2 * MAX_DISTANCE
    }

    /// Whether a segment from `seq` to `end` follows the last, within the window. The tests nearly always all hold,
    /// so they share one branch.
    #[inline(always)]
    pub(super) fn continues_with(&self, seq: u32, end: u32) -> bool {
        self.is_placed & (self.next == seq) & !(self.is_acked & after(end, self.edge))
    }

    /// Whether `ack` lies between the last acknowledgment and what was sent, within the window.
    #[inline(always)]
    pub(super) fn expects_ack(&self, ack: u32) -> bool {
        let was_sent = !after(ack, self.next) & !after(ack, self.edge);
        self.is_acked & !after(self.acked, ack) & was_sent & (self.next.wrapping_sub(ack) <= MAX_DISTANCE)
    }

    /// [`handle_ack`](Self::handle_ack) for an acknowledgment that it [expects](Self::expects_ack).
    #[inline(always)]
    pub(super) fn handle_expected_ack(&mut self, ack: u32, window: u32) {
        let edge = ack.wrapping_add(window);
        self.edge = select_unpredictable(after(edge, self.edge), edge, self.edge);
        self.acked = ack;
    }

    /// Takes note of a segment from `seq` to `end`. Tells whether it brought new data.
    #[inline]
    pub(super) fn handle_data(&mut self, seq: u32, end: u32) -> bool {
        if !self.is_placed {
            self.restart(seq);
        }
        // A segment without data proves nothing about where its sender is.
        let is_new = seq != end && after(end, self.next);
        if is_new {
            self.next = end;
        }
        is_new
    }

    /// Takes note of the other side's acknowledgment and scaled window.
    #[inline]
    pub(super) fn handle_ack(&mut self, ack: u32, window: u32) {
        if !self.is_placed {
            self.restart(ack);
        }
        if !self.is_near(ack) || self.is_acked && after(self.acked, ack) {
            return;
        }
        let edge = ack.wrapping_add(window);
        if !self.is_acked || after(edge, self.edge) {
            self.edge = edge;
        }
        if after(ack, self.next) {
            self.next = ack;
        }
        self.acked = ack;
        self.is_acked = true;
    }
}
