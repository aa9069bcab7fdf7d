//! A run, from opening its sources to its summary.

mod observe;
mod reload;
mod sensors;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_io::{EventLog, FileSource, Progress, Source};

pub use self::observe::Survey;
use crate::bundled::Bundled;
use crate::capture::{Captures, Command};
use crate::crew::Crew;
use crate::fleet::Fleet;
use crate::inline::Inline;
use crate::lane::LaneId;
use crate::slot::Slot;
use crate::{Alert, Config, Counts, Error, Fault, Result, Rules, Summary, TICK};

/// What a run does about a sink that fails, as on a full disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// It ends with the error.
    Job,
    /// It counts that sensor as down, goes on, and tries again. It also keeps the capture files of earlier runs.
    Service,
}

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
    config: Config,
    rules: Rules,
    mode: Mode,
    crew: Crew,
    captures: Captures,
    fleets: Vec<Fleet>,
    next_lane: LaneId,
    /// The counts of groups that a reload removed.
    departed: Counts,
    inline: Option<Inline>,
    shunt_log: Option<EventLog>,
    bundled: Option<Arc<Bundled>>,
    watch: crate::host::Watch,
    progress: Option<Progress>,
    alerts: VecDeque<Alert>,
    /// When it started, and how much CPU time the process had used by then.
    started: Option<(Instant, Duration)>,
    last_tick: Instant,
}

impl Engine {
    /// Opens every source and sink, and logs what looks wrong. It starts no thread, so that privileges can be dropped.
    pub fn open(config: Config, rules: Rules, mode: Mode) -> Result<Self> {
        let mut engine = Self {
            inline: config.inline.as_ref().map(Inline::join).transpose()?,
            config: config.clone(),
            rules: rules.clone(),
            mode,
            crew: Crew::default(),
            captures: Captures::default(),
            fleets: Vec::new(),
            next_lane: 0,
            departed: Counts::default(),
            shunt_log: None,
            bundled: None,
            watch: Default::default(),
            progress: None,
            alerts: VecDeque::new(),
            started: None,
            last_tick: Instant::now(),
        };
        // Before the sinks, so that a mistyped input does not cost the output of an earlier run.
        let cpus = config.capture.cpus.iter().copied().cycle().map(Some).chain(std::iter::repeat(None));
        let mut sources = engine.open_sources()?;
        if !config.groups.is_empty() {
            sources
                .drain(..)
                .zip(cpus)
                .for_each(|(source, cpu)| engine.captures.add(source, cpu, mode, &mut engine.crew));
        }
        engine.apply(config, rules)?;
        for (source, bundled) in sources.into_iter().zip(&engine.bundled) {
            engine.captures.add_sensor(source, bundled.clone(), &mut engine.crew);
        }
        Ok(engine)
    }

    fn open_sources(&mut self) -> Result<Vec<Box<dyn Source>>> {
        let (capture, stop) = (&self.config.capture, &self.crew.stop);
        let bpf = capture.bpf.as_deref();
        if self.config.is_live() {
            return Ok(weir_io::open_live(
                &capture.interfaces,
                &capture.live,
                bpf,
                capture.threads.unwrap_or(1),
                stop,
            )?);
        }
        let files = FileSource::open(&capture.files, bpf, stop)?;
        self.progress = Some(files.progress());
        Ok(vec![Box::new(files)])
    }

    /// The config in force.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Whether it is time to start. Files wait until every sensor can take them; a live link waits for nobody.
    pub fn is_ready(&self) -> bool {
        let has_sensors = |fleet: &Fleet| fleet.slots().next().is_some();
        let is_starting = |slot: &Slot| slot.faults.contains(&Fault::Process);
        self.config.is_live() || (self.fleets.iter().all(has_sensors) && !self.slots().any(is_starting))
    }

    /// Starts the threads. Each calls `wake` as it ends.
    pub fn start(&mut self, wake: impl Fn() + Send + Sync + 'static) {
        self.started = Some((Instant::now(), weir_io::process::cpu_time()));
        self.crew.start(Arc::new(wake));
        if self.config.is_live() {
            tracing::info!("capturing from {}", self.config.capture.interfaces.join(", "));
        }
    }

    /// Judges health and load, retires drained sensors, mirrors link state, and closes the sinks after the sources.
    pub fn tick(&mut self) {
        // A thread that fails asks only the sources to stop.
        if self.crew.stop.is_requested() {
            self.stop();
        }
        if self.captures.are_done() {
            self.slots_mut().for_each(Slot::close);
            return;
        }
        let now = Instant::now();
        // Shedding is tuned to one report of pressure per tick.
        if now - self.last_tick < TICK / 2 {
            return;
        }
        self.last_tick = now;
        self.inline.iter_mut().for_each(|inline| inline.tick(now));
        if let Some(bundled) = self.bundled.clone() {
            let _over = bundled.budget.as_ref().map(|budget| budget.charge());
            self.report_alerts(bundled.take_latest_alerts());
            // A log that has failed fails again when it is finished.
            let _failed = bundled.flush_logs(false, || self.summary());
        }
        let reports = self.captures.reports();
        for fleet in &mut self.fleets {
            fleet.tick(observe::lane_counters(&reports, fleet.id), &self.captures, now);
        }
        for gone in self.fleets.extract_if(.., |fleet| !fleet.listed && fleet.slots().next().is_none()) {
            self.departed.add(&gone.summary(&gone.delivered(), &observe::lane_counters(&reports, gone.id)).0.counts);
            self.captures.send(&Command::Remove(gone.id));
        }
    }

    /// Ends the input. Everything that has been read is still delivered, unless a sensor takes nothing at all.
    pub fn stop(&self) {
        self.crew.stop.request();
        self.slots().for_each(|slot| slot.outlet.give_up());
    }

    /// Whether every thread has ended.
    pub fn is_finished(&self) -> bool {
        self.captures.are_done() && self.slots().all(Slot::is_done)
    }

    /// Removes the links that it made, and says how the run went.
    pub fn finish(self) -> Outcome {
        let logged = self.shunt_log.as_ref().and_then(|log| log.finish().err());
        let alerted =
            self.bundled.as_ref().and_then(|it| it.flush_logs(true, || self.summary()).and(it.finish()).err());
        Outcome { summary: self.summary(), error: self.crew.take_error().or(logged.map(Error::from)).or(alerted) }
    }

    /// Runs on the calling thread's time until the input ends, or `enough`, asked each tick, says so.
    pub fn run_until(mut self, mut enough: impl FnMut(&mut Self) -> bool) -> Result<Summary> {
        let caller = std::thread::current();
        if self.slots().any(|slot| slot.member.process.is_some())
            || self.config.groups.iter().any(|g| g.discover.is_some())
        {
            return Err(Error::Refused("supervised and discovered sensors need `weir run` or `weir split`".into()));
        }
        self.start(move || caller.unpark());
        while !self.is_finished() {
            std::thread::park_timeout(TICK);
            if enough(&mut self) {
                self.stop();
            }
            self.tick();
        }
        let Outcome { summary, error } = self.finish();
        error.map_or(Ok(summary), Err)
    }

    fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.fleets.iter().flat_map(Fleet::slots)
    }

    fn slots_mut(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.fleets.iter_mut().flat_map(Fleet::slots_mut)
    }
}

impl Drop for Engine {
    /// An engine that is dropped early leaves no thread running for long.
    fn drop(&mut self) {
        self.stop();
    }
}
