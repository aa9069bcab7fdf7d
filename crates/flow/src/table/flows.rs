//! Finding a packet's flow.

use weir_packet::{FlowKey, Packet, Side};

use super::id::{FlowId, Handle};
use super::identity::{Fit, HEARD_BOTH, Identity, TAGGED, heard};
use super::index::Index;
use super::pages::Pages;
use crate::key::{Key, Vlans};

/// How many flows may have one five-tuple, on different VLANs. Stops a sender of tags from making every lookup slow.
/// Packets on further VLANs join one of these flows, and are counted in [`Table::joined_across_vlans`].
pub const MAX_FLOWS_PER_KEY: usize = 64;
/// How many flows are compared to choose one to evict.
const SAMPLE: usize = 8;
/// How far ahead of a sweep entries are fetched.
const SWEEP_AHEAD: u32 = 8;

/// A search for a packet's flow.
///
/// A flow is two cache misses away. To overlap them with other work, call [`Table::prefetch`], some packets later
/// [`Table::guess`], and later still [`Table::find`]. The first two may be left out, and the table may change between.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lookup {
    /// The packet's five-tuple.
    pub key: Key,
    /// The side that sent it.
    pub sender: Side,
    /// Its VLANs.
    pub vlans: Vlans,
    hash: u32,
    guess: Option<FlowId>,
}

/// A value for each flow, under a hash that senders cannot predict. Index it with a [`FlowId`].
///
/// It keeps no order of use, which would cost cache misses on every packet. Its owner calls [`sweep`](Self::sweep) to
/// visit the flows in turn and expire them, and caps their number by evicting what [`sample`](Self::sample) finds.
pub struct Table<V> {
    index: Index,
    pages: Pages<V>,
    hasher: ahash::RandomState,
    /// Where sweeping and sampling go on from.
    hand: FlowId,
    generations: u64,
    joined_across_vlans: u64,
    keeps_vlans_apart: bool,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Table {
            index: Index::new(),
            pages: Pages::new(),
            hasher: ahash::RandomState::new(),
            hand: FlowId::default(),
            generations: 0,
            joined_across_vlans: 0,
            keeps_vlans_apart: false,
        }
    }
}

impl<V> Table<V> {
    /// The number of flows.
    #[inline]
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Whether it has no flow.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that it has allocated, without what its values point to.
    pub fn memory(&self) -> usize {
        self.index.memory() + self.pages.memory()
    }

    /// The packets that joined a flow on other VLANs because of [`MAX_FLOWS_PER_KEY`].
    pub fn joined_across_vlans(&self) -> u64 {
        self.joined_across_vlans
    }

    /// Begins the search for `packet`'s flow.
    #[inline(always)]
    pub fn lookup(&self, packet: &Packet<'_>) -> Lookup {
        let (key, sender) = packet.flow_key();
        self.lookup_key(key, sender, Vlans::of(packet))
    }

    /// Begins a search for a packet that does not show its own flow, such as a fragment.
    #[inline(always)]
    pub fn lookup_key(&self, key: FlowKey, sender: Side, vlans: Vlans) -> Lookup {
        let key = Key::from(key);
        Lookup { key, sender, vlans, hash: self.hash(&key), guess: None }
    }

    #[inline(always)]
    fn hash(&self, key: &Key) -> u32 {
        let [low, high] = key.addresses();
        if key.is_ipv6() {
            return self.hasher.hash_one((low, high, key.rest)) as u32;
        }
        // Two IPv4 addresses fit in one word, which halves the hash's rounds.
        let addresses = u64::from(low as u32) << 32 | u64::from(high as u32);
        self.hasher.hash_one(u128::from(addresses) << 64 | u128::from(key.rest)) as u32
    }

    /// Starts to fetch what [`guess`](Self::guess) will read.
    #[inline]
    pub fn prefetch(&self, lookup: &Lookup) {
        self.index.prefetch(lookup.hash);
    }

    /// The flow that will almost surely be found. This does not read it, but starts to fetch it.
    #[inline]
    pub fn guess(&self, lookup: &mut Lookup) -> Option<FlowId> {
        lookup.guess = self.index.any(lookup.hash);
        lookup.guess.inspect(|&id| self.pages.prefetch(id, lookup.vlans != Vlans::NONE))
    }

    /// The flow of a packet. It takes note of the VLANs that the packet's side was heard on.
    #[inline(always)]
    pub fn find(&mut self, lookup: &Lookup) -> Option<FlowId> {
        match lookup.guess {
            Some(id) if self.is_known_at_home(id, lookup) => Some(id),
            _ => self.search(lookup),
        }
    }

    /// Whether `id` is the packet's flow, with nothing new to note.
    #[inline(always)]
    fn is_known_at_home(&self, id: FlowId, lookup: &Lookup) -> bool {
        let Some(entry) = self.pages.get(id).filter(|entry| entry.value.is_some()) else { return false };
        let key = entry.key.with(heard(lookup.sender.other()));
        if lookup.vlans == Vlans::NONE {
            key.is(&lookup.key, HEARD_BOTH)
        } else {
            key.is(&lookup.key, HEARD_BOTH | TAGGED) && self.pages.identity(id).home == lookup.vlans
        }
    }

    #[inline(never)]
    fn search(&mut self, lookup: &Lookup) -> Option<FlowId> {
        let (fit, id, flows) = self.best_fit(lookup)?;
        match fit {
            Fit::Home => self.pages.entry_mut(id).key.rest |= heard(lookup.sender),
            Fit::Away => {}
            Fit::Unanswered if self.keeps_vlans_apart && flows < MAX_FLOWS_PER_KEY => return None,
            Fit::Unanswered => self.pages.identity_mut(id).away = Some(lookup.vlans),
            Fit::Foreign if flows < MAX_FLOWS_PER_KEY => return None,
            Fit::Foreign => self.joined_across_vlans += 1,
        }
        Some(id)
    }

    /// From now on, an answer that comes on other VLANs than its request begins a flow of its own.
    pub fn keep_vlans_apart(&mut self) {
        self.keeps_vlans_apart = true;
    }

    /// Of the flows with the packet's five-tuple, the one that it fits best, and how many were tried.
    #[inline]
    fn best_fit(&self, lookup: &Lookup) -> Option<(Fit, FlowId, usize)> {
        let mut best: Option<(Fit, FlowId)> = None;
        let mut flows = 0;
        for id in self.index.all(lookup.hash) {
            let key = self.pages.entry(id).key;
            if key.bare() != lookup.key {
                continue;
            }
            flows += 1;
            let fit = if key.rest & TAGGED == 0 && lookup.vlans == Vlans::NONE {
                Fit::Home
            } else {
                self.pages.identity(id).fit(key.rest, lookup.sender, lookup.vlans)
            };
            if fit == Fit::Home {
                return Some((fit, id, flows));
            }
            best = Some(best.map_or((fit, id), |best| best.min((fit, id))));
        }
        best.map(|(fit, id)| (fit, id, flows))
    }

    /// The flow that a packet speaks of without being part of it, as an ICMP error does. It is the one on the same
    /// VLANs if there is one, and otherwise any with the five-tuple.
    pub fn find_related(&self, lookup: &Lookup) -> Option<FlowId> {
        self.best_fit(lookup).map(|(_, id, _)| id)
    }

    /// Adds the flow of a packet for which [`find`](Self::find) found none.
    pub fn insert(&mut self, lookup: &Lookup, value: V) -> FlowId {
        let tagged = if lookup.vlans == Vlans::NONE { 0 } else { TAGGED };
        self.generations += 1;
        let identity = Identity { generation: self.generations, home: lookup.vlans, away: None };
        let id = self.pages.insert(lookup.key.with(tagged | heard(lookup.sender)), identity, value);
        self.index.insert(lookup.hash, id);
        id
    }

    /// Takes a flow out.
    pub fn remove(&mut self, id: FlowId) -> V {
        self.index.remove(self.hash(&self.key(id)), id);
        self.pages.remove(id)
    }

    /// The value of a flow that may have been removed, in which case it is nothing or another flow's.
    #[inline]
    pub fn get(&self, id: FlowId) -> Option<&V> {
        self.pages.get(id)?.value.as_ref()
    }

    /// A flow's five-tuple.
    #[inline]
    pub fn key(&self, id: FlowId) -> Key {
        self.pages.entry(id).key.bare()
    }

    /// The VLANs on which a flow's `side` sends.
    pub fn vlans(&self, id: FlowId, side: Side) -> Vlans {
        let identity = self.pages.identity(id);
        identity.away.filter(|_| self.pages.entry(id).key.rest & heard(side) == 0).unwrap_or(identity.home)
    }

    /// A name for the present generation of a flow.
    pub fn handle(&self, id: FlowId) -> Handle {
        Handle { id, generation: self.pages.identity(id).generation }
    }

    /// The flow that `handle` names, unless it has been removed or renewed since.
    pub fn resolve(&self, handle: Handle) -> Option<FlowId> {
        self.get(handle.id).map(|_| handle.id).filter(|&id| self.handle(id) == handle)
    }

    /// Begins a flow's next generation, for a new connection on the same tuple. Returns the last one's value.
    pub fn renew(&mut self, id: FlowId, value: V) -> V {
        self.generations += 1;
        self.pages.identity_mut(id).generation = self.generations;
        std::mem::replace(&mut self[id], value)
    }

    /// The next flow in an endless round. [`len`](Self::len) calls visit each flow once.
    pub fn sweep(&mut self) -> Option<FlowId> {
        let id = self.pages.next_used(self.hand).or_else(|| self.pages.next_used(FlowId::default()))?;
        self.hand = FlowId(id.0 + 1);
        self.pages.prefetch(FlowId(id.0 + SWEEP_AHEAD), false);
        Some(id)
    }

    /// Of the next few flows in that round, the one whose `worth` is least.
    pub fn sample<W: Ord>(&mut self, worth: impl Fn(&V) -> W) -> Option<FlowId> {
        let sample = [(); SAMPLE].map(|()| self.sweep());
        sample.into_iter().flatten().min_by_key(|&id| worth(&self[id]))
    }

    /// Every flow's id.
    pub fn ids(&self) -> impl Iterator<Item = FlowId> {
        std::iter::successors(self.pages.next_used(FlowId::default()), |id| self.pages.next_used(FlowId(id.0 + 1)))
    }

    /// Every flow's five-tuple and value.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Key, &mut V)> {
        self.pages.entries_mut().filter_map(|entry| Some((entry.key.bare(), entry.value.as_mut()?)))
    }

    /// Gives back the memory of flows that have gone. Call it after a sweep, and if it answers true,
    /// [`PerFlow::shrink`](crate::PerFlow::shrink) too.
    pub fn shrink(&mut self) -> bool {
        self.index.shrink();
        self.pages.shrink()
    }

    pub(super) fn has_page(&self, number: usize) -> bool {
        self.pages.has_page(number)
    }
}

impl<V> std::ops::Index<FlowId> for Table<V> {
    type Output = V;

    #[inline]
    fn index(&self, id: FlowId) -> &V {
        self.pages.value(id)
    }
}

impl<V> std::ops::IndexMut<FlowId> for Table<V> {
    #[inline]
    fn index_mut(&mut self, id: FlowId) -> &mut V {
        self.pages.value_mut(id)
    }
}
