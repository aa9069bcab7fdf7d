//! The bursts that wait for one sensor.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use weir_packet::Burst;

use crate::lock;

/// Bounded by the memory that its bursts occupy. Any thread may push; nobody is woken who is not waiting.
#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    has_burst: Condvar,
    has_room: Condvar,
}

#[derive(Default)]
struct State {
    bursts: VecDeque<Burst>,
    bytes: usize,
    limit: usize,
    closed: bool,
    sleeping_readers: usize,
    sleeping_writers: usize,
}

pub(crate) enum Popped {
    Burst(Burst),
    Empty,
    /// Empty for good.
    Closed,
}

impl Queue {
    pub(crate) fn set_limit(&self, bytes: usize) {
        lock(&self.state).limit = bytes;
    }

    /// The bytes that wait, and the most that may.
    pub(crate) fn fill(&self) -> (usize, usize) {
        let state = lock(&self.state);
        (state.bytes, state.limit)
    }

    /// Gives the burst back if there is no room for it. With `wait`, that happens only once the queue is closed.
    pub(crate) fn push(&self, burst: Burst, wait: bool) -> Result<(), Burst> {
        let size = burst.allocated();
        // An empty queue takes anything, or a burst above the limit could never pass.
        let is_full = |state: &State| state.bytes > 0 && state.bytes + size > state.limit;
        let mut state = lock(&self.state);
        while wait && !state.closed && is_full(&state) {
            state.sleeping_writers += 1;
            state = self.has_room.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.sleeping_writers -= 1;
        }
        if state.closed || is_full(&state) {
            return Err(burst);
        }
        state.bytes += size;
        state.bursts.push_back(burst);
        // A reader that sleeps beside a waiting burst has been woken already.
        let wake = state.sleeping_readers >= state.bursts.len();
        drop(state);
        if wake {
            self.has_burst.notify_one();
        }
        Ok(())
    }

    pub(crate) fn pop(&self, timeout: Duration) -> Popped {
        let mut state = lock(&self.state);
        if state.bursts.is_empty() && !state.closed && !timeout.is_zero() {
            state.sleeping_readers += 1;
            state = self.has_burst.wait_timeout(state, timeout).unwrap_or_else(PoisonError::into_inner).0;
            state.sleeping_readers -= 1;
        }
        let Some(burst) = state.bursts.pop_front() else {
            return if state.closed { Popped::Closed } else { Popped::Empty };
        };
        state.bytes -= burst.allocated();
        // Waiting until half is free lets a writer add many bursts per wake-up.
        if state.sleeping_writers > 0 && state.bytes <= state.limit / 2 {
            self.has_room.notify_all();
        }
        Popped::Burst(burst)
    }

    /// Refuses further bursts. Those that wait can still be popped.
    pub(crate) fn close(&self) {
        lock(&self.state).closed = true;
        self.has_burst.notify_all();
        self.has_room.notify_all();
    }
}
