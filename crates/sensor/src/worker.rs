//! Running jobs.

use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use weir_eve::Layout;
use weir_packet::{Packet, Time};

use crate::config::Config;
use crate::detector::Detector;
use crate::dispatch::{Job, Spread, Step, StepKind, Visit, prefetch_flows, prefetch_packets};
use crate::events::{EventWriter, Events};
use crate::flow::Flow;
use crate::inspect::{Context, Hints, PacketInput, Pipeline};
use crate::meter::Meter;
use crate::needs::Needs;
use crate::observer::Observer;
use crate::profile::{Profile, RuleCost};
use crate::shared::{Shared, SharedAccess};
use crate::stats::Stats;

/// How far ahead in a job's list a flow's lock is fetched.
const AHEAD: usize = 12;

/// What one thread needs to inspect flows. It holds no flow between jobs.
pub struct Worker {
    detector: Arc<Detector>,
    config: Arc<Config>,
    shared: Arc<Shared>,
    pipeline: Pipeline,
    stats: Stats,
    /// The buffers that [`run`](Self::run) gathers log text in.
    batch: Events,
    needs: Needs,
    layouts: Arc<[Layout]>,
    /// The oddities of the packet in hand.
    events: Vec<&'static str>,
}

impl Worker {
    /// A worker that runs `detector`'s rules. All that are given one `shared` count thresholds and host bits together.
    pub fn new(detector: Arc<Detector>, config: Arc<Config>, shared: Arc<Shared>) -> Worker {
        let needs = Needs::new(&config, &detector);
        let pipeline = Pipeline::new(&config, &detector, &needs);
        let layouts = std::iter::once(config.records.layout()).chain(config.records.outputs.iter().cloned()).collect();
        Worker {
            detector,
            config,
            shared,
            pipeline,
            stats: Stats::default(),
            batch: Events::default(),
            needs,
            layouts,
            events: Vec::new(),
        }
    }

    /// The rules that it runs.
    pub fn detector(&self) -> &Arc<Detector> {
        &self.detector
    }

    /// Runs other rules from now on. Flows keep their streams, transactions and flowbits.
    pub fn set_detector(&mut self, detector: Arc<Detector>) {
        self.needs = Needs::new(&self.config, &detector);
        self.pipeline.set_detector(&detector, &self.needs);
        self.detector = detector;
    }

    /// Starts measuring what each rule costs, by `clock`, until the rules change.
    pub fn start_profile(&mut self, clock: impl Fn() -> Duration + Send + 'static) {
        self.pipeline.evaluator_mut().profile = Some(Profile::new(&self.detector, Box::new(clock)));
    }

    /// What has been measured since [`start_profile`](Self::start_profile).
    pub fn profile(&self) -> &[RuleCost] {
        self.pipeline.evaluator().profile.as_ref().map_or(&[], |profile| &profile.costs)
    }

    /// The worker's counters.
    pub fn stats(&self) -> Stats {
        Stats {
            step_limit_reached: self.pipeline.evaluator().searcher.step_limit_reached,
            pcre_limit_reached: self.pipeline.evaluator().searcher.pcre_limit_reached,
            protocols: self.pipeline.parser_stats().clone(),
            parsers: self.pipeline.parser_counters().clone(),
            ..self.stats.clone()
        }
    }

    /// Runs `job`, and passes what it logs to `out`. A worker must run its jobs in the order that they were made.
    pub fn run(&mut self, job: Job, out: &mut dyn FnMut(&Events)) {
        let mut batch = std::mem::take(&mut self.batch);
        let layouts = self.layouts.clone();
        let mut writer = EventWriter::new(&mut batch, &layouts, out);
        self.run_with(job, &mut writer);
        writer.flush();
        self.batch = batch;
    }

    /// Runs `job`, and gives its events and verdicts to `observer`.
    pub fn run_with(&mut self, job: Job, observer: &mut dyn Observer) {
        let Worker { detector, config, shared, pipeline, stats, needs, events, .. } = self;
        let hints = job.spread.as_ref().and_then(|spread| spread.close(detector, stats));
        let mut flows = lock_flows(&job);
        let shared = SharedAccess::new(shared, job.place.as_ref());
        let cx = &mut Context {
            detector,
            config,
            shared,
            stats,
            observer,
            now: Time::ZERO,
            needs,
            events,
            packet: None,
            number: None,
            direction: None,
            is_outside: false,
        };
        let mut meter = Meter::new(&job.memory, &job.steps);
        let visits = Visit::all_of(&job.steps);
        let mut start = 0;
        for (number, &Visit { end, flow, .. }) in visits.iter().enumerate() {
            prefetch_flows(&job, &visits[number..], &flows);
            for at in std::mem::replace(&mut start, end as usize)..end as usize {
                prefetch_packets(&job, at);
                run_step(pipeline, cx, &job, job.steps[at], &mut flows, hints.as_ref());
                if flows.get_mut(flow as usize).is_some_and(|state| meter.charge(flow, state)) {
                    while let Some(flow) = meter.next_to_trim(at, |flow| &flows[flow as usize]) {
                        cx.packet = None;
                        pipeline.trim(cx, &mut flows[flow as usize]);
                        meter.credit(&mut flows[flow as usize]);
                        job.flows[flow as usize].publish(&flows[flow as usize]);
                    }
                }
                if let Some(place) = &job.place {
                    place.advance(at + 1);
                }
            }
            if let Some(cell) = job.flows.get(flow as usize) {
                cell.publish(&flows[flow as usize]);
            }
        }
        job.memory.add_ending(-job.released);
    }

    /// Matches `spread`'s packets ahead of the worker that owns their flow, unless it is too late.
    pub fn help(&mut self, spread: &Spread) {
        let searcher = &mut self.pipeline.evaluator_mut().searcher;
        self.stats.spreads += spread.match_ahead(&self.detector, &self.config, searcher);
    }
}

#[inline(always)]
fn run_step<'a>(
    pipeline: &mut Pipeline,
    cx: &mut Context<'a>,
    job: &'a Job,
    Step { flow, index, kind, .. }: Step,
    flows: &mut [MutexGuard<'_, Flow>],
    hints: Option<&Hints>,
) {
    cx.packet = None;
    cx.is_outside = false;
    match kind {
        StepKind::Packet { sender, reassembled, is_outside } => {
            let mut packet = take_in_hand(cx, job, index, reassembled);
            if is_outside {
                packet = packet.at_depth(0);
            }
            cx.is_outside = is_outside;
            let hint = hints.filter(|_| !reassembled && !is_outside).and_then(|hints| hints.get(index));
            let (payload, verify_checksums) = (packet.payload(), job.verify_checksums);
            let input = PacketInput { packet: &packet, payload, reassembled, verify_checksums, hint };
            pipeline.handle_packet(cx, &mut flows[flow as usize], sender, &input);
        }
        StepKind::Flowless { reassembled } => {
            let packet = take_in_hand(cx, job, index, reassembled);
            let oddities = job.oddities.iter().filter(|oddity| oddity.0 == index && !reassembled);
            cx.events.extend(oddities.map(|oddity| oddity.1));
            pipeline.handle_flowless(cx, &packet);
        }
        StepKind::Unseen => flows[flow as usize].state.count_unseen(&job.unseen[index as usize]),
        StepKind::Pause => Pipeline::pause(cx, &mut flows[flow as usize]),
        StepKind::Settle => pipeline.settle(cx, &mut flows[flow as usize]),
        StepKind::Finish(reason) => pipeline.finish(cx, &mut flows[flow as usize], reason),
    }
}

/// Makes a packet of the job's burst, or one of its `reassembled` datagrams, the one that events are about.
#[inline(always)]
fn take_in_hand<'a>(cx: &mut Context<'a>, job: &'a Job, index: u32, reassembled: bool) -> Packet<'a> {
    let burst = if reassembled { &job.datagrams } else { &*job.burst };
    cx.packet = Some((burst, index));
    cx.number = (!reassembled).then(|| job.first_number + u64::from(index));
    burst.get(index as usize)
}

/// No other worker has a job with any of these flows, so the locks are never waited for.
fn lock_flows(job: &Job) -> Vec<MutexGuard<'_, Flow>> {
    let mut flows = Vec::with_capacity(job.flows.len());
    for (index, cell) in job.flows.iter().enumerate() {
        if let Some(later) = job.flows.get(index + AHEAD) {
            later.prefetch_head();
        }
        flows.push(cell.flow.lock().unwrap_or_else(PoisonError::into_inner));
    }
    flows
}
