//! One direction of a TCP connection.

use crate::chunk::{Chunk, GapCause, Overlap, Placement, StreamLimits};
use crate::overlap::Policy;
use crate::pieces::Pieces;

/// How far past the next expected byte a segment may start. No receiver of ordinary traffic has a larger window open.
const MAX_AHEAD: i64 = 64 << 20;

/// Offsets count from the stream's first byte, and unlike sequence numbers they do not wrap.
#[derive(Default)]
pub(crate) struct Half {
    /// The sequence number of offset 0, if it `is_placed`.
    base: u32,
    is_placed: bool,
    /// The offset of the first byte not yet yielded.
    next: u64,
    /// The offset up to which the peer has acknowledged.
    acked: u64,
    /// The offset just past the furthest byte seen.
    seen: u64,
    /// The offset of the FIN, if it `has_fin`.
    fin: u64,
    has_fin: bool,
    /// The offset after the urgent byte that is to be left out, or 0, and how many have been.
    urgent_end: u64,
    left_out: u32,
    ended: bool,
    stopped: bool,
    waiting: Option<Box<Pieces>>,
}

impl Half {
    pub(crate) fn seen(&self) -> u64 {
        self.seen
    }

    pub(crate) fn acked(&self) -> u64 {
        self.acked
    }

    pub(crate) fn has_hole(&self) -> bool {
        self.waiting.is_some()
    }

    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        self.ended || self.stopped
    }

    #[inline]
    pub(crate) fn memory(&self) -> usize {
        self.waiting.as_ref().map_or(0, |waiting| waiting.memory())
    }

    #[inline]
    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped
    }

    #[inline]
    pub(crate) fn stop(&mut self) {
        self.stopped = true;
        self.waiting = None;
    }

    /// Fixes where the stream starts. If bytes came in a SYN that did not count, the stream goes on behind them.
    pub(crate) fn restart(&mut self, start: u32) {
        if self.is_placed && self.base == start && self.acked == 0 && !self.has_fin {
            return;
        }
        if self.seen == 0 {
            *self = self.empty_at(start);
        } else if !(0..=self.seen as i64).contains(&self.offset(start)) {
            let (next, base) = (self.next, start.wrapping_sub(self.next as u32));
            *self = Half { next, seen: next, ..self.empty_at(base) };
        }
    }

    /// A stream of the same connection that starts at `base`, and has had nothing.
    fn empty_at(&self, base: u32) -> Half {
        Half { base, is_placed: true, stopped: self.stopped, ..Half::default() }
    }

    /// The offset of `seq` that is nearest to the furthest byte seen.
    #[inline]
    fn offset(&mut self, seq: u32) -> i64 {
        if !std::mem::replace(&mut self.is_placed, true) {
            self.base = seq;
        }
        self.offset_from(self.base, seq)
    }

    #[inline]
    fn offset_from(&self, base: u32, seq: u32) -> i64 {
        self.seen as i64 + i64::from(seq.wrapping_sub(base).wrapping_sub(self.seen as u32) as i32)
    }

    #[inline]
    pub(crate) fn handle_ack(&mut self, ack: u32, limits: &StreamLimits, out: &mut impl FnMut(Chunk<'_>)) {
        let offset = self.offset(ack);
        if offset > self.acked as i64 && offset <= self.seen as i64 + MAX_AHEAD {
            self.acked = offset as u64;
            if self.waiting.is_some() {
                self.drain(limits, false, out);
            }
        }
    }

    /// Whether its sender would take `ack`, as far as the capture tells. Hosts discard a segment that acknowledges what
    /// they have not sent (RFC 9293, section 3.10.7.4), or what lies more than a `window` back (RFC 5961, section 5.2).
    #[inline]
    pub(crate) fn expects_ack(&self, ack: u32, window: u32) -> bool {
        // `acked` alone would let a bare ACK from far ahead make the true ones look old.
        let oldest = self.acked.min(self.seen) as i64 - i64::from(window);
        (oldest..=self.seen as i64 + i64::from(self.has_fin)).contains(&self.offset_from(self.base, ack))
    }

    /// Whether the byte at `seq` has been acknowledged, and has yet to be yielded.
    #[inline]
    pub(crate) fn is_late(&self, seq: u32) -> bool {
        (self.next as i64..self.acked as i64).contains(&self.offset_from(self.base, seq))
    }

    /// Whether `seq` is its first byte that has not been yielded.
    #[inline]
    pub(crate) fn is_next(&self, seq: u32) -> bool {
        seq == self.base.wrapping_add(self.next as u32)
    }

    /// An offset as the reader of the chunks counts it, if it lies after the urgent bytes that were left out.
    #[inline]
    fn among_yielded(&self, offset: i64) -> i64 {
        offset - i64::from(self.left_out).min(offset.max(0))
    }

    /// Has the byte before `end` left out, unless it has been yielded. As in a host, only the latest one is remembered.
    pub(crate) fn mark_urgent(&mut self, end: u32) {
        let offset = self.offset_from(self.base, end);
        if self.is_placed && offset > self.next as i64 {
            self.urgent_end = offset as u64;
        }
    }

    /// How the bytes at `seq` meet those that it has had, if they do.
    #[inline]
    pub(crate) fn overlap(&self, seq: u32, data: &[u8]) -> Option<Overlap> {
        let start = self.offset_from(self.is_placed.then_some(self.base)?, seq);
        (start < self.seen as i64 && !self.stopped || start < 0).then(|| Overlap {
            repeats: (start < self.next as i64).then_some(self.among_yielded(start)),
            is_acknowledged: start + data.len() as i64 <= self.acked as i64,
            differs_from_waiting: self.waiting.as_ref().is_some_and(|waiting| waiting.differs(start, data)),
        })
    }

    /// Whether `seq` is its first byte, which has been yielded and not acknowledged.
    #[inline]
    pub(crate) fn is_unacknowledged_start(&self, seq: u32) -> bool {
        self.acked == 0 && self.base == seq && self.next > 0
    }

    /// Forgets all but where it starts.
    pub(crate) fn rewind(&mut self) {
        *self = Half { is_placed: self.is_placed, ..self.empty_at(self.base) };
    }

    /// Data that `is_suspect` waits until it is acknowledged, so that other bytes can take its place.
    pub(crate) fn handle_data(
        &mut self,
        seq: u32,
        data: &[u8],
        is_suspect: bool,
        policy: impl FnOnce() -> Policy,
        limits: &StreamLimits,
        out: &mut impl FnMut(Chunk<'_>),
    ) -> Placement {
        let start = self.offset(seq);
        let (end, next) = (start + data.len() as i64, self.next as i64);
        if end <= 0 || start > self.seen.max(self.acked) as i64 + MAX_AHEAD {
            return Placement::Outside;
        }
        self.seen = self.seen.max(end as u64);
        if self.stopped {
            return Placement::Outside;
        }
        if end <= next {
            return u64::try_from(self.among_yielded(start)).map_or(Placement::Outside, Placement::Repeated);
        }
        // Bytes after a FIN mean that the FIN was not the sender's, or that the receiver never took it.
        self.ended = false;
        let fresh = &data[(next - start).max(0) as usize..];
        if start <= next && self.waiting.is_none() && (!is_suspect || self.acked > self.next) {
            self.yield_data(fresh, limits, out);
            return if start == next && !self.stopped { Placement::InOrder } else { Placement::Reordered };
        }
        let origin = start.max(0) as u64..end as u64;
        let waiting = self.waiting.get_or_insert_default();
        if is_suspect {
            waiting.insert_suspect(start.max(next) as u64, fresh, &origin);
        } else {
            waiting.insert(start.max(next) as u64, fresh, &origin, policy());
        }
        self.drain(limits, false, out);
        if self.stopped { Placement::Outside } else { Placement::Reordered }
    }

    /// Notes that the `len` bytes at `seq` were sent and not captured. Behind a hole they are one more hole.
    pub(crate) fn handle_cut(&mut self, seq: u32, len: u32, out: &mut impl FnMut(Chunk<'_>)) {
        let start = self.offset(seq);
        let (end, next) = (start + i64::from(len), self.next as i64);
        if (start..end).contains(&next) && self.waiting.is_none() && !self.stopped {
            out(Chunk::Gap((end - next) as u64, GapCause::Missed));
            self.next = end as u64;
            self.seen = self.seen.max(self.next);
        }
    }

    #[inline]
    pub(crate) fn has_fin(&self) -> bool {
        self.has_fin
    }

    /// Whether it has had bytes from beyond a FIN.
    #[inline]
    pub(crate) fn has_passed_fin(&self) -> bool {
        self.has_fin && self.seen > self.fin
    }

    pub(crate) fn handle_fin(&mut self, seq: u32) {
        if let Ok(offset) = u64::try_from(self.offset(seq))
            && offset >= self.next
        {
            self.fin = offset;
            self.has_fin = true;
        }
    }

    /// Ends the stream if everything before its FIN has been yielded, and the receiver has taken the FIN or no such
    /// answer `is_awaited`. A FIN that never reaches the receiver would otherwise end a message in the middle.
    #[inline]
    pub(crate) fn check_fin(&mut self, is_awaited: bool, out: &mut impl FnMut(Chunk<'_>)) {
        if self.has_fin && self.fin == self.next && self.waiting.is_none() && (self.acked > self.fin || !is_awaited) {
            self.end(out);
        }
    }

    /// Yields all that is waiting, holes and all.
    pub(crate) fn flush(&mut self, limits: &StreamLimits, out: &mut impl FnMut(Chunk<'_>)) {
        self.drain(limits, true, out);
        self.check_fin(false, out);
    }

    /// Yields all that is waiting, holes and all, and ends the stream.
    pub(crate) fn finish(&mut self, limits: &StreamLimits, out: &mut impl FnMut(Chunk<'_>)) {
        self.drain(limits, true, out);
        self.end(out);
    }

    fn end(&mut self, out: &mut impl FnMut(Chunk<'_>)) {
        if !self.ended && !self.stopped {
            self.ended = true;
            out(Chunk::End);
        }
    }

    fn yield_data(&mut self, data: &[u8], limits: &StreamLimits, out: &mut impl FnMut(Chunk<'_>)) {
        let room = limits.depth.saturating_sub(self.next).min(data.len() as u64);
        let (start, kept) = (self.next, &data[..room as usize]);
        self.next += room;
        if start < self.urgent_end && self.urgent_end <= self.next {
            let after = (self.urgent_end - start) as usize;
            self.left_out = self.left_out.saturating_add(1);
            for part in [&kept[..after - 1], &kept[after..]].into_iter().filter(|part| !part.is_empty()) {
                out(Chunk::Data(part));
            }
        } else if room > 0 {
            out(Chunk::Data(kept));
        }
        if room < data.len() as u64 {
            self.stopped = true;
            out(Chunk::Depth);
        }
    }

    /// Yields the waiting bytes whose turn has come. A hole is given up only when bytes behind it are acknowledged, so an
    /// ACK that merely overtook its data opens no gap.
    fn drain(&mut self, limits: &StreamLimits, give_up: bool, out: &mut impl FnMut(Chunk<'_>)) {
        let Some(mut waiting) = self.waiting.take() else { return };
        while let Some(start) = waiting.start().filter(|_| !self.stopped) {
            let (is_next, is_full) = (start == self.next, waiting.memory() > limits.out_of_order);
            let is_missed = give_up || self.acked > start;
            let is_due = is_missed || is_next && !waiting.starts_with_suspect();
            if !is_due && !is_full {
                self.waiting = Some(waiting);
                return;
            }
            if let Some(bytes) = waiting.take_at(self.next) {
                self.yield_data(&bytes, limits, out);
            } else {
                out(Chunk::Gap(start - self.next, if is_missed { GapCause::Missed } else { GapCause::Overflow }));
                self.next = start;
            }
        }
    }
}
