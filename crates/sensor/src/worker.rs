//! Running jobs.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use weir_packet::Time;

use crate::dispatch::Step;
use crate::inspect::{Arrival, Inspector, Tools};
use crate::profile::Profile;
use crate::{Config, Detector, Events, Job, RuleCost, Shared, Spread, Stats};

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
        let lock = |cell| std::sync::Mutex::lock(cell).unwrap_or_else(PoisonError::into_inner);
        let mut flows: Vec<_> = job.flows.iter().map(|cell| lock(&cell.flow)).collect();
        let (detector, config, shared) = (&*self.detector, &*self.config, &*self.shared);
        let mut inspector = Inspector { detector, config, shared, tools: &mut self.tools, out, now: Time::ZERO };
        for step in &job.steps {
            match *step {
                Step::Packet { flow, sender, index, reassembled } => {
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
        let growth = job.flows.iter().zip(&flows).map(|(cell, flow)| {
            let is_scanned = flow.content.as_ref().is_none_or(|content| !inspector.is_opaque(content));
            cell.publish(flow.memory(), is_scanned.then_some(flow.facts.client))
        });
        job.ledger.add(growth.sum());
    }

    /// Matches `spread`'s packets ahead of the worker that owns their flow, unless it is too late.
    pub fn help(&mut self, spread: &Spread) {
        self.tools.stats.spreads += spread.match_ahead(&self.detector, &self.config, &mut self.tools.searcher);
    }
}
