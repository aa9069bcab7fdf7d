//! The sensors of the hosts that rules track.
//!
//! A host's flows together are far larger than one flow, so a hash of hosts spreads the load badly. Therefore a host's
//! bucket may be given to another sensor than its hash names, and then stays there while it is in use.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use weir_packet::Time;

use crate::flow::{NO_SLOT, Slot};

/// A bucket is free again after so many minutes without a new flow. Few rules count over a longer time.
const IDLE_MINUTES: u16 = 60;
const FREE: u32 = NO_SLOT as u32;

/// By bucket: the minute of its last new flow, wrapping, above its slot.
#[derive(Default)]
pub(super) struct HostRoutes(OnceLock<Box<[AtomicU32]>>);

impl HostRoutes {
    /// The sensor of `bucket`. If it has none that `is_open`, it gets the one that `choose` gives.
    pub(super) fn sensor(
        &self,
        bucket: u16,
        now: Time,
        is_open: impl Fn(Slot) -> bool,
        choose: impl Fn() -> Slot,
    ) -> Slot {
        let buckets = self.0.get_or_init(|| (0..=u16::MAX).map(|_| AtomicU32::new(FREE)).collect());
        let minute = (now.as_nanos() / 60_000_000_000) as u16;
        let mut slot = NO_SLOT;
        let renew = |entry: u32| {
            let is_in_use = minute.wrapping_sub((entry >> 16) as u16).cast_signed().unsigned_abs() <= IDLE_MINUTES;
            slot = if is_in_use && is_open(entry as Slot) { entry as Slot } else { choose() };
            Some(u32::from(minute) << 16 | u32::from(slot))
        };
        let _always_ok = buckets[usize::from(bucket)].fetch_update(Ordering::Relaxed, Ordering::Relaxed, renew);
        slot
    }

    /// Frees the buckets that `moves` is true of.
    pub(super) fn free(&self, mut moves: impl FnMut(u16) -> bool) {
        for (bucket, entry) in (0..=u16::MAX).zip(self.0.get().into_iter().flatten()) {
            if entry.load(Ordering::Relaxed) != FREE && moves(bucket) {
                entry.store(FREE, Ordering::Relaxed);
            }
        }
    }
}
