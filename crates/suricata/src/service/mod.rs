//! A run: one thread owns the engine, and signals, commands and loaded rules come to it as events.

mod captures;
mod start;

use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use nix::sys::signal::Signal;
use weir_engine::{Engine, Mode, Outcome, Plan, Rules, TICK};
use weir_io::StopSignals;

pub(crate) use self::captures::Capture;
use self::captures::Captures;
pub(crate) use self::start::run;
use crate::args::Args;
use crate::console;
use crate::event::{Event, Reply};
use crate::hooks::Hooks;
use crate::translate::{Input, Setup};

/// How often a live run says that it has lost packets.
const LOSS_INTERVAL: Duration = Duration::from_secs(60);
const TRIM_INTERVAL: Duration = Duration::from_secs(1);
/// The main thread's usual stack, for the thread that compiles rules.
const STACK_BYTES: usize = 8 << 20;

pub(crate) struct Service {
    pub(crate) args: Args,
    pub(crate) setup: Setup,
    pub(crate) rules: Rules,
    pub(crate) engine: Option<Engine>,
    pub(crate) captures: Captures,
    pub(crate) started: Instant,
    pub(crate) loaded_at: weir_packet::Time,
    events: Sender<Event>,
    hooks: Hooks,
    /// Who waits for the reload that is under way, and who for one that has yet to begin.
    reloading: Option<Vec<Reply>>,
    next_reload: Option<Vec<Reply>>,
    is_stopping: bool,
    is_interrupted: bool,
    /// When losses were last looked at, and how many packets they came to.
    losses: (Instant, u64),
    /// When the heap was last trimmed.
    trimmed: Instant,
}

impl Service {
    fn serve(&mut self, inbox: &Receiver<Event>) -> Result<()> {
        let mut stop_signals = StopSignals::default();
        loop {
            if let Err(error) = self.advance() {
                self.captures.end(false);
                // One bad capture must not end a service that is sent many.
                if self.args.unix_socket.is_none() && !self.args.pcap_file_continuous {
                    return Err(error);
                }
                tracing::error!("{error:#}");
            }
            if self.engine.is_none()
                && (self.is_stopping || self.captures.is_empty() && self.args.unix_socket.is_none())
            {
                return Ok(());
            }
            match inbox.recv_timeout(TICK) {
                Ok(Event::Signal(Signal::SIGHUP)) => self.reopen_logs(),
                Ok(Event::Signal(Signal::SIGUSR2)) => self.reload(None),
                // systemd follows the `shutdown` command with SIGTERM at once, so only signals count.
                Ok(Event::Signal(_)) if stop_signals.add() => {
                    return Err(anyhow!("stopped by a second signal, before everything was flushed"));
                }
                Ok(Event::Signal(_)) => self.stop(),
                Ok(Event::Command(request, reply)) => self.handle_command(&request, reply),
                Ok(Event::Loaded(rules)) => self.switch_rules(*rules),
                Ok(Event::Wake) | Err(_) => {}
            }
        }
    }

    /// Ticks the engine, ends it when it is finished, and starts the next.
    fn advance(&mut self) -> Result<()> {
        if let Some(engine) = &mut self.engine {
            engine.tick();
        }
        self.report_losses();
        if self.trimmed.elapsed() >= TRIM_INTERVAL {
            self.trimmed = Instant::now();
            (self.hooks.trim_heap)();
        }
        if let Some(engine) = self.engine.take_if(|engine| engine.is_finished()) {
            let (logs, Outcome { summary, error }) = (engine.logs(), engine.finish());
            for warning in (self.hooks.warnings)(&summary, &logs) {
                tracing::warn!("{warning}");
            }
            console::notice(format_args!(
                "{} packets, {} bytes, {} alerts",
                summary.capture.packets, summary.capture.bytes, summary.alerts
            ));
            // Suricata reads a damaged capture as far as it can, says so, and succeeds.
            let is_damaged = matches!(error, Some(weir_engine::Error::Io(weir_io::Error::Damaged { .. })));
            match error {
                Some(error) if is_damaged => tracing::error!("{error}"),
                other => other.map_or(Ok(()), Err)?,
            }
            self.captures.end(!is_damaged && !self.is_stopping && !std::mem::take(&mut self.is_interrupted));
        }
        if self.engine.is_none()
            && !self.is_stopping
            && let Some((files, log_dir)) = self.captures.begin()?
        {
            let plan = Plan::new(self.setup.config(&Input::Files(files), &log_dir)?, self.rules.clone())?;
            self.start(Engine::open_plan(plan, Mode::Job)?);
        }
        Ok(())
    }

    fn start(&mut self, mut engine: Engine) {
        (self.hooks.fit_heap)(engine.config());
        let events = self.events.clone();
        engine.start(move || _ = events.send(Event::Wake));
        self.engine = Some(engine);
    }

    fn report_losses(&mut self) {
        let Some(engine) = &self.engine else { return };
        for log in engine.logs() {
            log.check_for_stall();
        }
        if self.losses.0.elapsed() < LOSS_INTERVAL {
            return;
        }
        let summary = engine.summary();
        let lost = summary.capture.dropped + summary.counts.total_dropped();
        if lost > self.losses.1 {
            tracing::warn!(
                "{} packets were not inspected in the last minute, because the sensor could not keep up",
                lost - self.losses.1
            );
        }
        for problem in engine.problems() {
            tracing::warn!("{problem}");
        }
        self.losses = (Instant::now(), lost);
    }

    pub(crate) fn stop(&mut self) {
        self.is_stopping = true;
        self.interrupt();
    }

    /// Ends the input, and forgets the captures that wait.
    pub(crate) fn interrupt(&mut self) {
        self.captures.clear();
        self.is_interrupted = self.engine.as_ref().inspect(|engine| engine.stop()).is_some();
    }

    pub(crate) fn reopen_logs(&self) {
        console::reopen();
        if let Some(engine) = &self.engine {
            engine.reopen_logs();
        }
    }

    /// Loads the rules again, with their variables and lists. As in Suricata, the other settings stay as they are.
    pub(crate) fn reload(&mut self, reply: Option<Reply>) {
        self.next_reload.get_or_insert_default().extend(reply);
        if self.reloading.is_some() {
            return;
        }
        self.reloading = self.next_reload.take();
        let (args, old, events) = (self.args.clone(), self.rules.clone(), self.events.clone());
        let load = move || {
            let rules = Setup::read(&args).and_then(|setup| load_rules(&setup, Some(&old), true));
            _ = events.send(Event::Loaded(Box::new(rules)));
        };
        if let Err(error) = std::thread::Builder::new().name("weir-load".into()).stack_size(STACK_BYTES).spawn(load) {
            self.switch_rules(Err(error.into()));
        }
    }

    fn switch_rules(&mut self, rules: Result<Rules>) {
        let outcome = rules.and_then(|rules| {
            if let Some(engine) = &mut self.engine {
                engine.reload(engine.config().clone(), rules.clone())?;
            }
            self.rules = rules;
            self.loaded_at = weir_io::now();
            Ok(())
        });
        match &outcome {
            Ok(()) => console::notice("rule reload complete"),
            Err(error) => tracing::error!("{error:#}; the old rules stay in use"),
        }
        for reply in self.reloading.take().into_iter().flatten() {
            reply.send(outcome.as_ref().map(|()| "done".into()).map_err(|error| anyhow!("{error:#}")));
        }
        if self.next_reload.is_some() {
            self.reload(None);
        }
    }
}

/// `needs_files` makes a rule file that is missing an error.
fn load_rules(setup: &Setup, earlier: Option<&Rules>, needs_files: bool) -> Result<Rules> {
    if needs_files {
        setup.require_rule_files()?;
    }
    Ok(Rules::load_after(&setup.config(&Input::Files(vec!["-".into()]), &setup.log_dir)?, earlier)?)
}
