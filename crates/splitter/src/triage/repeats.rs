//! Comparing a TCP retransmission with the flow's history.
//!
//! The screen has inspected the first copy of each byte, and keeps only the last few. A sensor may prefer a later copy,
//! so one that differs is a doubt.

use weir_flow::tcp::after;
use weir_flow::{FlowId, History};
use weir_packet::{Packet, Side};

use super::held::State;

/// How many packets back the first copy is sought. If that is not enough, the flow is in doubt.
const MAX_LOOK_BACK: usize = 2048;
/// The packets that one flow may have sought through in all, which bounds the work that a sender can cause.
const MAX_WORK: u16 = u16::MAX;

/// The sender of a segment, told without the cost of its flow's key where the ports suffice.
#[inline]
fn sender(packet: &Packet<'_>) -> usize {
    match packet.src_port().cmp(&packet.dst_port()) {
        std::cmp::Ordering::Equal => (packet.flow_key().1 == Side::High).into(),
        order => order.is_gt().into(),
    }
}

/// A segment's data, as its note in the history has it. That of any other packet is empty.
struct Extent {
    seq: u32,
    length: u32,
    side: usize,
    /// Whether no earlier data of its side ends after it.
    is_furthest: bool,
}

impl Extent {
    /// A frame has far fewer than 2^30 bytes.
    #[inline]
    fn note(&self) -> u64 {
        u64::from(self.seq) << 32 | u64::from(self.length) << 2 | (self.side as u64) << 1 | u64::from(self.is_furthest)
    }

    fn of(note: u64) -> Extent {
        Extent {
            seq: (note >> 32) as u32,
            length: note as u32 >> 2,
            side: (note >> 1 & 1) as usize,
            is_furthest: note & 1 != 0,
        }
    }
}

/// The note with which a packet joins its flow's history, unless it contradicts that.
#[inline]
pub(super) fn note_unless_contradicting(
    state: &mut State,
    history: &History<FlowId>,
    packet: &Packet<'_>,
) -> Option<u64> {
    let Some(tcp) = packet.tcp() else { return Some(0) };
    let (side, seq, length) = (sender(packet), tcp.seq(), packet.payload().len() as u32);
    if tcp.flags().contains(weir_packet::TcpFlags::SYN) {
        state.next[side] = None;
    }
    if length == 0 {
        return Some(0);
    }
    let (end, next) = (seq.wrapping_add(length), state.next[side].unwrap_or(seq));
    let extent = Extent { seq, length, side, is_furthest: !after(next, end) };
    state.next[side] = Some(if extent.is_furthest { end } else { next });
    // A keep-alive's byte may be anything (RFC 9293 §3.8.4).
    let is_keep_alive = length == 1 && end == next;
    let contradicts = after(next, seq) && !is_keep_alive && differs(state, history, packet.payload(), &extent, next);
    (!contradicts).then(|| extent.note())
}

/// Whether the history has other bytes than the part of `payload` that comes before `next`.
#[inline(never)]
fn differs(state: &mut State, history: &History<FlowId>, payload: &[u8], own: &Extent, next: u32) -> bool {
    // The part of the payload for which no earlier copy has been found.
    let (mut from, mut to) = (0, i64::from(next.wrapping_sub(own.seq).min(own.length)));
    for (count, (position, note)) in history.backwards(state.last).enumerate() {
        if count == MAX_LOOK_BACK || state.compared == MAX_WORK {
            return true;
        }
        state.compared += 1;
        let earlier = Extent::of(note);
        if earlier.side != own.side || earlier.length == 0 {
            continue;
        }
        let start = i64::from(earlier.seq.wrapping_sub(own.seq).cast_signed());
        let end = start + i64::from(earlier.length);
        let (first, last) = (start.max(0), end.min(own.length.into()));
        if first < last {
            let Some(recorded) = history.get(position) else { return true };
            let theirs =
                Packet::decode(recorded.frame()).payload().get((first - start) as usize..(last - start) as usize);
            if theirs != Some(&payload[first as usize..last as usize]) {
                return true;
            }
            from = if first <= from { from.max(last) } else { from };
            to = if last >= to { to.min(first) } else { to };
        }
        if from >= to || earlier.is_furthest && end <= from {
            break;
        }
    }
    false
}
