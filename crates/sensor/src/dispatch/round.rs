//! Turning one burst into a job for each worker.

use std::sync::Arc;

use weir_eve::EndReason;
use weir_packet::{Burst, FlowKey, Packet, Side, Time};

use super::cell::FlowCell;
use super::job::Job;
use super::memory::MemoryAccount;
use super::order::{KeyHashes, Ranks};
use super::schedule::{Load, Parallel, Schedule};
use super::spread::Spread;
use super::step::{Step, StepKind};
use crate::flow::Unseen;
use crate::shared::{Position, Sequencer, StepOrder, Ticket};

/// What a step weighs besides its payload, in bytes of payload that take as long to inspect.
const STEP_WEIGHT: usize = 256;
/// A flow stays where its state is in cache unless that worker's queue is this much longer than the shortest.
const WORTH_MOVING: usize = 32 << 10;
/// A worker that has yet to finish more rounds than this is behind.
const USUAL_BACKLOG: u64 = 3;

/// A flow, and where its work last went.
pub(super) struct Assignment {
    pub(super) cell: Arc<FlowCell>,
    hashes: KeyHashes,
    worker: u16,
    /// The round of its last job, or 0.
    round: u64,
    /// Its index in that job's flows.
    index: u32,
    /// About how many of its packets are queued.
    backlog: u32,
    /// The packets since its last step, which its worker counts before the next.
    pub(super) unseen: Unseen<u32>,
}

impl Assignment {
    pub(super) fn new(key: &FlowKey, cell: FlowCell) -> Assignment {
        let (cell, hashes) = (Arc::new(cell), KeyHashes::of(key));
        Assignment { cell, hashes, worker: 0, round: 0, index: 0, backlog: 0, unseen: Unseen::default() }
    }
}

/// What lasts from one round to the next.
pub(super) struct Dispatcher {
    schedule: Schedule,
    rounds: u64,
    packets: u64,
    ranks: Ranks,
    /// The steps of the round in hand, in the order of arrival.
    steps: Vec<Step>,
    /// The hash of each one's hosts, if there is a sequencer.
    hosts: Vec<[u16; 2]>,
    pub(super) sequencer: Option<Sequencer>,
    /// The place of the next round, if its burst came with one.
    pub(super) ticket: Option<Ticket>,
    position: Position,
    /// Whether another round follows at once, so that other sensors' later bursts must wait for that too.
    pub(super) has_sequel: bool,
    pub(super) verify_checksums: bool,
    pub(super) moves: u64,
}

impl Dispatcher {
    pub(super) fn new(schedule: Schedule) -> Dispatcher {
        Dispatcher {
            schedule,
            rounds: 0,
            packets: 0,
            ranks: Ranks::default(),
            steps: Vec::new(),
            hosts: Vec::new(),
            sequencer: None,
            ticket: None,
            position: (0, 0),
            has_sequel: false,
            verify_checksums: false,
            moves: 0,
        }
    }

    pub(super) fn begin_round<'a>(
        &'a mut self,
        burst: &Arc<Burst>,
        loads: &'a [Load],
        memory: &MemoryAccount,
    ) -> Round<'a> {
        self.rounds += 1;
        let first_number = self.packets + 1;
        self.packets += burst.len() as u64;
        self.ranks.begin_round(burst.len());
        self.steps.clear();
        self.hosts.clear();
        let job = |worker| Job {
            worker,
            round: self.rounds,
            weight: 0,
            burst: burst.clone(),
            datagrams: Burst::default(),
            flows: Vec::with_capacity(burst.len() / loads.len()),
            steps: Vec::new(),
            spread: None,
            unseen: Vec::new(),
            place: None,
            memory: memory.clone(),
            released: 0,
            charge: None,
            verify_checksums: self.verify_checksums,
            first_number,
            oddities: Vec::new(),
        };
        Round {
            number: self.rounds,
            is_outside: false,
            schedule: self.schedule,
            loads,
            jobs: (0..loads.len()).map(job).collect(),
            heavy: vec![Vec::new(); loads.len()],
            ranked: loads.iter().map(|_| Vec::with_capacity(burst.len())).collect(),
            dispatcher: self,
        }
    }

    /// Gives `jobs` their places in the sequencer's order. `ranked` has the sorted ranks of each one's steps.
    fn sequence(&mut self, jobs: &mut [Job], ranked: Vec<Vec<u64>>) {
        let Some(sequencer) = &self.sequencer else { return };
        let ticket = self.ticket.take().unwrap_or_else(|| sequencer.ticket_after(self.position));
        self.position = ticket.position();
        self.ticket = self.has_sequel.then(|| sequencer.ticket_after(self.position));
        let order = |ranks: Vec<u64>| {
            let hosts = ranks.iter().map(|&rank| self.hosts[rank as u32 as usize]).collect();
            StepOrder::new(ranks, hosts)
        };
        for (job, place) in jobs.iter_mut().zip(ticket.into_places(ranked.into_iter().map(order).collect())) {
            job.place = Some(place);
        }
    }
}

/// The jobs being made from one burst.
pub(super) struct Round<'a> {
    /// Whether the packets that are added are the outsides of tunnels.
    pub(super) is_outside: bool,
    dispatcher: &'a mut Dispatcher,
    number: u64,
    schedule: Schedule,
    loads: &'a [Load],
    jobs: Vec<Job>,
    /// For each job, the packets to spread, by flow and index.
    heavy: Vec<Vec<(u32, u32)>>,
    /// For each job, the rank of each step above its index in the round, in the order of arrival.
    ranked: Vec<Vec<u64>>,
}

impl Round<'_> {
    /// Notes the time of the steps that follow.
    #[inline]
    pub(super) fn pass_time(&mut self, now: Time) {
        self.dispatcher.ranks.pass_time(now);
    }

    pub(super) fn verifies_checksums(&self) -> bool {
        self.dispatcher.verify_checksums
    }

    #[inline(always)]
    fn push(&mut self, worker: usize, hashes: &KeyHashes, step: Step, payload: usize) {
        let Dispatcher { ranks, steps, hosts, sequencer, .. } = self.dispatcher;
        self.ranked[worker].push(u64::from(ranks.next(hashes)) << 32 | steps.len() as u64);
        steps.push(step);
        if sequencer.is_some() {
            hosts.push(hashes.hosts);
        }
        self.jobs[worker].weight += STEP_WEIGHT + payload;
    }

    /// Adds a packet of a flow. Without an `index` in the burst, it is a reassembled datagram.
    #[inline(always)]
    pub(super) fn add_packet(
        &mut self,
        assignment: &mut Assignment,
        sender: Side,
        packet: &Packet<'_>,
        index: Option<u32>,
    ) {
        self.assign(assignment);
        let (flow, worker, reassembled) = (assignment.index, usize::from(assignment.worker), index.is_none());
        let index = index.unwrap_or_else(|| self.add_datagram(worker, packet));
        let (kind, payload) =
            (StepKind::Packet { sender, reassembled, is_outside: self.is_outside }, packet.payload_len());
        self.push(worker, &assignment.hashes, Step { flow, index, needs_payload: payload > 0, kind }, payload as usize);
        assignment.backlog = assignment.backlog.saturating_add(1);
        if self.schedule.parallel == Parallel::Optimistic
            && assignment.backlog > self.schedule.spread_after
            && !reassembled
            && !self.is_outside
        {
            self.heavy[worker].push((flow, index));
        }
    }

    /// Copies a reassembled datagram into a job, and gives its index there.
    #[cold]
    fn add_datagram(&mut self, worker: usize, packet: &Packet<'_>) -> u32 {
        let datagrams = &mut self.jobs[worker].datagrams;
        datagrams.push(packet);
        datagrams.len() as u32 - 1
    }

    /// Adds a step about a whole flow.
    pub(super) fn add_step(&mut self, assignment: &mut Assignment, kind: StepKind) {
        self.assign(assignment);
        let step = Step { flow: assignment.index, index: 0, needs_payload: !matches!(kind, StepKind::Pause), kind };
        self.push(assignment.worker.into(), &assignment.hashes, step, 0);
    }

    /// Adds the end of a flow, whose memory counts as free from now on.
    pub(super) fn add_end(&mut self, mut assignment: Assignment, reason: EndReason) {
        let released = i64::from(assignment.cell.memory());
        self.add_step(&mut assignment, StepKind::Finish(reason));
        let job = &mut self.jobs[usize::from(assignment.worker)];
        job.memory.add_ending(released);
        job.released += released;
    }

    /// Adds packets of a flow that are only to be counted.
    #[inline(never)]
    pub(super) fn add_unseen(&mut self, assignment: &mut Assignment, unseen: Unseen) {
        self.assign(assignment);
        let all = &mut self.jobs[usize::from(assignment.worker)].unseen;
        let step =
            Step { flow: assignment.index, index: all.len() as u32, needs_payload: false, kind: StepKind::Unseen };
        all.push(unseen);
        self.push(assignment.worker.into(), &assignment.hashes, step, 0);
    }

    /// Adds a packet that has no flow. Without an `index` in the burst, it is a reassembled datagram.
    pub(super) fn add_flowless(&mut self, packet: &Packet<'_>, index: Option<u32>) {
        let (worker, kind) = (self.shortest(), StepKind::Flowless { reassembled: index.is_none() });
        let index = index.unwrap_or_else(|| self.add_datagram(worker, packet));
        let step = Step { flow: Step::NO_FLOW, index, needs_payload: false, kind };
        self.push(worker, &KeyHashes::of(&packet.flow_key().0), step, 0);
    }

    /// Notes an oddity of a packet that has no flow.
    pub(super) fn add_oddity(&mut self, index: u32, event: &'static str) {
        for job in &mut self.jobs {
            job.oddities.push((index, event));
        }
    }

    /// The jobs that have anything in them.
    pub(super) fn into_jobs(mut self) -> Vec<Job> {
        for ((job, packets), ranked) in self.jobs.iter_mut().zip(self.heavy).zip(&mut self.ranked) {
            let lowest = ranked.iter().min().map_or(0, |rank| rank >> 32);
            radsort::sort_by_key(ranked, |rank| ((rank >> 32) - lowest) as u32);
            job.steps = ranked.iter().map(|&rank| self.dispatcher.steps[rank as u32 as usize]).collect();
            if !packets.is_empty() && self.loads.len() > 1 {
                job.spread = Some(Arc::new(Spread::new(job.round, &job.burst, &job.flows, packets)));
            }
        }
        self.dispatcher.sequence(&mut self.jobs, self.ranked);
        let bytes = self.jobs[0].burst.allocated() + self.jobs.iter().map(Job::own_memory).sum::<usize>();
        let charge = Arc::new(self.jobs[0].memory.charge_jobs(bytes as u64));
        self.jobs.retain(|job| !job.steps.is_empty());
        for job in &mut self.jobs {
            job.charge = Some(charge.clone());
        }
        self.jobs
    }

    /// Has a job of this round take the flow, and all its steps so far.
    #[inline(always)]
    fn assign(&mut self, assignment: &mut Assignment) {
        if !assignment.unseen.is_empty() {
            let unseen = assignment.unseen.take();
            self.add_unseen(assignment, unseen);
        }
        if assignment.round != self.number {
            self.add_flow(assignment);
        }
    }

    #[inline(never)]
    fn add_flow(&mut self, assignment: &mut Assignment) {
        let done = self.loads[usize::from(assignment.worker)].done;
        if assignment.round <= done {
            let current = (assignment.round != 0).then_some(assignment.worker.into());
            let worker = self.choose(&assignment.hashes, current) as u16;
            self.dispatcher.moves += u64::from(current.is_some() && worker != assignment.worker);
            assignment.worker = worker;
            assignment.backlog = 0;
        } else {
            // Its worker finishes a round about as often as one is made, so this share of the backlog has gone.
            assignment.backlog -= assignment.backlog / (self.number - done).min(u32::MAX.into()) as u32;
        }
        let flows = &mut self.jobs[usize::from(assignment.worker)].flows;
        assignment.round = self.number;
        assignment.index = flows.len() as u32;
        flows.push(assignment.cell.clone());
    }

    /// The worker for a flow that has no packet in flight.
    #[inline]
    fn choose(&self, hashes: &KeyHashes, current: Option<usize>) -> usize {
        if self.loads.len() == 1 {
            return 0;
        }
        if self.schedule.parallel == Parallel::Static {
            return current.unwrap_or_else(|| self.worker_of(hashes.whole));
        }
        if let Some(worker) = self.worker_of_hosts(hashes.hosts) {
            return worker;
        }
        let shortest = self.shortest();
        current.filter(|&worker| self.queued(worker) <= self.queued(shortest) + WORTH_MOVING).unwrap_or(shortest)
    }

    /// The worker for all flows between these hosts, unless it is behind. A step that uses announced flows, host bits or
    /// thresholds waits for the earlier steps about its hosts, which costs nothing if they are in its own queue.
    #[inline]
    fn worker_of_hosts(&self, [low, high]: [u16; 2]) -> Option<usize> {
        let worker = self.worker_of(low.wrapping_add(high));
        let Load { queued, done } = self.loads[worker];
        let is_behind = queued > 0 && (self.number - 1).saturating_sub(done) > USUAL_BACKLOG;
        (self.dispatcher.sequencer.is_some() && !is_behind).then_some(worker)
    }

    #[inline]
    fn worker_of(&self, hash: u16) -> usize {
        (usize::from(hash) * self.loads.len()) >> u16::BITS
    }

    fn queued(&self, worker: usize) -> usize {
        self.loads[worker].queued + self.jobs[worker].weight
    }

    fn shortest(&self) -> usize {
        (0..self.loads.len()).min_by_key(|&worker| self.queued(worker)).unwrap_or(0)
    }
}
