//! Whether the sensor has any use for the rest of a flow.

use weir_packet::{Packet, TcpFlags, protocol};
use weir_rules::{Direction, HeaderField, HeaderTest};

use super::context::Context;
use crate::detector::{Detector, Signature, StateTest};
use crate::flow::FlowState;
use crate::tuple::TupleExt;
use crate::verdict::VerdictKind;

/// Whether a segment has ACK, and no other flag but PSH, ECE and CWR (RFC 3168 §6.1).
#[inline]
fn is_ordinary(flags: u8) -> bool {
    flags & !(TcpFlags::PSH | TcpFlags::ECE | TcpFlags::CWR).0 == TcpFlags::ACK.0
}

/// Gives the verdict `Finished` to a flow whose payload is ignored, unless its packets could still matter.
pub(super) fn consider(cx: &mut Context<'_>, flow: &mut FlowState, packet: &Packet<'_>) {
    // Rules about addresses alone still want the first packet of each side.
    if flow.finish_considered == cx.detector.generation || flow.packets.contains(&0) || !flow.is_established() {
        return;
    }
    flow.finish_considered = cx.detector.generation;
    flow.verdicts &= !VerdictKind::Finished.bit();
    let could_be_odd = !flow.passed && !cx.detector.events.is_empty();
    flow.is_finished = packet.tunnel_depth() == 0
        && !cx.needs.packets
        && !could_be_odd
        && (flow.passed || !has_header_rule(cx.detector, flow));
    if flow.is_finished {
        cx.give_verdict(flow, VerdictKind::Finished);
    }
}

/// Whether `packet` need only be counted. These are the packets that the kernel's shunt would drop.
#[inline]
pub(super) fn can_skip(cx: &Context<'_>, flow: &FlowState, packet: &Packet<'_>) -> bool {
    flow.is_finished
        && flow.finish_considered == cx.detector.generation
        && !cx.needs.watch
        && cx.events.is_empty()
        && is_routine(packet)
}

/// Whether `packet` can change nothing about a finished flow but its totals.
#[inline]
pub(crate) fn is_routine(packet: &Packet<'_>) -> bool {
    packet.tunnel_depth() == 0 && packet.tcp().map_or(packet.is_udp(), |tcp| is_ordinary(tcp.flags().0))
}

/// Whether a rule about headers could match an ordinary packet in the middle of `flow`.
fn has_header_rule(detector: &Detector, flow: &FlowState) -> bool {
    let mut any = false;
    for direction in Direction::BOTH {
        let tuple = flow.tuple(direction);
        let rules = &detector.raw.rules(&tuple, direction).header;
        detector.for_each_covering(rules, &tuple, flow.app, |rule| {
            let signature = detector.signature(rule);
            any |= tuple.is_over(signature.transport) && could_match(signature, flow);
        });
    }
    any
}

fn could_match(signature: &Signature, flow: &FlowState) -> bool {
    use HeaderField::{IcmpCode, IcmpId, IcmpSeq, IcmpType, Icmpv6Mtu};
    let is_tcp = flow.key.protocol == protocol::TCP;
    let header_allows = |test: &HeaderTest| match test {
        HeaderTest::TcpFlags(flags) => is_tcp && (0..=u8::MAX).any(|bits| is_ordinary(bits) && flags.holds(bits)),
        HeaderTest::Field(IcmpType | IcmpCode | IcmpId | IcmpSeq | Icmpv6Mtu, _) => false,
        _ => true,
    };
    // Only a match changes a flowbit, and no rule sees this flow's payload again.
    let state_allows = |test: &StateTest| match test {
        StateTest::Flowbits { names, set } => names.iter().any(|&name| flow.has_bit(name) == *set),
        StateTest::NotApp(app) => flow.app != Some(*app),
        StateTest::NamedApp(name) => flow.app_name() == Some(*name),
        _ => true,
    };
    signature.flow.established != Some(false)
        && signature.flow.reassembled != Some(true)
        && signature.conditions.iter().all(state_allows)
        && signature.header_tests.iter().all(header_allows)
}
