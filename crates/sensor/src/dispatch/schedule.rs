//! Which worker a flow's next packets go to.

use std::hash::BuildHasher;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_packet::{Burst, FlowKey, Packet, Side, Time};

use super::Spread;
use super::job::{FlowCell, Job, Ledger, Step};
use super::order::Ranks;

/// What a step weighs besides its payload, in bytes of payload that take as long to inspect.
const STEP_WEIGHT: usize = 256;
/// A flow stays where its state is in cache unless that worker's queue is this much longer than the shortest.
const WORTH_MOVING: usize = 32 << 10;

/// How flows are shared among workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Parallel {
    /// A flow's worker follows from its hash.
    Static,
    /// A new flow goes to the shortest queue, and a flow with no packet in flight may move to it.
    #[default]
    Conservative,
    /// As conservative, and idle workers match a busy flow's packets ahead of its own.
    Optimistic,
}

/// How a [`Tracker`](crate::Tracker) deals out work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// The mode.
    pub parallel: Parallel,
    /// In optimistic mode, how many packets of one flow must be queued before its matching is spread.
    pub spread_after: u32,
}

impl Default for Schedule {
    fn default() -> Self {
        Schedule { parallel: Parallel::default(), spread_after: 100 }
    }
}

/// How far a worker has got. A stale value is safe: it only keeps a flow from moving.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// The [weights](Job::weight) of its unfinished jobs.
    pub queued: usize,
    /// The [round](Job::round) of the last job that it finished.
    pub done: u64,
}

/// A flow, and where its work last went.
pub(super) struct Seat {
    pub(super) cell: Arc<FlowCell>,
    worker: u16,
    /// The round of its last job, or 0.
    round: u64,
    /// Its index in that job's flows.
    index: u32,
    /// About how many of its packets are queued.
    backlog: u32,
}

impl Seat {
    pub(super) fn new(cell: FlowCell) -> Seat {
        Seat { cell: Arc::new(cell), worker: 0, round: 0, index: 0, backlog: 0 }
    }
}

/// The jobs being made from one burst.
pub(super) struct Round<'a> {
    number: u64,
    schedule: Schedule,
    loads: &'a [Load],
    jobs: Vec<Job>,
    /// For each job, the packets to spread, by flow and index.
    heavy: Vec<Vec<(u32, u32)>>,
    /// For each job, the rank of each step above its index, which sorts fastest as one number.
    ranked: Vec<Vec<u64>>,
    ranks: &'a mut Ranks,
    pub(super) moves: u64,
}

impl<'a> Round<'a> {
    pub(super) fn new(
        number: u64,
        schedule: Schedule,
        loads: &'a [Load],
        burst: &Arc<Burst>,
        ledger: &Ledger,
        ranks: &'a mut Ranks,
    ) -> Self {
        ranks.begin_round();
        let job = |worker| Job {
            worker,
            round: number,
            weight: 0,
            burst: burst.clone(),
            datagrams: Burst::default(),
            flows: Vec::with_capacity(burst.len() / loads.len()),
            steps: Vec::with_capacity(burst.len() / loads.len()),
            spread: None,
            ledger: ledger.clone(),
            verify_checksums: false,
        };
        let (jobs, heavy) = ((0..loads.len()).map(job).collect(), vec![Vec::new(); loads.len()]);
        let ranked = loads.iter().map(|_| Vec::with_capacity(burst.len())).collect();
        Round { number, schedule, loads, jobs, heavy, ranked, ranks, moves: 0 }
    }

    /// Notes the time of the steps that follow.
    #[inline]
    pub(super) fn pass_time(&mut self, now: Time) {
        self.ranks.pass_time(now);
    }

    #[inline]
    fn push(&mut self, worker: usize, key: &FlowKey, step: Step, payload: usize) {
        let job = &mut self.jobs[worker];
        self.ranked[worker].push(u64::from(self.ranks.next(key)) << 32 | job.steps.len() as u64);
        job.steps.push(step);
        job.weight += STEP_WEIGHT + payload;
    }

    /// Adds a packet of a flow. Without an `index` in the burst, it is a reassembled datagram.
    #[inline]
    pub(super) fn add_packet(
        &mut self,
        key: &FlowKey,
        seat: &mut Seat,
        sender: Side,
        packet: &Packet<'_>,
        index: Option<u32>,
    ) {
        let (job, flow) = (self.seat(key, seat), seat.index);
        let reassembled = index.is_none();
        let index = index.unwrap_or_else(|| {
            job.datagrams.push(packet);
            job.datagrams.len() as u32 - 1
        });
        let step = Step::Packet { flow, sender, index, reassembled, has_payload: packet.payload_len() > 0 };
        self.push(seat.worker.into(), key, step, packet.payload_len() as usize);
        seat.backlog = seat.backlog.saturating_add(1);
        if self.schedule.parallel == Parallel::Optimistic && seat.backlog > self.schedule.spread_after && !reassembled {
            self.heavy[usize::from(seat.worker)].push((flow, index));
        }
    }

    /// Adds a step about a whole flow, which `step` makes from the flow's index in the job.
    pub(super) fn add_step(&mut self, key: &FlowKey, seat: &mut Seat, step: impl FnOnce(u32) -> Step) {
        self.seat(key, seat);
        self.push(seat.worker.into(), key, step(seat.index), 0);
    }

    /// Adds a packet that has no flow.
    pub(super) fn add_loose(&mut self, key: &FlowKey, index: u32) {
        self.push(self.shortest(), key, Step::Loose { index }, 0);
    }

    /// The jobs that have anything in them.
    pub(super) fn into_jobs(mut self) -> Vec<Job> {
        for ((job, packets), mut ranked) in self.jobs.iter_mut().zip(self.heavy).zip(self.ranked) {
            ranked.sort_unstable();
            job.steps = ranked.into_iter().map(|ranked| job.steps[ranked as u32 as usize]).collect();
            if !packets.is_empty() && self.loads.len() > 1 {
                job.spread = Some(Arc::new(Spread::new(job, packets)));
            }
        }
        self.jobs.retain(|job| !job.steps.is_empty());
        self.jobs
    }

    /// The job of this round that has the flow.
    #[inline]
    fn seat(&mut self, key: &FlowKey, seat: &mut Seat) -> &mut Job {
        if seat.round != self.number {
            let done = self.loads[usize::from(seat.worker)].done;
            if seat.round <= done {
                let worker = self.choose(key, (seat.round != 0).then_some(seat.worker.into())) as u16;
                self.moves += u64::from(seat.round != 0 && worker != seat.worker);
                (seat.worker, seat.backlog) = (worker, 0);
            } else {
                // Its worker finishes a round about as often as one is made, so this share of the backlog has gone.
                seat.backlog -= seat.backlog / (self.number - done).min(u32::MAX.into()) as u32;
            }
            let flows = &mut self.jobs[usize::from(seat.worker)].flows;
            (seat.round, seat.index) = (self.number, flows.len() as u32);
            flows.push(seat.cell.clone());
        }
        &mut self.jobs[usize::from(seat.worker)]
    }

    /// The worker for a flow that has no packet in flight.
    #[inline]
    fn choose(&self, key: &FlowKey, current: Option<usize>) -> usize {
        if self.loads.len() == 1 {
            return 0;
        }
        if self.schedule.parallel == Parallel::Static {
            let hash = || BuildHasher::hash_one(&ahash::RandomState::with_seeds(5, 6, 7, 8), key) as usize;
            return current.unwrap_or_else(|| hash() % self.loads.len());
        }
        let shortest = self.shortest();
        current.filter(|&worker| self.queued(worker) <= self.queued(shortest) + WORTH_MOVING).unwrap_or(shortest)
    }

    fn queued(&self, worker: usize) -> usize {
        self.loads[worker].queued + self.jobs[worker].weight
    }

    fn shortest(&self) -> usize {
        (0..self.loads.len()).min_by_key(|&worker| self.queued(worker)).unwrap_or(0)
    }
}
