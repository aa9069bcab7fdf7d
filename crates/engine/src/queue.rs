//! The bursts that wait for one sensor.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use weir_packet::Burst;
use weir_sensor::{Sequencer, Ticket};

use crate::shunt_mailbox::ShuntMailbox;
use crate::threads::lock;

/// About what a burst keeps for each packet besides its bytes.
const PACKET_OVERHEAD: usize = 64;

/// Bounded by the memory that its bursts occupy. Any thread may push; nobody is woken who is not waiting.
#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    has_burst: Condvar,
    has_room: Condvar,
    pub(crate) shunt_mailbox: ShuntMailbox,
}

#[derive(Default)]
struct State {
    bursts: VecDeque<Burst>,
    bytes: usize,
    limit: usize,
    closed: bool,
    sleeping_readers: usize,
    sleeping_writers: usize,
    sequencer: Option<Sequencer>,
    /// With a sequencer, a ticket for each burst and then one for the close.
    tickets: VecDeque<Ticket>,
}

impl State {
    fn take_ticket(&mut self) {
        self.tickets.extend(self.sequencer.as_ref().map(Sequencer::ticket));
    }
}

pub(crate) enum Popped {
    Burst(Burst),
    Empty,
    /// Empty for good.
    Closed,
}

/// A burst that a queue had no room for.
pub(crate) struct Refused {
    pub(crate) packets: usize,
}

impl Queue {
    /// Has each burst, and the close, take a place in `sequencer`'s order, which other queues share.
    pub(crate) fn set_sequencer(&self, sequencer: Option<Sequencer>) {
        lock(&self.state).sequencer = sequencer;
    }

    /// The place of what was popped last.
    pub(crate) fn pop_ticket(&self) -> Option<Ticket> {
        lock(&self.state).tickets.pop_front()
    }

    /// Gives up all places, present and future, so that no other sensor waits for this queue.
    pub(crate) fn leave_order(&self) {
        let mut state = lock(&self.state);
        state.sequencer = None;
        state.tickets.clear();
    }

    pub(crate) fn set_limit(&self, bytes: usize) {
        lock(&self.state).limit = bytes;
    }

    /// The bytes that wait, and the most that may.
    pub(crate) fn fill(&self) -> (usize, usize) {
        let state = lock(&self.state);
        (state.bytes, state.limit)
    }

    fn has_backlog(&self) -> bool {
        let (bytes, limit) = self.fill();
        bytes > limit / 32
    }

    /// Fails if there is no room for the burst, which is dropped. With `wait`, that happens only once the queue is closed.
    pub(crate) fn push(&self, mut burst: Burst, wait: bool) -> Result<(), Refused> {
        // A few packets may sit in the recycled storage of a full buffer. That is free while they pass at once, but a
        // backlog of such bursts would fill the queue with nothing.
        if burst.allocated() > 4 * (burst.bytes() + PACKET_OVERHEAD * burst.len()) && self.has_backlog() {
            let mut compact = Burst::default();
            for packet in burst.iter() {
                compact.push(&packet);
            }
            burst = compact;
        }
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
            return Err(Refused { packets: burst.len() });
        }
        state.bytes += size;
        state.bursts.push_back(burst);
        state.take_ticket();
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
        let mut state = lock(&self.state);
        if !std::mem::replace(&mut state.closed, true) {
            state.take_ticket();
        }
        drop(state);
        self.has_burst.notify_all();
        self.has_room.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use weir_packet::{BurstPool, Frame, Packet, Time};

    use super::*;

    #[test]
    fn small_bursts_in_large_storage_do_not_fill_it_but_packets_do() {
        let (queue, pool) = (Queue::default(), BurstPool::new());
        queue.set_limit(4 << 20);
        let burst = |mark: u8, packets| {
            let mut burst = pool.take();
            for _ in 0..packets {
                burst.push(&Packet::decode(Frame::ethernet(&[mark; 1000], Time::ZERO)));
            }
            burst
        };
        for mark in 0..200 {
            drop(burst(0, 256));
            assert!(queue.push(burst(mark, 1), false).is_ok());
        }
        assert!(queue.fill().0 < 1 << 20, "{:?}", queue.fill());
        let taken = (0..100).take_while(|_| queue.push(burst(200, 256), false).is_ok()).count();
        assert!((8..16).contains(&taken), "{taken}");

        queue.close();
        assert!(queue.push(burst(0, 1), true).is_err());
        let marks = std::iter::from_fn(|| match queue.pop(Duration::ZERO) {
            Popped::Burst(burst) => Some(burst.get(0).frame.data[0]),
            _ => None,
        });
        assert!(marks.eq((0..200).chain(vec![200; taken])));
    }
}
