//! Where a worker's input enters: a packet, a pause or the end of a flow.

use std::mem;
use std::ops::Range;

use weir_packet::{Packet, Side, Tcp, Tunnel, protocol};
use weir_rules::{AppProto, Direction};
use weir_stream::{Chunk, GapCause, Placement, Segment};

use super::raw::Reach;
use super::{Arrival, Inspector, Scene};
use crate::RecordType;
use crate::flow::{Flow, Stage};
use crate::tuple::Tuple;

/// Bytes that waited behind a hole are inspected this many at a time, which bounds the window's size.
const SLICE: usize = 16 << 10;

enum Piece {
    /// The whole payload of the packet in hand.
    Payload,
    /// Bytes in [`Reassembled::bytes`].
    Bytes(Range<usize>),
    Gap(u64, GapCause),
    End,
    Depth,
}

/// What one segment made the streams yield.
#[derive(Default)]
pub(super) struct Reassembled {
    pieces: Vec<(Side, Piece)>,
    bytes: Vec<u8>,
}

impl Reassembled {
    #[inline]
    fn push(&mut self, side: Side, chunk: Chunk<'_>, payload: &[u8]) {
        let piece = match chunk {
            Chunk::Data(data) if std::ptr::eq(data, payload) => Piece::Payload,
            Chunk::Data(data) => {
                self.bytes.extend_from_slice(data);
                if let Some((last_side, Piece::Bytes(last))) = self.pieces.last_mut()
                    && *last_side == side
                {
                    last.end = self.bytes.len();
                    return;
                }
                Piece::Bytes(self.bytes.len() - data.len()..self.bytes.len())
            }
            Chunk::Gap(missing, cause) => Piece::Gap(missing, cause),
            Chunk::End => Piece::End,
            Chunk::Depth => Piece::Depth,
        };
        self.pieces.push((side, piece));
    }
}

impl Inspector<'_> {
    /// Inspects a packet of `flow`.
    pub(crate) fn handle_packet(&mut self, flow: &mut Flow, sender: Side, arrival: &Arrival<'_>) {
        let packet = arrival.packet;
        self.now = packet.time();
        self.inspect_outsides(packet);
        let is_intact = !arrival.verify_checksums || self.has_good_checksums(arrival);
        let segment = packet.tcp().filter(|_| is_intact).map(|tcp| segment(sender, &tcp, packet));
        if segment.is_some_and(|segment| flow.facts.tcp.is_replaced_by(&segment)) {
            self.finish(flow, "reused");
            *flow = Flow::new(flow.facts.key, sender, packet);
            self.tools.stats.flows += 1;
            self.now = packet.time();
        }
        let facts = &mut flow.facts;
        facts.latest = facts.latest.max(self.now);
        facts.packets[sender.index()] += 1;
        facts.bytes[sender.index()] += u64::from(packet.frame.wire_len);
        if let Some(segment) = segment {
            facts.tcp_flags[sender.index()] |= segment.flags.0;
            self.handle_segment(flow, &segment, arrival);
        } else if facts.stage == Stage::Parsed
            && packet.is_udp()
            && is_intact
            && !packet.payload().is_empty()
            && !facts.passed
        {
            let content = self.content_of(facts, &mut flow.content, sender);
            self.handle_datagram(facts, content, sender, arrival);
            flow.review_content(self.config);
        } else {
            let reach = if facts.stage == Stage::Opaque { Reach::Headers } else { Reach::Everything };
            self.handle_alone(flow, sender, arrival, reach);
        }
        if self.config.records.wants(RecordType::Packet) {
            self.log_if_tagged(flow, sender, packet);
        }
    }

    /// Inspects a packet that has no flow: a fragment, or one whose transport header is cut off.
    pub(crate) fn handle_loose(&mut self, packet: &Packet<'_>) {
        self.now = packet.time();
        self.inspect_outsides(packet);
        // A fragment's bytes are searched in their datagram.
        self.inspect_flowless(packet, if packet.is_fragment() { Reach::Headers } else { Reach::Everything });
    }

    /// Inspects the packets that carry `packet` through tunnels.
    #[inline]
    fn inspect_outsides(&mut self, packet: &Packet<'_>) {
        for depth in 0..packet.tunnel_depth() {
            let outside = packet.at_depth(depth);
            // These are also told by the sender's port, so a datagram for any service can be dressed up as one. Only
            // the outermost tunnel's kind is known.
            let is_told_loosely = matches!(packet.tunnel(), Some(Tunnel::Gtp | Tunnel::Teredo));
            let may_be_disguise = is_told_loosely || depth > 0 && outside.is_udp();
            self.inspect_flowless(&outside, if may_be_disguise { Reach::Everything } else { Reach::Headers });
        }
    }

    fn inspect_flowless(&mut self, packet: &Packet<'_>, reach: Reach) {
        let (key, sender) = packet.flow_key();
        let arrival = Arrival { packet, reassembled: false, verify_checksums: false, hint: None };
        let tuple = Tuple::of_packet(packet);
        let scene = Scene { tuple, direction: Direction::ToServer, arrival: Some(&arrival), in_flow: false };
        let facts = &mut Flow::new(key, sender, packet).facts;
        self.inspect_packet(&scene, facts, reach);
        self.commit(&scene, facts, None);
    }

    /// Makes the checks that were put off, because `flow` has gone quiet.
    pub(crate) fn settle(&mut self, flow: &mut Flow) {
        if let Some(content) = &mut flow.content {
            self.now = flow.facts.latest;
            content.adopt(self.detector);
            self.settle_content(&mut flow.facts, content);
        }
    }

    /// Inspects all that `flow` still holds, and logs it.
    pub(crate) fn finish(&mut self, flow: &mut Flow, reason: &str) {
        self.now = flow.facts.latest;
        let (facts, limits) = (&mut flow.facts, self.config.stream.limits());
        if let Some(content) = &mut flow.content {
            content.adopt(self.detector);
        }
        if facts.key.protocol == protocol::TCP && facts.stage == Stage::Parsed {
            let reassembled = &mut self.tools.reassembled;
            facts.tcp.finish(facts.client, &limits, |side, chunk| reassembled.push(side, chunk, &[]));
            self.handle_pieces(flow, None);
        } else if let Some(content) = &mut flow.content {
            [facts.client, facts.client.other()].into_iter().for_each(|side| self.handle_end(facts, content, side));
        }
        flow.content = None;
        flow.review_content(self.config);
        self.tools.events.flow(&flow.facts, reason, &self.config.records);
    }

    fn has_good_checksums(&mut self, arrival: &Arrival<'_>) -> bool {
        // Reassembly rewrites the IP header and leaves its checksum as it was.
        let packet = arrival.packet;
        let good = if arrival.reassembled { packet.transport_checksum_ok() } else { packet.checksums_ok() };
        self.tools.stats.bad_checksums += u64::from(!good);
        good
    }

    #[inline]
    fn handle_segment(&mut self, flow: &mut Flow, segment: &Segment<'_>, arrival: &Arrival<'_>) {
        let is_spent = flow.facts.passed || flow.facts.stage == Stage::Opaque;
        let mut limits = self.config.stream.limits();
        if is_spent {
            limits.depth = 0;
        } else if matches!(flow.facts.app, Some(AppProto::Smb | AppProto::FtpData)) {
            // One SMB connection carries a whole session's commands, so a depth would hide all that follow a file.
            limits.depth = u64::MAX;
        }
        let (reassembled, receiver) = (&mut self.tools.reassembled, || self.config.stream.os_of(arrival.packet.dst()));
        let placement = flow.facts.tcp.handle_segment(segment, receiver, &limits, |side, chunk| {
            if !is_spent {
                reassembled.push(side, chunk, segment.payload);
            }
        });
        let is_streamed = !reassembled.pieces.is_empty() && self.handle_pieces(flow, Some(arrival));
        if !is_streamed {
            let differs = |offset| {
                let window = flow.content.as_ref().map(|content| &content.windows[segment.sender.index()]);
                window.is_some_and(|window| window.differs(offset, segment.payload))
            };
            let reach = match placement {
                _ if is_spent || segment.payload.is_empty() => Reach::Headers,
                _ if flow.content.as_ref().is_some_and(|content| content.is_opaque(self.config)) => Reach::Headers,
                Placement::Repeated(offset) if differs(offset) => {
                    self.tools.stats.overlaps_differing += 1;
                    Reach::Everything
                }
                Placement::Outside => Reach::Everything,
                _ => Reach::Anchored,
            };
            self.handle_alone(flow, segment.sender, arrival, reach);
        }
    }

    /// Inspects what reassembly has yielded, and answers whether that included the packet in hand.
    fn handle_pieces(&mut self, flow: &mut Flow, arrival: Option<&Arrival<'_>>) -> bool {
        let mut reassembled = mem::take(&mut self.tools.reassembled);
        let (facts, mut is_streamed) = (&mut flow.facts, false);
        for (side, piece) in reassembled.pieces.drain(..) {
            if facts.passed || flow.content.is_none() && matches!(piece, Piece::End) {
                continue;
            }
            let content = self.content_of(facts, &mut flow.content, side);
            match piece {
                Piece::Payload => {
                    self.handle_bytes(facts, content, side, arrival.map_or(&[], |it| it.packet.payload()), arrival);
                    is_streamed = true;
                }
                Piece::Bytes(range) => {
                    reassembled.bytes[range]
                        .chunks(SLICE)
                        .for_each(|data| self.handle_bytes(facts, content, side, data, None));
                }
                Piece::Gap(missing, cause) => {
                    let stats = &mut self.tools.stats;
                    *if cause == GapCause::Overflow { &mut stats.gaps_forced } else { &mut stats.gaps } += 1;
                    self.handle_gap(facts, content, side, missing);
                }
                Piece::End => {
                    self.handle_end(facts, content, side);
                    if facts.tcp.has_ended() {
                        [side, side.other()].into_iter().for_each(|side| self.close_window(facts, content, side, 0));
                    }
                }
                Piece::Depth => {
                    self.tools.stats.depth_reached += 1;
                    self.handle_end(facts, content, side);
                    self.close_window(facts, content, side, 0);
                }
            }
        }
        flow.review_content(self.config);
        reassembled.bytes.clear();
        self.tools.reassembled = reassembled;
        is_streamed
    }

    #[inline]
    fn handle_alone(&mut self, flow: &mut Flow, sender: Side, arrival: &Arrival<'_>, reach: Reach) {
        if !flow.facts.passed {
            let scene = Scene::new(&flow.facts, flow.facts.direction(sender), Some(arrival));
            self.inspect_packet(&scene, &mut flow.facts, reach);
            self.commit(&scene, &mut flow.facts, flow.content.as_deref());
        }
    }

    fn log_if_tagged(&mut self, flow: &mut Flow, sender: Side, packet: &Packet<'_>) {
        let (facts, len) = (&mut flow.facts, packet.frame.data.len());
        let by_flow = facts.marks.as_mut().is_some_and(|marks| {
            marks.tag = marks.tag.and_then(|tag| tag.spend(len, self.now));
            marks.tag.is_some()
        });
        let direction = facts.direction(sender);
        if self.shared.spend_tags(&facts.tuple(direction), len, self.now) || by_flow {
            self.tools.events.packet(packet, facts, direction, &self.config.records);
        }
    }
}

#[inline]
fn segment<'a>(sender: Side, tcp: &Tcp<'_>, packet: &Packet<'a>) -> Segment<'a> {
    Segment { sender, seq: tcp.seq(), ack: tcp.ack(), flags: tcp.flags(), payload: packet.payload() }
}
