//! Sending fragments after their flow, which only the first of a datagram shows.

use std::collections::VecDeque;

use hashbrown::HashMap;
use weir_flow::{DatagramKey, NEVER, Tick};
use weir_packet::{Burst, FlowKey, Fragment, Frame, LinkType, Packet};

use crate::counters::{Limit, Tally};

/// Stops a flood of fragments that never complete.
const MAX_DATAGRAMS: usize = 1 << 16;
/// The same, for the memory of fragments that wait for their first.
const MAX_WAITING_BYTES: usize = 32 << 20;
/// How long a datagram's flow is remembered: as long as a host would wait for the rest (RFC 8200 §4.5).
const LIFETIME: Tick = 60_000_000_000;
/// How long it is remembered once complete, for copies. After that, its identification may be reused.
const LINGER: Tick = 20_000_000;

#[derive(Clone, Copy)]
enum Route {
    Unknown,
    Flow(FlowKey),
    /// Pieces left by the address pair before the first came, so all the rest do too.
    Pair,
    /// It is a tunnel's datagram around a later fragment of this one, and goes where that does.
    Inner(DatagramKey),
}

/// Enough of which bytes have been seen to know that a datagram is complete, in the orders that stacks send. It never
/// says so wrongly, which would let overlapping pieces send the real ones elsewhere.
#[derive(Default)]
struct Coverage {
    /// Everything before this has been seen.
    prefix: u32,
    /// So has this one run further on.
    island: Option<(u32, u32)>,
    len: Option<u32>,
}

impl Coverage {
    /// Adds a piece, and tells whether the datagram is complete.
    fn add(&mut self, piece: &Fragment<'_>) -> bool {
        let (start, end) = (piece.offset, piece.offset + piece.data.len() as u32);
        match &mut self.island {
            _ if start <= self.prefix => self.prefix = self.prefix.max(end),
            Some((from, to)) if start <= *to && end >= *from => {
                *from = start.min(*from);
                *to = end.max(*to);
            }
            Some(_) => {}
            None => self.island = Some((start, end)),
        }
        if let Some((_, to)) = self.island.take_if(|island| island.0 <= self.prefix) {
            self.prefix = self.prefix.max(to);
        }
        self.len = self.len.max((!piece.more).then_some(end));
        self.len.is_some_and(|len| self.prefix >= len)
    }
}

struct Datagram {
    route: Route,
    waiting: Burst,
    coverage: Coverage,
    /// Tells it from an earlier datagram with the same key.
    serial: u64,
    expires: Tick,
}

/// Fragments that have stopped waiting, with the flow that they go to.
pub(crate) type Released = Vec<(FlowKey, Burst)>;

#[derive(Default)]
pub(crate) struct Fragments {
    datagrams: HashMap<DatagramKey, Datagram, ahash::RandomState>,
    /// Every datagram by age, with its serial.
    all: VecDeque<(DatagramKey, u64)>,
    /// Those with waiting pieces, and since when. The front one is still waiting.
    waiters: VecDeque<(DatagramKey, u64, Tick)>,
    serial: u64,
    waiting_bytes: usize,
    waiting_packets: usize,
    pub(crate) released: Released,
    pub(crate) limits: Tally<Limit>,
}

impl Fragments {
    /// The flow of a fragment, or nothing if it now waits for that to be known. Others may be
    /// [`released`](Self::released), and go ahead of it.
    pub(crate) fn route(&mut self, packet: &Packet<'_>, may_wait: bool, now: Tick) -> Option<FlowKey> {
        let Some(piece) = packet.fragment() else { return Some(packet.flow_key().0) };
        let mut key = DatagramKey::new(packet, &piece);
        if piece.offset == 0 {
            let route = self.first(packet, now);
            self.learn(key, route, now);
        }
        let datagram = self.datagram(key, now);
        if datagram.coverage.add(&piece) {
            datagram.expires = datagram.expires.min(now + LINGER);
        }
        let mut route = datagram.route;
        if let Route::Inner(inner) = route {
            key = inner;
            route = self.datagram(inner, now).route;
        }
        match route {
            Route::Flow(flow) => Some(flow),
            Route::Unknown if may_wait => {
                self.wait(key, packet, now);
                None
            }
            _ => Some(key.address_pair()),
        }
    }

    /// Where a first fragment leads.
    fn first(&mut self, packet: &Packet<'_>, now: Tick) -> Route {
        let inside = packet.through_first_fragment();
        if let Some(piece) = inside.fragment() {
            return Route::Inner(DatagramKey::new(&inside, &piece));
        }
        let route = Route::Flow(inside.quoted().unwrap_or(inside).flow_key().0);
        if inside.tunnel_depth() > packet.tunnel_depth() {
            let inner = Packet::decode(Frame::new(LinkType::RAW, inside.ip_packet(), packet.time()));
            if let Some(piece) = inner.fragment() {
                self.learn(DatagramKey::new(&inside, &piece), route, now);
            }
        }
        route
    }

    /// Gives a datagram its route, and sends on the pieces that waited for it.
    fn learn(&mut self, key: DatagramKey, route: Route, now: Tick) {
        let datagram = self.datagram(key, now);
        if matches!(datagram.route, Route::Pair) {
            return;
        }
        if !matches!(datagram.route, Route::Unknown) {
            // The identification is in use again.
            datagram.coverage = Coverage::default();
            datagram.expires = now + LIFETIME;
        }
        datagram.route = route;
        let waiting = self.stop_waiting(key);
        let flow = match route {
            _ if waiting.is_empty() => return,
            Route::Flow(flow) => flow,
            Route::Inner(inner) => match self.datagram(inner, now).route {
                Route::Flow(flow) => flow,
                Route::Unknown => {
                    for packet in waiting.iter() {
                        self.wait(inner, &packet, now);
                    }
                    return;
                }
                _ => inner.address_pair(),
            },
            _ => key.address_pair(),
        };
        self.released.push((flow, waiting));
    }

    /// The entry for `key`, made if need be.
    fn datagram(&mut self, key: DatagramKey, now: Tick) -> &mut Datagram {
        if self.datagrams.get(&key).is_some_and(|datagram| datagram.expires <= now) {
            self.forget(key);
        }
        if !self.datagrams.contains_key(&key) {
            self.make_room(now);
            self.serial += 1;
            self.all.push_back((key, self.serial));
        }
        let (route, serial, expires) = (Route::Unknown, self.serial, now + LIFETIME);
        let new = || Datagram { route, waiting: Burst::default(), coverage: Coverage::default(), serial, expires };
        self.datagrams.entry(key).or_insert_with(new)
    }

    fn make_room(&mut self, now: Tick) {
        while let Some(&(key, serial)) = self.all.front() {
            if let Some(oldest) = self.datagrams.get(&key).filter(|datagram| datagram.serial == serial) {
                if oldest.expires > now + LINGER && self.all.len() >= MAX_DATAGRAMS {
                    self.limits.count(Limit::DatagramEvicted);
                } else if oldest.expires > now && self.all.len() < MAX_DATAGRAMS {
                    return;
                }
                self.forget(key);
            }
            self.all.pop_front();
        }
    }

    fn forget(&mut self, key: DatagramKey) {
        self.give_up(key);
        self.datagrams.remove(&key);
    }

    fn wait(&mut self, key: DatagramKey, packet: &Packet<'_>, now: Tick) {
        let datagram = self.datagram(key, now);
        let (first, serial, before) = (datagram.waiting.is_empty(), datagram.serial, datagram.waiting.allocated());
        datagram.waiting.push(packet);
        let grown = datagram.waiting.allocated() - before;
        self.waiting_bytes += grown;
        self.waiting_packets += 1;
        if first {
            self.waiters.push_back((key, serial, now));
        }
        while (self.waiting_bytes > MAX_WAITING_BYTES || self.waiters.len() > MAX_DATAGRAMS)
            && let Some(&(oldest, ..)) = self.waiters.front()
        {
            self.give_up(oldest);
        }
    }

    /// Takes a datagram's waiting pieces.
    fn stop_waiting(&mut self, key: DatagramKey) -> Burst {
        let waiting =
            self.datagrams.get_mut(&key).map(|datagram| std::mem::take(&mut datagram.waiting)).unwrap_or_default();
        self.waiting_bytes -= waiting.allocated();
        self.waiting_packets -= waiting.len();
        while let Some((key, serial, _)) = self.waiters.front()
            && self.datagrams.get(key).is_none_or(|datagram| datagram.serial != *serial || datagram.waiting.is_empty())
        {
            self.waiters.pop_front();
        }
        waiting
    }

    /// Sends a datagram's waiting pieces by their address pair.
    fn give_up(&mut self, key: DatagramKey) {
        let waiting = self.stop_waiting(key);
        if !waiting.is_empty() {
            self.limits.add(Limit::OrphanFragment, waiting.len() as u64);
            self.datagrams.entry(key).and_modify(|datagram| datagram.route = Route::Pair);
            self.released.push((key.address_pair(), waiting));
        }
    }

    /// Since when the oldest piece has waited.
    #[inline]
    pub(crate) fn waiting_since(&self) -> Tick {
        self.waiters.front().map_or(NEVER, |waiter| waiter.2)
    }

    /// Gives up on the pieces that began to wait by `limit`.
    pub(crate) fn give_up_until(&mut self, limit: Tick) {
        while let Some(&(key, _, since)) = self.waiters.front()
            && since <= limit
        {
            self.give_up(key);
        }
    }

    pub(crate) fn held(&self) -> usize {
        self.waiting_packets
    }
}
