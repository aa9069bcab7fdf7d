//! The life cycle.

use weir_packet::{Side, TcpFlags};

use super::segment::Segment;
use super::sender::Sender;

/// Without the handshake, a window may be scaled by as much as this (RFC 7323 §2.3).
const UNKNOWN_SCALE: u8 = 14;

/// How far a connection has come, which decides how long it is remembered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Nothing has passed but SYNs, or bare ACKs from one side. Floods and scans stay here.
    New,
    /// It carries data, or may.
    Open,
    /// Both sides have finished, or one has reset it.
    Closed,
}

/// What a segment meant to its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is part of the connection.
    Accepted,
    /// Its receiver would ignore it, and it changed nothing.
    Stray,
}

/// The state of a connection, which may have been picked up at any point.
#[derive(Clone, Copy, Debug, Default)]
pub struct Connection {
    senders: [Sender; 2],
    /// The sequence number of the last SYN that belonged to another connection, if `foreign_syn_from` is set.
    foreign_syn: u32,
    foreign_syn_from: Option<Side>,
    /// The side that has answered with SYN and ACK.
    accepted_by: Option<Side>,
    /// Whether the handshake has given either side more than one initial sequence number.
    is_ambiguous: bool,
    sent_syn: [bool; 2],
    heard: [bool; 2],
    finished: [bool; 2],
    established: bool,
    opened: bool,
}

impl Connection {
    /// How far it has come.
    #[inline]
    pub fn state(&self) -> State {
        match (self.opened, self.finished) {
            (false, _) => State::New,
            (true, [true, true]) => State::Closed,
            (true, _) => State::Open,
        }
    }

    /// Whether the handshake is complete, or happened before the first segment seen.
    #[inline]
    pub fn is_established(&self) -> bool {
        self.established
    }

    /// Whether it was picked up after its handshake.
    #[inline]
    pub fn is_midstream(&self) -> bool {
        self.sent_syn == [false; 2]
    }

    /// Whether each side's SYN was seen.
    #[inline]
    pub fn has_both_syns(&self) -> bool {
        self.sent_syn == [true; 2]
    }

    /// Whether either side has finished or reset it.
    #[inline]
    pub fn is_closing(&self) -> bool {
        self.finished != [false; 2]
    }

    /// Whether any segment of `side` has been seen.
    #[inline]
    pub fn has_heard(&self, side: Side) -> bool {
        self.heard[side.index()]
    }

    /// The sequence space of `side`.
    #[inline]
    pub fn sender(&self, side: Side) -> &Sender {
        &self.senders[side.index()]
    }

    /// The scale of the windows that `side` opens, if both SYNs were seen (RFC 7323 §2.2).
    #[inline]
    pub fn window_scale(&self, side: Side) -> Option<u8> {
        let agreed = self.sender(side).scale.filter(|_| self.sender(side.other()).scale.is_some());
        self.has_both_syns().then_some(agreed.unwrap_or(0))
    }

    /// Whether `segment` opens a new connection on the same ports. If so, give it to a fresh [`Connection`].
    ///
    /// A SYN is believed at once only if each side that was seen has finished. Otherwise a forged one would wipe the
    /// connection's state, so the other side has to accept it first.
    #[inline]
    pub fn is_replaced_by(&self, segment: &Segment) -> bool {
        if !segment.flags.contains(TcpFlags::SYN) || !self.is_foreign(segment) {
            return false;
        }
        let accepts_foreign = self.foreign_syn_from == Some(segment.sender.other())
            && segment.acknowledges() == Some(self.foreign_syn.wrapping_add(1));
        let has_ended = self.is_closing() && (0..2).all(|side| self.finished[side] || !self.heard[side]);
        has_ended || accepts_foreign
    }

    fn is_foreign(&self, syn: &Segment) -> bool {
        // In a simultaneous open, a side's SYN-ACK repeats the number of its SYN.
        let answers_answer =
            self.has_both_syns() && self.accepted_by == Some(syn.sender.other()) && syn.acknowledges().is_some();
        (self.established || self.is_closing() || answers_answer)
            && self.sender(syn.sender).start() != Some(syn.seq.wrapping_add(1))
            && !self.is_first_answer(syn)
    }

    /// Whether `segment` does not fit the one SYN that has been sent, and so is of an earlier connection on the same ports.
    /// Its receiver answers it with a reset, and goes on with the handshake (RFC 9293 §3.5.1).
    #[inline]
    pub fn is_left_over(&self, segment: &Segment) -> bool {
        let (side, peer) = (segment.sender, segment.sender.other());
        !self.established
            && !segment.flags.contains(TcpFlags::SYN)
            && match [side, peer].map(|side| self.sent_syn[side.index()]) {
                [true, false] => !self.sender(side).could_follow_syn(segment.seq),
                [false, true] => segment.acknowledges().is_some_and(|ack| !self.sender(peer).could_follow_syn(ack)),
                _ => false,
            }
    }

    /// Whether `segment` accepts the other side's SYN before its own has sent any data, and from another place than was
    /// taken for its start so far.
    fn is_first_answer(&self, segment: &Segment) -> bool {
        let (side, peer) = (segment.sender, segment.sender.other());
        segment.flags & (TcpFlags::SYN | TcpFlags::ACK | TcpFlags::RST) == TcpFlags::SYN | TcpFlags::ACK
            && (!self.has_heard(side) || !self.sent_syn[side.index()] && self.sender(side).is_at_start())
            && self.sent_syn[peer.index()]
            && self.sender(peer).start() == Some(segment.ack)
            && self.sender(side).is_moved_by(segment.seq)
    }

    /// Whether `segment` is the next of its side, lies in the window, and acknowledges data that was seen.
    #[inline(always)]
    pub fn is_next(&self, segment: &Segment) -> bool {
        (segment.flags & (TcpFlags::SYN | TcpFlags::ACK) == TcpFlags::ACK)
            & self.sender(segment.sender).continues_with(segment.seq, segment.end())
            & self.sender(segment.sender.other()).expects_ack(segment.ack)
    }

    /// Does what [`handle_segment`](Self::handle_segment) would, for a segment that [`is_next`](Self::is_next).
    #[inline(always)]
    pub fn handle_next(&mut self, segment: &Segment) {
        if !self.established || segment.flags.intersects(TcpFlags::FIN | TcpFlags::RST) {
            self.handle_any(*segment);
            return;
        }
        let (own, peer) = (segment.sender.index(), segment.sender.other().index());
        self.heard[own] = true;
        self.opened |= self.heard[peer] | (segment.len > 0);
        self.finished[own] &= segment.len == 0;
        let scale = self.window_scale(segment.sender).unwrap_or(UNKNOWN_SCALE);
        self.senders[own].next = segment.end();
        self.senders[peer].handle_expected_ack(segment.ack, u32::from(segment.window) << scale);
    }

    /// Takes in a segment.
    #[inline(always)]
    pub fn handle_segment(&mut self, segment: &Segment) -> Outcome {
        if !self.is_next(segment) {
            return self.handle_any(*segment);
        }
        self.handle_next(segment);
        Outcome::Accepted
    }

    /// It takes a copy, so that the caller's stays in registers.
    #[inline(never)]
    pub(super) fn handle_any(&mut self, segment: Segment) -> Outcome {
        let segment = &segment;
        if self.is_left_over(segment) {
            return Outcome::Stray;
        }
        // The ACKs before this were guesses or left over, and their receivers ignore them. They must not decide where a stream starts.
        if self.is_first_answer(segment) {
            self.established = false;
            self.finished = [false; 2];
        }
        self.heard[segment.sender.index()] = true;
        let is_accepted = if segment.flags.contains(TcpFlags::RST) {
            self.handle_reset(segment)
        } else if segment.flags.contains(TcpFlags::SYN) {
            self.handle_syn(segment)
        } else {
            self.handle_ordinary(segment)
        };
        if is_accepted { Outcome::Accepted } else { Outcome::Stray }
    }

    /// Goes on from `segment`, after packets of the connection were kept out of sight on purpose.
    pub fn skip_to(&mut self, segment: &Segment) {
        self.senders[segment.sender.index()].skip_to(segment.seq);
        if let Some(ack) = segment.acknowledges() {
            self.senders[segment.sender.other().index()].skip_to(ack);
        }
    }

    #[inline(always)]
    fn handle_ordinary(&mut self, segment: &Segment) -> bool {
        let (own, peer) = (segment.sender.index(), segment.sender.other().index());
        self.opened |= self.heard[peer] || segment.len > 0;
        if !self.established && segment.flags.contains(TcpFlags::ACK) {
            self.establish(segment);
        }
        if !self.senders[own].is_near(segment.seq) {
            return false;
        }
        let brings_data = self.senders[own].handle_data(segment.seq, segment.end());
        if let Some(ack) = segment.acknowledges() {
            let scale = self.window_scale(segment.sender).unwrap_or(UNKNOWN_SCALE);
            self.senders[peer].handle_ack(ack, u32::from(segment.window) << scale);
        }
        if segment.flags.contains(TcpFlags::FIN) {
            self.finished[own] |= self.senders[own].could_be_at(segment.end());
        } else if brings_data {
            // Data after a FIN or reset means that it was not the sender's, or that the receiver never took it.
            self.finished[own] = false;
        }
        true
    }

    #[inline(never)]
    fn establish(&mut self, segment: &Segment) {
        let peer = segment.sender.other();
        self.established = self.accepted_by != Some(segment.sender) || segment.len > 0 || !self.sent_syn[peer.index()];
        // Of several SYNs or SYN-ACKs, the first segment after them shows which the hosts took.
        if self.is_ambiguous && self.established {
            self.senders[segment.sender.index()].restart(segment.seq);
            self.senders[peer.index()].restart(segment.ack);
        }
    }

    #[inline(never)]
    fn handle_syn(&mut self, segment: &Segment) -> bool {
        let (side, start) = (segment.sender, segment.seq.wrapping_add(1));
        let (own, peer) = (side.index(), side.other().index());
        if self.is_foreign(segment) {
            self.foreign_syn = segment.seq;
            self.foreign_syn_from = Some(side);
            return false;
        }
        if self.established {
            return true;
        }
        self.is_ambiguous |= self.sent_syn[own] && self.senders[own].start != start;
        self.sent_syn[own] = true;
        self.senders[own].scale = segment.scale;
        self.senders[own].restart(start);
        self.senders[own].handle_data(start, segment.end());
        if let Some(ack) = segment.acknowledges() {
            self.established = self.accepted_by == Some(side.other());
            self.accepted_by = Some(side);
            if !self.senders[peer].could_be_at(ack) {
                self.is_ambiguous |= self.sent_syn[peer];
                self.senders[peer].restart(ack);
            }
            // The window of a SYN is never scaled (RFC 7323 §2.2).
            self.senders[peer].handle_ack(ack, segment.window.into());
        }
        true
    }

    #[inline(never)]
    fn handle_reset(&mut self, segment: &Segment) -> bool {
        let (own, peer) = (self.sender(segment.sender), self.sender(segment.sender.other()));
        let is_believed = match (own.start(), peer.start()) {
            (Some(_), _) => own.could_be_at(segment.seq),
            // The refusal of a SYN has to acknowledge it (RFC 9293 §3.10.7.3).
            (None, Some(_)) => segment.acknowledges().is_some_and(|ack| peer.could_be_at(ack)),
            (None, None) => true,
        };
        if is_believed {
            self.finished = [true; 2];
        }
        is_believed
    }
}
