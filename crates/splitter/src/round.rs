//! The packets that wait for triage's screen.

use std::sync::Arc;

use weir_flow::{FlowId, NEVER, Tick};
use weir_packet::{Burst, BurstPool, Chunk, Packet};

use crate::flow::Slot;

/// A round is full at these bytes and so many more for each packet. Large packets are best inspected while they are in
/// cache, and small ones in long bursts, which the screen groups by service.
const FULL_BYTES: (usize, usize) = (192 << 10, 400);
const MAX_PACKETS: usize = 5000;
const FLOW_WORDS: usize = 512;
/// The longest that a packet waits for its round to fill.
const WAIT: Tick = 100_000_000;

#[derive(Clone, Copy)]
pub(crate) enum Route {
    Flow(FlowId),
    /// It has no flow, and goes to this sensor.
    Alone(Slot, [u16; 2]),
}

impl Route {
    #[inline]
    pub(crate) fn flow(self) -> Option<FlowId> {
        if let Route::Flow(id) = self { Some(id) } else { None }
    }
}

pub(crate) struct Round {
    packets: Burst,
    /// For each packet, where it goes and when it arrived.
    routes: Vec<(Route, Tick)>,
    /// A bit for each flow among them, folded.
    flows: Box<[u64; FLOW_WORDS]>,
    pool: BurstPool,
    /// Where the frames in hand lie.
    pub(crate) chunk: Option<Arc<Chunk>>,
    due: Tick,
}

impl Default for Round {
    fn default() -> Self {
        Round {
            packets: Burst::default(),
            routes: Vec::new(),
            flows: Box::new([0; FLOW_WORDS]),
            pool: BurstPool::new(),
            chunk: None,
            due: NEVER,
        }
    }
}

impl Round {
    #[inline]
    pub(crate) fn push(&mut self, id: FlowId, packet: &Packet<'_>, at: Tick) {
        self.flows[id.index() / 64 % FLOW_WORDS] |= 1 << (id.index() % 64);
        self.add(Route::Flow(id), packet, at);
    }

    /// Whether it may have a packet of this flow.
    pub(crate) fn may_have(&self, id: FlowId) -> bool {
        self.flows[id.index() / 64 % FLOW_WORDS] >> (id.index() % 64) & 1 != 0
    }

    pub(crate) fn push_alone(&mut self, slot: Slot, ports: [u16; 2], packet: &Packet<'_>, at: Tick) {
        self.add(Route::Alone(slot, ports), packet, at);
    }

    #[inline]
    fn add(&mut self, route: Route, packet: &Packet<'_>, at: Tick) {
        self.packets.push_from(packet, self.chunk.as_ref());
        self.routes.push((route, at));
        let is_full = self.len() >= MAX_PACKETS || self.packets.bytes() >= FULL_BYTES.0 + FULL_BYTES.1 * self.len();
        self.due = if is_full { 0 } else { self.due.min(at.saturating_add(WAIT)) };
    }

    pub(crate) fn len(&self) -> usize {
        self.routes.len()
    }

    /// When it must be inspected.
    #[inline]
    pub(crate) fn due(&self) -> Tick {
        self.due
    }

    /// Takes its packets, and puts their routes in `routes`.
    pub(crate) fn take(&mut self, routes: &mut Vec<(Route, Tick)>) -> Burst {
        routes.clear();
        std::mem::swap(routes, &mut self.routes);
        self.due = NEVER;
        self.flows.fill(0);
        std::mem::replace(&mut self.packets, self.pool.take())
    }
}
