//! How each side tells the other how far it has come, and sleeps without missing a wake-up.
//!
//! The protocol is the same both ways, and each side writes only to its own [`Progress`]. A side that wants to sleep
//! counts a sleep and then looks at the other's position once more. A side that has moved looks at the other's sleep
//! count. With a fence between the write and the read on both sides, at least one sees what the other wrote.
//!
//! `tests/loom.rs` compiles this file against loom's atomics and explores its interleavings.

use super::atomic::{AtomicU64, Ordering, fence};

/// One side's state, on a cache line of its own.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Progress {
    /// Bytes written, or read and finished with, since the ring was made.
    position: AtomicU64,
    sleeps: AtomicU64,
    /// The other side's position before which this side need not be woken, because it has set a timer. A peer that
    /// does not know this field leaves it zero, or ignores it, and either way only costs more wake-ups.
    wake_at: AtomicU64,
}

impl Progress {
    /// Hands the other side everything before `position`.
    #[inline]
    pub(crate) fn advance(&self, position: u64) {
        self.position.store(position, Ordering::Release);
    }

    #[inline]
    pub(crate) fn position(&self) -> u64 {
        self.position.load(Ordering::Acquire)
    }

    /// Asks to be woken once `other` has reached `wake_at`. Returns whether it is safe to sleep, which it is if `other`
    /// is still at `seen`.
    pub(crate) fn may_sleep(&self, other: &Self, seen: u64, wake_at: u64) -> bool {
        self.wake_at.store(wake_at, Ordering::Relaxed);
        self.sleeps.store(self.sleeps.load(Ordering::Relaxed).wrapping_add(1), Ordering::Relaxed);
        fence(Ordering::SeqCst);
        other.position() == seen
    }

    /// Whether this side must be woken, asked by the other after advancing to `position`. `answered` is the last sleep
    /// that it ended.
    pub(crate) fn needs_waking(&self, position: u64, answered: &mut u64) -> bool {
        fence(Ordering::SeqCst);
        let sleeps = self.sleeps.load(Ordering::Relaxed);
        position >= self.wake_at.load(Ordering::Relaxed) && std::mem::replace(answered, sleeps) != sleeps
    }
}
