//! What every experiment works with: the sample, the rules, the sensor, and configs that differ from the user's.

use std::cell::Cell;
use std::fmt;
use std::time::{Duration, Instant};

use weir_engine::{Config, Rules, Settings, Summary};
use weir_io::Stop;

use crate::changes::Changes;
use crate::config::LabConfig;
use crate::trace::Trace;
use crate::{Error, Result, Runner, With, runner};

pub(crate) struct Context<'a> {
    pub(crate) lab: &'a LabConfig,
    pub(crate) with: With,
    /// The user's settings, with the sample as input and one group of `null` sinks.
    pub(crate) settings: Settings,
    pub(crate) rules: Rules,
    pub(crate) trace: Trace,
    pub(crate) stop: &'a Stop,
    pub(crate) progress: Progress,
}

impl Context<'_> {
    pub(crate) fn config(&self, changes: &Changes) -> Result<Config> {
        let mut settings = self.settings.clone();
        changes.apply(&mut settings);
        Ok(settings.build()?)
    }

    /// The config of the user's settings alone.
    pub(crate) fn base(&self) -> Result<Config> {
        self.config(&Changes::default())
    }

    pub(crate) fn split(&self, changes: &Changes) -> Result<Summary> {
        runner::run(&self.config(changes)?, &self.rules, self.stop)
    }

    pub(crate) fn runner(&self, changes: &Changes) -> Result<Runner> {
        if self.with != With::Weir {
            tracing::info!("starting Suricata");
        }
        Runner::start(&self.with, &self.config(changes)?, &self.rules, self.stop)
    }

    /// Announces the next measurement, unless it is time to stop.
    pub(crate) fn step(&self, what: impl fmt::Display) -> Result<()> {
        Error::if_stopped(self.stop).map(|()| self.progress.step(what))
    }
}

/// Counts measurements, and logs each with the time that the rest should take.
#[derive(Default)]
pub(crate) struct Progress {
    total: Cell<usize>,
    done: Cell<usize>,
    began: Cell<Option<Instant>>,
}

impl Progress {
    pub(crate) fn expect(&self, measurements: usize) {
        self.total.set(self.total.get() + measurements);
    }

    /// Takes back measurements that turned out not to be needed.
    pub(crate) fn skip(&self, measurements: usize) {
        self.total.set(self.total.get() - measurements);
    }

    fn step(&self, what: impl fmt::Display) {
        let (done, total) = (self.done.replace(self.done.get() + 1), self.total.get());
        let began = self.began.get().unwrap_or_else(Instant::now);
        self.began.set(Some(began));
        let left = began.elapsed().as_secs_f64() * total.saturating_sub(done) as f64 / done.max(1) as f64;
        let left = match Duration::from_secs(left as u64) {
            left if done < 2 || left.is_zero() => String::new(),
            left => format!(" (about {} left)", humantime::format_duration(left)),
        };
        tracing::info!("[{}/{total}] {what}{left}", done + 1);
    }
}
