//! A TCP connection's two streams.

use weir_flow::tcp::{self, Outcome};
use weir_packet::{Packet, Side, Tcp, TcpFlags};

use crate::announced::Announced;
use crate::chunk::{Chunk, Overlap, Placement, StreamLimits};
use crate::half::Half;
use crate::overlap::HostOs;

/// What reassembly needs of a TCP packet.
#[derive(Clone, Copy, Debug)]
pub struct Segment<'a> {
    /// Who sent it.
    pub sender: Side,
    /// Its sequence number.
    pub seq: u32,
    /// Its acknowledgement number.
    pub ack: u32,
    /// Its flags.
    pub flags: TcpFlags,
    /// Its data.
    pub payload: &'a [u8],
}

impl<'a> Segment<'a> {
    /// The segment in `packet`, if that is TCP.
    #[inline]
    pub fn of(sender: Side, packet: &Packet<'a>) -> Option<Segment<'a>> {
        let tcp = packet.tcp()?;
        Some(Segment { sender, seq: tcp.seq(), ack: tcp.ack(), flags: tcp.flags(), payload: packet.payload() })
    }

    #[inline]
    fn header(&self, cut: u32) -> tcp::Segment {
        tcp::Segment::new(self.sender, self.flags, self.seq, self.ack, (self.payload.len() as u32).saturating_add(cut))
    }
}

/// The reassembly state of a connection, which may have been picked up at any point.
#[derive(Default)]
pub struct Connection {
    halves: [Half; 2],
    announced: [Announced; 2],
    life_cycle: tcp::Connection,
    /// The side whose only data so far came in its SYN.
    syn_data_from: Option<Side>,
}

impl Connection {
    /// Whether the handshake is complete, or happened before the first segment seen.
    pub fn is_established(&self) -> bool {
        self.life_cycle.is_established()
    }

    /// Whether it was picked up after its handshake.
    pub fn is_midstream(&self) -> bool {
        self.life_cycle.is_midstream()
    }

    /// Whether both streams have ended.
    pub fn has_ended(&self) -> bool {
        self.halves.iter().all(Half::has_ended)
    }

    /// How far `side`'s stream reaches.
    pub fn size(&self, side: Side) -> u64 {
        self.halves[side.index()].seen()
    }

    /// How far the other side has acknowledged it.
    pub fn acknowledged(&self, side: Side) -> u64 {
        self.halves[side.index()].acked()
    }

    /// Whether both sides have finished, or one has reset it.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.life_cycle.state() == tcp::State::Closed
    }

    /// Whether `side` has sent bytes that lie beyond its own FIN.
    #[inline]
    pub fn has_passed_fin(&self, side: Side) -> bool {
        self.halves[side.index()].has_passed_fin()
    }

    /// Whether `segment` has new bytes that its receiver has acknowledged already, and bytes of the receiver's are waiting.
    #[inline]
    pub fn is_overtaken_by_answer(&self, segment: &Segment<'_>) -> bool {
        self.halves[segment.sender.other().index()].has_hole()
            && self.halves[segment.sender.index()].is_late(segment.seq)
    }

    /// Whether bytes wait behind a hole, or for their receiver to show that it has taken them.
    pub fn has_hole(&self) -> bool {
        self.halves.iter().any(Half::has_hole)
    }

    /// The memory taken by bytes that wait their turn.
    pub fn memory(&self) -> usize {
        self.halves.iter().map(Half::memory).sum()
    }

    /// Whether `segment` opens a new connection on the same ports.
    ///
    /// A SYN is believed at once only if each side that was seen has finished. Otherwise a forged one would wipe the
    /// connection's state, so the other side has to accept it first.
    pub fn is_replaced_by(&self, segment: &Segment<'_>) -> bool {
        self.life_cycle.is_replaced_by(&segment.header(0))
    }

    /// Whether `segment` is a SYN that would start its side's stream elsewhere than the segments so far have.
    #[inline]
    pub fn is_contradicted_by(&self, segment: &Segment<'_>) -> bool {
        segment.flags.contains(TcpFlags::SYN) && self.life_cycle.sender(segment.sender).is_moved_by(segment.seq)
    }

    /// Whether `side`'s stream yields nothing more, because of its depth or of [`stop`](Self::stop).
    #[inline]
    pub fn is_stopped(&self, side: Side) -> bool {
        self.halves[side.index()].is_stopped()
    }

    /// Ends reassembly in both directions, and frees the bytes that wait. Sizes are still followed.
    #[inline]
    pub fn stop(&mut self) {
        for half in &mut self.halves {
            half.stop();
        }
    }

    /// How the data of a segment that it has yet to take in meets what its stream has had, if it does.
    #[inline]
    pub fn overlap(&self, segment: &Segment<'_>) -> Option<Overlap> {
        let seq = segment.seq.wrapping_add(segment.flags.contains(TcpFlags::SYN).into());
        self.halves[segment.sender.index()].overlap(seq, segment.payload)
    }

    /// Whether `segment` takes the place of the data in its sender's SYN. A server that does not use TCP Fast Open ignores
    /// that data, and takes whatever comes next (RFC 7413, section 4.2.2).
    #[inline]
    pub fn replaces_syn_data(&self, segment: &Segment<'_>) -> bool {
        self.syn_data_from == Some(segment.sender)
            && self.life_cycle.has_both_syns()
            && segment.flags & (TcpFlags::SYN | TcpFlags::RST | TcpFlags::ACK) == TcpFlags::ACK
            && self.halves[segment.sender.index()].is_unacknowledged_start(segment.seq)
    }

    /// Has `side`'s stream begin again from its first byte.
    pub fn rewind(&mut self, side: Side) {
        self.halves[side.index()].rewind();
    }

    /// Has the urgent byte of a segment that it has yet to take in left out of the stream. Hosts give that byte to a
    /// program apart, unless it asks for it in line (RFC 6093, section 3.1).
    pub fn leave_out_urgent(&mut self, segment: &Segment<'_>, pointer: u16) {
        let is_data = segment.flags & (TcpFlags::URG | TcpFlags::SYN | TcpFlags::RST) == TcpFlags::URG;
        if is_data && (1..=segment.payload.len()).contains(&pointer.into()) {
            self.halves[segment.sender.index()].mark_urgent(segment.seq.wrapping_add(pointer.into()));
        }
    }

    /// Takes in a segment, and passes `out` whatever either stream now yields. `receiver` is asked only on overlap.
    #[inline]
    pub fn handle_segment(
        &mut self,
        segment: &Segment<'_>,
        receiver: impl FnOnce() -> HostOs,
        limits: &StreamLimits,
        out: impl FnMut(Side, Chunk<'_>),
    ) -> Placement {
        self.handle_captured(segment, None, receiver, limits, out)
    }

    /// The same with the segment's `packet`, which tells more about whether the receiver discards it. Bytes that the
    /// capture has cut off are a gap.
    #[inline]
    pub fn handle_captured(
        &mut self,
        segment: &Segment<'_>,
        packet: Option<&Packet<'_>>,
        receiver: impl FnOnce() -> HostOs,
        limits: &StreamLimits,
        mut out: impl FnMut(Side, Chunk<'_>),
    ) -> Placement {
        let Segment { sender, seq, ack, flags, payload } = *segment;
        let (header, cut) = (packet.and_then(Packet::tcp), packet.map_or(0, Packet::bytes_cut));
        let was_established = self.is_established();
        let is_discarded = self.is_discarded(segment);
        let is_stray = self.life_cycle.handle_segment(&segment.header(cut)) == Outcome::Stray;
        if flags.contains(TcpFlags::RST) || is_stray && flags.contains(TcpFlags::SYN) || is_discarded {
            self.check_fins(sender, &mut out);
            return Placement::Outside;
        }
        if !(was_established && self.is_established() || self.is_midstream()) {
            self.follow_handshake();
        }
        if flags.contains(TcpFlags::ACK) {
            let peer = sender.other();
            self.halves[peer.index()].handle_ack(ack, limits, &mut |chunk| out(peer, chunk));
        }
        if flags.contains(TcpFlags::SYN)
            && !was_established
            && let Some((packet, header)) = packet.zip(header.as_ref())
        {
            self.announced[sender.index()].handle_syn(tcp::Segment::of(sender, packet, header).scale, header);
        }
        let is_suspect = self.is_past_handshake(segment)
            && !self.is_stopped(sender)
            && (packet.is_some_and(Packet::is_short) || !self.is_acceptable(segment, header.as_ref()));
        let (half, own) = (&mut self.halves[sender.index()], &mut |chunk: Chunk<'_>| out(sender, chunk));
        let seq = seq.wrapping_add(flags.contains(TcpFlags::SYN).into());
        let placement = if payload.is_empty() {
            Placement::InOrder
        } else if flags.contains(TcpFlags::SYN) && was_established {
            Placement::Outside
        } else {
            half.handle_data(seq, payload, is_suspect, || receiver().segment_policy(), limits, own)
        };
        if !payload.is_empty() && placement != Placement::Outside {
            self.syn_data_from =
                flags.contains(TcpFlags::SYN).then_some(sender).or(self.syn_data_from.filter(|&side| side != sender));
        }
        let captured_end = seq.wrapping_add(payload.len() as u32);
        if cut > 0 {
            half.handle_cut(captured_end, cut, own);
        }
        if flags.contains(TcpFlags::FIN) {
            half.handle_fin(captured_end.wrapping_add(cut));
        }
        self.check_fins(sender, &mut out);
        placement
    }

    /// Whether the receiver would discard `segment` for having no acknowledgment, or one that is nowhere near what it has
    /// sent (RFC 9293, section 3.10.7.4), or for being of an earlier connection. Its data would otherwise take the place
    /// of the real bytes.
    #[inline]
    pub fn is_discarded(&self, segment: &Segment<'_>) -> bool {
        self.is_past_handshake(segment)
            && !(segment.flags.contains(TcpFlags::ACK)
                && self.life_cycle.sender(segment.sender.other()).is_near(segment.ack))
            || self.life_cycle.is_left_over(&segment.header(0))
    }

    /// Whether `segment` comes after a handshake that was seen whole, which is needed to judge it.
    #[inline]
    fn is_past_handshake(&self, segment: &Segment<'_>) -> bool {
        !segment.flags.contains(TcpFlags::SYN) && self.life_cycle.has_both_syns() && self.is_established()
    }

    /// Takes note of a segment's header, and answers whether its acknowledgment and its timestamp suit its receiver. They
    /// may also seem not to because the capture has missed something.
    #[inline]
    fn is_acceptable(&mut self, segment: &Segment<'_>, header: Option<&Tcp<'_>>) -> bool {
        let (own, peer) = (segment.sender.index(), segment.sender.other().index());
        let uses_timestamps = self.announced[peer].uses_timestamps();
        let timestamp = header.filter(|_| uses_timestamps).and_then(Tcp::timestamps).map(|(own, _)| own);
        let announced = &mut self.announced[own];
        let is_acceptable = self.halves[peer].expects_ack(segment.ack, announced.widest_window())
            && !timestamp.is_some_and(|timestamp| announced.is_stale(timestamp));
        if is_acceptable {
            announced.note_window(header.map_or(0, Tcp::window));
            if let Some(timestamp) = timestamp.filter(|_| self.halves[own].is_next(segment.seq)) {
                announced.note_timestamp(timestamp);
            }
        }
        is_acceptable
    }

    /// Ends the streams that a segment from `sender` has completed, the other side's first.
    #[inline]
    fn check_fins(&mut self, sender: Side, out: &mut impl FnMut(Side, Chunk<'_>)) {
        if self.halves.iter().any(Half::has_fin) {
            for side in [sender.other(), sender] {
                let is_awaited = !self.is_closed() && self.life_cycle.has_heard(side.other());
                self.halves[side.index()].check_fin(is_awaited, &mut |chunk| out(side, chunk));
            }
        }
    }

    /// Starts each stream where the handshake so far says that it starts.
    fn follow_handshake(&mut self) {
        for side in [Side::Low, Side::High] {
            if let Some(start) = self.life_cycle.sender(side).start() {
                self.halves[side.index()].restart(start);
            }
        }
    }

    /// Gives up every hole and yields all that waits, `first`'s before the other's. The streams go on.
    pub fn flush(&mut self, first: Side, limits: &StreamLimits, mut out: impl FnMut(Side, Chunk<'_>)) {
        for side in [first, first.other()] {
            self.halves[side.index()].flush(limits, &mut |chunk| out(side, chunk));
        }
    }

    /// Yields all that is still waiting, and ends both streams, `first`'s before the other.
    pub fn finish(&mut self, first: Side, limits: &StreamLimits, mut out: impl FnMut(Side, Chunk<'_>)) {
        for side in [first, first.other()] {
            self.halves[side.index()].finish(limits, &mut |chunk| out(side, chunk));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Side::{High as SERVER, Low as CLIENT};

    /// A connection, and the client's stream as text: `<n>` is a gap, `$` the end and `#` the depth limit.
    struct Trace {
        connection: Connection,
        limits: StreamLimits,
        isn: u32,
        text: String,
    }

    impl Trace {
        fn open(isn: u32) -> Trace {
            let limits = StreamLimits { depth: u64::MAX, out_of_order: 1 << 20 };
            let mut trace = Trace { connection: Connection::default(), limits, isn, text: String::new() };
            trace.feed(Segment { sender: CLIENT, seq: isn, ack: 0, flags: TcpFlags::SYN, payload: b"" });
            trace
        }

        fn feed(&mut self, segment: Segment<'_>) -> Placement {
            self.connection.handle_segment(&segment, HostOs::default, &self.limits, |_, chunk| match chunk {
                Chunk::Data(data) => self.text += str::from_utf8(data).unwrap(),
                Chunk::Gap(len, _) => self.text += &format!("<{len}>"),
                Chunk::End => self.text += "$",
                Chunk::Depth => self.text += "#",
            })
        }

        fn send(&mut self, offset: usize, data: &str, flags: TcpFlags) -> Placement {
            let seq = self.isn.wrapping_add(1 + offset as u32);
            self.feed(Segment { sender: CLIENT, seq, ack: 1, flags: flags | TcpFlags::ACK, payload: data.as_bytes() })
        }

        fn ack(&mut self, offset: u32) {
            let ack = self.isn.wrapping_add(1 + offset);
            self.feed(Segment { sender: SERVER, seq: 1, ack, flags: TcpFlags::ACK, payload: b"" });
        }
    }

    #[test]
    fn any_cutting_and_order_gives_the_same_stream_across_the_wrap() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..300 {
            let text: String = (0..200).map(|_| rng.alphanumeric()).collect();
            let mut cuts: Vec<_> = (0..200).map(|at| at..(at + rng.usize(1..9)).min(200)).collect();
            rng.shuffle(&mut cuts);
            let mut trace = Trace::open(u32::MAX - rng.u32(..200));
            for cut in cuts {
                trace.send(cut.start, &text[cut.clone()], TcpFlags::ACK);
            }
            assert_eq!(trace.text, text);
            assert_eq!(trace.connection.memory(), 0);
        }
    }

    #[test]
    fn a_hole_is_a_gap_only_once_acknowledged_with_bytes_behind_it() {
        let mut trace = Trace::open(7);
        trace.ack(2);
        trace.send(0, "ab", TcpFlags::ACK);
        trace.send(4, "ef", TcpFlags::FIN);
        assert_eq!(trace.text, "ab");
        trace.ack(7);
        assert_eq!(trace.text, "ab<2>ef$");
    }

    #[test]
    fn an_urgent_byte_is_left_out_in_whichever_order_it_comes() {
        for (pointer, text) in [(0, "abcdef"), (1, "abdef"), (3, "abcdf"), (4, "abcdef")] {
            for is_early in [false, true] {
                let mut trace = Trace::open(7);
                let urgent = Segment { sender: CLIENT, seq: 10, ack: 1, flags: TcpFlags::URG, payload: b"cde" };
                trace.send(0, if is_early { "" } else { "ab" }, TcpFlags::ACK);
                trace.connection.leave_out_urgent(&urgent, pointer);
                trace.feed(urgent);
                trace.send(0, "ab", TcpFlags::ACK);
                trace.send(5, "f", TcpFlags::ACK);
                assert_eq!(trace.text, text);
                assert_eq!(trace.send(5, "f", TcpFlags::ACK), Placement::Repeated(text.len() as u64 - 1));
            }
        }
    }

    #[test]
    fn a_fin_ends_the_stream_only_once_the_receiver_has_taken_it() {
        let mut trace = Trace::open(7);
        trace.ack(0);
        trace.send(0, "ab", TcpFlags::FIN);
        trace.ack(2);
        assert!(!trace.connection.has_passed_fin(CLIENT));
        trace.send(2, "cd", TcpFlags::ACK);
        assert!(trace.connection.has_passed_fin(CLIENT));
        trace.send(4, "", TcpFlags::FIN);
        assert_eq!(trace.text, "abcd");
        trace.ack(5);
        assert_eq!(trace.text, "abcd$");
    }

    #[test]
    fn a_forged_fin_and_syn_together_replace_no_connection() {
        let mut trace = Trace::open(7);
        trace.ack(0);
        trace.send(0, "ab", TcpFlags::FIN);
        let syn = Segment { sender: CLIENT, seq: 9000, ack: 0, flags: TcpFlags::SYN, payload: b"" };
        assert!(!trace.connection.is_replaced_by(&syn) && trace.connection.is_contradicted_by(&syn));
    }

    #[test]
    fn an_ack_before_the_servers_answer_does_not_misplace_its_stream() {
        let mut trace = Trace::open(7);
        trace.feed(Segment { sender: CLIENT, seq: 8, ack: 5000, flags: TcpFlags::ACK, payload: b"" });
        trace.feed(Segment { sender: SERVER, seq: 50, ack: 8, flags: TcpFlags::SYN | TcpFlags::ACK, payload: b"" });
        trace.feed(Segment { sender: SERVER, seq: 51, ack: 8, flags: TcpFlags::ACK, payload: b"ab" });
        assert_eq!(trace.text, "ab");
    }

    #[test]
    fn data_that_its_receiver_would_discard_takes_no_place_in_the_stream() {
        let mut trace = Trace::open(7);
        trace.feed(Segment { sender: SERVER, seq: 0, ack: 8, flags: TcpFlags::SYN | TcpFlags::ACK, payload: b"" });
        trace.feed(Segment { sender: CLIENT, seq: 8, ack: 1, flags: TcpFlags::SYN | TcpFlags::ACK, payload: b"" });
        trace.send(0, "ab", TcpFlags::ACK);
        for (ack, flags) in [(1, TcpFlags::PSH), (1 << 30, TcpFlags::ACK)] {
            assert_eq!(trace.feed(Segment { sender: CLIENT, seq: 10, ack, flags, payload: b"xx" }), Placement::Outside);
        }
        trace.send(2, "cd", TcpFlags::ACK);
        assert_eq!(trace.text, "abcd");
    }

    #[test]
    fn bytes_behind_a_hole_are_capped() {
        let mut trace = Trace::open(7);
        trace.limits.out_of_order = 2000;
        for offset in 1..100 {
            trace.send(offset, "x", TcpFlags::ACK);
            assert!(trace.connection.memory() <= 2000);
        }
        assert_eq!(trace.text, format!("<1>{}", "x".repeat(99)));
    }

    #[test]
    fn bytes_that_acknowledge_what_was_never_seen_are_capped() {
        let mut trace = Trace::open(7);
        trace.limits.out_of_order = 2000;
        trace.feed(Segment { sender: SERVER, seq: 0, ack: 8, flags: TcpFlags::SYN | TcpFlags::ACK, payload: b"" });
        for seq in 8..108 {
            trace.feed(Segment { sender: CLIENT, seq, ack: 5000, flags: TcpFlags::ACK, payload: b"x" });
            assert!((1..=2000).contains(&trace.connection.memory()));
        }
        trace.ack(100);
        assert_eq!(trace.text, "x".repeat(100));
    }

    #[test]
    fn reassembly_stops_at_the_depth() {
        let mut trace = Trace::open(7);
        trace.limits.depth = 3;
        trace.send(0, "abcd", TcpFlags::ACK);
        assert_eq!(trace.send(4, "ef", TcpFlags::ACK), Placement::Outside);
        assert_eq!((trace.text.as_str(), trace.connection.size(CLIENT)), ("abc#", 6));
    }

    #[test]
    fn a_forged_reset_or_syn_does_not_end_the_stream() {
        let mut trace = Trace::open(7);
        trace.send(0, "ab", TcpFlags::ACK);
        trace.send(5000, "", TcpFlags::RST);
        let syn = Segment { sender: CLIENT, seq: 9000, ack: 0, flags: TcpFlags::SYN, payload: b"" };
        assert!(!trace.connection.is_replaced_by(&syn));
        trace.feed(syn);
        trace.send(2, "cd", TcpFlags::ACK);
        assert_eq!(trace.text, "abcd");
        let accept = Segment { sender: SERVER, seq: 50, ack: 9001, flags: TcpFlags::SYN | TcpFlags::ACK, payload: b"" };
        assert!(trace.connection.is_replaced_by(&accept));
    }
}
