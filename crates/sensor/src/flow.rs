//! All that the sensor knows of one flow. It is one `Send` value, so it can change workers.

use std::hash::BuildHasher;

use weir_matcher::prefetch;
use weir_packet::{FlowKey, Packet, Side, TcpFlags, Time, protocol};
use weir_protocols::Session;
use weir_rules::{AppProto, Direction};
use weir_stream::Connection;

use crate::detector::Name;
use crate::inspect::{Progress, Window};
use crate::tag::Tag;
use crate::tuple::Tuple;
use crate::{Config, Detector};

pub(crate) struct Flow {
    pub(crate) facts: Facts,
    /// Absent until the first payload, so that a flood of SYNs costs little, and again once it has no more use.
    pub(crate) content: Option<Box<Content>>,
    /// What the content held when it last changed.
    content_memory: usize,
}

/// What rules and logs can ask about a flow.
pub(crate) struct Facts {
    pub(crate) key: FlowKey,
    pub(crate) client: Side,
    pub(crate) started: Time,
    pub(crate) latest: Time,
    /// By side.
    pub(crate) packets: [u64; 2],
    pub(crate) bytes: [u64; 2],
    pub(crate) tcp_flags: [u8; 2],
    pub(crate) vlans: [u16; 2],
    /// The type and code of its first packet, if that was ICMP.
    pub(crate) icmp: Option<[u8; 2]>,
    pub(crate) tcp: Connection,
    pub(crate) app: Option<AppProto>,
    /// A `pass` rule has exempted the rest of it.
    pub(crate) passed: bool,
    pub(crate) alerted: bool,
    pub(crate) stage: Stage,
    pub(crate) marks: Option<Box<Marks>>,
    /// By direction, the [`stamp`](Self::stamp) under which no rule about headers was found to cover the flow.
    pub(crate) uncovered: [u32; 2],
}

/// How much is still done with a flow's payload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Whatever its [`Content`] calls for.
    Parsed,
    /// These are datagrams of no known protocol, which are searched one by one.
    Raw,
    /// Nothing: it is ciphertext.
    Opaque,
}

/// What rules have left on a flow. Each list is as long as the rule set has names, at most.
#[derive(Default)]
pub(crate) struct Marks {
    pub(crate) bits: Vec<Name>,
    pub(crate) ints: Vec<(Name, u32)>,
    pub(crate) tag: Option<Tag>,
}

/// The state of inspecting a flow's bytes.
pub(crate) struct Content {
    pub(crate) session: Session,
    /// One for each of the session's transactions.
    pub(crate) progress: Vec<Progress>,
    /// By side.
    pub(crate) windows: [Window; 2],
    /// The side that sent data last.
    pub(crate) speaker: Side,
    /// That of the detector whose rule ids it holds.
    pub(crate) generation: u32,
}

impl Flow {
    /// The flow that `packet` begins. Its sender is the client, unless it is answering a SYN.
    pub(crate) fn new(key: FlowKey, sender: Side, packet: &Packet<'_>) -> Flow {
        let answers = packet.tcp().is_some_and(|tcp| tcp.flags().contains(TcpFlags::SYN | TcpFlags::ACK));
        let vlan = |index: usize| packet.vlans().get(index).copied().unwrap_or(0);
        let facts = Facts {
            key,
            client: if answers { sender.other() } else { sender },
            started: packet.time(),
            latest: packet.time(),
            packets: [0; 2],
            bytes: [0; 2],
            tcp_flags: [0; 2],
            vlans: [vlan(0), vlan(1)],
            icmp: packet.icmp().map(|icmp| [icmp.kind, icmp.code]),
            tcp: Connection::default(),
            app: None,
            passed: false,
            alerted: false,
            stage: Stage::Parsed,
            marks: None,
            uncovered: [u32::MAX; 2],
        };
        Flow { facts, content: None, content_memory: 0 }
    }

    /// Follows up a change to the content, which is let go if parsing has ended and no window is needed.
    #[inline]
    pub(crate) fn review_content(&mut self, config: &Config) {
        if let Some(content) = self.content.as_ref().filter(|content| content.session.is_finished()) {
            if content.is_opaque(config) {
                (self.content, self.facts.stage) = (None, Stage::Opaque);
            } else if self.facts.key.protocol != protocol::TCP {
                (self.content, self.facts.stage) = (None, Stage::Raw);
            }
        }
        self.content_memory = self.content.as_ref().map_or(0, |content| content.memory());
    }

    /// The memory that counts against `flow.memory`.
    #[inline]
    pub(crate) fn memory(&self) -> usize {
        self.content_memory + self.facts.tcp.memory()
    }
}

impl Facts {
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

    /// A number for all that can change which rules cover the flow: the rules, its protocol, and which end is the client.
    #[inline]
    pub(crate) fn stamp(&self, detector: &Detector) -> u32 {
        detector.generation << 8 | self.app.map_or(0, |app| app as u32 + 1) << 1 | self.client as u32
    }

    /// EVE's `flow_id`. It is the same in every run, and small enough for tools that read numbers as doubles.
    pub(crate) fn id(&self) -> u64 {
        BuildHasher::hash_one(&ahash::RandomState::with_seeds(1, 2, 3, 4), (self.key, self.started)) >> 12
    }

    pub(crate) fn has_bit(&self, name: Name) -> bool {
        self.marks.as_ref().is_some_and(|marks| marks.bits.contains(&name))
    }

    pub(crate) fn int(&self, name: Name) -> Option<u32> {
        self.marks.as_ref()?.ints.iter().find(|int| int.0 == name).map(|int| int.1)
    }
}

impl Content {
    /// Whether raw searches have ended.
    #[inline]
    pub(crate) fn is_opaque(&self, config: &Config) -> bool {
        self.session.is_encrypted() && !config.stream.inspect_encrypted
    }

    fn memory(&self) -> usize {
        let windows = self.windows.iter().map(Window::memory).sum::<usize>();
        size_of::<Content>() + self.session.memory() + self.progress.capacity() * size_of::<Progress>() + windows
    }

    /// Starts fetching what the next packet is likely to touch.
    #[inline]
    pub(crate) fn prefetch_buffers(&self) {
        self.windows[self.speaker.index()].prefetch();
        self.session.transactions().first().into_iter().for_each(prefetch);
        self.progress.first().into_iter().for_each(prefetch);
    }

    /// After a reload, forgets the old rule ids and has what is still held inspected under the new ones.
    #[inline]
    pub(crate) fn adopt(&mut self, detector: &Detector) {
        if self.generation != detector.generation {
            self.generation = detector.generation;
            self.progress.iter_mut().for_each(Progress::restart);
            self.windows.iter_mut().for_each(Window::restart);
        }
    }
}
