//! The first stage of a sensor.

use std::sync::Arc;

use weir_flow::Lookup;
use weir_packet::kernel_shunt::{Report, Request};
use weir_packet::{Burst, Fault, Frame, LinkType, Packet, Time, protocol};
use weir_stream::{DefragLimits, Defragmenter};

use super::flows::Flows;
use super::job::Job;
use super::recording::Recording;
use super::round::{Dispatcher, Round};
use super::schedule::{Load, Schedule};
use crate::config::{Checksums, Config};
use crate::detector::Detector;
use crate::needs::Needs;
use crate::shared::{Sequencer, Ticket};
use crate::stats::Stats;

/// How deep fragments may lie in reassembled fragments, as they can in tunnels.
const MAX_NESTED_DATAGRAMS: usize = 4;
/// How many flows end in one round at shutdown.
const FINISH_BATCH: usize = 1024;
/// How many packets have their flows fetched together.
const LOOK_AHEAD: usize = 32;

/// The first stage of a sensor. Only one thread uses it at a time, but any may.
///
/// Its methods take a [`Load`] for each worker, always as many, and return at most one [`Job`] for each.
pub struct Tracker {
    intake: Intake,
    dispatcher: Dispatcher,
    /// The bytes that the tracker's owner has charged.
    outside_memory: usize,
    /// The generation of the detector that it was last told to follow.
    followed: Option<u32>,
}

/// Takes each packet to its datagram or its flow.
struct Intake {
    config: Arc<Config>,
    fragments: Defragmenter,
    flows: Flows,
    stats: Stats,
}

impl Tracker {
    /// A tracker whose flow table is empty.
    pub fn new(config: Arc<Config>, schedule: Schedule) -> Tracker {
        let mut flows = Flows::new(&config.flow);
        flows.recording = config.records.storage.recorder.clone().map(Recording::new);
        let memory = config.stream.fragment_memory.0.min(flows.memory.room_for_fragments()) as usize;
        let fragments = Defragmenter::new(DefragLimits { memory, timeout: config.stream.fragment_timeout });
        Tracker {
            intake: Intake { config, fragments, flows, stats: Stats::default() },
            dispatcher: Dispatcher::new(schedule),
            outside_memory: 0,
            followed: None,
        }
    }

    /// The tracker's counters.
    pub fn stats(&self) -> Stats {
        let fragments = self.intake.fragments.stats();
        let mut stats = Stats {
            fragments: fragments.fragments,
            datagrams_reassembled: fragments.reassembled,
            datagrams_expired: fragments.expired,
            datagrams_evicted: fragments.evicted,
            fragments_invalid: fragments.invalid,
            moves: self.dispatcher.moves,
            ..self.intake.flows.stats()
        };
        stats.merge(&self.intake.stats);
        stats
    }

    /// Sets whether later packets with a bad checksum are kept out of reassembly, as their receiver would discard
    /// them. At first they are not.
    pub fn set_verify_checksums(&mut self, verify: bool) {
        self.dispatcher.verify_checksums = verify;
    }

    /// Charges `flow.memory` for bytes that the caller holds on the sensor's behalf, such as events that wait for a
    /// log. The figure replaces the last one.
    pub fn set_outside_memory(&mut self, bytes: usize) {
        self.outside_memory = bytes;
    }

    /// Whether the jobs that have yet to be run are within their share of `flow.memory`. Read no further until they are.
    pub fn has_room_for_jobs(&self) -> bool {
        self.intake.flows.memory.has_room_for_jobs()
    }

    /// Has later jobs use the state that flows share in `sequencer`'s order.
    pub fn set_sequencer(&mut self, sequencer: Sequencer) {
        self.dispatcher.sequencer = Some(sequencer);
    }

    /// Gives the next burst, or the end of all flows, the place that was reserved for it in the sequencer's order.
    pub fn set_ticket(&mut self, ticket: Ticket) {
        self.dispatcher.ticket = self.dispatcher.sequencer.is_some().then_some(ticket);
    }

    /// Spares the workers the later packets of the flows that `detector` is [finished](crate::VerdictKind::Finished) with.
    ///
    /// Call it before every burst, with the rules that the workers will have for that burst.
    pub fn follow(&mut self, detector: &Detector) {
        if self.followed.replace(detector.generation) != Some(detector.generation) {
            let sees_every_packet = Needs::new(&self.intake.config, detector).watch;
            self.intake.flows.finishing_generation = self.followed.filter(|_| !sees_every_packet);
        }
    }

    /// Starts to offer the kernel the flows that `detector` is [finished](crate::VerdictKind::Finished) with.
    ///
    /// Call it again after a reload, or before every burst: a new detector withdraws all offers.
    pub fn enable_kernel_shunt(&mut self, detector: &Detector) {
        let Flows { kernel, table, .. } = &mut self.intake.flows;
        kernel.enable(table, detector.generation);
    }

    /// The next thing that it asks of the kernel's shunt.
    pub fn poll_kernel_request(&mut self) -> Option<Request> {
        self.intake.flows.kernel.requests.pop_front()
    }

    /// Counts packets that the kernel dropped. They reach their flow's totals with the next jobs, so give the last
    /// reports before [`finish`](Self::finish).
    pub fn handle_kernel_report(&mut self, report: &Report) {
        self.intake.stats.packets_bypassed += report.packets();
        self.intake.stats.bytes_bypassed += report.bytes();
        self.intake.flows.kernel.reports.push(*report);
    }

    /// Deals out packets.
    pub fn handle_burst(&mut self, burst: Burst, loads: &[Load]) -> Vec<Job> {
        self.handle_shared_burst(Arc::new(burst), loads)
    }

    pub(crate) fn handle_shared_burst(&mut self, burst: Arc<Burst>, loads: &[Load]) -> Vec<Job> {
        let Some(recording) = &self.intake.flows.recording else {
            return self.deal(burst, loads, Intake::handle_burst);
        };
        let recorder = recording.recorder.clone();
        recorder.begin_burst(&burst);
        let jobs = self.deal(burst, loads, Intake::handle_burst);
        recorder.end_burst();
        jobs
    }

    /// Lets time pass on a silent link.
    pub fn handle_timeout(&mut self, now: Time, loads: &[Load]) -> Vec<Job> {
        self.intake.flows.pass_idle_time(now);
        self.deal(Arc::default(), loads, |intake, round, _| {
            if intake.config.verdicts {
                intake.flows.deal_pause(round);
            }
            intake.sweep(round);
        })
    }

    /// Ends some of the flows. Call it until it returns nothing.
    pub fn finish(&mut self, loads: &[Load]) -> Option<Vec<Job>> {
        let left = self.intake.flows.table.len();
        if left == 0 {
            self.dispatcher.ticket = None;
            return None;
        }
        self.dispatcher.has_sequel = left > FINISH_BATCH;
        Some(self.deal(Arc::default(), loads, |Intake { flows, .. }, round, _| {
            flows.end_some(round, FINISH_BATCH);
        }))
    }

    fn deal(
        &mut self,
        burst: Arc<Burst>,
        loads: &[Load],
        fill: impl FnOnce(&mut Intake, &mut Round<'_>, &Burst),
    ) -> Vec<Job> {
        let flows = &mut self.intake.flows;
        flows.memory.set_others((self.intake.fragments.stats().memory + self.outside_memory) as u64);
        let mut round = self.dispatcher.begin_round(&burst, loads, &flows.memory);
        flows.kernel.apply_reports(&mut flows.table, &mut round, flows.clock.flow_time());
        flows.free_memory(&mut round);
        fill(&mut self.intake, &mut round, &burst);
        self.intake.flows.charge_entries();
        round.into_jobs()
    }
}

impl Intake {
    fn handle_burst(&mut self, round: &mut Round<'_>, burst: &Burst) {
        self.stats.packets += burst.len() as u64;
        self.stats.bytes += burst.bytes() as u64;
        let mut lookups = [Lookup::default(); LOOK_AHEAD];
        for first in (0..burst.len()).step_by(LOOK_AHEAD) {
            let lookups = &mut lookups[..LOOK_AHEAD.min(burst.len() - first)];
            for (lookup, index) in lookups.iter_mut().zip(first..) {
                *lookup = self.flows.table.lookup(&burst.get(index));
                self.flows.table.prefetch(lookup);
            }
            self.flows.prefetch::<LOOK_AHEAD>(lookups);
            for (lookup, index) in lookups.iter().zip(first..) {
                let packet = burst.get(index);
                burst.prefetch_frame_start(index + LOOK_AHEAD);
                round.pass_time(packet.time());
                if self.flows.pass_time(packet.time()) {
                    self.sweep(round);
                }
                self.handle_packet(round, &packet, lookup, index as u32);
            }
        }
        self.flows.end_burst();
    }

    fn sweep(&mut self, round: &mut Round<'_>) {
        self.fragments.handle_timeout(Time::from_nanos(self.flows.clock.flow_time()));
        self.flows.sweep(round);
    }

    #[inline(always)]
    fn handle_packet(&mut self, round: &mut Round<'_>, packet: &Packet<'_>, lookup: &Lookup, index: u32) {
        if let Some(fault) = packet.fault() {
            self.count_fault(packet, fault);
        }
        if packet.tunnel_depth() > 0 && self.config.flow.by_layer {
            let outside = packet.at_depth(0);
            let lookup = self.flows.table.lookup(&outside);
            round.is_outside = true;
            self.flows.handle_rare_packet(round, &outside, &lookup, Some(index));
            round.is_outside = false;
        }
        if !packet.is_ip() {
            self.stats.not_ip += 1;
            round.add_flowless(packet, Some(index));
        } else if packet.is_fragment() {
            round.add_flowless(packet, Some(index));
            if let Some(recording) = &mut self.flows.recording {
                recording.handle_fragment(packet);
            }
            self.handle_fragment(round, packet, 1);
            if let Some(event) = self.fragments.take_oddity() {
                round.add_oddity(index, event);
            }
        } else if packet.is_tcp() || packet.is_udp() || !matches!(packet.protocol(), protocol::TCP | protocol::UDP) {
            self.flows.handle_packet(round, packet, lookup, Some(index));
        } else {
            round.add_flowless(packet, Some(index));
        }
    }

    fn count_fault(&mut self, packet: &Packet<'_>, fault: Fault) {
        let cut = u64::from(packet.frame.wire_len).saturating_sub(packet.frame.data.len() as u64);
        match fault {
            Fault::UnknownLink => self.stats.unknown_link += 1,
            Fault::TooDeep => self.stats.too_deep += 1,
            Fault::NotIp => {}
            _ => {
                self.stats.frames_cut += u64::from(cut > 0);
                self.stats.bytes_cut += cut;
            }
        }
    }

    fn handle_fragment(&mut self, round: &mut Round<'_>, packet: &Packet<'_>, depth: usize) {
        // Its receiver discards such a fragment, so it must not take the place of the real one.
        let verifies = round.verifies_checksums() && self.config.stream.checksums == Checksums::All;
        if packet.is_short() || verifies && !packet.ip_checksum_ok() {
            self.stats.fragments += 1;
            self.stats.fragments_invalid += 1;
            return;
        }
        let (receiver, now) = (self.config.stream.os_of(packet.dst()), Time::from_nanos(self.flows.clock.arrival()));
        let Some(data) = self.fragments.handle_fragment(packet, receiver, now) else { return };
        // The other pieces of a fragment inside it may come in whole packets of its tunnel, with their VLANs.
        let holds_fragment = || Packet::decode(Frame::new(LinkType::RAW, &data, now)).is_fragment();
        let (data, link) = if self.config.flow.by_layer && packet.tunnel_depth() == 0 || holds_fragment() {
            ([&packet.frame.data[..packet.outer_ip_offset()], &data].concat(), packet.frame.link)
        } else {
            (data, LinkType::RAW)
        };
        let whole = Packet::decode(Frame { data: &data, wire_len: data.len() as u32, link, ..packet.frame });
        match whole.is_fragment() {
            false if whole.is_ip() => {
                // The datagram has lost its link header, and with it the VLANs that its fragments came on.
                let mut lookup = self.flows.table.lookup(&whole);
                if whole.vlans().is_empty() {
                    lookup.vlans = weir_flow::Vlans::of(packet);
                }
                self.flows.handle_rare_packet(round, &whole, &lookup, None);
            }
            true if depth < MAX_NESTED_DATAGRAMS => {
                round.add_flowless(&whole, None);
                self.handle_fragment(round, &whole, depth + 1);
            }
            _ => self.stats.fragments_invalid += 1,
        }
    }
}
