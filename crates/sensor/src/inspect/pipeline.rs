//! Where a worker's input enters: a packet, a pause or the end of a flow.

use weir_eve::{EndReason, Event};
use weir_packet::{Packet, Side, TcpFlags, protocol};
use weir_protocols::Session;
use weir_rules::Direction;
use weir_stream::{GapCause, Placement, Segment};

use super::context::Context;
use super::detection::Detection;
use super::evaluator::Evaluator;
use super::input::{Input, PacketInput};
use super::parsing::Parsing;
use super::payload::PayloadPath;
use super::raw::PayloadRules;
use super::reassembly::{Piece, Reassembly};
use super::watch::{self, Watch};
use super::{doubts, finished};
use crate::config::{Config, Reporting};
use crate::detector::Detector;
use crate::flow::{Flow, FlowState, PayloadMode, Tcp};
use crate::needs::Needs;
use crate::tuple::Tuple;
use crate::verdict::{Doubt, VerdictKind};

/// Bytes that waited behind a hole are inspected this many at a time, which bounds the window's size.
const SLICE: usize = 16 << 10;

/// The stages of one worker. They hold no flow between calls.
pub(crate) struct Pipeline {
    reassembly: Reassembly,
    parsing: Parsing,
    detection: Detection,
    watch: Watch,
}

impl Pipeline {
    pub(crate) fn new(config: &Config, detector: &Detector, needs: &Needs) -> Pipeline {
        let mut pipeline = Pipeline {
            reassembly: Reassembly::default(),
            parsing: Parsing::new(config),
            detection: Detection::new(&config.detect),
            watch: Watch::default(),
        };
        pipeline.evaluator_mut().searcher.leaves_datasets = config.only_verdicts;
        pipeline.set_detector(detector, needs);
        pipeline
    }

    pub(crate) fn set_detector(&mut self, detector: &Detector, needs: &Needs) {
        self.parsing.set_needs(needs);
        self.detection.set_detector(detector);
    }

    pub(crate) fn evaluator(&self) -> &Evaluator {
        &self.detection.evaluator
    }

    pub(crate) fn evaluator_mut(&mut self) -> &mut Evaluator {
        &mut self.detection.evaluator
    }

    pub(crate) fn parser_counters(&self) -> &weir_protocols::Counters {
        self.parsing.counters()
    }

    pub(crate) fn parser_stats(&self) -> &weir_protocols::Stats {
        self.parsing.stats()
    }

    /// Inspects a packet of `flow`.
    #[inline(always)]
    pub(crate) fn handle_packet(
        &mut self,
        cx: &mut Context<'_>,
        flow: &mut Flow,
        sender: Side,
        current: &PacketInput<'_>,
    ) {
        let packet = current.packet;
        cx.now = packet.time();
        if finished::can_skip(cx, &flow.state, packet) {
            return flow.state.count(sender, packet);
        }
        self.inspect_tunnels(cx, packet);
        let alerts_before = cx.stats.alerts;
        let is_intact = self.watch.is_intact(cx, &mut flow.state, current);
        flow.state.count(sender, packet);
        if packet.tunnel_depth() > 0 && cx.config.flow.by_layer {
            flow.state.bytes[sender.index()] -= outer_bytes(packet);
        }
        cx.direction = Some(flow.state.direction(sender));
        let is_followed = !cx.needs.watch || watch::packet(cx, &mut flow.state, sender, packet, is_intact);
        let segment = Segment::of(sender, packet).filter(|_| is_intact && is_followed);
        if cx.config.verdicts && !flow.state.ignores_payload() && packet.bytes_cut() > 0 {
            cx.doubt(&mut flow.state, Doubt::CutFrame);
        }

        if flow.state.mode == PayloadMode::Raw
            && Session::is_reopened_by(current.payload)
            && flow.state.app_name().is_none()
        {
            flow.state.mode = PayloadMode::Parsed;
        }
        let is_parsed = flow.state.mode == PayloadMode::Parsed && !flow.state.passed;
        if let Some(segment) = segment {
            self.handle_segment(cx, flow, &segment, current);
            if cx.config.verdicts {
                doubts::after_reassembly(cx, flow, &segment);
            }
        } else if is_parsed && is_intact && packet.is_udp() && !current.payload.is_empty() {
            self.payload_path(cx, flow, sender).handle_datagram(sender, current);
            flow.review_payload(cx.config);
        } else {
            let rules = if flow.state.mode == PayloadMode::Opaque { PayloadRules::None } else { PayloadRules::All };
            self.inspect_alone(cx, flow, sender, current, rules);
        }

        if cx.needs.watch || !cx.events.is_empty() {
            self.inspect_events(cx, flow, sender, Some(current));
            if flow.state.detail.as_ref().is_some_and(|detail| !detail.held.is_empty()) {
                super::release::release(cx, &mut self.parsing, flow, cx.direction);
            }
        }
        if cx.needs.arp
            && let Some(message) = watch::arp_message(packet)
        {
            cx.report(&Event::Arp(packet, message), &flow.state);
        }
        // In Suricata's logs, the packet that raises an alert is not also a tagged one.
        if cx.needs.packets && !(cx.config.detect.as_suricata && cx.stats.alerts > alerts_before) {
            log_if_tagged(cx, &mut flow.state, sender, packet);
        }
        if flow.state.ignores_payload() {
            finished::consider(cx, &mut flow.state, packet);
        }
    }

    /// Inspects and logs the oddities that have been raised, and forgets them.
    #[inline]
    fn inspect_events(
        &mut self,
        cx: &mut Context<'_>,
        flow: &mut Flow,
        sender: Side,
        current: Option<&PacketInput<'_>>,
    ) {
        let may_count = !cx.detector.events.counting.is_empty()
            && flow.state.variables.as_ref().is_some_and(|it| !it.ints.is_empty());
        if !cx.events.is_empty() || may_count && current.is_some() {
            let input = Input::new(&flow.state, flow.state.direction(sender), current);
            self.conclude_events(cx, &input, &mut flow.state);
        }
    }

    fn conclude_events(&mut self, cx: &mut Context<'_>, input: &Input<'_>, flow: &mut FlowState) {
        if !flow.passed {
            self.detection.inspect_events(cx, input, flow);
            self.detection.raise_alerts(cx, input, flow, None);
        }
        if cx.needs.anomalies && !cx.events.is_empty() {
            watch::log_events(cx, input, flow);
        }
        cx.events.clear();
    }

    /// Inspects a packet that has no flow: a fragment, one whose transport header is cut off, or one that is not IP.
    pub(crate) fn handle_flowless(&mut self, cx: &mut Context<'_>, packet: &Packet<'_>) {
        cx.now = packet.time();
        cx.direction = None;
        self.watch.flowless(cx, packet);
        let arp = cx.needs.arp.then(|| watch::arp_message(packet)).flatten();
        if !cx.events.is_empty() || arp.is_some() {
            Self::without_flow(packet, |input, flow| {
                self.conclude_events(cx, input, flow);
                if let Some(message) = arp {
                    cx.report(&Event::Arp(packet, message), flow);
                }
            });
        }
        if !packet.is_ip() {
            return;
        }
        self.inspect_tunnels(cx, packet);
        // A fragment's bytes are searched in their datagram.
        self.inspect_flowless(cx, packet, if packet.is_fragment() { PayloadRules::None } else { PayloadRules::All });
    }

    /// Gives up waiting for what would resolve a gap in `flow`, because the link has fallen silent.
    pub(crate) fn pause(cx: &mut Context<'_>, flow: &mut Flow) {
        cx.now = flow.state.latest;
        doubts::at_end(cx, &mut flow.state);
    }

    /// Makes the checks that were put off, because `flow` has gone quiet.
    pub(crate) fn settle(&mut self, cx: &mut Context<'_>, flow: &mut Flow) {
        Self::pause(cx, flow);
        if let Some(mut path) = self.held_payload(cx, flow) {
            path.settle();
            path.shrink();
            flow.review_payload(cx.config);
        }
        if cx.config.stream.reporting == Reporting::AcknowledgedOrQuiet {
            super::release::release(cx, &mut self.parsing, flow, None);
        }
    }

    /// Inspects what `flow` holds and frees most of it, because memory is short. The flow goes on, with its flowbits.
    pub(crate) fn trim(&mut self, cx: &mut Context<'_>, flow: &mut Flow) {
        cx.now = flow.state.latest;
        cx.stats.flows_trimmed_for_memory += 1;
        cx.doubt(&mut flow.state, Doubt::Memory);
        let before = flow.memory();
        super::release::release(cx, &mut self.parsing, flow, None);
        if flow.state.key.protocol == protocol::TCP {
            self.reassembly.flush(&cx.config.stream, &mut flow.state);
        }
        self.handle_pieces(cx, flow, None);
        if let Some(mut path) = self.held_payload(cx, flow) {
            path.shed_bodies();
        }
        flow.review_payload(cx.config);
        if flow.memory() > before / 2
            && let Some(mut path) = self.held_payload(cx, flow)
        {
            path.restart();
            flow.review_payload(cx.config);
        }
        self.inspect_events(cx, flow, flow.state.client, None);
    }

    /// Inspects all that `flow` still holds, logs it, and frees its memory.
    pub(crate) fn finish(&mut self, cx: &mut Context<'_>, flow: &mut Flow, reason: EndReason) {
        cx.now = flow.state.latest;
        cx.direction = None;
        super::release::release(cx, &mut self.parsing, flow, None);
        if flow.state.key.protocol == protocol::TCP {
            doubts::at_end(cx, &mut flow.state);
            self.reassembly.finish(&cx.config.stream, &mut flow.state);
            self.handle_pieces(cx, flow, None);
        } else if let Some(mut path) = self.held_payload(cx, flow) {
            path.end_both();
        }
        self.inspect_events(cx, flow, flow.state.client, None);
        if reason == EndReason::Forced {
            cx.doubt(&mut flow.state, Doubt::Memory);
        }
        if reason == EndReason::Timeout {
            cx.give_verdict(&mut flow.state, VerdictKind::Expired);
        }
        if cx.needs.flows {
            cx.report(&Event::Flow(&flow.state.summary(), reason), &flow.state);
        }
        flow.state.detail = None;
        flow.payload = None;
        flow.state.variables = None;
        flow.review_payload(cx.config);
        flow.state.tcp = Tcp::default();
    }

    #[inline]
    fn payload_path<'p, 'c>(
        &'p mut self,
        cx: &'p mut Context<'c>,
        flow: &'p mut Flow,
        sender: Side,
    ) -> PayloadPath<'p, 'c> {
        PayloadPath::new(cx, &mut self.parsing, &mut self.detection, flow, sender)
    }

    /// The path of a flow that has payload state.
    fn held_payload<'p, 'c>(&'p mut self, cx: &'p mut Context<'c>, flow: &'p mut Flow) -> Option<PayloadPath<'p, 'c>> {
        let sender = flow.payload.as_ref()?.last_sender;
        Some(self.payload_path(cx, flow, sender))
    }

    #[inline]
    fn handle_segment(
        &mut self,
        cx: &mut Context<'_>,
        flow: &mut Flow,
        segment: &Segment<'_>,
        current: &PacketInput<'_>,
    ) {
        flow.state.tcp_flags[segment.sender.index()] |= segment.flags.0;
        if cx.config.verdicts {
            doubts::before_reassembly(cx, flow, segment);
        }
        if flow.state.tcp.replaces_syn_data(segment) {
            self.drop_syn_data(cx, flow, segment);
        }
        let was_ignored = flow.state.ignores_payload();
        let placement = self.reassembly.handle_segment(&cx.config.stream, &mut flow.state, segment, current.packet);
        if !self.reassembly.is_empty() && self.handle_pieces(cx, flow, Some(current)) {
            return;
        }
        let payload = flow.payload.as_deref();
        let window = payload.map(|payload| &payload.windows[segment.sender.index()]);
        // A keep-alive may have any byte in the place of the last one (RFC 9293, section 3.8.4).
        let is_keep_alive = |offset| segment.payload.len() == 1 && window.is_some_and(|it| it.end() == offset + 1);
        let differs = |offset| window.is_some_and(|it| it.differs(offset, segment.payload)) && !is_keep_alive(offset);
        let is_late = |offset| {
            let bytes = offset..offset + segment.payload.len() as u64;
            flow.state.variables.as_ref().is_some_and(|it| it.may_be_in_gap(segment.sender, bytes))
        };
        let rules = match placement {
            _ if was_ignored || segment.payload.is_empty() => PayloadRules::None,
            _ if payload.is_some_and(|payload| payload.is_opaque(cx.config)) => PayloadRules::None,
            Placement::Repeated(offset) if differs(offset) => {
                cx.stats.overlaps_differing += 1;
                cx.events.extend(cx.needs.tcp_states.then_some("stream.reassembly_overlap_different_data"));
                PayloadRules::All
            }
            // A tap can deliver a segment after the ACK that made a gap of it.
            Placement::Repeated(offset) if is_late(offset) => PayloadRules::All,
            Placement::Outside => {
                if flow.state.tcp.is_stopped(segment.sender) {
                    cx.stats.bytes_past_depth += segment.payload.len() as u64;
                }
                PayloadRules::All
            }
            // The stream lacks its urgent byte, which its receiver may have asked for.
            _ if segment.flags.contains(TcpFlags::URG) => PayloadRules::All,
            _ => PayloadRules::Anchored,
        };
        self.inspect_alone(cx, flow, segment.sender, current, rules);
    }

    /// Begins the flow's inspection again if `segment` has other bytes than the SYN that it takes the place of.
    #[cold]
    fn drop_syn_data(&mut self, cx: &mut Context<'_>, flow: &mut Flow, segment: &Segment<'_>) {
        let side = segment.sender;
        if flow.payload.as_ref().is_some_and(|payload| payload.windows[side.index()].differs(0, segment.payload)) {
            self.payload_path(cx, flow, side).end_both();
            flow.payload = None;
            flow.state.app = None;
            flow.state.tcp.rewind(side);
        }
    }

    /// Inspects what reassembly has yielded, and answers whether that included the packet in hand.
    fn handle_pieces(&mut self, cx: &mut Context<'_>, flow: &mut Flow, current: Option<&PacketInput<'_>>) -> bool {
        let mut had_packet = false;
        for (side, piece) in self.reassembly.pieces() {
            if flow.state.passed || flow.payload.is_none() && matches!(piece, Piece::End) {
                continue;
            }
            count(cx, &mut flow.state, &piece);
            let has_ended = matches!(piece, Piece::End) && flow.state.tcp.has_ended();
            let mut path = PayloadPath::new(cx, &mut self.parsing, &mut self.detection, flow, side);
            match piece {
                Piece::Payload => {
                    path.handle_bytes(side, current.map_or(&[], |current| current.payload), current);
                    had_packet = true;
                }
                Piece::Bytes(bytes) => {
                    for slice in bytes.chunks(SLICE) {
                        path.handle_bytes(side, slice, None);
                    }
                }
                Piece::Gap(missing, _) => path.handle_gap(side, missing),
                Piece::End => {
                    path.handle_end(side, false);
                    if has_ended {
                        path.close_windows(side);
                    }
                }
                Piece::Depth => {
                    path.handle_end(side, true);
                    path.close_window(side, 0);
                }
            }
        }
        self.reassembly.clear();
        flow.review_payload(cx.config);
        had_packet
    }

    /// Inspects a packet of `flow` whose payload is not the next of a stream.
    #[inline]
    fn inspect_alone(
        &mut self,
        cx: &mut Context<'_>,
        flow: &mut Flow,
        sender: Side,
        current: &PacketInput<'_>,
        rules: PayloadRules,
    ) {
        if !flow.state.passed && (rules != PayloadRules::None || flow.state.may_have_header_rules(cx.detector, sender))
        {
            let input = Input::new(&flow.state, flow.state.direction(sender), Some(current));
            self.detection.inspect_packet(cx, &input, &mut flow.state, rules);
            self.detection.raise_alerts(cx, &input, &mut flow.state, flow.payload.as_deref());
        }
    }

    /// Inspects the packets that carry `packet` through tunnels.
    #[inline]
    fn inspect_tunnels(&mut self, cx: &mut Context<'_>, packet: &Packet<'_>) {
        for depth in u8::from(cx.config.flow.by_layer)..packet.tunnel_depth() {
            let outside = packet.at_depth(depth);
            // GTP-U and Teredo are also told by the sender's port, so a datagram for any service can be dressed up as
            // one of them. What listens on the port of VXLAN or Geneve may not open an odd one.
            let inside = || if depth + 1 == packet.tunnel_depth() { *packet } else { packet.at_depth(depth + 1) };
            let may_be_disguise = outside.is_udp() && !outside.is_usual_tunnel(&inside());
            self.inspect_flowless(cx, &outside, if may_be_disguise { PayloadRules::All } else { PayloadRules::None });
        }
    }

    fn inspect_flowless(&mut self, cx: &mut Context<'_>, packet: &Packet<'_>, rules: PayloadRules) {
        Self::without_flow(packet, |input, flow| {
            self.detection.inspect_packet(cx, input, flow, rules);
            self.detection.raise_alerts(cx, input, flow, None);
        });
    }

    /// Lends `work` a flow that has only this packet.
    fn without_flow(packet: &Packet<'_>, work: impl FnOnce(&Input<'_>, &mut FlowState)) {
        let (key, sender) = packet.flow_key();
        let current =
            PacketInput { packet, payload: packet.payload(), reassembled: false, verify_checksums: false, hint: None };
        let input = Input {
            tuple: Tuple::of_packet(packet),
            direction: Direction::ToServer,
            current: Some(&current),
            in_flow: false,
        };
        work(&input, &mut FlowState::new(key, sender, packet));
    }
}

/// Counts a piece that stands for bytes which the rules will not see as a stream.
#[inline]
fn count(cx: &mut Context<'_>, flow: &mut FlowState, piece: &Piece<&[u8]>) {
    match piece {
        Piece::Gap(_, GapCause::Missed) => cx.stats.gaps += 1,
        Piece::Gap(_, GapCause::Overflow) => {
            cx.stats.gaps_forced += 1;
            doubts::after_loss(cx, flow, Doubt::Gap);
        }
        Piece::Depth => {
            cx.stats.depth_reached += 1;
            doubts::after_loss(cx, flow, Doubt::Depth);
        }
        _ => {}
    }
}

/// How many bytes of a frame belong to its tunnels.
fn outer_bytes(packet: &Packet<'_>) -> u64 {
    let start = packet.ethernet_offset().filter(|&at| at > packet.outer_ip_offset()).unwrap_or(packet.ip_offset());
    (start as u64).min(packet.frame.wire_len.into())
}

fn log_if_tagged(cx: &mut Context<'_>, flow: &mut FlowState, sender: Side, packet: &Packet<'_>) {
    let (len, direction) = (packet.frame.data.len(), flow.direction(sender));
    let by_flow = flow.variables.as_mut().is_some_and(|variables| {
        variables.tag = variables.tag.and_then(|tag| tag.spend(len, cx.now));
        variables.tag.is_some()
    });
    if cx.shared.spend_tags(&flow.tuple(direction), len, cx.now) || by_flow {
        cx.report(&Event::Packet(&flow.summary(), packet, direction), flow);
    }
}
