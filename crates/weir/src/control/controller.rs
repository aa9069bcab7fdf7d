//! The task that owns the engine, from its first packet to its summary.

use std::time::Duration;

use anyhow::bail;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};
use weir_engine::{Config, Engine, Fault, Outcome, Rules, TICK};

use super::event::{Answer, Event, EventSender};
use super::notify::Notifier;
use super::reload::{Loader, Reloader};
use super::sensor_tasks::SensorTasks;
use super::state_file::{Resources, StateFile};
use crate::log;
use crate::status::{self, Status};

/// Some supervisors signal both a process and its group, which is one request and not two.
const SIGNAL_ECHO: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Files wait for their sensors. A live link waits for nobody.
    Waiting,
    Running,
    /// Every packet has been delivered, and the sensor processes are ending.
    Closing,
}

pub(super) struct Controller<'a> {
    engine: Engine,
    events: EventSender,
    tasks: SensorTasks,
    reloader: Reloader,
    notifier: Notifier,
    state_file: Option<&'a mut StateFile>,
    phase: Phase,
    stop_asked: Option<std::time::Instant>,
}

impl<'a> Controller<'a> {
    pub(super) fn new(
        engine: Engine,
        events: EventSender,
        loader: Loader,
        notifier: Notifier,
        state_file: Option<&'a mut StateFile>,
    ) -> Self {
        let (tasks, reloader) = (SensorTasks::new(events.clone()), Reloader::new(loader, events.clone()));
        Self { engine, events, tasks, reloader, notifier, state_file, phase: Phase::Waiting, stop_asked: None }
    }

    pub(super) async fn run(
        mut self,
        mut inbox: mpsc::Receiver<Event>,
        mut hangups: Signal,
    ) -> anyhow::Result<Outcome> {
        let (mut interrupts, mut terminations) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        self.tick();
        while !(self.phase == Phase::Closing && self.tasks.has_stopped()) {
            tokio::select! {
                _ = ticks.tick() => {
                    self.tick();
                    if let Some((done, total)) = self.engine.progress() {
                        log::show_progress(done, total);
                    }
                }
                Some(event) = inbox.recv() => self.handle(event),
                _ = hangups.recv() => self.handle_reload(None),
                _ = interrupts.recv() => self.stop()?,
                _ = terminations.recv() => self.stop()?,
            }
        }
        log::hide_progress();
        let outcome = self.engine.finish();
        if let Some(state_file) = self.state_file {
            state_file.record(Resources::default());
        }
        Ok(outcome)
    }

    fn tick(&mut self) {
        if self.phase == Phase::Waiting && (self.engine.is_ready() || self.stop_asked.is_some()) {
            let events = self.events.clone();
            self.engine.start(move || drop(events.0.try_send(Event::Wake)));
            self.notifier.ready();
            self.phase = Phase::Running;
        }
        self.engine.tick();
        if self.engine.is_finished() {
            self.tasks.stop();
            self.phase = Phase::Closing;
        } else {
            self.tasks.reconcile(&mut self.engine);
            if self.reloader.is_idle() && self.stop_asked.is_none() && self.engine.has_host_changed() {
                self.reloader.refresh(self.engine.config().clone());
            }
        }
        if let Some(state_file) = &mut self.state_file {
            state_file.record(self.tasks.resources());
        }
        if !self.engine.is_stuck() {
            self.notifier.feed_watchdog();
        }
    }

    fn stop(&mut self) -> anyhow::Result<()> {
        if self.stop_asked.get_or_insert_with(std::time::Instant::now).elapsed() > SIGNAL_ECHO {
            log::hide_progress();
            bail!("stopped by a second signal, before everything was flushed");
        }
        tracing::debug!("stopping: flushing every buffer");
        self.notifier.stopping();
        self.engine.stop();
        Ok(())
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Wake => self.tick(),
            Event::Status(reply) => drop(reply.send(self.status())),
            Event::Survey(reply) => drop(reply.send(self.engine.survey())),
            Event::Reload(answer) => self.handle_reload(Some(answer)),
            Event::Loaded(loaded) => self.apply(*loaded),
            Event::Drain(sensor, drain, answer) => {
                drop(answer.send(self.engine.drain(&sensor, drain).map_err(|error| error.to_string())));
            }
            Event::Fault(id, fault, present) => self.engine.set_fault(&id, fault, present),
            Event::Started(id, pid) => {
                self.engine.set_process(&id, Some(pid));
                self.tasks.set_pid(id, Some(pid));
            }
            Event::Exited(id) => {
                self.engine.set_process(&id, None);
                self.engine.set_fault(&id, Fault::Process, true);
                self.tasks.set_pid(id, None);
            }
            Event::Received(id, total) => self.engine.report_received(&id, total),
            Event::Drops(id, total) => self.engine.report_drops(&id, total),
            Event::Alerts(alerts) => self.engine.report_alerts(alerts),
            Event::Discovered(group, addresses) => self.engine.set_discovered(&group, addresses),
        }
    }

    fn handle_reload(&mut self, answer: Option<Answer>) {
        // Logs are reopened whatever comes of the reload: logrotate does not care about a typo in the config.
        self.engine.reopen_logs();
        self.notifier.reloading();
        self.reloader.request(answer);
    }

    fn apply(&mut self, loaded: anyhow::Result<(Config, Rules)>) {
        let result = loaded.and_then(|(config, rules)| Ok(self.engine.reload(config, rules)?));
        if result.is_ok() {
            self.tick();
            self.tasks.signal_reload(&self.engine);
        }
        self.reloader.conclude(result);
        if self.reloader.is_idle() && self.stop_asked.is_none() {
            self.notifier.ready();
        }
    }

    fn status(&self) -> Status {
        Status {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            resident_bytes: status::resident_bytes(),
            problems: self.engine.problems(),
            reloads: self.reloader.counts.clone(),
            summary: self.engine.summary(),
            largest_flows: Vec::new(),
            latest_alerts: self.engine.latest_alerts(),
        }
    }
}
