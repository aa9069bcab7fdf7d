//! The state that an event log's users share with its writer thread.

use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::target::LogTarget;
use crate::health::{Alarm, Condition};
use crate::stop::{STOP_INTERVAL, WhenFull};

/// Bytes that may wait for a slow target: about ten thousand alerts. As many again may be on their way out.
pub(super) const QUEUE_LIMIT: usize = 8 << 20;
/// A target that takes none of the waiting lines for this long is reported as stalled.
const STALLED_AFTER: Duration = Duration::from_secs(3);

/// What became of the lines given to an [`EventLog`](crate::EventLog).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogStats {
    /// Lines that the target took.
    pub written: u64,
    /// Lines lost because the target was blocked, absent or failing.
    pub dropped: u64,
}

pub(super) struct Queue {
    pub(super) target: LogTarget,
    pub(super) when_full: WhenFull,
    state: Mutex<State>,
    /// Wakes the writer thread.
    pub(super) has_work: Condvar,
    /// Wakes those who wait for the writer thread.
    pub(super) has_progressed: Condvar,
    pub(super) stalled: Alarm,
}

pub(super) struct State {
    /// Lines that the writer thread has not taken yet.
    pub(super) lines: Vec<u8>,
    /// How many bytes `lines` may hold.
    pub(super) limit: usize,
    /// The bytes that the writer thread has taken and still holds.
    pub(super) outgoing: usize,
    /// How many lines are queued or on their way out.
    pub(super) pending: u64,
    /// When the target last took or refused a line, or when the first pending line came if that is later.
    pub(super) last_progress: Instant,
    pub(super) stats: LogStats,
    /// How many reopens were asked for, and how many of those requests the writer thread has dealt with.
    pub(super) reopens_asked: u64,
    pub(super) reopens_done: u64,
    /// Set when the last handle is dropped.
    pub(super) closed: bool,
    /// The error that `write` and `finish` return. A live log forgets it once the target works again.
    pub(super) failure: Option<io::Error>,
    /// Set once a stop request has ended the waiting for a stalled target.
    pub(super) abandoned: bool,
}

impl Queue {
    pub(super) fn new(target: LogTarget, when_full: WhenFull) -> Self {
        let state = State {
            lines: Vec::new(),
            limit: QUEUE_LIMIT,
            outgoing: 0,
            pending: 0,
            last_progress: Instant::now(),
            stats: LogStats::default(),
            reopens_asked: 0,
            reopens_done: 0,
            closed: false,
            failure: None,
            abandoned: false,
        };
        Self {
            stalled: Alarm::new(Condition::LogStalled, &target),
            target,
            when_full,
            state: Mutex::new(state),
            has_work: Condvar::new(),
            has_progressed: Condvar::new(),
        }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the input is a live link, which cannot wait for the log.
    pub(super) fn is_live(&self) -> bool {
        matches!(self.when_full, WhenFull::Drop)
    }

    /// Queues `lines` if they fit within `limit` bytes, and otherwise counts them as dropped.
    pub(super) fn push(&self, state: &mut State, lines: &[u8], limit: usize) {
        if !state.has_room(lines, limit) {
            state.stats.dropped += count_lines(lines);
            self.stalled.raise(format_args!("the queue for {} is full, so events are dropped", self.target));
            return;
        }
        if state.lines.is_empty() {
            self.has_work.notify_one();
        }
        if state.pending == 0 {
            state.last_progress = Instant::now();
        }
        state.lines.extend_from_slice(lines);
        state.pending += count_lines(lines);
    }

    /// Raises the alarm if the writer thread has been stuck in a write, which it cannot report itself.
    pub(super) fn check_for_stall(&self, state: &State) {
        if state.pending > 0 && state.last_progress.elapsed() >= STALLED_AFTER {
            let effect = if self.is_live() { "events are dropped once its queue is full" } else { "the input waits" };
            self.stalled.raise(format_args!("{} takes no events, so {effect}", self.target));
        }
    }

    /// Waits for `ready`, as long as `patient` accepts the time for which the target has taken nothing.
    pub(super) fn wait_until(
        &self,
        ready: impl Fn(&State) -> bool,
        patient: impl Fn(Duration) -> bool,
    ) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        let mut written = state.stats.written;
        let mut since = Instant::now();
        while !ready(&state) && !state.abandoned {
            if state.stats.written != written {
                written = state.stats.written;
                since = Instant::now();
            }
            if !patient(since.elapsed()) {
                state.abandoned = !self.is_live();
                break;
            }
            self.check_for_stall(&state);
            state = self.has_progressed.wait_timeout(state, STOP_INTERVAL).unwrap_or_else(PoisonError::into_inner).0;
        }
        state
    }
}

impl State {
    /// An empty queue takes a batch of any size.
    pub(super) fn has_room(&self, lines: &[u8], limit: usize) -> bool {
        self.lines.is_empty() || self.lines.len() + lines.len() <= limit
    }
}

pub(super) fn count_lines(lines: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', lines).count() as u64
}
