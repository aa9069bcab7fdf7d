//! The packets behind alerts.
//!
//! Trackers record every packet in one history. A flow's first alert stores what that has of the flow, and its later
//! packets follow, up to a limit.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashbrown::HashMap;
use serde::Deserialize;
use weir_flow::{DatagramKey, History, Position};
use weir_packet::{Burst, Frame, Packet, TcpFlags, Time};
use weir_rules::{Effect, Rule};

/// Where evidence goes. It must not keep its caller waiting on a live link.
pub trait EvidenceStore: Send + Sync + std::panic::RefUnwindSafe {
    /// Adds `frames` of a flow to its `file`, or to a new one. Returns the file that has them, or nothing if there is
    /// no room or the flow's file is gone.
    fn store(&self, flow_id: u64, file: Option<&str>, frames: &[Frame<'_>]) -> Option<Arc<str>>;
}

/// Whose packets are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EvidenceScope {
    /// Those of each flow with an alert.
    #[default]
    Alerts,
    /// Those of each flow with an alert from a rule that has `tag`.
    Tagged,
    /// Every packet.
    All,
}

/// Keeps the recent packets of all flows, and stores those that alerts call for.
pub struct Recorder {
    state: Mutex<State>,
    store: Option<Arc<dyn EvidenceStore>>,
    scope: EvidenceScope,
    /// The bytes that are stored after a flow's latest alert.
    after: usize,
}

struct State {
    history: History<u64>,
    /// By flow id. An entry lasts as long as its last packet.
    flows: HashMap<u64, Trail, ahash::RandomState>,
    /// The flows that have a file, and packets that are not in it yet.
    unstored: Vec<u64>,
}

/// A flow's packets in the history.
#[derive(Default)]
struct Trail {
    last: Position,
    /// Whether its first packet in the history was the flow's first.
    has_beginning: bool,
    file: Option<Box<File>>,
}

struct File {
    path: Option<Arc<str>>,
    has_beginning: bool,
    /// The last packet that it has.
    stored: Position,
    /// The time of the latest alert, and the bytes that may still follow that.
    alerted: Time,
    room: usize,
}

/// What an alert says of its evidence.
pub(crate) struct Reference {
    pub(crate) path: Arc<str>,
    pub(crate) has_beginning: bool,
}

/// An id for the fragments of one datagram, or for a packet that has no flow. No flow has it.
fn id_without_flow(packet: &Packet<'_>) -> u64 {
    let hasher = ahash::RandomState::with_seeds(13, 14, 15, 16);
    let hash = match packet.fragment() {
        Some(piece) => BuildHasher::hash_one(&hasher, DatagramKey::new(packet, &piece)),
        None => BuildHasher::hash_one(&hasher, (packet.time(), packet.frame.data)),
    };
    hash >> 12 | 1 << 52
}

impl Recorder {
    /// A recorder whose history takes up to `memory` bytes. Without a `store` it serves only [`extract`](Self::extract).
    pub fn new(memory: usize, store: Option<Arc<dyn EvidenceStore>>, scope: EvidenceScope, after: usize) -> Recorder {
        let state = State { history: History::new(memory), flows: HashMap::default(), unstored: Vec::new() };
        Recorder { state: Mutex::new(state), store, scope, after }
    }

    /// The first `limit` bytes of what the history has of a flow, and whether that begins where the flow did.
    pub fn extract(&self, flow_id: u64, limit: usize) -> Option<(Burst, bool)> {
        let state = self.lock();
        let trail = state.flows.get(&flow_id)?;
        let ((frames, is_whole), mut packets) = (state.history.read(Position::NONE, trail.last), Burst::default());
        for (_, frame) in frames {
            if packets.bytes() < limit {
                packets.push(&Packet::decode(frame.frame()));
            }
        }
        Some((packets, is_whole && trail.has_beginning))
    }

    /// The bytes that its history has allocated.
    pub fn memory(&self) -> usize {
        let state = self.lock();
        state.history.memory() + state.flows.allocation_size()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes note of a burst before any of its packets is recorded.
    pub(crate) fn begin_burst(&self, burst: &Burst) {
        if let (EvidenceScope::All, Some(store)) = (self.scope, &self.store) {
            store.store(0, None, &Vec::from_iter(burst.iter().map(|packet| packet.frame)));
        }
    }

    /// Takes note that `packet` is the first of a flow.
    pub(crate) fn begin_flow(&self, flow_id: u64, packet: &Packet<'_>) {
        let is_opening = |flags: TcpFlags| flags & (TcpFlags::SYN | TcpFlags::ACK) == TcpFlags::SYN;
        if self.scope != EvidenceScope::All && !packet.is_edited() {
            self.lock().flows.entry(flow_id).or_default().has_beginning =
                packet.tcp().is_none_or(|tcp| is_opening(tcp.flags()));
        }
    }

    /// Keeps a packet of a flow, unless a splitter has changed it.
    pub(crate) fn record(&self, flow_id: u64, packet: &Packet<'_>) {
        if self.scope != EvidenceScope::All && !packet.is_edited() {
            self.lock().append(flow_id, &packet.frame);
        }
    }

    /// Keeps a fragment, and returns the id under which its datagram's are.
    pub(crate) fn record_fragment(&self, packet: &Packet<'_>) -> u64 {
        let id = id_without_flow(packet);
        self.record(id, packet);
        id
    }

    /// Moves the fragments of a datagram that is complete to its flow.
    pub(crate) fn adopt(&self, flow_id: u64, datagram: u64) {
        let mut state = self.lock();
        let Some(trail) = state.flows.remove(&datagram) else { return };
        let mut fragments = Burst::default();
        for (_, frame) in state.history.read(Position::NONE, trail.last).0 {
            fragments.push(&Packet::decode(frame.frame()));
        }
        for fragment in fragments.iter() {
            state.append(flow_id, &fragment.frame);
        }
    }

    /// Stores the packets that flows with a file have gained.
    pub(crate) fn end_burst(&self) {
        let Some(store) = &self.store else { return };
        let mut state = self.lock();
        while let Some(flow_id) = state.unstored.pop() {
            state.store(flow_id, &**store);
        }
    }

    /// Stores the packets behind an alert of `rule` at `now`, which is in a flow or else about `packet` alone.
    pub(crate) fn capture(
        &self,
        rule: &Rule,
        flow_id: Option<u64>,
        packet: Option<&Packet<'_>>,
        now: Time,
    ) -> Option<Reference> {
        let store = self.store.as_deref()?;
        match self.scope {
            EvidenceScope::All => return store.store(0, None, &[]).map(|path| Reference { path, has_beginning: true }),
            EvidenceScope::Tagged if !rule.effects.iter().any(|effect| matches!(effect, Effect::Tag { .. })) => {
                return None;
            }
            _ => {}
        }
        let id = flow_id.or(packet.map(id_without_flow))?;
        let mut state = self.lock();
        if !state.flows.contains_key(&id) {
            state.append(id, &packet?.frame);
            state.flows.get_mut(&id)?.has_beginning = flow_id.is_none();
        }
        // If the flow's file has made way for newer ones, the second try begins another.
        for _ in 0..2 {
            let trail = state.flows.get_mut(&id)?;
            let new = || File {
                path: None,
                has_beginning: trail.has_beginning,
                stored: Position::NONE,
                alerted: now,
                room: 0,
            };
            let file = trail.file.get_or_insert_with(|| Box::new(new()));
            file.alerted = now;
            file.room = self.after;
            if let Some(reference) = state.store(id, store) {
                return Some(reference);
            }
        }
        None
    }
}

impl State {
    fn append(&mut self, flow_id: u64, frame: &Frame<'_>) {
        let trail = self.flows.entry(flow_id).or_default();
        if trail.file.as_ref().is_some_and(|file| file.room > 0 && file.stored == trail.last) {
            self.unstored.push(flow_id);
        }
        trail.last = self.history.append(flow_id, trail.last, (*frame).into());
        while self.history.is_full(self.flows.allocation_size()) {
            for flow_id in self.history.oldest_flows() {
                if self.flows.get(flow_id).is_some_and(|trail| self.history.is_in_oldest(trail.last)) {
                    self.flows.remove(flow_id);
                }
            }
            self.history.drop_oldest();
            self.flows.shrink_to(4 * self.flows.len());
        }
    }

    /// Brings a flow's file up to date. If that fails, the flow has no file any more.
    fn store(&mut self, flow_id: u64, store: &dyn EvidenceStore) -> Option<Reference> {
        let trail = self.flows.get_mut(&flow_id)?;
        let mut file = trail.file.take()?;
        let (recorded, is_whole) = self.history.read(file.stored, trail.last);
        if !is_whole && file.path.is_some() {
            return None;
        }
        file.has_beginning &= is_whole;
        let mut frames = Vec::new();
        for (position, frame) in recorded.iter().map(|(position, it)| (*position, it.frame())) {
            if frame.time > file.alerted {
                let Some(room) = file.room.checked_sub(frame.data.len()) else {
                    file.room = 0;
                    break;
                };
                file.room = room;
            }
            file.stored = position;
            frames.push(frame);
        }
        let path = store.store(flow_id, file.path.as_deref(), &frames)?;
        let reference = Reference { path: path.clone(), has_beginning: file.has_beginning };
        file.path = Some(path);
        trail.file = Some(file);
        Some(reference)
    }
}
