//! The life of flows: lookup, expiry and eviction.

use std::cmp::Reverse;

use weir_eve::EndReason;
use weir_flow::tcp::{Segment, State};
use weir_flow::{Clock, FlowId, Lookup, Table, Tick, Vlans};
use weir_packet::{Packet, Side, TcpFlags, Time};
use weir_stream::Connection;

use super::cell::FlowCell;
use super::entry::{Entry, Timeouts};
use super::kernel::KernelShunt;
use super::memory::MemoryAccount;
use super::recording::Recording;
use super::round::Round;
use super::step::StepKind;
use crate::config::FlowConfig;
use crate::inspect::is_routine;
use crate::stats::Stats;

/// The sweep visits every flow once in this much packet time, and a flow that is silent as long has its checks settled.
const LAP: Tick = 1_000_000_000;
const SWEEP_EVERY: Tick = LAP / 20;
/// A link without a packet for this long has paused. That is often how it ends, shortly before the fleet is stopped.
const PAUSE: Tick = LAP / 5;
/// The most visits that one packet pays for, so that timestamps which leap cannot make the sweep quadratic.
const VISITS_PER_PACKET: usize = 64;
/// What a flow takes before it has any payload: its cell and TCP state, its entry, and the key, index and padding.
const ENTRY_MEMORY: u64 = (size_of::<FlowCell>() + size_of::<Connection>() + size_of::<Entry>() + 160) as u64;
/// Each sample lowers what counts as large by this fraction. So a sample of small flows costs none of them, unless
/// dozens of samples in a row have shown that no large ones are left.
const LARGE_DECAY: u32 = 32;
/// Enough samples for that to reach any size, however few flows there are.
const MIN_SAMPLES: usize = 1024;

pub(super) struct Flows {
    pub(super) table: Table<Entry>,
    pub(super) clock: Clock,
    pub(super) kernel: KernelShunt,
    pub(super) memory: MemoryAccount,
    pub(super) recording: Option<Recording>,
    /// The generation of the detector whose finished flows are counted here, and need no worker.
    pub(super) finishing_generation: Option<u32>,
    timeouts: Timeouts,
    max_flows: usize,
    /// The size of the largest flow that eviction has met lately.
    large: u32,
    /// How many packets have come with a flow, which wraps.
    packets: u32,
    swept: Tick,
    /// The time of the latest burst, until the pause after it has been dealt out.
    heard: Option<Tick>,
    /// How many visits the sweep may make.
    credit: usize,
    stats: Stats,
}

impl Flows {
    pub(super) fn new(config: &FlowConfig) -> Flows {
        let mut table = Table::default();
        if config.vlans_apart {
            table.keep_vlans_apart();
        }
        Flows {
            table,
            clock: Clock::default(),
            kernel: KernelShunt::default(),
            memory: MemoryAccount::new(config.memory.0),
            recording: None,
            finishing_generation: None,
            timeouts: Timeouts::new(config),
            max_flows: config.max as usize,
            large: 0,
            packets: 0,
            swept: 0,
            heard: None,
            credit: 0,
            stats: Stats::default(),
        }
    }

    pub(super) fn stats(&self) -> Stats {
        Stats {
            flows_active: self.table.len() as u64,
            flow_memory: self.memory.held_by_flows(),
            joined_across_vlans: self.table.joined_across_vlans(),
            ..self.stats.clone()
        }
    }

    /// Each flow is three cache misses away. Taken a stage at a time for many packets, the misses overlap.
    #[inline]
    pub(super) fn prefetch<const N: usize>(&self, lookups: &mut [Lookup]) {
        let mut guesses = [None; N];
        for (guess, lookup) in guesses.iter_mut().zip(lookups) {
            *guess = self.table.guess(lookup);
        }
        for entry in guesses.into_iter().flatten().filter_map(|id| self.table.get(id)) {
            entry.assignment.cell.prefetch_head();
        }
    }

    /// Takes note of a packet's time, and answers whether a sweep is due.
    #[inline]
    pub(super) fn pass_time(&mut self, time: Time) -> bool {
        self.clock.advance(time);
        self.credit += VISITS_PER_PACKET;
        self.clock.flow_time() >= self.swept + SWEEP_EVERY
    }

    /// Takes note that a burst has ended.
    pub(super) fn end_burst(&mut self) {
        self.heard = Some(self.clock.flow_time());
    }

    /// Tells the flows that have yet to go quiet if the link has paused, so that their doubts do not wait for the sweep.
    pub(super) fn deal_pause(&mut self, round: &mut Round<'_>) {
        if self.heard.take_if(|heard| self.clock.flow_time() >= *heard + PAUSE).is_none() {
            return;
        }
        for id in Vec::from_iter(self.table.ids().filter(|&id| self.table[id].unsettled)) {
            round.add_step(&mut self.table[id].assignment, StepKind::Pause);
        }
    }

    /// Takes note of the time on a silent link.
    pub(super) fn pass_idle_time(&mut self, time: Time) {
        self.clock.advance_idle(time);
        self.credit = self.table.len();
    }

    /// Deals out a packet with its flow. Without an `index` in the burst, it is a reassembled datagram.
    #[inline(always)]
    pub(super) fn handle_packet(
        &mut self,
        round: &mut Round<'_>,
        packet: &Packet<'_>,
        lookup: &Lookup,
        index: Option<u32>,
    ) {
        let (now, sender) = (self.clock.arrival(), lookup.sender);
        // The workers verify every checksum. Here only those of the segments that can end or replace a flow matter.
        let is_damaged = |segment: &Segment| {
            segment.flags.intersects(TcpFlags::SYN | TcpFlags::FIN | TcpFlags::RST)
                && round.verifies_checksums()
                && !packet.checksums_ok()
        };
        let segment = packet.tcp().map(|tcp| Segment::of(sender, packet, &tcp)).filter(|segment| !is_damaged(segment));
        let found = self.table.find(lookup).map(|id| (id, &mut self.table[id]));
        let ending = found.as_ref().and_then(|(_, entry)| entry.ended_by(segment.as_ref(), &self.timeouts, now));
        let (id, entry) = match found {
            Some(found) if ending.is_none() => found,
            _ => {
                if let Some(((id, _), reason)) = found.zip(ending) {
                    self.end(round, id, reason);
                }
                let id = self.begin(round, packet, lookup);
                (id, &mut self.table[id])
            }
        };
        if let Some(recording) = &mut self.recording {
            recording.handle_packet(id, packet, index.is_none());
        }
        entry.handle_packet(sender, segment.as_ref(), now);
        self.packets = self.packets.wrapping_add(1);
        entry.latest_packet = self.packets;
        let assignment = &mut entry.assignment;
        let is_counted =
            self.finishing_generation.is_some_and(|generation| assignment.cell.is_finished_under(generation))
                && !round.is_outside
                && is_routine(packet)
                && assignment.unseen.add(sender, packet);
        if !is_counted {
            round.add_packet(assignment, sender, packet, index);
        }
        if index.is_some() {
            self.kernel.consider(&mut self.table, id, packet);
        }
    }

    /// [`handle_packet`](Self::handle_packet) as a call, so that only the loop over a burst has it inlined.
    #[inline(never)]
    pub(super) fn handle_rare_packet(
        &mut self,
        round: &mut Round<'_>,
        packet: &Packet<'_>,
        lookup: &Lookup,
        index: Option<u32>,
    ) {
        self.handle_packet(round, packet, lookup, index);
    }

    #[inline(never)]
    fn begin(&mut self, round: &mut Round<'_>, packet: &Packet<'_>, lookup: &Lookup) -> FlowId {
        if self.table.len() >= self.max_flows
            && let Some(victim) = self.least_useful()
        {
            self.end(round, victim, EndReason::Forced);
            self.stats.flows_evicted += 1;
        }
        self.stats.flows += 1;
        let id =
            self.table.insert(lookup, Entry::new(lookup.key.into(), lookup.sender, packet, self.stats.flows as u32));
        if let Some(recording) = &mut self.recording {
            recording.begin_flow(id, lookup, packet);
        }
        id
    }

    pub(super) fn end(&mut self, round: &mut Round<'_>, id: FlowId, reason: EndReason) {
        self.kernel.withdraw(&mut self.table, id);
        self.stats.flows_expired += u64::from(reason == EndReason::Timeout);
        round.add_end(self.table.remove(id).assignment, reason);
    }

    /// Ends up to so many flows, because the sensor stops.
    pub(super) fn end_some(&mut self, round: &mut Round<'_>, count: usize) {
        let ids = Vec::from_iter((0..count.min(self.table.len())).filter_map(|_| self.table.sweep()));
        for &id in &ids {
            self.table.prefetch(&self.table.lookup_key(self.table.key(id).into(), Side::Low, Vlans::NONE));
            self.table[id].assignment.cell.prefetch_head();
        }
        for id in ids {
            self.end(round, id, EndReason::Shutdown);
        }
    }

    /// A flood is made of flows that never open, so those go first.
    fn least_useful(&mut self) -> Option<FlowId> {
        self.table.sample(|entry| (entry.state() == State::Open, entry.latest))
    }

    /// One of the largest flows, the longest idle first, if the next sample has one.
    fn largest(&mut self) -> Option<FlowId> {
        let (large, next_serial, room) =
            (self.large, (self.stats.flows + 1) as u32, self.memory.room_for_fresh_flows());
        let next_packet = self.packets.wrapping_add(1);
        // A flow counts as empty while it is fresh: while it would fit in `room` once for each flow that has begun since
        // it did, or once for each packet that has come since its own latest.
        let size = |entry: &Entry| {
            let memory = entry.assignment.cell.memory();
            let age = next_serial.wrapping_sub(entry.serial).min(next_packet.wrapping_sub(entry.latest_packet));
            if u64::from(memory) * u64::from(age) <= room { 0 } else { memory }
        };
        let id = self.table.sample(|entry| (Reverse(size(entry).min(large / 2)), entry.latest))?;
        let memory = size(&self.table[id]);
        let is_large = memory > 0 && memory >= large / 2;
        self.large = memory.max(large - large.div_ceil(LARGE_DECAY));
        is_large.then_some(id)
    }

    fn entry_memory(&self) -> u64 {
        self.table.len() as u64 * ENTRY_MEMORY
    }

    /// Ends flows until the rest fit in their share of `flow.memory`.
    pub(super) fn free_memory(&mut self, round: &mut Round<'_>) {
        let room = self.memory.room_for_flows();
        for _ in 0..self.table.len().saturating_add(MIN_SAMPLES) {
            let (entries, buffers) = (self.entry_memory(), self.memory.lasting_buffers());
            if entries + buffers <= room || self.table.is_empty() {
                break;
            }
            // If it is the number of flows that fills the memory, ending the largest would let SYNs drive out real ones.
            if let Some(victim) = if entries > buffers { self.least_useful() } else { self.largest() } {
                self.end(round, victim, EndReason::Forced);
                self.stats.flows_evicted_for_memory += 1;
            }
        }
    }

    pub(super) fn charge_entries(&self) {
        self.memory.set_entries(self.entry_memory());
    }

    /// Visits the share of the flows that the time since the last sweep calls for.
    pub(super) fn sweep(&mut self, round: &mut Round<'_>) {
        let now = self.clock.flow_time();
        let elapsed = now.saturating_sub(self.swept).min(LAP);
        let visits = ((self.table.len() as u64 * elapsed).div_ceil(LAP) as usize).min(self.credit);
        self.credit = (self.credit - visits).min(self.table.len());
        self.swept = now;
        for _ in 0..visits {
            let Some(id) = self.table.sweep() else { break };
            let entry = &self.table[id];
            if entry.has_expired(&self.timeouts, now) {
                self.end(round, id, EndReason::Timeout);
            } else if entry.unsettled && now > entry.latest + LAP {
                let entry = &mut self.table[id];
                entry.unsettled = false;
                round.add_step(&mut entry.assignment, StepKind::Settle);
            }
        }
        self.table.shrink();
    }
}
