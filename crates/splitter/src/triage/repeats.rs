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

/// Takes note of a packet that is about to join its flow's history, and answers whether it contradicts that.
#[inline]
pub(super) fn contradicts(state: &mut State, history: &History<FlowId>, packet: &Packet<'_>) -> bool {
    let Some(tcp) = packet.tcp() else { return false };
    let (side, length) = (sender(packet), packet.payload().len() as u32);
    if tcp.flags().contains(weir_packet::TcpFlags::SYN) {
        state.next[side] = None;
    }
    if length == 0 {
        return false;
    }
    let (end, next) = (tcp.seq().wrapping_add(length), state.next[side].unwrap_or(tcp.seq()));
    state.next[side] = Some(if after(end, next) { end } else { next });
    // A keep-alive's byte may be anything (RFC 9293 §3.8.4).
    let is_keep_alive = length == 1 && end == next;
    after(next, tcp.seq()) && !is_keep_alive && differs(state, history, packet, tcp.seq(), next)
}

/// Whether the history has other bytes than `packet` has from `seq` up to `next`.
#[inline(never)]
fn differs(state: &mut State, history: &History<FlowId>, packet: &Packet<'_>, seq: u32, next: u32) -> bool {
    let (payload, side) = (packet.payload(), sender(packet));
    // The part of the payload for which no earlier copy has been found.
    let (mut from, mut to) = (0, i64::from(next.wrapping_sub(seq)).min(payload.len() as i64));
    for (count, frame) in history.backwards(state.last).enumerate() {
        if count == MAX_LOOK_BACK || state.compared == MAX_WORK {
            return true;
        }
        state.compared += 1;
        let earlier = Packet::decode(frame.frame());
        let Some(tcp) = earlier.tcp().filter(|_| sender(&earlier) == side) else { continue };
        let start = i64::from(tcp.seq().wrapping_sub(seq).cast_signed());
        let (first, last) = (start.max(0), (start + earlier.payload().len() as i64).min(payload.len() as i64));
        if first < last {
            if payload[first as usize..last as usize]
                != earlier.payload()[(first - start) as usize..(last - start) as usize]
            {
                return true;
            }
            from = if first <= from { from.max(last) } else { from };
            to = if last >= to { to.min(first) } else { to };
        }
        if from >= to {
            break;
        }
    }
    false
}
