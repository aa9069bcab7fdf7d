//! A TCP connection's two streams.

use weir_flow::tcp::{self, Outcome};
use weir_packet::{Packet, Side, TcpFlags};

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
    life_cycle: tcp::Connection,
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

    /// Whether bytes wait behind a hole.
    pub fn has_hole(&self) -> bool {
        self.halves.iter().any(Half::has_hole)
    }

    /// The memory taken by bytes that wait their turn.
    pub fn memory(&self) -> usize {
        self.halves.iter().map(Half::memory).sum()
    }

    /// Whether `segment` opens a new connection on the same ports.
    ///
    /// A SYN is believed at once only if this connection was closing. Otherwise a forged one would wipe its state, so
    /// the other side has to accept it first.
    pub fn is_replaced_by(&self, segment: &Segment<'_>) -> bool {
        self.life_cycle.is_replaced_by(&segment.header(0))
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

    /// Takes in a segment, and passes `out` whatever either stream now yields. `receiver` is asked only on overlap.
    #[inline]
    pub fn handle_segment(
        &mut self,
        segment: &Segment<'_>,
        receiver: impl FnOnce() -> HostOs,
        limits: &StreamLimits,
        out: impl FnMut(Side, Chunk<'_>),
    ) -> Placement {
        self.handle_cut_segment(segment, 0, receiver, limits, out)
    }

    /// The same for a segment whose last `cut` bytes were not captured. They are a gap.
    #[inline]
    pub fn handle_cut_segment(
        &mut self,
        segment: &Segment<'_>,
        cut: u32,
        receiver: impl FnOnce() -> HostOs,
        limits: &StreamLimits,
        mut out: impl FnMut(Side, Chunk<'_>),
    ) -> Placement {
        let Segment { sender, seq, ack, flags, payload } = *segment;
        let was_established = self.is_established();
        let is_stray = self.life_cycle.handle_segment(&segment.header(cut)) == Outcome::Stray;
        if flags.contains(TcpFlags::RST) || is_stray && flags.contains(TcpFlags::SYN) {
            return Placement::Outside;
        }
        if !was_established && !self.is_midstream() {
            self.follow_handshake();
        }
        if flags.contains(TcpFlags::ACK) {
            let peer = sender.other();
            self.halves[peer.index()].handle_ack(ack, limits, &mut |chunk| out(peer, chunk));
        }
        let (half, out) = (&mut self.halves[sender.index()], &mut |chunk: Chunk<'_>| out(sender, chunk));
        let seq = seq.wrapping_add(flags.contains(TcpFlags::SYN).into());
        let placement = if payload.is_empty() {
            Placement::InOrder
        } else {
            half.handle_data(seq, payload, || receiver().segment_policy(), limits, out)
        };
        let captured_end = seq.wrapping_add(payload.len() as u32);
        if cut > 0 {
            half.handle_cut(captured_end, cut, out);
        }
        if flags.contains(TcpFlags::FIN) {
            half.handle_fin(captured_end.wrapping_add(cut));
        }
        half.check_fin(out);
        placement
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
        trace.ack(6);
        trace.send(7, "", TcpFlags::ACK);
        assert_eq!(trace.text, "ab<2>ef$");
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
