//! Telling where another sensor might find what this one does not. It is done only for verdicts.
//!
//! Sensors agree on what a regular flow contains. They differ on ambiguous bytes, and most of all on which events an
//! odd flow raises, so with event rules any oddity is a doubt, whether or not it raises an event here.

use weir_packet::{Side, Tcp, TcpFlags, protocol};
use weir_protocols::{Carrier, Finding, Findings};
use weir_rules::AppProto;
use weir_stream::{Admission, Segment, TcpState};

use super::context::Context;
use crate::flow::{Flow, FlowState};
use crate::verdict::Doubt;

/// Suricata waits for 100,000 bytes, but counts those behind a hole too.
const LONG_MONOLOGUE: u64 = 64 << 10;
/// Suricata has decided on a side's protocol by this many bytes.
const TELLING_BYTES: u64 = 32;

/// Looks at a segment that its stream has yet to take in.
#[inline]
pub(super) fn before_reassembly(cx: &mut Context<'_>, flow: &mut Flow, segment: &Segment<'_>) {
    // Sensors differ on which of two handshakes counts, and so on where the streams start and who is the client.
    let opens_from_server =
        segment.flags & (TcpFlags::SYN | TcpFlags::ACK) == TcpFlags::SYN && segment.sender != flow.state.client;
    if opens_from_server || flow.state.tcp.is_contradicted_by(segment) {
        cx.doubt(&mut flow.state, Doubt::StrayData);
    }
    if segment.payload.is_empty() || flow.state.ignores_payload() {
        return;
    }
    // In mid-stream, a sensor takes a first TLS record for the server's, and complains if it is not.
    let is_first_record = flow.payload.is_none()
        && matches!(segment.payload, [20..=23, 3, ..])
        && !flow.state.tcp_flags.iter().any(|flags| flags & TcpFlags::SYN.0 != 0);
    // It also complains of an answer that has overtaken its request, which is held back here until that has come.
    let events = &cx.detector.events;
    let is_watched = events.of_recognition || !events.of_protocols.is_empty();
    if events.of_recognition && (is_first_record || is_long_monologue(flow, segment.sender))
        || is_watched && flow.state.tcp.is_overtaken_by_answer(segment)
    {
        cx.doubt(&mut flow.state, Doubt::Irregular);
    } else if segment.flags.intersects(TcpFlags::URG | TcpFlags::RST) || flow.state.tcp.is_discarded(segment) {
        cx.doubt(&mut flow.state, Doubt::StrayData);
    } else if let Some(overlap) = flow.state.tcp.overlap(segment) {
        let window = flow.payload.as_ref().map(|payload| &payload.windows[segment.sender.index()]);
        let gap_end = flow.state.plain_gap_end(segment.sender);
        let is_keep_alive = overlap.is_acknowledged && segment.payload.len() == 1;
        let differs = |offset| window.is_some_and(|window| window.differs(offset, segment.payload));
        match overlap.repeats.filter(|_| !is_keep_alive).map(u64::try_from) {
            _ if overlap.differs_from_waiting => cx.doubt(&mut flow.state, Doubt::OverlapDiffers),
            Some(Ok(offset)) if differs(offset) => cx.doubt(&mut flow.state, Doubt::OverlapDiffers),
            Some(Ok(offset)) if offset < gap_end => cx.doubt(&mut flow.state, Doubt::Gap),
            Some(Err(_)) if !overlap.is_acknowledged => cx.doubt(&mut flow.state, Doubt::StrayData),
            _ => {}
        }
    }
}

/// Whether `sender` has sent so much of no known protocol, and its peer so little, that Suricata may give up waiting for
/// the peer to tell the protocol. It raises an event then.
#[inline]
fn is_long_monologue(flow: &Flow, sender: Side) -> bool {
    let sent = |side: Side| flow.payload.as_ref().map_or(0, |payload| payload.windows[side.index()].end());
    flow.state.app_name().is_none() && sent(sender) > LONG_MONOLOGUE && sent(sender.other()) < TELLING_BYTES
}

/// Whether a gap in a plain body is no doubt by itself. A sensor joins the bytes on either side, and goes on.
///
/// It becomes one if a rule matches only across it, if its bytes may have come after all, or at the connection's end.
pub(super) fn may_pass_gaps(cx: &Context<'_>) -> bool {
    cx.detector.events.rules("stream.reassembly_seq_gap").is_empty()
}

/// Looks at a segment that its stream has taken in.
#[inline]
pub(super) fn after_reassembly(cx: &mut Context<'_>, flow: &mut Flow, segment: &Segment<'_>) {
    let (state, peer) = (&mut flow.state, segment.sender.other());
    if state.open_gaps[peer.index()] && segment.flags & (TcpFlags::ACK | TcpFlags::RST) == TcpFlags::ACK {
        let gap_end = state.plain_gap_end(peer);
        state.open_gaps[peer.index()] = state.tcp.acknowledged(peer) <= gap_end;
    }
    if state.tcp.has_passed_fin(segment.sender) {
        cx.doubt(state, Doubt::StrayData);
    }
    // Triage may give up a closed connection's history long before the flow ends here.
    if state.tcp.is_closed() {
        at_end(cx, state);
    }
}

/// Looks at a connection that has closed or gone quiet. If no acknowledgment has followed the bytes after a gap, Suricata
/// ends their message at the gap, and takes them for a new one. It does that when it is stopped, too.
pub(super) fn at_end(cx: &mut Context<'_>, flow: &mut FlowState) {
    if flow.tcp.has_hole() || flow.open_gaps.contains(&true) {
        after_loss(cx, flow, Doubt::Gap);
    }
}

/// Takes note that the rules will not see some bytes of a stream.
pub(super) fn after_loss(cx: &mut Context<'_>, flow: &mut FlowState, doubt: Doubt) {
    // FTP's commands and replies are a line each, so a lost one leaves the others as they are.
    if flow.app != Some(AppProto::Ftp) {
        cx.doubt(flow, doubt);
    }
}

/// Looks at a segment from `sender`, which has found its connection in the state `before`, and its peer at `peer_sent`.
#[inline]
pub(super) fn after_monitor(
    cx: &mut Context<'_>,
    flow: &mut FlowState,
    (sender, tcp): (Side, &Tcp<'_>),
    (before, peer_sent): (TcpState, u32),
    admission: Admission,
) {
    let Some(monitor) = flow.detail.as_ref().map(|detail| &detail.monitor) else { return };
    let (flags, after, is_client) = (tcp.flags(), monitor.state(), sender == flow.client);
    let peer = usize::from(is_client);
    let acknowledges_unseen = before != TcpState::None && weir_flow::tcp::after(tcp.ack(), peer_sent);
    let is_one_sided = monitor.flags()[peer] == 0 && flags.contains(TcpFlags::ACK) && acknowledges_unseen;
    let only = |wanted: TcpFlags| flags & (TcpFlags::SYN | TcpFlags::ACK | TcpFlags::FIN | TcpFlags::RST) == wanted;
    let is_regular = match before {
        TcpState::None | TcpState::SynSent if monitor.has_unusual_syn() => false,
        TcpState::None => only(TcpFlags::SYN) || only(TcpFlags::ACK),
        TcpState::SynSent if is_client => only(TcpFlags::SYN),
        TcpState::SynSent => only(TcpFlags::SYN | TcpFlags::ACK) || after == TcpState::Closed,
        TcpState::SynReceived if is_client => !flags.contains(TcpFlags::FIN),
        TcpState::SynReceived => only(TcpFlags::SYN | TcpFlags::ACK),
        _ => !flags.contains(TcpFlags::SYN),
    };
    if (!is_regular || is_one_sided || admission != Admission::Accepted) && cx.detector.events.of_stream {
        cx.doubt(flow, Doubt::Irregular);
    }
}

/// Looks at what recognition has found, which has just changed.
pub(super) fn after_recognition(
    cx: &mut Context<'_>,
    flow: &mut FlowState,
    parsers: &weir_protocols::Context,
    findings: Findings,
) {
    let watched = &cx.detector.events.of_protocols;
    let is_watched = |name| watched.contains(&name);
    let carrier = if flow.key.protocol == protocol::TCP { Carrier::Tcp } else { Carrier::Udp };
    let expected = || parsers.protocols_on(carrier, flow.key.ports);
    let is_midstream = carrier == Carrier::Tcp && flow.tcp.is_midstream();
    // Without a port to go by, sensors differ on who is the client.
    let is_picked_up =
        is_midstream && findings.flow.name().is_some_and(|name| is_watched(name) && expected().all(|it| it != name));
    let waits_for_any = cx.detector.events.of_recognition && carrier == Carrier::Tcp && !is_midstream;
    // Suricata raises an event if the server speaks first in these.
    let is_server_first =
        waits_for_any && matches!(findings.directions.map(Finding::name), [None, Some("tls" | "http")]);
    if is_picked_up || is_server_first || findings.original.is_some() && cx.detector.events.of_recognition {
        cx.doubt(flow, Doubt::Irregular);
    } else if findings.directions.contains(&Finding::Failed) && expected().any(|name| waits_for_any || is_watched(name))
    {
        cx.doubt(flow, Doubt::Unrecognised);
    }
}

/// Takes note that recognition has swapped a flow's client and server. If the ports speak against that, a sensor that
/// does not recognise the bytes keeps the two as they were, and so applies other rules.
pub(super) fn after_reversal(cx: &mut Context<'_>, flow: &mut FlowState) {
    let [client, server] = [flow.client, flow.client.other()].map(|side| flow.key.ports[side.index()]);
    if client < server {
        cx.doubt(flow, Doubt::Parser);
    }
}

/// Takes note that a flow's parser has met something that it may judge otherwise than another sensor's does.
pub(super) fn after_unsure_parser(cx: &mut Context<'_>, flow: &mut FlowState, findings: Findings) {
    let events = &cx.detector.events;
    if events.of_recognition || findings.flow.name().is_some_and(|name| events.of_protocols.contains(&name)) {
        cx.doubt(flow, Doubt::Irregular);
    }
}
