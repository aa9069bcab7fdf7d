//! Showing a sensor a healthy connection, though most of its bytes are left out.
//!
//! A sensor rejects a FIN or reset that lies past the last window it saw, raises events for it, and keeps the flow
//! open, so that it misses the next connection on the same ports. Therefore each direction is *cut* at some sequence
//! number, and every later segment that is forwarded is renumbered as if the bytes after the cut had never been sent.
//! If the shunt ends, the direction *resumes* at a later number, which the sensor sees as following the cut.
//!
//! Where rules have stream events, a segment that the sensor would have rejected is forwarded too, and renumbered to
//! be just as far out of bounds.

use weir_flow::tcp::{Segment, State, after};
use weir_packet::{Side, TcpFlags};

use crate::connection::{Fit, Review, TcpFlow};
use crate::rewrite::Edit;

const SIDES: [Side; 2] = [Side::Low, Side::High];
/// A number this far from its stream is as wrong before renumbering as after, and may be another connection's.
const FAR: u32 = 64 << 20;
/// A cut is dragged along this far behind its stream, so that comparisons with it survive the wrapping of numbers.
const DRAG: u32 = 1 << 28;
/// The most odd segments that are forwarded of one flow. Rules alert on a flow's first few, and a sensor that has lost
/// track of a flow rejects all the rest.
const MAX_ODD: u8 = 32;

#[derive(Clone, Copy, Default)]
struct Direction {
    /// The real number of the first byte that is left out.
    cut: u32,
    /// The real number of the first byte after those that are left out, once there is one. A FIN counts as a byte.
    resume: Option<u32>,
    /// The bytes that were left out before `cut`.
    offset: u32,
    has_reset: bool,
}

impl Direction {
    /// The number that the sensor sees for a `real` one.
    fn shown(&self, real: u32) -> u32 {
        let spliced = match self.resume {
            Some(resume) if !after(resume, real) => real.wrapping_sub(resume).wrapping_add(self.cut),
            _ if after(real, self.cut) => self.cut,
            _ => real,
        };
        spliced.wrapping_sub(self.offset)
    }

    /// The first number and the length of what the sensor gets of the bytes from `seq` to `end`.
    #[inline]
    fn kept(&self, seq: u32, end: u32) -> (u32, u32) {
        let (first, last) = match self.resume {
            Some(resume) if resume == self.cut => (seq, end),
            Some(resume) if after(end, resume) => (if after(resume, seq) { resume } else { seq }, end),
            _ if after(self.cut, seq) => (seq, if after(end, self.cut) { self.cut } else { end }),
            _ => (end, end),
        };
        (first, last.wrapping_sub(first))
    }

    /// Moves the cut to `to`, and keeps the numbers that the sensor sees from there on.
    fn move_cut(&mut self, to: u32) {
        let resumed = self.resume.map_or(0, |resume| to.wrapping_sub(resume));
        self.offset = self.offset.wrapping_add(to.wrapping_sub(self.cut)).wrapping_sub(resumed);
        self.cut = to;
        self.resume = self.resume.map(|_| to);
    }

    #[inline]
    fn drag(&mut self, next: u32) {
        if (2 * DRAG..FAR.wrapping_neg()).contains(&next.wrapping_sub(self.resume.unwrap_or(self.cut))) {
            self.move_cut(next.wrapping_sub(DRAG));
        }
    }

    /// Takes the stream up at `at`. If that is before the cut, nothing has been left out.
    fn resume_at(&mut self, at: u32) {
        self.resume.get_or_insert(if after(at, self.cut) { at } else { self.cut });
    }
}

pub(super) struct Splice {
    directions: [Direction; 2],
    /// The connection as the sensor has seen it.
    shown: TcpFlow,
    odd_forwarded: u8,
}

impl Splice {
    /// Cuts `real`, of which the sensor has seen everything so far, at each side's number in `cuts`.
    pub(super) fn new(real: &TcpFlow, cuts: [u32; 2]) -> Splice {
        let direction = |side: Side| {
            let cut = cuts[side.index()];
            Direction { cut, resume: real.has_sent_fin(side).then_some(cut), ..Direction::default() }
        };
        Splice { directions: SIDES.map(direction), shown: *real, odd_forwarded: 0 }
    }

    /// Cuts a resumed connection again, where it is now.
    pub(super) fn cut_again(&mut self, real: &TcpFlow) {
        for (side, direction) in SIDES.into_iter().zip(&mut self.directions) {
            let Some(next) = real.sender(side).next().filter(|_| !real.has_sent_fin(side)) else { continue };
            if direction.resume.is_some_and(|resume| !after(resume, next)) {
                direction.move_cut(next);
            }
            direction.resume = None;
        }
    }

    /// Takes `side`'s stream up again: at `boundary` if a parser can go on there, or else at the next byte, behind a
    /// gap that tells the parser not to.
    pub(super) fn resume(&mut self, side: Side, real: &TcpFlow, boundary: Option<u32>) {
        let direction = &mut self.directions[side.index()];
        let next = real.sender(side).next().unwrap_or(direction.cut);
        if direction.resume.is_none() && !after(next, direction.cut) {
            direction.resume = Some(direction.cut);
        } else if direction.resume.is_none() && boundary.is_none() {
            direction.cut = direction.cut.wrapping_add(1);
        }
        direction.resume_at(boundary.unwrap_or(next));
    }

    /// Follows `real` over a leap.
    pub(super) fn catch_up(&mut self, real: &TcpFlow) {
        for (side, direction) in SIDES.into_iter().zip(&mut self.directions) {
            direction.drag(real.sender(side).next().unwrap_or(direction.cut));
        }
    }

    /// Whether the sensor has had every byte before the cuts, and needs no ordinary segment until the end.
    pub(super) fn is_settled(&self) -> bool {
        SIDES.into_iter().zip(&self.directions).all(|(side, direction)| {
            let cut = direction.cut.wrapping_sub(direction.offset);
            direction.resume.is_none() && self.shown.sender(side).next().is_none_or(|next| !after(cut, next))
        })
    }

    /// Whether the sensor needs a segment that `real` has yet to take in. If `is_strict`, it needs the odd ones.
    #[inline]
    pub(super) fn needs(&mut self, real: &TcpFlow, review: &Review, is_strict: bool) -> bool {
        let segment = &review.segment;
        let side = segment.sender;
        if review.fit == Fit::InOrder {
            self.directions[side.index()].drag(segment.seq);
        }
        let (own, peer) = (&self.directions[side.index()], &self.directions[side.other().index()]);
        if review.is_control() || own.kept(segment.seq, segment.end()).1 > 0 && !is_keep_alive(real, review) {
            return true;
        }
        let shown_peer = self.shown.sender(side.other());
        let opens_window = match peer.resume {
            // It acknowledges resumed data, or a FIN.
            Some(_) => shown_peer.acked().is_none_or(|acked| after(peer.shown(segment.ack), acked)),
            None => shown_peer.edge().is_some_and(|edge| after(peer.shown(peer.cut), edge)),
        };
        if opens_window || review.fit != Fit::InOrder && is_far(real, side, segment.seq) {
            return true;
        }
        // Once a side has finished, a sensor holds the segments without data to their exact numbers.
        let is_closing = real.connection.is_closing() && segment.len == 0;
        let is_odd = review.fit == Fit::Rejected
            || own.has_reset
            || is_closing && (real.connection.state() == State::Closed || is_misplaced(real, segment));
        let is_forwarded = is_strict && is_odd && self.odd_forwarded < MAX_ODD;
        self.odd_forwarded += u8::from(is_forwarded);
        is_forwarded
    }

    /// What the sensor gets of a segment that is forwarded.
    pub(super) fn translate(&mut self, real: &TcpFlow, review: &Review, is_strict: bool) -> Edit {
        let Review { mut segment, timestamp, .. } = *review;
        let side = segment.sender;
        // A sensor that has missed ACKs would take a keep-alive's byte for data.
        if is_keep_alive(real, review) {
            segment.seq = segment.seq.wrapping_add(1);
            segment.len = 0;
        }
        let whole = Edit { seq: segment.seq, ack: segment.ack, timestamp, from: 0, len: segment.len };
        if segment.flags.contains(TcpFlags::SYN) {
            return whole;
        }
        let is_rejected = is_strict && review.fit == Fit::Rejected;
        let ack = self.translate_ack(real, &segment, is_strict);
        let timestamp = self.translate_timestamp(real, review, is_rejected);
        if is_far(real, side, segment.seq) {
            return Edit { ack, timestamp, ..whole };
        }

        let next = real.sender(side).next().unwrap_or(segment.seq);
        let own = &mut self.directions[side.index()];
        let is_first_fin = segment.flags.contains(TcpFlags::FIN) && own.resume.is_none();
        // The FIN that begins to close a connection may lag as far as what was acknowledged, and a later one not at all.
        let opens_close = is_first_fin && !real.connection.is_closing();
        let (least, shown_least) = match real.sender(side).acked().zip(self.shown.sender(side).acked()) {
            Some(acked) if opens_close => acked,
            _ => (next, own.shown(next)),
        };
        if is_first_fin && !is_rejected && !(is_strict && after(least, segment.end())) {
            own.resume_at(if after(next, segment.end()) { next } else { segment.end() });
        }
        own.has_reset |= segment.flags.contains(TcpFlags::RST);
        let (first, len) = own.kept(segment.seq, segment.end());
        let excess = real.window_excess(&segment).filter(|_| is_strict).zip(self.shown.sender(side).edge());
        // A reset counts only at the exact number, and so, to stream events, does a segment that lags.
        let keeps_distance = segment.flags.contains(TcpFlags::RST)
            || is_strict && after(least, segment.seq) && (segment.len == 0 || is_first_fin);
        let seq = match excess {
            _ if len > 0 => own.shown(first),
            Some((excess, edge)) => edge.wrapping_add(excess),
            None if keeps_distance => shown_least.wrapping_add(segment.seq.wrapping_sub(least)),
            None => own.shown(segment.end()),
        };

        let mut shown = segment;
        shown.seq = seq;
        shown.ack = ack;
        shown.len = len;
        self.shown.handle(&self.shown.review_segment(shown, timestamp), is_strict);
        Edit { seq, ack, timestamp, from: first.wrapping_sub(segment.seq), len }
    }

    fn translate_ack(&self, real: &TcpFlow, segment: &Segment, is_strict: bool) -> u32 {
        let side = segment.sender;
        if segment.acknowledges().is_none_or(|ack| is_far(real, side.other(), ack)) {
            return segment.ack;
        }
        match real.ack_excess(segment).filter(|_| is_strict).zip(self.shown.ack_bounds(side)) {
            Some((excess @ 0.., (_, greatest))) => greatest.wrapping_add_signed(excess),
            Some((excess, (least, _))) => least.wrapping_add_signed(excess),
            None => self.directions[side.other().index()].shown(segment.ack),
        }
    }

    fn translate_timestamp(&self, real: &TcpFlow, review: &Review, is_rejected: bool) -> Option<u32> {
        let (side, timestamp) = (review.segment.sender, review.timestamp?);
        let Some(least) = self.shown.least_timestamp(side) else { return Some(timestamp) };
        let newest = self.shown.newest_timestamp(side);
        Some(match real.timestamp_deficit(side, review.timestamp).filter(|_| is_rejected) {
            Some(deficit) => least.wrapping_sub(deficit),
            // Once it is renumbered, a late ACK no longer looks overtaken, and its timestamp would be held against it.
            None if after(newest, timestamp) => newest,
            None => timestamp,
        })
    }
}

fn is_far(real: &TcpFlow, side: Side, number: u32) -> bool {
    real.sender(side).next().is_some_and(|next| number.wrapping_sub(next).wrapping_add(FAR) > 2 * FAR)
}

/// Whether a segment repeats its sender's last number, with at most one byte of any value (RFC 9293 §3.8.4).
#[inline]
fn is_keep_alive(real: &TcpFlow, review: &Review) -> bool {
    let segment = &review.segment;
    review.fit == Fit::Loose
        && segment.len <= 1
        && !(review.is_control() || real.connection.is_closing())
        && real.sender(segment.sender).next() == Some(segment.seq.wrapping_add(1))
}

/// Whether a segment is before its sender's next byte, or acknowledges less than that sender already has.
fn is_misplaced(real: &TcpFlow, segment: &Segment) -> bool {
    real.sender(segment.sender).next().is_some_and(|next| after(next, segment.seq))
        || real.sender(segment.sender.other()).acked().is_some_and(|acked| after(acked, segment.ack))
}
