//! A run, from opening its sources to its summary.

mod logs;
mod observe;
mod reload;
mod sensors;
mod sources;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_io::{Progress, Stop};

use self::sources::{Sources, open_sources};
use crate::bundled::Bundled;
use crate::capture::{Backlog, Captures, Command, GroupId, Input, Reports};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::group::{RunningGroup, RunningSensor};
use crate::host::HostWatch;
use crate::inline::Inline;
use crate::mode::Mode;
use crate::plan::{Addresses, Plan};
use crate::rules::Rules;
use crate::shunt_log::ShuntLog;
use crate::summary::{Alert, Counts, Fault, Summary};
use crate::threads::{TICK, ThreadHandle, Threads};

/// How a run ended. Even one that failed has counted what it did.
#[derive(Debug)]
pub struct Outcome {
    /// The final counters.
    pub summary: Summary,
    /// What ended it early, if anything did.
    pub error: Option<Error>,
}

/// A running pipeline.
///
/// [`open`](Self::open) it, [`start`](Self::start) it, call [`tick`](Self::tick) every [`TICK`] and whenever it wakes
/// you until it [`is_finished`](Self::is_finished), and then [`finish`](Self::finish) it.
/// [`run_until`](Self::run_until) does all but the first.
pub struct Engine {
    plan: Plan,
    mode: Mode,
    threads: Threads,
    captures: Captures,
    has_kernel_shunt: bool,
    groups: Vec<RunningGroup>,
    next_group_id: GroupId,
    /// The counts of groups that a reload removed.
    removed: Counts,
    inline: Option<Inline>,
    shunt_log: Option<ShuntLog>,
    bundled: Option<Arc<Bundled>>,
    /// Once every packet has been delivered, the thread that waits for the logs.
    log_closer: Option<ThreadHandle>,
    host_watch: HostWatch,
    progress: Option<Progress>,
    alerts: VecDeque<Alert>,
    /// When it started, and how much CPU time the process had used by then.
    started: Option<(Instant, Duration)>,
    last_tick: Instant,
}

impl Engine {
    /// Makes a [`Plan`] and [opens](Self::open_plan) it.
    pub fn open(config: Config, rules: Rules, mode: Mode) -> Result<Self> {
        Self::open_plan(Plan::new(config, rules)?, mode)
    }

    /// Opens every source and sink, and logs what looks wrong. It starts no thread, so that privileges can be dropped.
    pub fn open_plan(mut plan: Plan, mode: Mode) -> Result<Self> {
        plan.look_up_hosts(&Addresses::default())?;
        let config = plan.config();
        let mut engine = Self {
            inline: config.inline.as_ref().map(Inline::join).transpose()?,
            plan: plan.clone(),
            mode,
            threads: Threads::default(),
            captures: Captures::default(),
            has_kernel_shunt: false,
            groups: Vec::new(),
            next_group_id: 0,
            removed: Counts::default(),
            shunt_log: None,
            bundled: None,
            log_closer: None,
            host_watch: HostWatch::default(),
            progress: None,
            alerts: VecDeque::new(),
            started: None,
            last_tick: Instant::now(),
        };
        // Sources come first, so that a mistyped input makes no log or link.
        let Sources { mut sources, kernel_shunts, progress } = open_sources(config, &engine.threads.stop)?;
        engine.progress = progress;
        engine.has_kernel_shunt = !kernel_shunts.is_empty();
        if !config.groups.is_empty() {
            let mut cpus = config.capture.cpus.iter().copied().cycle();
            let mut kernel_shunts = kernel_shunts.into_iter();
            for source in sources.drain(..) {
                let batch_timeout = config.capture.live.batch_timeout;
                let input = Input {
                    source,
                    kernel_shunt: kernel_shunts.next(),
                    batch_timeout,
                    backlog: Backlog::new(&config.capture.live),
                };
                engine.captures.add(input, cpus.next(), mode, &mut engine.threads);
            }
        }
        engine.apply(plan)?;
        for (source, bundled) in sources.into_iter().zip(&engine.bundled) {
            engine.captures.add_sensor(source, bundled.clone(), &mut engine.threads);
        }
        engine.plan.retire_stale_files();
        Ok(engine)
    }

    /// The plan in force.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The config in force.
    pub fn config(&self) -> &Config {
        self.plan.config()
    }

    /// Whether it is time to start. Files wait until every sensor can take them; a live link waits for nobody.
    pub fn is_ready(&self) -> bool {
        let has_sensors = |group: &RunningGroup| group.sensors().next().is_some();
        let is_starting = |sensor: &RunningSensor| sensor.faults.contains(&Fault::Process);
        self.config().is_live() || (self.groups.iter().all(has_sensors) && !self.sensors().any(is_starting))
    }

    /// Starts the threads. Each calls `wake` as it ends.
    pub fn start(&mut self, wake: impl Fn() + Send + Sync + 'static) {
        self.started = Some((Instant::now(), weir_io::process::cpu_time()));
        self.threads.start(Arc::new(wake));
        if self.config().is_live() {
            tracing::info!("capturing from {}", self.config().capture.interfaces.join(", "));
        }
    }

    /// Judges health and load, retires drained sensors, mirrors link state, and closes the sinks after the sources.
    pub fn tick(&mut self) {
        // A thread that fails asks only the sources to stop.
        if self.threads.stop.is_requested() {
            self.stop();
        }
        if self.captures.are_done() {
            for sensor in self.sensors_mut() {
                sensor.close();
            }
            if self.log_closer.is_none() && self.sensors().all(RunningSensor::is_done) {
                let close = self.close_logs();
                self.log_closer = Some(self.threads.spawn("weir-log-close", close));
            }
            return;
        }
        let now = Instant::now();
        // Shedding is tuned to one report of pressure per tick.
        if now - self.last_tick < TICK / 2 {
            return;
        }
        self.last_tick = now;
        if let Some(inline) = &mut self.inline {
            inline.tick(now);
        }
        if let Some(bundled) = self.bundled.clone() {
            if let Some(budget) = &bundled.budget {
                budget.charge();
            }
            self.report_alerts(bundled.logs.take_latest_alerts());
            bundled.flush_logs(false, || self.summary());
        }
        self.tick_groups(&self.captures.reports(), now);
    }

    fn tick_groups(&mut self, reports: &Reports, now: Instant) {
        for group in &mut self.groups {
            group.tick(reports.group(group.id), &self.captures, now);
        }
        for ended in self.groups.extract_if(.., |group| group.has_ended(reports)) {
            let (summary, _) = ended.summary(&ended.delivered(), &reports.group(ended.id));
            self.removed.add(&summary.counts);
            self.captures.send(&Command::Remove(ended.id));
        }
    }

    /// Ends the input. Everything that has been read is still delivered, unless a sensor takes nothing at all.
    pub fn stop(&self) {
        self.threads.stop.request();
        for sensor in self.sensors() {
            sensor.output.give_up();
        }
    }

    /// Lets another thread [`stop`](Self::stop) the run. Sources and logs notice at once, and sinks at the next tick.
    pub fn stop_handle(&self) -> Stop {
        self.threads.stop.clone()
    }

    /// Whether every thread has ended, and the logs are written.
    pub fn is_finished(&self) -> bool {
        self.log_closer.as_ref().is_some_and(ThreadHandle::is_done)
    }

    /// Removes the links that it made, and says how the run went.
    pub fn finish(self) -> Outcome {
        let logged = if self.log_closer.is_none() { self.close_logs()() } else { Ok(()) };
        let saved =
            if self.bundled.is_some() && self.started.is_some() { self.plan.rules().save_datasets() } else { Ok(()) };
        Outcome { summary: self.summary(), error: self.threads.take_error().or(logged.err()).or(saved.err()) }
    }

    /// Runs on the calling thread's time until the input ends, or `enough`, asked each tick, says so.
    pub fn run_until(mut self, enough: impl FnMut(&mut Self) -> bool) -> Result<Summary> {
        self.drive(enough)?;
        let Outcome { summary, error } = self.finish();
        error.map_or(Ok(summary), Err)
    }

    /// The same, but leaves it to the caller to [`finish`](Self::finish).
    pub fn drive(&mut self, mut enough: impl FnMut(&mut Self) -> bool) -> Result<()> {
        let caller = std::thread::current();
        if self.sensors().any(|sensor| sensor.member.process.is_some())
            || self.config().groups.iter().any(|g| g.discover.is_some())
        {
            return Err(Error::Refused("supervised and discovered sensors need `weir run` or `weir split`".into()));
        }
        self.start(move || caller.unpark());
        while !self.is_finished() {
            std::thread::park_timeout(TICK);
            if enough(self) {
                self.stop();
            }
            self.tick();
        }
        Ok(())
    }

    fn sensors(&self) -> impl Iterator<Item = &RunningSensor> {
        self.groups.iter().flat_map(RunningGroup::sensors)
    }

    fn sensors_mut(&mut self) -> impl Iterator<Item = &mut RunningSensor> {
        self.groups.iter_mut().flat_map(RunningGroup::sensors_mut)
    }
}

impl Drop for Engine {
    /// An engine that is dropped early leaves no thread running for long.
    fn drop(&mut self) {
        self.stop();
    }
}

#[cfg(test)]
mod tests;
