//! Running jobs.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use weir_matcher::prefetch;
use weir_packet::Time;

use crate::dispatch::Step;
use crate::flow::{Content, Stage};
use crate::inspect::{Arrival, Inspector, Tools};
use crate::profile::Profile;
use crate::{Config, Detector, Events, Job, RuleCost, Shared, Spread, Stats};

/// The steps between two stages of fetching a flow into the cache. Nearly every packet is of a flow that is not there.
const AHEAD: usize = 3;
/// How much of a frame is fetched. The processor follows a longer read by itself.
const FRAME_START: usize = 320;
/// The same for a job that is spread. Its frames are mostly in another core's cache, and come too slowly to be followed.
const WHOLE_FRAME: usize = 1536;

/// What one thread needs to inspect flows. It holds no flow between jobs.
pub struct Worker {
    detector: Arc<Detector>,
    config: Arc<Config>,
    shared: Arc<Shared>,
    tools: Tools,
}

impl Worker {
    /// A worker that runs `detector`'s rules. All that are given one `shared` count thresholds and host bits together.
    pub fn new(detector: Arc<Detector>, config: Arc<Config>, shared: Arc<Shared>) -> Worker {
        let mut tools = Tools::new(&config);
        tools.adopt(&detector);
        Worker { detector, config, shared, tools }
    }

    /// The rules that it runs.
    pub fn detector(&self) -> &Arc<Detector> {
        &self.detector
    }

    /// Runs other rules from now on. Flows keep their streams, transactions and flowbits.
    pub fn set_detector(&mut self, detector: Arc<Detector>) {
        self.tools.adopt(&detector);
        self.detector = detector;
    }

    /// Starts measuring what each rule costs, by `clock`, until the rules change.
    pub fn start_profile(&mut self, clock: impl Fn() -> Duration + Send + 'static) {
        self.tools.profile = Some(Profile::new(&self.detector, Box::new(clock)));
    }

    /// What has been measured since [`start_profile`](Self::start_profile).
    pub fn profile(&self) -> &[RuleCost] {
        self.tools.profile.as_ref().map_or(&[], |profile| &profile.costs)
    }

    /// Its counters.
    pub fn stats(&self) -> Stats {
        Stats {
            step_limit_reached: self.tools.searcher.step_limit_reached,
            pcre_limit_reached: self.tools.searcher.pcre_limit_reached,
            protocols: self.tools.parsers.stats().clone(),
            ..self.tools.stats.clone()
        }
    }

    /// Runs `job`, and passes what it logs to `out`. A worker must run its jobs in the order that they were made.
    pub fn run(&mut self, job: Job, out: &mut dyn FnMut(&Events)) {
        let hints = job.spread.as_ref().and_then(|spread| spread.close(&self.detector, &mut self.tools.stats));
        // No other worker has a job with any of these flows, so the locks are never waited for.
        let mut flows = Vec::with_capacity(job.flows.len());
        for (index, cell) in job.flows.iter().enumerate() {
            job.flows.get(index + 4 * AHEAD).into_iter().for_each(|cell| cell.prefetch_head());
            flows.push(cell.flow.lock().unwrap_or_else(PoisonError::into_inner));
        }
        let (detector, config, shared) = (&*self.detector, &*self.config, &*self.shared);
        let mut inspector = Inspector { detector, config, shared, tools: &mut self.tools, out, now: Time::ZERO };
        let fetched = if job.spread.is_some() { WHOLE_FRAME } else { FRAME_START };
        for (at, step) in job.steps.iter().enumerate() {
            // Each stage follows pointers that the one before it has fetched.
            let ahead = |stage: usize| job.steps.get(at + stage * AHEAD);
            let cold = |stage: usize| ahead(stage).filter(|step| !step.continues(&job.steps[at + stage * AHEAD - 1]));
            let content = |stage| flows[cold(stage)?.flow_with_content()? as usize].content.as_deref();
            cold(3).and_then(Step::flow).into_iter().for_each(|flow| prefetch(&*flows[flow as usize]));
            ahead(2).and_then(Step::packet).into_iter().for_each(|index| job.burst.prefetch_headers(index));
            content(2).into_iter().for_each(prefetch);
            ahead(1).and_then(Step::packet).into_iter().for_each(|index| job.burst.prefetch_frame(index, fetched));
            content(1).into_iter().for_each(Content::prefetch_buffers);
            match *step {
                Step::Packet { flow, sender, index, reassembled, .. } => {
                    let packet = if reassembled { &job.datagrams } else { &job.burst }.get(index as usize);
                    let hint = hints.as_ref().filter(|_| !reassembled).and_then(|hints| hints.get(index));
                    let arrival =
                        Arrival { packet: &packet, reassembled, verify_checksums: job.verify_checksums, hint };
                    inspector.handle_packet(&mut flows[flow as usize], sender, &arrival);
                }
                Step::Loose { index } => inspector.handle_loose(&job.burst.get(index as usize)),
                Step::Settle { flow } => inspector.settle(&mut flows[flow as usize]),
                Step::Finish { flow, reason } => inspector.finish(&mut flows[flow as usize], reason.name()),
            }
        }
        inspector.pass_on_events(1);
        let growth = job.flows.iter().zip(&flows).enumerate().map(|(index, (cell, flow))| {
            job.flows.get(index + 2 * AHEAD).into_iter().for_each(|cell| prefetch(&**cell));
            cell.publish(flow.memory(), (flow.facts.stage != Stage::Opaque).then_some(flow.facts.client))
        });
        job.ledger.add(growth.sum());
    }

    /// Matches `spread`'s packets ahead of the worker that owns their flow, unless it is too late.
    pub fn help(&mut self, spread: &Spread) {
        self.tools.stats.spreads += spread.match_ahead(&self.detector, &self.config, &mut self.tools.searcher);
    }
}
