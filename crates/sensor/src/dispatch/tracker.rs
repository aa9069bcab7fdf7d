//! The life of flows: lookup, expiry and eviction.

use std::sync::Arc;
use std::time::Duration;

use weir_packet::{Burst, FlowKey, Frame, LinkType, Packet, Side, TcpFlags, Time, protocol};
use weir_stream::{DefragLimits, Defragmenter, FlowTable, Slot};

use super::job::{Ending, FlowCell, Job, Ledger, Step};
use super::order::Ranks;
use super::schedule::{Load, Round, Schedule, Seat};
use crate::flow::Flow;
use crate::{Config, FlowConfig, Stats};

/// The sweep visits every flow once in this much packet time, and a flow that is silent as long has its checks settled.
const LAP: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_millis(50);
/// The most visits that one packet pays for, so that timestamps which leap cannot make the sweep quadratic.
const VISITS_PER_PACKET: usize = 64;
/// How many flows are compared to choose one to evict.
const SAMPLE: usize = 8;
/// How deep fragments may lie in reassembled fragments, as they can in tunnels.
const MAX_NESTED_DATAGRAMS: usize = 4;
/// How many flows end in one round at shutdown.
const FINISH_BATCH: usize = 1024;
/// How many packets have their flows fetched together.
const LOOK_AHEAD: usize = 32;
/// The bytes of Ethernet, IPv4 and TCP up to the flags.
const USUAL_HEADERS: usize = 48;

struct Lookup {
    key: FlowKey,
    sender: Side,
    hash: u32,
}

struct Entry {
    seat: Seat,
    latest: Time,
    /// By side.
    heard: [bool; 2],
    closed: [bool; 2],
    /// Whether it has got past its opening SYNs.
    opened: bool,
    /// Whether it has had stream data since its checks were last settled.
    unsettled: bool,
}

impl Entry {
    #[inline]
    fn note(&mut self, packet: &Packet<'_>, sender: Side) {
        self.latest = self.latest.max(packet.time());
        self.heard[sender.index()] = true;
        let Some(flags) = packet.tcp().map(|tcp| tcp.flags()) else {
            self.opened = self.heard == [true; 2];
            return;
        };
        self.opened |=
            !flags.intersects(TcpFlags::SYN | TcpFlags::RST) && (self.heard == [true; 2] || packet.payload_len() > 0);
        self.unsettled |= packet.payload_len() > 0;
        if flags.contains(TcpFlags::RST) {
            self.closed = [true; 2];
        } else if flags.contains(TcpFlags::FIN) {
            self.closed[sender.index()] = true;
        } else if packet.payload_len() > 0 || flags.contains(TcpFlags::SYN) {
            self.closed[sender.index()] = false;
        }
    }

    #[inline]
    fn is_live(&self) -> bool {
        self.opened && self.closed != [true; 2]
    }

    #[inline]
    fn has_expired(&self, key: &FlowKey, config: &FlowConfig, now: Time) -> bool {
        let timeout = match (self.opened, self.is_live()) {
            (false, _) => config.new_timeout,
            (true, false) => config.closed_timeout,
            _ if key.protocol == protocol::TCP => config.tcp_timeout,
            _ => config.udp_timeout,
        };
        now > self.latest + timeout
    }
}

/// The first stage of a sensor. Only one thread uses it at a time, but any may.
///
/// Its methods take a [`Load`] for each worker, always as many, and return at most one [`Job`] for each.
pub struct Tracker {
    config: Arc<Config>,
    schedule: Schedule,
    flows: FlowTable<Entry>,
    fragments: Defragmenter,
    ledger: Ledger,
    /// Lent to each round.
    ranks: Option<Ranks>,
    /// The earlier of the last two packets' times, so that one wild timestamp ends no flow.
    now: Time,
    previous: Time,
    swept: Time,
    /// How many visits the sweep may make.
    credit: usize,
    round: u64,
    verify_checksums: bool,
    stats: Stats,
}

impl Tracker {
    /// One with no flow.
    pub fn new(config: Arc<Config>, schedule: Schedule) -> Tracker {
        let limits =
            DefragLimits { memory: config.stream.fragment_memory.0 as usize, timeout: config.stream.fragment_timeout };
        Tracker {
            config,
            schedule,
            flows: FlowTable::default(),
            fragments: Defragmenter::new(limits),
            ledger: Ledger::default(),
            ranks: None,
            now: Time::ZERO,
            previous: Time::ZERO,
            swept: Time::ZERO,
            credit: 0,
            round: 0,
            verify_checksums: false,
            stats: Stats::default(),
        }
    }

    /// Its counters.
    pub fn stats(&self) -> Stats {
        let fragments = self.fragments.stats();
        Stats {
            fragments: fragments.fragments,
            datagrams_reassembled: fragments.reassembled,
            datagrams_expired: fragments.expired,
            datagrams_evicted: fragments.evicted,
            fragments_invalid: fragments.invalid + self.stats.fragments_invalid,
            flows_active: self.flows.len() as u64,
            flow_memory: self.ledger.total(),
            ..self.stats.clone()
        }
    }

    /// Sets whether later packets with a bad checksum are kept out of reassembly, as their receiver would discard
    /// them. At first they are not.
    pub fn set_verify_checksums(&mut self, verify: bool) {
        self.verify_checksums = verify;
    }

    /// Deals out packets.
    pub fn handle_burst(&mut self, burst: Burst, loads: &[Load]) -> Vec<Job> {
        self.stats.packets += burst.len() as u64;
        self.stats.bytes += burst.bytes() as u64;
        self.deal(burst, loads, |tracker, round, burst| {
            let mut lookups = Vec::with_capacity(LOOK_AHEAD);
            for first in (0..burst.len()).step_by(LOOK_AHEAD) {
                lookups.extend((first..burst.len().min(first + LOOK_AHEAD)).map(|at| tracker.lookup(&burst.get(at))));
                tracker.prefetch(&lookups);
                for (lookup, index) in lookups.drain(..).zip(first..) {
                    let packet = burst.get(index);
                    burst.prefetch_frame(index + LOOK_AHEAD, USUAL_HEADERS);
                    tracker.pass_time(round, packet.time());
                    tracker.handle_packet(round, &packet, &lookup, index as u32);
                }
            }
            tracker.free_memory(round);
        })
    }

    /// Lets time pass on a silent link.
    pub fn handle_timeout(&mut self, now: Time, loads: &[Load]) -> Vec<Job> {
        (self.now, self.previous, self.credit) = (now, now, self.flows.lap());
        self.deal(Burst::default(), loads, |tracker, round, _| tracker.sweep(round))
    }

    /// Ends some of the flows. Call it until it returns nothing.
    pub fn finish(&mut self, loads: &[Load]) -> Option<Vec<Job>> {
        (!self.flows.is_empty()).then(|| {
            self.deal(Burst::default(), loads, |tracker, round, _| {
                for _ in 0..FINISH_BATCH {
                    if let Some(slot) = tracker.flows.sweep() {
                        tracker.end(round, slot, Ending::Shutdown);
                    }
                }
            })
        })
    }

    fn deal(
        &mut self,
        burst: Burst,
        loads: &[Load],
        fill: impl FnOnce(&mut Tracker, &mut Round<'_>, &Burst),
    ) -> Vec<Job> {
        let burst = Arc::new(burst);
        self.round += 1;
        let mut ranks = self.ranks.take().unwrap_or_default();
        let mut round = Round::new(self.round, self.schedule, loads, &burst, &self.ledger, &mut ranks);
        fill(self, &mut round, &burst);
        self.stats.moves += round.moves;
        let mut jobs = round.into_jobs();
        self.ranks = Some(ranks);
        jobs.iter_mut().for_each(|job| job.verify_checksums = self.verify_checksums);
        jobs
    }

    #[inline]
    fn lookup(&self, packet: &Packet<'_>) -> Lookup {
        let (key, sender) = packet.flow_key();
        Lookup { hash: self.flows.hash(&key), key, sender }
    }

    /// Each flow is three cache misses away. Taken a stage at a time for many packets, the misses overlap.
    #[inline]
    fn prefetch(&self, lookups: &[Lookup]) {
        let mut slots = [None; LOOK_AHEAD];
        slots.iter_mut().zip(lookups).for_each(|(slot, lookup)| *slot = self.flows.guess(lookup.hash));
        slots.into_iter().flatten().for_each(|slot| self.flows.get(slot).1.seat.cell.prefetch_head());
    }

    #[inline]
    fn pass_time(&mut self, round: &mut Round<'_>, time: Time) {
        self.now = time.min(std::mem::replace(&mut self.previous, time));
        self.credit += VISITS_PER_PACKET;
        round.pass_time(time);
        if self.now >= self.swept + SWEEP_EVERY || self.now + LAP < self.swept {
            self.sweep(round);
        }
    }

    #[inline]
    fn handle_packet(&mut self, round: &mut Round<'_>, packet: &Packet<'_>, lookup: &Lookup, index: u32) {
        if !packet.is_ip() {
            self.stats.not_ip += 1;
        } else if packet.is_fragment() {
            round.add_loose(&lookup.key, index);
            self.handle_fragment(round, packet, 1);
        } else if packet.is_tcp() || packet.is_udp() || !matches!(packet.protocol(), protocol::TCP | protocol::UDP) {
            self.handle_whole(round, packet, lookup, Some(index));
        } else {
            round.add_loose(&lookup.key, index);
        }
    }

    fn handle_fragment(&mut self, round: &mut Round<'_>, packet: &Packet<'_>, depth: usize) {
        let receiver = self.config.stream.os_of(packet.dst());
        let Some(data) = self.fragments.handle_fragment(packet, receiver, self.now.max(packet.time() - LAP)) else {
            return;
        };
        let whole =
            Packet::decode(Frame { data: &data, wire_len: data.len() as u32, link: LinkType::RAW, ..packet.frame });
        match whole.is_fragment() {
            false if whole.is_ip() => self.handle_whole(round, &whole, &self.lookup(&whole), None),
            true if depth < MAX_NESTED_DATAGRAMS => self.handle_fragment(round, &whole, depth + 1),
            _ => self.stats.fragments_invalid += 1,
        }
    }

    #[inline]
    fn handle_whole(&mut self, round: &mut Round<'_>, packet: &Packet<'_>, lookup: &Lookup, index: Option<u32>) {
        let Lookup { key, sender, hash } = *lookup;
        let slot = match self.flows.find(&key, hash) {
            Some(slot) if !self.is_stale(slot, packet.time()) => slot,
            stale => {
                if let Some(slot) = stale {
                    self.end(round, slot, Ending::Timeout);
                }
                self.begin(round, key, sender, packet)
            }
        };
        let entry = self.flows.get_mut(slot);
        entry.note(packet, sender);
        round.add_packet(&key, &mut entry.seat, sender, packet, index);
    }

    /// Whether a packet at `time` comes too late for the flow in `slot`. An open connection is left to the sweep: its
    /// sequence numbers show whether the packet is its own.
    #[inline]
    fn is_stale(&self, slot: Slot, time: Time) -> bool {
        let (key, entry) = self.flows.get(slot);
        !(key.protocol == protocol::TCP && entry.is_live()) && entry.has_expired(key, &self.config.flow, time)
    }

    fn begin(&mut self, round: &mut Round<'_>, key: FlowKey, sender: Side, packet: &Packet<'_>) -> Slot {
        // A flood is made of flows that never open, so those go first.
        if self.flows.len() >= self.config.flow.max as usize
            && let Some(victim) = self.sample(|entry| (entry.is_live(), entry.latest))
        {
            self.end(round, victim, Ending::Evicted);
            self.stats.flows_evicted += 1;
        }
        self.stats.flows += 1;
        let seat = Seat::new(FlowCell::new(Flow::new(key, sender, packet)));
        let entry = Entry {
            seat,
            latest: packet.time(),
            heard: [false; 2],
            closed: [false; 2],
            opened: false,
            unsettled: false,
        };
        self.flows.insert(key, entry)
    }

    fn end(&mut self, round: &mut Round<'_>, slot: Slot, reason: Ending) {
        let key = *self.flows.get(slot).0;
        if let Some(mut entry) = self.flows.remove(slot) {
            self.stats.flows_expired += u64::from(matches!(reason, Ending::Timeout));
            self.ledger.add(entry.seat.cell.publish(0, None));
            round.add_step(&key, &mut entry.seat, |flow| Step::Finish { flow, reason });
        }
    }

    /// Of the next few flows, the one whose `worth` is least.
    fn sample<K: Ord>(&mut self, worth: impl Fn(&Entry) -> K) -> Option<Slot> {
        let mut least: Option<(K, Slot)> = None;
        let mut compared = 0;
        for _ in 0..self.flows.lap() {
            let Some(slot) = self.flows.sweep() else { continue };
            let worth = worth(self.flows.get(slot).1);
            if least.as_ref().is_none_or(|least| worth < least.0) {
                least = Some((worth, slot));
            }
            compared += 1;
            if compared == SAMPLE {
                break;
            }
        }
        least.map(|least| least.1)
    }

    /// Ends the largest flows until the rest fit in `flow.memory`.
    fn free_memory(&mut self, round: &mut Round<'_>) {
        for _ in 0..self.flows.len() {
            if self.ledger.total() <= self.config.flow.memory.0 {
                break;
            }
            let victim =
                self.sample(|entry| (std::cmp::Reverse(entry.seat.cell.memory().checked_ilog2()), entry.latest));
            if let Some(victim) = victim.filter(|&slot| self.flows.get(slot).1.seat.cell.memory() > 0) {
                self.end(round, victim, Ending::Evicted);
                self.stats.flows_evicted_for_memory += 1;
            }
        }
    }

    /// Visits the share of the flows that the time since the last sweep calls for.
    fn sweep(&mut self, round: &mut Round<'_>) {
        let share = (self.now - self.swept).min(LAP).as_secs_f64() / LAP.as_secs_f64();
        let visits = ((self.flows.lap() as f64 * share).ceil() as usize).min(self.credit);
        self.credit = (self.credit - visits).min(self.flows.lap());
        self.swept = self.now;
        self.fragments.handle_timeout(self.now);
        for _ in 0..visits {
            let Some(slot) = self.flows.sweep() else { continue };
            let (&key, entry) = self.flows.get(slot);
            if entry.has_expired(&key, &self.config.flow, self.now) {
                self.end(round, slot, Ending::Timeout);
            } else if entry.unsettled && self.now > entry.latest + LAP {
                let entry = self.flows.get_mut(slot);
                entry.unsettled = false;
                round.add_step(&key, &mut entry.seat, |flow| Step::Settle { flow });
            }
        }
    }
}
