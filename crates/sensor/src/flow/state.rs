//! What rules and logs can ask about a flow.

use weir_packet::{FlowKey, Packet, Side, TcpFlags, Time, protocol};
use weir_protocols::{Findings, NamedProtocol};
use weir_rules::{AppProto, Direction};

use super::detail::Detail;
use super::tcp::Tcp;
use super::unseen::Unseen;
use super::variables::Variables;
use crate::detector::{Detector, Name, Selection};
use crate::tuple::Tuple;

/// A flow's identity, totals and TCP state, and what rules have left on it. Arrays of two are by side unless noted.
pub(crate) struct FlowState {
    pub(crate) key: FlowKey,
    pub(crate) client: Side,
    /// The sender of its first packet, whose VLAN ids the logs give.
    first_sender: Side,
    pub(crate) started: Time,
    pub(crate) latest: Time,
    pub(crate) packets: [u64; 2],
    pub(crate) bytes: [u64; 2],
    pub(crate) tcp_flags: [u8; 2],
    pub(crate) vlans: [[u16; 2]; 2],
    /// The type and code of its first packet, if that was ICMP.
    icmp: Option<[u8; 2]>,
    pub(crate) tcp: Tcp,
    pub(crate) app: Option<AppProto>,
    /// Its protocol, if [`AppProto`] lacks it.
    pub(crate) named_app: Option<NamedProtocol>,
    /// Whether a `pass` rule has exempted the rest of it.
    pub(crate) passed: bool,
    pub(crate) alerted: bool,
    pub(crate) mode: PayloadMode,
    /// The [bits](crate::VerdictKind::bit) of the verdicts that it has had.
    pub(crate) verdicts: u16,
    /// The generation of the detector under which it was last asked whether the sensor is finished with it.
    pub(crate) finish_considered: u32,
    /// The answer.
    pub(crate) is_finished: bool,
    /// Whether a side has had a gap that was no doubt, and no acknowledgment of the bytes after it since.
    pub(crate) open_gaps: [bool; 2],
    pub(crate) variables: Option<Box<Variables>>,
    pub(crate) detail: Option<Box<Detail>>,
    /// By direction, its rules about packets and streams, and the [`stamp`](Self::stamp) under which they were selected.
    pub(crate) selections: [(u32, Selection); 2],
}

/// How much is still done with a flow's payload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PayloadMode {
    /// It is reassembled, parsed and searched.
    Parsed,
    /// It is datagrams of no known protocol, which are searched one by one.
    Raw,
    /// It is ciphertext, and is ignored.
    Opaque,
}

fn vlans_of(packet: &Packet<'_>) -> [u16; 2] {
    [0, 1].map(|index| packet.vlans().get(index).copied().unwrap_or(0))
}

impl FlowState {
    /// The state of the flow that `packet` begins. Its sender is the client, unless it is answering a SYN.
    pub(crate) fn new(key: FlowKey, sender: Side, packet: &Packet<'_>) -> FlowState {
        let answers = packet.tcp().is_some_and(|tcp| tcp.flags().contains(TcpFlags::SYN | TcpFlags::ACK));
        FlowState {
            key,
            client: if answers { sender.other() } else { sender },
            first_sender: sender,
            started: packet.time(),
            latest: packet.time(),
            packets: [0; 2],
            bytes: [0; 2],
            tcp_flags: [0; 2],
            vlans: [vlans_of(packet); 2],
            icmp: packet.icmp().map(|icmp| [icmp.kind, icmp.code]),
            tcp: Tcp::default(),
            app: None,
            named_app: None,
            passed: false,
            alerted: false,
            mode: PayloadMode::Parsed,
            verdicts: 0,
            finish_considered: u32::MAX,
            is_finished: false,
            open_gaps: [false; 2],
            variables: None,
            detail: None,
            selections: [(u32::MAX, Selection::default()); 2],
        }
    }

    /// Adds a packet to the totals.
    #[inline]
    pub(crate) fn count(&mut self, sender: Side, packet: &Packet<'_>) {
        if self.packets[sender.index()] == 0 {
            self.vlans[sender.index()] = vlans_of(packet);
        }
        self.latest = self.latest.max(packet.time());
        self.packets[sender.index()] += 1;
        self.bytes[sender.index()] += u64::from(packet.frame.wire_len);
    }

    /// Adds packets that reached no worker to the totals.
    pub(crate) fn count_unseen(&mut self, unseen: &Unseen) {
        self.latest = self.latest.max(unseen.latest);
        for side in 0..2 {
            self.packets[side] += unseen.packets[side];
            self.bytes[side] += unseen.bytes[side];
        }
    }

    #[inline]
    pub(crate) fn direction(&self, sender: Side) -> Direction {
        if sender == self.client { Direction::ToServer } else { Direction::ToClient }
    }

    #[inline]
    pub(crate) fn sender(&self, direction: Direction) -> Side {
        if direction == Direction::ToServer { self.client } else { self.client.other() }
    }

    #[inline]
    pub(crate) fn tuple(&self, direction: Direction) -> Tuple {
        Tuple::of_flow(&self.key, self.sender(direction))
    }

    #[inline]
    pub(crate) fn is_established(&self) -> bool {
        if self.key.protocol == protocol::TCP { self.tcp.is_established() } else { !self.packets.contains(&0) }
    }

    /// Whether a handshake is under way. Data that came in a SYN is checked again once it is complete.
    #[inline]
    pub(crate) fn is_opening(&self) -> bool {
        self.key.protocol == protocol::TCP && !self.tcp.is_established()
    }

    /// Whether no rule will see more of its payload.
    #[inline]
    pub(crate) fn ignores_payload(&self) -> bool {
        self.passed || self.mode == PayloadMode::Opaque
    }

    /// A number for all that can change which rules cover the flow: the rules, its protocol, and which end is the client.
    #[inline]
    pub(crate) fn stamp(&self, detector: &Detector) -> u32 {
        detector.generation << 8 | self.app.map_or(0, |app| app as u32 + 1) << 1 | self.client as u32
    }

    /// Whether a rule about headers might apply to the packet of `sender` that has just been counted.
    #[inline]
    pub(crate) fn may_have_header_rules(&self, detector: &Detector, sender: Side) -> bool {
        let (stamp, selection) = &self.selections[self.direction(sender) as usize];
        *stamp != self.stamp(detector) || !selection.is_uncovered || self.packets[sender.index()] <= 1
    }

    /// EVE's `flow_id`.
    pub(crate) fn id(&self) -> u64 {
        weir_eve::Flow::new(self.key, self.client, self.started).id()
    }

    /// The flow as events describe it.
    pub(crate) fn summary(&self) -> weir_eve::Flow {
        let mut flow = weir_eve::Flow::new(self.key, self.client, self.started);
        flow.latest = self.latest;
        flow.packets = self.packets;
        flow.bytes = self.bytes;
        flow.tcp_flags = self.tcp_flags;
        flow.vlans = self.vlans[self.first_sender.index()];
        flow.icmp = self.icmp;
        flow.app_proto = self.app_name();
        flow.established = self.is_established();
        flow.alerted = self.alerted;
        if let Some(detail) = &self.detail {
            flow.detail = detail.summary();
        }
        flow.detail.is_passed = self.passed && !flow.detail.is_bypassed;
        flow
    }

    /// Its protocol's name in logs.
    pub(crate) fn app_name(&self) -> Option<&'static str> {
        self.named_app.map(NamedProtocol::name).or(self.app.map(AppProto::name))
    }

    /// What recognition has found, if any rule or log asks about that.
    #[inline]
    pub(crate) fn findings(&self) -> Findings {
        self.detail.as_ref().map(|detail| detail.logged.findings).unwrap_or_default()
    }

    /// The offset after `side`'s latest gap that was no doubt, or 0.
    #[inline]
    pub(crate) fn plain_gap_end(&self, side: Side) -> u64 {
        self.variables.as_ref().map_or(0, |variables| variables.plain_gap_ends[side.index()])
    }

    pub(crate) fn has_bit(&self, name: Name) -> bool {
        self.variables.as_ref().is_some_and(|variables| variables.bits.contains(&name))
    }

    pub(crate) fn int(&self, name: Name) -> Option<u32> {
        self.variables.as_ref()?.ints.iter().find(|int| int.0 == name).map(|int| int.1)
    }

    /// The memory of its variables, and of the bytes that wait behind holes.
    #[inline]
    pub(super) fn memory(&self) -> usize {
        self.variables.as_ref().map_or(0, |it| it.memory())
            + self.detail.as_ref().map_or(0, |it| it.memory())
            + self.tcp.in_use().map_or(0, |it| it.memory())
    }
}
