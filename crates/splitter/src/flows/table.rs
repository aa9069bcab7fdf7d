//! Which flows are remembered, and for how long.

use weir_flow::{Clock, FlowId, Lookup, NEVER, Table, Tick};

use super::largest::{FlowSummary, Largest};
use crate::config::FlowsConfig;
use crate::flow::{Flow, Second, Shunt};

const SWEEP_EVERY: Tick = 100_000_000;
/// How long a round of the whole table should take.
const SWEEP_ROUND: Tick = 10_000_000_000;
/// The pause between sweeps while most of the flows that they find have expired, as after a flood.
const SWEEP_AGAIN: Tick = 2_000_000;
/// The most flows that a sweep looks at for each [`SWEEP_EVERY`] that has passed, which bounds its time on a live link.
const MAX_SWEEP: u64 = 4096;
const MIN_SWEEP: u64 = 16;
/// The flows of a flood never carry more bytes than this.
const FIRST_PACKETS: u64 = 200;

/// The seconds that a silent flow is kept past its timeout while triage waits for the screen to clear it.
const UNDECIDED_GRACE: u64 = 60;

pub(crate) struct Flows {
    pub(crate) table: Table<Flow>,
    largest: Largest,
    max: usize,
    timeout_seconds: u64,
    /// When the table was last swept, by the clock's two readings.
    swept: Tick,
    swept_flow_time: Tick,
    /// Whether most of the flows in that sweep had expired.
    is_expiring: bool,
}

impl Flows {
    pub(crate) fn new(config: &FlowsConfig) -> Flows {
        let mut flows = Flows {
            table: Table::default(),
            largest: Largest::default(),
            max: 0,
            timeout_seconds: 0,
            swept: 0,
            swept_flow_time: 0,
            is_expiring: false,
        };
        flows.configure(config);
        flows
    }

    pub(crate) fn configure(&mut self, config: &FlowsConfig) {
        self.max = config.max.max(1);
        self.timeout_seconds = config.timeout.as_secs();
    }

    /// If the table is full, a flow that will be missed little: one of a flood, or else an idle one. A shunted flow
    /// goes last, because its sensor would take its untranslated packets for damage.
    pub(crate) fn victim(&mut self, now: Second) -> Option<FlowId> {
        if self.table.len() < self.max {
            return None;
        }
        self.table.sample(|flow| {
            let is_translated = matches!(flow.shunt, Shunt::Shunted(_) | Shunt::Resumed);
            (flow.bytes > FIRST_PACKETS, is_translated, std::cmp::Reverse(now.since(flow.seen)))
        })
    }

    pub(crate) fn insert(&mut self, lookup: &Lookup, flow: Flow, clock: &Clock) -> FlowId {
        if self.table.is_empty() {
            self.swept = clock.now();
            self.swept_flow_time = clock.flow_time();
        }
        self.table.insert(lookup, flow)
    }

    /// Counts `bytes` in a flow, and returns it with the bytes before them.
    #[inline(always)]
    pub(crate) fn count(&mut self, id: FlowId, bytes: u64, now: Second) -> (&mut Flow, u64) {
        let flow = &mut self.table[id];
        let before = flow.bytes;
        flow.bytes += bytes;
        flow.seen = now;
        self.largest.grew(id, before, flow.bytes);
        (flow, before)
    }

    /// Begins a new connection on a flow's tuple. It keeps the sensor and the buffer, and so its order.
    pub(crate) fn renew(&mut self, id: FlowId) {
        let Flow { bytes, place, slot, seen, .. } = self.table[id];
        self.largest.ended(id, bytes);
        self.table.renew(id, Flow::new(place, slot, seen));
    }

    pub(crate) fn remove(&mut self, id: FlowId) {
        let flow = self.table.remove(id);
        self.largest.ended(id, flow.bytes);
    }

    pub(crate) fn largest(&self, count: usize) -> Vec<FlowSummary> {
        self.largest.list(&self.table, count)
    }

    pub(crate) fn next_sweep(&self) -> Tick {
        let pause = if self.is_expiring { SWEEP_AGAIN } else { SWEEP_EVERY };
        if self.table.is_empty() { NEVER } else { self.swept + pause }
    }

    /// Visits the next part of the table. Returns the ticks since the last sweep, and the flows that have been silent
    /// for too long.
    pub(crate) fn sweep(&mut self, clock: &Clock, is_undecided: impl Fn(FlowId) -> bool) -> (Tick, Vec<FlowId>) {
        let elapsed = clock.now() - std::mem::replace(&mut self.swept, clock.now());
        let aged = clock.flow_time() - std::mem::replace(&mut self.swept_flow_time, clock.flow_time());
        let most = MAX_SWEEP * (aged / SWEEP_EVERY).max(1);
        let share = if self.is_expiring {
            most
        } else {
            (self.table.len() as u64 * aged.min(SWEEP_ROUND)).div_ceil(SWEEP_ROUND)
        };
        let visits = (share.clamp(MIN_SWEEP, most) as usize).min(self.table.len());
        let now = Second::at(clock.flow_time());
        let mut expired = Vec::new();
        for _ in 0..visits {
            let Some(id) = self.table.sweep() else { break };
            let silence = u64::from(now.since(self.table[id].seen));
            if silence > self.timeout_seconds && (silence > self.timeout_seconds + UNDECIDED_GRACE || !is_undecided(id))
            {
                expired.push(id);
            }
        }
        self.is_expiring = expired.len() * 2 > visits;
        (elapsed, expired)
    }
}
