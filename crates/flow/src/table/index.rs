//! From a hash to a flow's id, by linear probing.
//!
//! A general hash table hides where an entry will be, so its cache misses cannot be prefetched, and it takes two of them
//! for a lookup. This takes one, at a known place. The hash is kept beside the id, so the index can tell keys apart and
//! grow without a visit to the flows.

use prefetch_index::prefetch_index;

use super::id::FlowId;

const FIRST_SIZE: usize = 1 << 12;
/// Nearly every entry is among this many from its home on.
const NEAR: usize = 4;

#[derive(Clone, Copy)]
struct Entry {
    hash: u32,
    id: FlowId,
}

const VACANT: Entry = Entry { hash: 0, id: FlowId(u32::MAX) };

pub(super) struct Index {
    /// A power of two of them, at most half in use.
    entries: Vec<Entry>,
    len: usize,
}

impl Index {
    pub(super) fn new() -> Index {
        Index { entries: vec![VACANT; FIRST_SIZE], len: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn wrap(&self, at: usize) -> usize {
        at & (self.entries.len() - 1)
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: u32) {
        prefetch_index(&self.entries, self.wrap(hash as usize));
        prefetch_index(&self.entries, self.wrap(hash as usize) + NEAR - 1);
    }

    /// Some id with `hash`. How far it is from its home cannot be predicted, so the nearest are tried without a branch.
    #[inline]
    pub(super) fn any(&self, hash: u32) -> Option<FlowId> {
        let pick = |id, entry: &Entry| std::hint::select_unpredictable(entry.hash == hash, entry.id, id);
        let near = self.entries[self.wrap(hash as usize)..].first_chunk::<NEAR>();
        let id = near.map_or(VACANT.id, |near| near.iter().fold(VACANT.id, pick));
        if id == VACANT.id { self.all(hash).next() } else { Some(id) }
    }

    /// The place of the first entry from the home of `hash` on that is vacant or `wanted`.
    #[inline]
    fn probe(&self, hash: u32, wanted: impl Fn(Entry) -> bool) -> usize {
        let mut at = self.wrap(hash as usize);
        while self.entries[at].id != VACANT.id && !wanted(self.entries[at]) {
            at = self.wrap(at + 1);
        }
        at
    }

    /// Every id with `hash`.
    #[inline]
    pub(super) fn all(&self, hash: u32) -> impl Iterator<Item = FlowId> {
        let run = (hash as usize..).map(|at| self.entries[self.wrap(at)]).take_while(|entry| entry.id != VACANT.id);
        run.filter(move |entry| entry.hash == hash).map(|entry| entry.id)
    }

    pub(super) fn insert(&mut self, hash: u32, id: FlowId) {
        if self.len * 2 >= self.entries.len() {
            self.resize(self.entries.len() * 2);
        }
        self.put(Entry { hash, id });
        self.len += 1;
    }

    /// Gives memory back if under a sixteenth is in use.
    pub(super) fn shrink(&mut self) {
        if self.entries.len() > FIRST_SIZE && self.len * 16 < self.entries.len() {
            self.resize((self.len * 4).next_power_of_two().max(FIRST_SIZE));
        }
    }

    pub(super) fn memory(&self) -> usize {
        size_of_val(self.entries.as_slice())
    }

    fn resize(&mut self, size: usize) {
        for entry in std::mem::replace(&mut self.entries, vec![VACANT; size]) {
            if entry.id != VACANT.id {
                self.put(entry);
            }
        }
    }

    fn put(&mut self, entry: Entry) {
        let at = self.probe(entry.hash, |_| false);
        self.entries[at] = entry;
    }

    /// Removes an id that is in the index, and closes the hole with later entries whose probes crossed it.
    pub(super) fn remove(&mut self, hash: u32, id: FlowId) {
        let mut hole = self.probe(hash, |entry| entry.id == id);
        let mut at = self.wrap(hole + 1);
        while self.entries[at].id != VACANT.id {
            let home = self.entries[at].hash as usize;
            if self.wrap(at.wrapping_sub(home)) >= self.wrap(at.wrapping_sub(hole)) {
                self.entries[hole] = self.entries[at];
                hole = at;
            }
            at = self.wrap(at + 1);
        }
        self.entries[hole] = VACANT;
        self.len -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn agrees_with_a_map_through_collisions_wrapping_and_growth() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut index, mut model) = (Index::new(), BTreeMap::new());
        for _ in 0..100_000 {
            let id = FlowId(rng.u32(..6000));
            match model.remove(&id) {
                Some(hash) => {
                    assert_eq!(index.all(hash).find(|&found| found == id), Some(id));
                    assert!(index.any(hash).is_some_and(|found| found == id || model[&found] == hash));
                    index.remove(hash, id);
                    assert_eq!(index.all(hash).find(|&found| found == id), None);
                }
                None => {
                    let hash = if id.0.is_multiple_of(50) { u32::MAX - rng.u32(..4) } else { rng.u32(..) };
                    index.insert(hash, id);
                    model.insert(id, hash);
                }
            }
        }
        assert_eq!(index.len(), model.len());
        assert!(index.entries.len() > FIRST_SIZE);
    }
}
