//! The flow table.
//!
//! What every packet needs is one cache line, a [`Flow`]. Flows never move, so the stages keep the rest of their state
//! in [`PerFlow`] arrays beside the table, which only the flows that need it ever touch.

mod index;
mod largest;

use index::Index;
pub use largest::FlowSummary;
pub(crate) use largest::Largest;
use prefetch_index::prefetch_index;
use weir_packet::{Address, FlowKey};

use crate::clock::Tick;
use crate::locality::Place;
use crate::shed::Shed;
use crate::shunt::Shunt;

/// How many flows are compared to find one to evict.
const EVICTION_SAMPLE: usize = 8;
/// The table's memory is reserved up to this many flows, so that growing does not pause capture to copy it.
const RESERVED_FLOWS: usize = 1 << 21;

/// A flow's index in the table.
pub(crate) type FlowId = u32;
/// A member's index in its group.
pub(crate) type Slot = u16;
/// The slot of a flow that has no sensor.
pub(crate) const NO_SLOT: Slot = Slot::MAX;

/// A [`FlowKey`] without padding.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Key {
    addresses: [[u64; 2]; 2],
    rest: u64,
}

#[inline]
fn whole([low, high]: [u64; 2]) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

impl Key {
    /// No packet's key.
    const FREE: Key = Key { addresses: [[0; 2]; 2], rest: u64::MAX };
}

impl From<FlowKey> for Key {
    #[inline]
    fn from(key: FlowKey) -> Key {
        let (low, high) = (u64::from(key.ports[0]), u64::from(key.ports[1]));
        let halves = |address: Address| [address.0 as u64, (address.0 >> 64) as u64];
        Key {
            addresses: [halves(key.addresses[0]), halves(key.addresses[1])],
            rest: low | high << 16 | u64::from(key.protocol) << 32 | u64::from(key.ipv6) << 40,
        }
    }
}

impl From<Key> for FlowKey {
    #[inline]
    fn from(Key { addresses, rest }: Key) -> FlowKey {
        FlowKey {
            addresses: [Address(whole(addresses[0])), Address(whole(addresses[1]))],
            ports: [rest as u16, (rest >> 16) as u16],
            protocol: (rest >> 32) as u8,
            ipv6: rest >> 40 != 0,
        }
    }
}

/// Seconds, wrapping. Ages are right up to 18 hours, and a flow is swept long before that.
#[derive(Clone, Copy, Default)]
pub(crate) struct Second(u16);

impl Second {
    /// The longest age that can be told.
    pub(crate) const MAX_AGE: u16 = u16::MAX / 2;

    #[inline]
    pub(crate) fn at(now: Tick) -> Second {
        Second((now / 1_000_000_000) as u16)
    }

    pub(crate) fn since(self, earlier: Second) -> u16 {
        self.0.wrapping_sub(earlier.0)
    }
}

#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Flow {
    pub(crate) key: Key,
    /// On the wire, in both directions, forwarded or not.
    pub(crate) bytes: u64,
    pub(crate) place: Place,
    pub(crate) slot: Slot,
    pub(crate) seen: Second,
    pub(crate) shunt: Shunt,
    pub(crate) shed: Shed,
    /// Whether the filter has state for it.
    pub(crate) merging: bool,
}

impl Flow {
    /// False for a free entry.
    #[inline]
    pub(crate) fn is_live(&self) -> bool {
        self.key.rest != Key::FREE.rest
    }
}

const _: () = assert!(size_of::<Flow>() == 64);

/// A stage's state for each flow, grown on first use.
#[derive(Default)]
pub(crate) struct PerFlow<T>(Vec<T>);

impl<T: Default> PerFlow<T> {
    /// Starts to fetch a state that is at most a cache line long.
    #[inline]
    pub(crate) fn prefetch(&self, id: FlowId) {
        prefetch_index(&self.0, id as usize);
        prefetch_index(&self.0, id as usize + 1);
    }

    #[inline]
    pub(crate) fn get(&mut self, id: FlowId) -> &mut T {
        if self.0.len() <= id as usize {
            self.0.resize_with(id as usize + 1, T::default);
        }
        &mut self.0[id as usize]
    }
}

pub(crate) struct FlowTable {
    index: Index,
    flows: Vec<Flow>,
    free: Vec<FlowId>,
    /// Keyed, because senders choose the keys.
    hasher: ahash::RandomState,
    /// Where sweeping and eviction go on from.
    hand: usize,
}

impl FlowTable {
    pub(crate) fn new(max: usize) -> FlowTable {
        let flows = Vec::with_capacity(max.min(RESERVED_FLOWS));
        FlowTable { index: Index::new(), flows, free: Vec::new(), hasher: ahash::RandomState::new(), hand: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.index.len()
    }

    #[inline]
    pub(crate) fn hash(&self, key: &Key) -> u32 {
        self.hasher.hash_one((whole(key.addresses[0]), whole(key.addresses[1]), key.rest)) as u32
    }

    /// Starts to fetch what [`guess`](Self::guess) will read.
    #[inline]
    pub(crate) fn prefetch(&self, hash: u32) {
        self.index.prefetch(hash);
    }

    /// The flow that probably has `hash`. This does not read it, but starts to fetch it.
    #[inline]
    pub(crate) fn guess(&self, hash: u32) -> Option<FlowId> {
        self.index.any(hash).inspect(|&id| prefetch_index(&self.flows, id as usize))
    }

    pub(crate) fn find(&self, key: &Key, hash: u32) -> Option<FlowId> {
        self.index.find(hash, |id| self[id].key == *key)
    }

    pub(crate) fn insert(&mut self, flow: Flow, hash: u32) -> FlowId {
        let id = match self.free.pop() {
            Some(id) => {
                self[id] = flow;
                id
            }
            None => {
                self.flows.push(flow);
                (self.flows.len() - 1) as FlowId
            }
        };
        self.index.insert(hash, id);
        id
    }

    pub(crate) fn remove(&mut self, id: FlowId) {
        self.index.remove(self.hash(&self[id].key), id);
        self[id].key = Key::FREE;
        self.free.push(id);
    }

    /// How many entries there are, free ones too.
    pub(crate) fn entries(&self) -> usize {
        self.flows.len()
    }

    /// The next entry in a round of all of them, which may be free. The table must not be new.
    pub(crate) fn turn(&mut self) -> FlowId {
        self.hand = if self.hand + 1 < self.flows.len() { self.hand + 1 } else { 0 };
        self.hand as FlowId
    }

    /// A flow that will be missed little: a flood's flows never get past their first packets, and the rest go by age.
    pub(crate) fn victim(&mut self, now: Second) -> Option<FlowId> {
        const FIRST_PACKETS: u64 = 200;
        let sample = [(); EVICTION_SAMPLE].map(|()| self.turn());
        let live = sample.into_iter().filter(|&id| self[id].is_live());
        live.max_by_key(|&id| (self[id].bytes <= FIRST_PACKETS, now.since(self[id].seen)))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Flow> {
        self.flows.iter_mut().filter(|flow| flow.is_live())
    }
}

impl std::ops::Index<FlowId> for FlowTable {
    type Output = Flow;

    #[inline]
    fn index(&self, id: FlowId) -> &Flow {
        &self.flows[id as usize]
    }
}

impl std::ops::IndexMut<FlowId> for FlowTable {
    #[inline]
    fn index_mut(&mut self, id: FlowId) -> &mut Flow {
        &mut self.flows[id as usize]
    }
}
