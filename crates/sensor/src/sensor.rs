//! A whole sensor on one thread.

use std::sync::Arc;

use weir_packet::{Burst, Time};
use weir_rules::RuleSet;

use crate::config::Config;
use crate::detector::{CompileError, Detector};
use crate::dispatch::{Job, Load, Schedule, Tracker};
use crate::events::Events;
use crate::observer::Observer;
use crate::shared::Shared;
use crate::stats::Stats;
use crate::worker::Worker;

/// A [`Tracker`] and one [`Worker`]. Its methods pass log text to `out`, or typed events to an [`Observer`].
pub struct Sensor {
    tracker: Tracker,
    worker: Worker,
    shared: Arc<Shared>,
}

/// Every job is run before the next is made.
const IDLE: &[Load] = &[Load { queued: 0, done: u64::MAX }];

impl Sensor {
    /// Compiles `rules`.
    pub fn new(rules: Arc<RuleSet>, config: Config) -> Result<Sensor, CompileError> {
        Ok(Sensor::with_detector(Arc::new(Detector::new(rules)?), Arc::new(config)))
    }

    /// Runs rules that are already compiled.
    pub fn with_detector(detector: Arc<Detector>, config: Arc<Config>) -> Sensor {
        let shared = Arc::new(Shared::for_config(&config));
        Sensor::sharing(detector, config, shared)
    }

    /// The same, counting thresholds and host bits together with the other sensors that have `shared`.
    pub fn sharing(detector: Arc<Detector>, config: Arc<Config>, shared: Arc<Shared>) -> Sensor {
        let tracker = Tracker::new(config.clone(), Schedule::default());
        Sensor { tracker, worker: Worker::new(detector, config, shared.clone()), shared }
    }

    /// Inspects packets.
    pub fn handle_burst(&mut self, burst: Burst, out: &mut dyn FnMut(&Events)) {
        self.handle_shared_burst(Arc::new(burst), out);
    }

    /// The same for packets that the caller goes on to use.
    pub fn handle_shared_burst(&mut self, burst: Arc<Burst>, out: &mut dyn FnMut(&Events)) {
        let jobs = self.deal(burst);
        self.run(jobs, out);
    }

    /// Lets time pass without packets.
    pub fn handle_timeout(&mut self, now: Time, out: &mut dyn FnMut(&Events)) {
        let jobs = self.tracker.handle_timeout(now, IDLE);
        self.run(jobs, out);
    }

    /// Ends every flow, inspecting what it still held.
    pub fn finish(&mut self, out: &mut dyn FnMut(&Events)) {
        while let Some(jobs) = self.tracker.finish(IDLE) {
            self.run(jobs, out);
        }
    }

    /// [`handle_burst`](Self::handle_burst), with typed events.
    pub fn handle_burst_with(&mut self, burst: Burst, observer: &mut dyn Observer) {
        let jobs = self.deal(Arc::new(burst));
        self.run_with(jobs, observer);
    }

    /// [`handle_timeout`](Self::handle_timeout), with typed events.
    pub fn handle_timeout_with(&mut self, now: Time, observer: &mut dyn Observer) {
        let jobs = self.tracker.handle_timeout(now, IDLE);
        self.run_with(jobs, observer);
    }

    /// [`finish`](Self::finish), with typed events.
    pub fn finish_with(&mut self, observer: &mut dyn Observer) {
        while let Some(jobs) = self.tracker.finish(IDLE) {
            self.run_with(jobs, observer);
        }
    }

    /// The sensor's tracker, to have checksums verified or to use the kernel's shunt.
    pub fn tracker(&mut self) -> &mut Tracker {
        &mut self.tracker
    }

    /// The sensor's worker, to reload or profile the rules.
    pub fn worker(&mut self) -> &mut Worker {
        &mut self.worker
    }

    /// The sensor's counters.
    pub fn stats(&self) -> Stats {
        let mut stats = self.tracker.stats();
        stats.merge(&self.worker.stats());
        stats.host_entries_evicted = self.shared.evicted();
        stats
    }

    fn deal(&mut self, burst: Arc<Burst>) -> Vec<Job> {
        self.tracker.follow(self.worker.detector());
        self.tracker.handle_shared_burst(burst, IDLE)
    }

    fn run(&mut self, jobs: Vec<Job>, out: &mut dyn FnMut(&Events)) {
        for job in jobs {
            self.worker.run(job, out);
        }
    }

    fn run_with(&mut self, jobs: Vec<Job>, observer: &mut dyn Observer) {
        for job in jobs {
            self.worker.run_with(job, observer);
        }
    }
}
