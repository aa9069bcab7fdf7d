//! The task that owns the engine, from its first packet to its summary.

use std::time::{Duration, Instant};

use anyhow::bail;
use tokio::sync::mpsc;
use tokio::time::sleep;
use weir_engine::{Engine, Fault, Outcome, Summary, TICK};

use super::checks::HealthChecks;
use super::event::{Answer, Event, EventSender, Loaded};
use super::notify::Notifier;
use super::polling::Activity;
use super::reload::{Loader, Reloader};
use super::sensor_tasks::SensorTasks;
use super::signals::{Signalled, Signals};
use super::state_file::{Resources, StateFile};
use crate::status::{Notes, RunSummary, Status};
use crate::{coverage, log, stderr};

/// The time between health checks. They read every counter, which is too much work for each tick.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The most memory for flows that live triage takes at its start: that of some 50,000.
const MAX_STOCK: u64 = 128 << 20;

/// How a run ended.
pub(super) struct Ending {
    pub(super) summary: RunSummary,
    pub(super) error: Option<weir_engine::Error>,
    /// Whether a thread may still be loading rules.
    pub(super) is_loading: bool,
}

impl Ending {
    pub(super) fn before_start() -> Self {
        let warnings = vec!["a signal stopped weir while it was starting, so no packet was read".to_owned()];
        let summary = RunSummary { summary: Summary::default(), notes: Notes { warnings, ..Notes::default() } };
        Self { summary, error: None, is_loading: true }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Capture files are not read until every sensor is up. A live run skips this phase.
    Waiting,
    Running,
    /// Every packet has been delivered, and the sensor processes are ending.
    Closing,
}

pub(super) struct Controller<'a> {
    engine: Engine,
    events: EventSender,
    tasks: SensorTasks,
    checks: HealthChecks,
    last_check: Instant,
    activity: Activity,
    reloader: Reloader,
    notifier: Notifier,
    state_file: Option<&'a mut StateFile>,
    phase: Phase,
    is_stopping: bool,
    has_stocked_heap: bool,
}

impl<'a> Controller<'a> {
    pub(super) fn new(
        engine: Engine,
        events: EventSender,
        loader: Loader,
        notifier: Notifier,
        state_file: Option<&'a mut StateFile>,
    ) -> Self {
        let activity = Activity::new(Instant::now());
        Self {
            tasks: SensorTasks::new(events.clone(), activity.polling()),
            activity,
            checks: HealthChecks::default(),
            last_check: Instant::now(),
            reloader: Reloader::new(loader, events.clone()),
            engine,
            events,
            notifier,
            state_file,
            phase: Phase::Waiting,
            is_stopping: false,
            has_stocked_heap: false,
        }
    }

    pub(super) async fn run(
        mut self,
        mut inbox: mpsc::Receiver<Event>,
        signals: &mut Signals,
    ) -> anyhow::Result<Ending> {
        let mut timer = std::pin::pin!(sleep(TICK));
        self.tick();
        self.reconcile();
        while !(self.phase == Phase::Closing && self.tasks.has_stopped()) {
            tokio::select! {
                () = &mut timer => {
                    self.handle_timer();
                    timer.set(sleep(self.time_to_next_tick()));
                }
                Some(event) = inbox.recv() => self.handle(event),
                signalled = signals.next() => match signalled {
                    Signalled::Reload => self.request_reload(None, false),
                    Signalled::Stop => {
                        self.stop();
                        timer.set(sleep(TICK));
                    }
                    Signalled::Abort => {
                        log::hide_progress();
                        bail!("stopped by a second signal, before everything was flushed");
                    }
                },
            }
        }
        log::hide_progress();
        Ok(self.finish())
    }

    fn finish(self) -> Ending {
        self.tasks.read_last_alerts();
        let mut notes = self.notes();
        let logs = self.engine.logs();
        // The process is about to end, which frees the rules far sooner than dropping them one by one does.
        std::mem::forget(self.engine.plan().rules().clone());
        let Outcome { summary, error } = self.engine.finish();
        notes.logs = logs.iter().map(Into::into).collect();
        if let Some(state_file) = self.state_file {
            state_file.record(Resources::default());
        }
        Ending { summary: annotate(summary, notes), error, is_loading: !self.reloader.is_idle() }
    }

    fn time_to_next_tick(&self) -> Duration {
        let may_rest = self.phase == Phase::Running && !self.is_stopping;
        if may_rest { self.activity.tick().min(self.notifier.feeding_interval()).max(TICK) } else { TICK }
    }

    fn handle_timer(&mut self) {
        self.tick();
        let is_check_due = self.last_check.elapsed() >= CHECK_INTERVAL;
        if is_check_due || self.activity.is_idle() {
            let summary = self.engine.summary();
            self.activity.update(summary.capture.packets, Instant::now());
            if is_check_due {
                self.last_check = Instant::now();
                self.check_health(&summary);
                crate::heap::trim();
                self.stock_heap();
                self.reconcile();
            }
        }
        if let Some((done, total)) = self.engine.progress() {
            log::show_progress(done, total);
        }
        stderr::write_backlog();
    }

    /// Live triage inspects packets in the capture threads, where the kernel's first touch of a page costs more than the
    /// flows that fit in it. So their first memory is taken beforehand, once the histories have their own.
    fn stock_heap(&mut self) {
        let config = self.engine.config();
        if config.is_live() && config.has_triage() && !std::mem::replace(&mut self.has_stocked_heap, true) {
            let bytes = MAX_STOCK.min(config.flow.memory.0 / 4).min(config.history.memory.0 / 8);
            let _left_to_the_capture_threads = std::thread::Builder::new()
                .name("weir-reserve".into())
                .spawn(move || crate::heap::stock(bytes as usize));
        }
    }

    fn tick(&mut self) {
        if self.phase == Phase::Waiting && (self.engine.is_ready() || self.is_stopping) {
            let events = self.events.clone();
            self.engine.start(move || drop(events.0.try_send(Event::Wake)));
            self.notifier.ready();
            self.phase = Phase::Running;
        }
        self.engine.tick();
        if self.engine.is_finished() {
            self.tasks.stop();
            self.phase = Phase::Closing;
        } else if self.reloader.is_idle() && !self.is_stopping && self.engine.has_host_changed() {
            self.reloader.refresh(&self.engine);
        }
        if !self.engine.is_stuck() {
            self.notifier.feed_watchdog();
        }
    }

    /// Starts and ends tasks and processes to match the engine's sensors. Call it when those may have changed.
    fn reconcile(&mut self) {
        if self.phase != Phase::Closing {
            self.tasks.reconcile(&mut self.engine);
        }
        if let Some(state_file) = &mut self.state_file {
            state_file.record(self.tasks.resources());
        }
    }

    fn check_health(&mut self, summary: &Summary) {
        // Sensors and links go away on purpose as a run ends.
        if !self.is_stopping && self.phase != Phase::Closing {
            self.checks.run(&self.engine, summary);
        }
    }

    fn stop(&mut self) {
        tracing::debug!("stopping: flushing every buffer");
        self.is_stopping = true;
        self.notifier.stopping();
        self.engine.stop();
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Wake => {
                self.tick();
                self.reconcile();
            }
            Event::Status(reply) => drop(reply.send(self.status())),
            Event::Survey(reply) => drop(reply.send(self.engine.survey())),
            Event::Recorder(reply) => drop(reply.send(self.engine.recorder())),
            Event::Reload { force, answer } => self.request_reload(Some(answer), force),
            Event::Loaded(loaded) => self.apply(*loaded),
            Event::Drain(sensor, drain, answer) => {
                drop(answer.send(self.engine.drain(&sensor, drain).map_err(|error| error.to_string())));
            }
            Event::Fault(id, fault, present) => self.engine.set_fault(&id, fault, present),
            Event::Stall(id, cause, present) => self.tasks.set_stall(&mut self.engine, id, cause, present),
            Event::Started(id, pid) => {
                self.engine.set_process(&id, Some(pid));
                self.tasks.set_pid(id, Some(pid));
                self.reconcile();
            }
            Event::Exited(id) => {
                self.engine.set_process(&id, None);
                self.engine.set_fault(&id, Fault::Process, true);
                self.tasks.set_pid(id, None);
                self.reconcile();
            }
            Event::Received(id, total) => self.engine.report_received(&id, total),
            Event::Drops(id, total) => self.engine.report_drops(&id, total),
            Event::Alerts(alerts) => self.engine.report_alerts(alerts),
            Event::Discovered(group, addresses) => {
                self.engine.set_discovered(&group, addresses);
                self.reconcile();
            }
        }
    }

    fn request_reload(&mut self, answer: Option<Answer>, force: bool) {
        // Logs are reopened whatever comes of the reload, so that a typo in the config does not break log rotation.
        self.engine.reopen_logs();
        self.notifier.reloading();
        self.reloader.request(answer, force, &self.engine);
    }

    fn apply(&mut self, loaded: anyhow::Result<Loaded>) {
        let result = loaded.and_then(|Loaded { plan, force }| Ok(self.engine.reload_plan(plan, force)?));
        if result.is_ok() {
            self.tick();
            self.reconcile();
            self.tasks.signal_reload(&self.engine);
        }
        self.check_health(&self.engine.summary());
        self.reloader.conclude(result, &self.engine);
        if self.reloader.is_idle() && !self.is_stopping {
            self.notifier.ready();
        }
    }

    fn status(&mut self) -> Status {
        let summary = self.engine.summary();
        self.check_health(&summary);
        Status::new(annotate(summary, self.notes()), self.reloader.counts.clone(), self.engine.latest_alerts())
    }

    fn notes(&self) -> Notes {
        Notes {
            stages_off: self.engine.plan().stages_off().to_vec(),
            external_alerts: self.tasks.alerts(),
            triage: self.engine.triage(),
            logs: self.engine.logs().iter().map(Into::into).collect(),
            ..Notes::default()
        }
    }
}

/// Adds the alerts of external sensors to the total, and the warnings that the counters call for.
fn annotate(mut summary: Summary, mut notes: Notes) -> RunSummary {
    summary.alerts += notes.external_alerts.values().sum::<u64>();
    notes.warnings = coverage::warnings(&summary, &notes.logs);
    notes.warnings.extend(notes.triage.iter().flat_map(coverage::triage_warnings));
    RunSummary { summary, notes }
}
