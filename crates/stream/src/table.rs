//! The flow table of earlier releases, for programs that use it. Weir's own is [`weir_flow::Table`].

#![allow(deprecated)]

use std::hash::BuildHasher;

use hashbrown::HashTable;
use weir_packet::FlowKey;

/// Where a flow is kept. It is valid until the flow is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(u32);

/// Values by flow key, under a hash that senders cannot predict.
///
/// It keeps no order of use, which would cost cache misses on every packet. Its owner calls [`sweep`](Self::sweep) to
/// visit the flows in turn, and expires or evicts the ones it meets.
#[deprecated(note = "use weir_flow::Table, which keeps VLANs apart")]
pub struct FlowTable<V> {
    index: HashTable<(u32, Slot)>,
    slots: Vec<Option<(FlowKey, V)>>,
    free: Vec<Slot>,
    hand: usize,
    hasher: ahash::RandomState,
}

impl<V> Default for FlowTable<V> {
    fn default() -> Self {
        FlowTable { index: HashTable::new(), slots: Vec::new(), free: Vec::new(), hand: 0, hasher: Default::default() }
    }
}

/// The index keeps 32 bits of each hash, so that growing it touches no flow. This spreads them over 64 again.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<V> FlowTable<V> {
    /// The number of flows.
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Whether it has no flow.
    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    /// How many calls of [`sweep`](Self::sweep) visit every flow.
    pub fn lap(&self) -> usize {
        self.slots.len()
    }

    /// The hash of `key`, which the other methods take so that it is worked out once.
    #[inline]
    pub fn hash(&self, key: &FlowKey) -> u32 {
        let rest = u64::from(key.ports[0]) << 32 | u64::from(key.ports[1]) << 16 | u64::from(key.protocol);
        BuildHasher::hash_one(&self.hasher, (key.addresses[0].0, key.addresses[1].0, rest)) as u32
    }

    /// Where a flow with this hash is, which is almost surely the one wanted. Its slot is fetched into the cache.
    #[inline]
    pub fn guess(&self, hash: u32) -> Option<Slot> {
        let slot = self.index.find(widen(hash), |entry| entry.0 == hash)?.1;
        weir_matcher::prefetch(&self.slots[slot.0 as usize]);
        Some(slot)
    }

    /// Where `key`'s flow is.
    #[inline]
    pub fn find(&self, key: &FlowKey, hash: u32) -> Option<Slot> {
        self.index.find(widen(hash), |&(other, slot)| other == hash && self.get(slot).0 == key).map(|entry| entry.1)
    }

    /// Adds a flow that is not in the table.
    pub fn insert(&mut self, key: FlowKey, value: V) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            Slot(self.slots.len() as u32 - 1)
        });
        let hash = self.hash(&key);
        self.index.insert_unique(widen(hash), (hash, slot), |entry| widen(entry.0));
        self.slots[slot.0 as usize] = Some((key, value));
        slot
    }

    /// The flow in `slot`.
    #[inline]
    pub fn get(&self, slot: Slot) -> (&FlowKey, &V) {
        let (key, value) = self.slots[slot.0 as usize].as_ref().expect("a slot is used only while it holds its flow");
        (key, value)
    }

    /// The value in `slot`.
    #[inline]
    pub fn get_mut(&mut self, slot: Slot) -> &mut V {
        &mut self.slots[slot.0 as usize].as_mut().expect("a slot is used only while it holds its flow").1
    }

    /// Takes the flow out of `slot`.
    pub fn remove(&mut self, slot: Slot) -> Option<V> {
        let (key, value) = self.slots[slot.0 as usize].take()?;
        let hash = self.hash(&key);
        self.index.find_entry(widen(hash), |entry| entry.1 == slot).ok()?.remove();
        self.free.push(slot);
        Some(value)
    }

    /// Moves on by one slot, and returns it if it holds a flow.
    #[inline]
    pub fn sweep(&mut self) -> Option<Slot> {
        self.hand = if self.hand + 1 < self.slots.len() { self.hand + 1 } else { 0 };
        self.slots.get(self.hand)?.as_ref().map(|_| Slot(self.hand as u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lap_visits_each_flow_once_and_slots_are_reused() {
        let key = |port| FlowKey { ports: [port, 80], ..FlowKey::default() };
        let mut table = FlowTable::default();
        for port in 0..1000 {
            table.insert(key(port), port);
        }
        for port in (0..1000).step_by(2) {
            assert_eq!(table.remove(table.find(&key(port), table.hash(&key(port))).unwrap()), Some(port));
        }
        table.insert(key(2001), 2001);
        assert_eq!((table.len(), table.lap(), table.find(&key(4), table.hash(&key(4)))), (501, 1000, None));
        let mut met: Vec<u16> = (0..1000).filter_map(|_| table.sweep().map(|slot| *table.get(slot).1)).collect();
        met.sort_unstable();
        assert_eq!(met, (1..1000).step_by(2).chain([2001]).collect::<Vec<_>>());
    }
}
