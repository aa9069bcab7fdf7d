//! Sending a released flow's history, at a pace that its sensor can take.

use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::HashMap;
use weir_flow::{FlowId, History, NEVER, Position, Table, Tick};
use weir_packet::{Frame, Packet, Time};

use crate::flow::{Flow, NO_SLOT};
use crate::output::Output;

/// A sensor times a flow out by the stamps of its packets, even while they are arriving, and Suricata's shortest
/// timeout is 5 seconds. So no packet leaves with an older stamp than this.
const MAX_AGE: Duration = Duration::from_secs(3);
/// A small packet costs a sensor as much as this many bytes, and takes a slot in its ring.
const LEAST_CHARGE: usize = 512;
/// The time between two steps of a paced replay.
const STEP: Tick = 5_000_000;
/// The most time whose allowance is saved up.
const MAX_SAVED: Tick = 25_000_000;

/// What a sensor may be sent of histories.
#[derive(Default)]
struct Allowance {
    /// By the rate.
    bytes: i64,
    /// By the space in its sink, if that is known.
    room: Option<i64>,
}

/// The histories that are on their way out.
#[derive(Default)]
pub(crate) struct Replays {
    /// The bytes a second for each sensor. A file can wait, and has no rate.
    rate: Option<u64>,
    /// By slot.
    allowances: Vec<Allowance>,
    refilled: Tick,
    waiting: HashMap<FlowId, VecDeque<Position>, ahash::RandomState>,
    /// The flows that wait, in the order of their release.
    order: VecDeque<FlowId>,
    packets: u64,
}

/// The parts of a splitter that a replay needs.
pub(crate) struct Outlet<'a> {
    pub(crate) flows: &'a mut Table<Flow>,
    pub(crate) output: &'a mut Output,
    pub(crate) now: Tick,
    /// The timestamp that packets have about now.
    pub(crate) time: Time,
}

impl Outlet<'_> {
    /// Sends a packet of a history. One that `is_paced` takes no buffer, which would gather the steps into one burst.
    fn send(&mut self, id: FlowId, frame: Frame<'_>, is_paced: bool) {
        let (flow, now) = (&mut self.flows[id], self.now);
        let packet = Packet::decode(Frame { time: frame.time.max(self.time - MAX_AGE), ..frame });
        match self.output.shortcut(flow).filter(|_| is_paced) {
            Some(mut unbuffered) => self.output.buffer(&mut unbuffered, &packet, now),
            None => self.output.buffer(flow, &packet, now),
        }
    }
}

fn charge(frame: &Frame<'_>) -> i64 {
    frame.data.len().max(LEAST_CHARGE) as i64
}

impl Allowance {
    fn left(&self) -> i64 {
        self.room.map_or(self.bytes, |room| room.min(self.bytes))
    }

    fn spend(&mut self, bytes: i64) {
        self.bytes -= bytes;
        self.room = self.room.map(|room| room - bytes);
    }
}

impl Replays {
    pub(super) fn set_rate(&mut self, rate: Option<u64>) {
        self.rate = rate;
    }

    pub(crate) fn set_room(&mut self, slot: usize, bytes: usize) {
        self.allowance(slot).room = Some(bytes as i64);
    }

    fn allowance(&mut self, slot: usize) -> &mut Allowance {
        let bytes = self.earned(MAX_SAVED);
        self.allowances.resize_with(self.allowances.len().max(slot + 1), || Allowance { bytes, room: None });
        &mut self.allowances[slot]
    }

    fn earned(&self, time: Tick) -> i64 {
        (u128::from(self.rate.unwrap_or(0)) * u128::from(time) / 1_000_000_000) as i64
    }

    /// The packets that wait.
    pub(crate) fn packets(&self) -> u64 {
        self.packets
    }

    #[inline]
    pub(super) fn has(&self, id: FlowId) -> bool {
        !self.waiting.is_empty() && self.waiting.contains_key(&id)
    }

    /// When to call [`step`](Self::step).
    pub(super) fn due(&self) -> Tick {
        if self.waiting.is_empty() { NEVER } else { self.refilled + STEP }
    }

    /// Sends the history of a flow that ends at `last`, at once if its sensor has room for all of it.
    pub(super) fn begin(&mut self, id: FlowId, last: Position, history: &History<FlowId>, outlet: &mut Outlet<'_>) {
        let ((frames, _), slot) = (history.read(Position::NONE, last), outlet.flows[id].slot);
        if self.rate.is_some() && slot != NO_SLOT {
            self.refill(outlet.now);
            let (size, allowance) =
                (frames.iter().map(|frame| charge(&frame.1.frame())).sum(), self.allowance(slot.into()));
            if size > allowance.left() && !frames.is_empty() {
                self.packets += frames.len() as u64;
                self.waiting.insert(id, frames.into_iter().map(|frame| frame.0).collect());
                return self.order.push_back(id);
            }
            allowance.spend(size);
        }
        for (_, frame) in frames {
            outlet.send(id, frame.frame(), false);
        }
    }

    /// Queues a later packet of a flow that waits. It brings its own allowance, so that a fast flow catches up too.
    pub(super) fn extend(&mut self, id: FlowId, position: Position, frame: &Frame<'_>, outlet: &Outlet<'_>) {
        self.waiting.entry(id).or_default().push_back(position);
        self.packets += 1;
        if outlet.flows[id].slot != NO_SLOT {
            self.allowance(outlet.flows[id].slot.into()).bytes += charge(frame);
        }
    }

    fn refill(&mut self, now: Tick) {
        let earned = self.earned(now.saturating_sub(self.refilled).min(MAX_SAVED));
        self.refilled = now;
        let most = self.earned(MAX_SAVED).max(1);
        for allowance in &mut self.allowances {
            allowance.bytes = (allowance.bytes + earned).min(most.max(allowance.bytes));
        }
    }

    /// Sends what the sensors have room for.
    pub(super) fn step(&mut self, history: &History<FlowId>, outlet: &mut Outlet<'_>) {
        self.refill(outlet.now);
        let mut order = std::mem::take(&mut self.order);
        order.retain(|&id| {
            let Some(slot) = outlet.flows.get(id).map(|flow| flow.slot).filter(|_| self.has(id)) else { return false };
            if slot == NO_SLOT {
                self.flush(id, history, outlet);
            }
            while self.has(id) && self.allowance(slot.into()).left() > 0 {
                match self.waiting.get_mut(&id).and_then(VecDeque::pop_front).and_then(|position| history.get(position))
                {
                    Some(frame) => {
                        self.packets -= 1;
                        self.allowance(slot.into()).spend(charge(&frame.frame()));
                        outlet.send(id, frame.frame(), true);
                    }
                    None => _ = self.waiting.remove(&id),
                }
            }
            self.has(id)
        });
        self.order = order;
    }

    /// The first packet that a flow has yet to send.
    pub(super) fn next_of(&self, id: FlowId) -> Option<Position> {
        self.waiting.get(&id)?.front().copied()
    }

    pub(super) fn flush_all(&mut self, history: &History<FlowId>, outlet: &mut Outlet<'_>) {
        for id in std::mem::take(&mut self.order) {
            self.flush(id, history, outlet);
        }
    }

    /// Sends the rest of a flow's history, whatever the pace.
    pub(super) fn flush(&mut self, id: FlowId, history: &History<FlowId>, outlet: &mut Outlet<'_>) {
        for frame in self.waiting.remove(&id).into_iter().flatten().filter_map(|position| history.get(position)) {
            self.packets -= 1;
            outlet.send(id, frame.frame(), false);
        }
    }
}
