//! Reloads, one at a time: files are read and rules compiled on another thread while packets keep moving.

use std::sync::Arc;
use std::time::Duration;

use weir_engine::{Config, ConfigError, Engine};
use weir_io::health::{self, Alarm, Condition};

use super::event::{Answer, Event, EventSender, Loaded};
use crate::status::Reloads;

/// How long a reload waits to hear whether a log could be reopened. A log that takes longer is stalled, and says so.
const REOPEN_PATIENCE: Duration = Duration::from_secs(4);

/// Reads the config, at the start and again for each reload.
pub(super) type Loader = Arc<dyn Fn() -> Result<Config, ConfigError> + Send + Sync>;

/// The requests that one reload answers.
#[derive(Default)]
struct Requests {
    /// A signal has nobody to answer.
    answers: Vec<Answer>,
    force: bool,
}

pub(super) struct Reloader {
    loader: Loader,
    events: EventSender,
    /// Who waits for the reload under way, if there is one.
    current: Option<Vec<Answer>>,
    /// Requests made after it began. A file may have been saved since, so they get a reload of their own.
    next: Option<Requests>,
    failed: Alarm,
    pub(super) counts: Reloads,
}

impl Reloader {
    pub(super) fn new(loader: Loader, events: EventSender) -> Self {
        let failed = Alarm::new(Condition::ReloadFailed, "");
        Self { loader, events, current: None, next: None, failed, counts: Reloads::default() }
    }

    pub(super) fn request(&mut self, answer: Option<Answer>, force: bool, engine: &Engine) {
        let next = self.next.get_or_insert_default();
        next.answers.extend(answer);
        next.force |= force;
        self.begin_next(engine);
    }

    /// Loads the rules of the config in force again, whatever its file says by now. No reload may be under way.
    pub(super) fn refresh(&mut self, engine: &Engine) {
        let config = engine.config().clone();
        self.begin(Arc::new(move || Ok(config.clone())), Requests::default(), engine);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.current.is_none()
    }

    /// Records and tells what came of an [`Event::Loaded`].
    pub(super) fn conclude(&mut self, result: anyhow::Result<()>, engine: &Engine) {
        let outcome = match result {
            Ok(()) => self.succeed(),
            Err(error) => self.fail(&error),
        };
        for answer in self.current.take().into_iter().flatten() {
            let _hung_up = answer.send(outcome.clone());
        }
        self.begin_next(engine);
    }

    /// Operators reload in order to mend logs, so the answer is an error for as long as Weir cannot record.
    fn succeed(&mut self) -> Result<String, String> {
        const DONE: &str = "reloaded the config and rules";
        self.counts.ok += 1;
        self.counts.error = None;
        self.failed.clear();
        let is_about_recording =
            |condition| matches!(condition, Condition::LogFailing | Condition::LogStalled | Condition::SinkFailing);
        let problems = health::problems().into_iter().filter(|problem| is_about_recording(problem.condition));
        let messages: Vec<_> = problems.map(|problem| problem.message).collect();
        if messages.is_empty() {
            tracing::info!("{DONE}");
            return Ok(DONE.to_owned());
        }
        let message = format!("{DONE}, but {}", messages.join(", and "));
        tracing::warn!("{message}");
        Err(message)
    }

    fn fail(&mut self, error: &anyhow::Error) -> Result<String, String> {
        let message = format!("reload failed, so the old config keeps running: {error:#}");
        tracing::error!("{message}");
        self.counts.failed += 1;
        self.counts.error = Some(message.clone());
        self.failed.raise_unlogged(&message);
        Err(message)
    }

    fn begin_next(&mut self, engine: &Engine) {
        if let Some(requests) = self.next.take_if(|_| self.current.is_none()) {
            self.begin(self.loader.clone(), requests, engine);
        }
    }

    fn begin(&mut self, loader: Loader, Requests { answers, force }: Requests, engine: &Engine) {
        let in_force = engine.plan().clone();
        let logs = engine.logs();
        self.current = Some(answers);
        let load = move || -> anyhow::Result<_> {
            let plan = in_force.successor(loader()?)?;
            for log in logs {
                log.wait_for_reopen(REOPEN_PATIENCE);
            }
            Ok(Loaded { plan, force })
        };
        let events = self.events.clone();
        tokio::spawn(async move {
            let loaded = tokio::task::spawn_blocking(load).await.unwrap_or_else(|panic| Err(panic.into()));
            events.send(Event::Loaded(Box::new(loaded))).await;
        });
    }
}
