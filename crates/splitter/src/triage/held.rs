//! The histories of the undecided flows.

use weir_flow::{Entry, FlowId, History, PerFlow, Position};
use weir_packet::{Burst, CACHE_LINE, Packet, Time};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Status {
    /// It has had no draw for the audit.
    #[default]
    New,
    Undecided,
    /// It has closed, and its history has been dropped.
    Closed,
    /// It is released as a sample, and has given no other cause.
    Audited,
    Released,
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct State {
    /// Its first and its last packet in the history, and the latest of their times.
    pub(super) first: Position,
    pub(super) last: Position,
    pub(super) latest: Time,
    /// The packets that it has there while it is undecided, and their captured bytes.
    pub(super) packets: u32,
    pub(super) bytes: u32,
    /// For each side of a TCP flow, the number after the furthest byte there, and the packets that have been compared.
    pub(super) next: [Option<u32>; 2],
    pub(super) compared: u16,
    /// The number of the cause of its release.
    pub(super) cause: u32,
    pub(super) status: Status,
    /// Whether its history has yet to be inspected under the present rules.
    pub(super) is_stale: bool,
}

const _: () = assert!(size_of::<State>() == CACHE_LINE, "one prefetch gets all of it");

impl State {
    #[inline]
    pub(super) fn is_released(&self) -> bool {
        matches!(self.status, Status::Audited | Status::Released)
    }

    /// What it takes of the history.
    #[inline]
    pub(super) fn size(&self) -> usize {
        History::<FlowId>::size_of(self.packets as usize, self.bytes as usize)
    }
}

pub(super) struct Held {
    pub(super) states: PerFlow<State>,
    pub(super) history: History<FlowId>,
    /// The undecided flows that have packets here, and those packets.
    pub(super) flows: u64,
    pub(super) packets: u64,
}

impl Held {
    pub(super) fn new(memory: usize) -> Held {
        Held { states: PerFlow::default(), history: History::new(memory), flows: 0, packets: 0 }
    }

    #[inline]
    pub(super) fn add(&mut self, id: FlowId, entry: Entry<'_>) {
        let (state, frame) = (self.states.get(id), entry.frame);
        state.last = self.history.append(id, state.last, entry);
        if state.packets == 0 {
            state.first = state.last;
            self.flows += 1;
        }
        state.latest = state.latest.max(frame.time);
        state.packets += 1;
        state.bytes += frame.data.len() as u32;
        self.packets += 1;
    }

    /// Takes a flow's history out of the accounts, and returns its state before that.
    pub(super) fn take(&mut self, id: FlowId) -> State {
        let state = self.states.get(id);
        let before = std::mem::replace(state, State { status: state.status, ..State::default() });
        self.flows -= u64::from(before.packets > 0);
        self.packets -= u64::from(before.packets);
        before
    }

    /// Appends a flow's history to `packets`.
    pub(super) fn copy(&mut self, id: FlowId, packets: &mut Burst) {
        for (_, frame) in self.history.read(Position::NONE, self.states.get(id).last).0 {
            packets.push(&Packet::decode(frame.frame()));
        }
    }

    /// Drops the oldest segment, and writes the histories of the flows in `kept` anew at the other end.
    pub(super) fn drop_oldest(&mut self, kept: &[FlowId]) {
        let take_out = |&id: &FlowId| {
            let (records, _) = self.history.read(Position::NONE, self.states.get(id).last);
            let records = Vec::from_iter(records.into_iter().map(|(_, record)| record.into_owned()));
            (id, records, self.take(id))
        };
        let taken = Vec::from_iter(kept.iter().map(take_out));
        self.history.drop_oldest();
        for (id, records, before) in taken {
            for record in &records {
                self.add(id, record.entry());
            }
            let state = self.states.get(id);
            *state = State { first: state.first, last: state.last, ..before };
        }
    }
}
