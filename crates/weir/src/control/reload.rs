//! Reloads, one at a time: files are read and rules compiled on another thread while packets keep moving.

use std::sync::Arc;

use weir_engine::{Config, ConfigError, Rules};

use super::event::{Answer, Event, EventSender};
use crate::status::Reloads;

/// Reads the config, at the start and again for each reload.
pub(super) type Loader = Arc<dyn Fn() -> Result<Config, ConfigError> + Send + Sync>;

pub(super) struct Reloader {
    loader: Loader,
    events: EventSender,
    /// Who waits for the reload under way. A signal waits as `None`.
    current: Vec<Option<Answer>>,
    /// Who asked after it began. They may have saved a file since, so they get a reload of their own.
    next: Vec<Option<Answer>>,
    pub(super) counts: Reloads,
}

impl Reloader {
    pub(super) fn new(loader: Loader, events: EventSender) -> Self {
        Self { loader, events, current: Vec::new(), next: Vec::new(), counts: Reloads::default() }
    }

    pub(super) fn request(&mut self, answer: Option<Answer>) {
        self.next.push(answer);
        self.begin_next();
    }

    /// Loads the rules of the `config` in force again, whatever its file says by now. No reload may be under way.
    pub(super) fn refresh(&mut self, config: Config) {
        self.current.push(None);
        self.begin(Arc::new(move || Ok(config.clone())));
    }

    pub(super) fn is_idle(&self) -> bool {
        self.current.is_empty()
    }

    /// Records and tells what came of an [`Event::Loaded`].
    pub(super) fn conclude(&mut self, result: anyhow::Result<()>) {
        let outcome = result
            .map(|()| "reloaded the config and rules".to_owned())
            .map_err(|error| format!("reload failed, so the old config keeps running: {error:#}"));
        match &outcome {
            Ok(message) => {
                self.counts.ok += 1;
                tracing::info!("{message}");
            }
            Err(message) => {
                self.counts.failed += 1;
                tracing::error!("{message}");
            }
        }
        self.counts.error = outcome.clone().err();
        for answer in self.current.drain(..).flatten() {
            let _hung_up = answer.send(outcome.clone());
        }
        self.begin_next();
    }

    fn begin_next(&mut self) {
        if !self.is_idle() || self.next.is_empty() {
            return;
        }
        self.current = std::mem::take(&mut self.next);
        self.begin(self.loader.clone());
    }

    fn begin(&self, loader: Loader) {
        let events = self.events.clone();
        tokio::spawn(async move {
            let load = move || -> anyhow::Result<_> {
                let config = loader()?;
                let rules = Rules::load(&config)?;
                Ok((config, rules))
            };
            let loaded = tokio::task::spawn_blocking(load).await.unwrap_or_else(|panic| Err(panic.into()));
            events.send(Event::Loaded(Box::new(loaded))).await;
        });
    }
}
