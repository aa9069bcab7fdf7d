//! Asking sources and waiting sinks to give up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// A sink, a log or a file waits no longer than this without looking at its [`Stop`].
pub(crate) const STOP_INTERVAL: Duration = Duration::from_millis(50);

/// A request to stop, shared by its clones. Whatever holds one notices it within 50 ms, or 250 ms on a silent link.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    /// Makes the request. It cannot be taken back.
    pub fn request(&self) {
        self.0.store(true, Ordering::Release);
    }

    /// Whether any clone has made the request.
    #[inline]
    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

/// Some supervisors signal both a process and its group. Signals to stop this close together are one request.
const SAME_REQUEST_WITHIN: Duration = Duration::from_secs(1);

/// The signals to stop that a process has had.
#[derive(Debug, Default)]
pub struct StopSignals {
    first: Option<Instant>,
}

impl StopSignals {
    /// Takes note of one, and answers whether it is a second request, which is to end the process at once.
    pub fn add(&mut self) -> bool {
        self.first.get_or_insert_with(Instant::now).elapsed() > SAME_REQUEST_WITHIN
    }

    /// Whether there has been none.
    pub fn is_empty(&self) -> bool {
        self.first.is_none()
    }
}

/// What a sink or an event log does when its reader falls behind.
#[derive(Clone, Debug)]
pub enum WhenFull {
    /// Wait for room, as file input can. Once a stop is requested, a reader that takes nothing more is given up on.
    Wait(Stop),
    /// Drop and count, as live input must.
    Drop,
}

/// How long a reader may take nothing, after a stop request, before it is given up on.
pub(crate) const STOP_GRACE: Duration = Duration::from_secs(1);

impl WhenFull {
    /// Whether to go on waiting for a reader that has taken nothing for `stalled`.
    pub(crate) fn keeps_waiting(&self, stalled: Duration) -> bool {
        matches!(self, Self::Wait(stop) if !stop.is_requested() || stalled < STOP_GRACE)
    }
}
