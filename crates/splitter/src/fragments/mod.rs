//! Sending fragments after their flow, which only the first of a datagram shows.

mod coverage;
mod hidden;

use std::collections::VecDeque;

use hashbrown::HashMap;
use weir_flow::{DatagramKey, NEVER, Tick};
use weir_packet::{Burst, FlowKey, Frame, LinkType, Packet, Time};

use self::coverage::Coverage;
use self::hidden::{HiddenDatagrams, MAX_NESTED};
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
    /// Its first fragment ends before the headers that tell its flow, so it waits until it is whole.
    Hidden,
    Flow(FlowKey),
    /// Pieces left by the address pair before the first came, so all the rest do too.
    Pair,
    /// It is a tunnel's datagram around a later fragment of this one, and goes where that does.
    Inner(DatagramKey),
}

struct Datagram {
    route: Route,
    waiting: Burst,
    /// How many of those have been given to reassembly.
    joined: usize,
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
    hidden: HiddenDatagrams,
    pub(crate) released: Released,
    pub(crate) limits: Tally<Limit>,
}

/// An ICMP error goes with the flow that it quotes.
fn flow_of(packet: &Packet<'_>) -> FlowKey {
    packet.quoted().unwrap_or(*packet).flow_key().0
}

impl Fragments {
    /// The flow of a fragment, or nothing if it now waits for that to be known. Others may be
    /// [`released`](Self::released), and go ahead of it.
    pub(crate) fn route(&mut self, packet: &Packet<'_>, may_wait: bool, now: Tick) -> Option<FlowKey> {
        let Some(piece) = packet.fragment() else { return Some(packet.flow_key().0) };
        let mut key = DatagramKey::new(packet, &piece);
        if piece.offset == 0 {
            self.handle_first(key, packet, now);
        }
        let datagram = self.datagram(key, now);
        datagram.coverage.add(&piece);
        if datagram.coverage.is_complete() {
            datagram.expires = datagram.expires.min(now + LINGER);
        }
        let mut route = datagram.route;
        if let Route::Inner(inner) = route {
            key = inner;
            route = self.datagram(inner, now).route;
        }
        match route {
            Route::Flow(flow) => Some(flow),
            Route::Unknown | Route::Hidden if may_wait => {
                self.wait(key, packet, now);
                self.reassemble(key, now);
                None
            }
            _ => Some(key.address_pair()),
        }
    }

    /// Learns from a first fragment where its datagram leads, and where one inside it does.
    fn handle_first(&mut self, key: DatagramKey, packet: &Packet<'_>, now: Tick) {
        let inside = packet.through_first_fragment();
        let route = match inside.fragment() {
            // A packet between two tunnels may be a first fragment too.
            _ if inside.tunnel_depth() > packet.tunnel_depth() + 1 => Route::Hidden,
            Some(piece) => Route::Inner(DatagramKey::new(&inside, &piece)),
            None if inside.may_hide_flow() => Route::Hidden,
            None => Route::Flow(flow_of(&inside)),
        };
        if matches!(route, Route::Flow(_)) && inside.tunnel_depth() > packet.tunnel_depth() {
            let inner = Packet::decode(Frame::new(LinkType::RAW, inside.ip_packet(), packet.time()));
            if let Some(piece) = inner.fragment() {
                self.learn_unless_open(DatagramKey::new(&inside, &piece), route, now);
            }
        }
        self.learn_unless_open(key, route, now);
    }

    /// A sensor adds a second first fragment to a datagram that is still open, so that must not lead the rest elsewhere.
    fn learn_unless_open(&mut self, key: DatagramKey, route: Route, now: Tick) {
        let datagram = self.datagram(key, now);
        match datagram.route {
            Route::Unknown => {}
            // The identification is in use again.
            Route::Flow(_) | Route::Inner(_) if datagram.coverage.is_complete() => {
                datagram.coverage = Coverage::default();
                datagram.expires = now + LIFETIME;
            }
            _ => return,
        }
        self.learn(key, route, now);
    }

    /// Routes a hidden datagram if its waiting pieces have made it whole, and then one that it is itself a piece of.
    fn reassemble(&mut self, mut key: DatagramKey, now: Tick) {
        for _ in 0..MAX_NESTED {
            let Some(Datagram { route: Route::Hidden, waiting, joined, .. }) = self.datagrams.get_mut(&key) else {
                return;
            };
            let mut new = (std::mem::replace(joined, waiting.len())..waiting.len()).map(|index| waiting.get(index));
            let join = |piece: Packet<'_>| Some((piece.frame.link, self.hidden.add(key, &piece, now)?));
            let Some((link, data)) = new.find_map(join) else { return };
            let whole = Packet::decode(Frame::new(link, &data, Time::ZERO));
            let Some(piece) = whole.fragment() else { return self.learn(key, Route::Flow(flow_of(&whole)), now) };
            let inner = DatagramKey::new(&whole, &piece);
            if piece.offset == 0 {
                self.handle_first(inner, &whole, now);
            }
            self.learn(key, Route::Inner(inner), now);
            key = inner;
        }
    }

    /// Gives a datagram its route, and sends on the pieces that waited for it.
    fn learn(&mut self, key: DatagramKey, route: Route, now: Tick) {
        self.datagram(key, now).route = route;
        if matches!(route, Route::Hidden) {
            return;
        }
        let waiting = self.stop_waiting(key);
        let flow = match route {
            _ if waiting.is_empty() => return,
            Route::Flow(flow) => flow,
            Route::Inner(inner) => match self.datagram(inner, now).route {
                Route::Flow(flow) => flow,
                Route::Unknown | Route::Hidden => {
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
        let new =
            || Datagram { route, waiting: Burst::default(), joined: 0, coverage: Coverage::default(), serial, expires };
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
        let take = |datagram: &mut Datagram| {
            datagram.joined = 0;
            std::mem::take(&mut datagram.waiting)
        };
        let waiting = self.datagrams.get_mut(&key).map(take).unwrap_or_default();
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
