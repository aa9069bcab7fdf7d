//! A capped table of entries that expire, which any worker may use.

use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use weir_packet::Time;

const SHARDS: usize = 16;

type Shard<K, V> = hashbrown::HashMap<K, (Time, V), ahash::RandomState>;

pub(super) struct Table<K, V> {
    shards: [Mutex<Shard<K, V>>; SHARDS],
    hasher: ahash::RandomState,
    shard_cap: usize,
    /// When the last entry expires. Asking after that takes no lock.
    latest: AtomicU64,
    evicted: AtomicU64,
}

impl<K: Hash + Eq, V> Table<K, V> {
    pub(super) fn new(cap: usize) -> Self {
        let (latest, evicted) = Default::default();
        Table {
            shards: Default::default(),
            hasher: Default::default(),
            shard_cap: cap.div_ceil(SHARDS),
            latest,
            evicted,
        }
    }

    #[inline]
    pub(super) fn is_empty(&self, now: Time) -> bool {
        self.latest.load(Ordering::Relaxed) < now.as_nanos()
    }

    pub(super) fn evicted(&self) -> u64 {
        self.evicted.load(Ordering::Relaxed)
    }

    /// Lets `change` read, replace or remove the live entry of `key`, which is its expiry time and its value.
    pub(super) fn update<R>(&self, key: K, now: Time, change: impl FnOnce(&mut Option<(Time, V)>) -> R) -> R {
        let shard = &self.shards[self.hasher.hash_one(&key) as usize % SHARDS];
        let mut shard = shard.lock().unwrap_or_else(PoisonError::into_inner);
        let mut entry = shard.remove(&key).filter(|entry| entry.0 >= now);
        let result = change(&mut entry);
        if let Some(entry) = entry {
            if shard.len() >= self.shard_cap {
                self.make_room(&mut shard, now);
            }
            self.latest.fetch_max(entry.0.as_nanos(), Ordering::Relaxed);
            shard.insert(key, entry);
        }
        result
    }

    /// Frees a quarter of a shard, so that the cost per entry stays constant. What expires soonest goes first.
    fn make_room(&self, shard: &mut Shard<K, V>, now: Time) {
        shard.retain(|_, entry| entry.0 >= now);
        let mut excess = shard.len().saturating_sub(self.shard_cap * 3 / 4);
        if excess > 0 {
            self.evicted.fetch_add(excess as u64, Ordering::Relaxed);
            let mut expiries: Vec<Time> = shard.values().map(|entry| entry.0).collect();
            let cutoff = *expiries.select_nth_unstable(excess - 1).1;
            shard.retain(|_, entry| {
                let goes = excess > 0 && entry.0 <= cutoff;
                excess -= usize::from(goes);
                !goes
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_under_its_cap_and_keeps_what_lasts_longest() {
        let table = Table::new(160);
        let put = |key: u64, until| table.update(key, Time::ZERO, |entry| *entry = Some((Time::new(until, 0), ())));
        put(0, 100_000);
        for key in 1..5000 {
            put(key, key);
        }
        let live = |key, now| table.update(key, Time::new(now, 0), |entry| entry.is_some());
        let kept = (0..5000).filter(|&key| live(key, 0)).count() as u64;
        assert!(kept <= 160 && live(0, 0));
        assert_eq!(kept + table.evicted(), 5000);
        assert!(!live(0, 100_001));
    }
}
