//! What every experiment works with: the sample, the rules, the sensor, and configs that differ from the user's.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use serde::Serialize;
use toml::Value;
use weir_engine::{Config, Rules, Settings, Summary};
use weir_io::Stop;

use crate::plan::Plan;
use crate::trace::Trace;
use crate::{Error, Result, Runner, With, runner};

/// The config key for the size of the fleet.
pub(crate) const SENSORS: &str = "group.0.count";
/// The config key for where its packets go.
pub(crate) const SINKS: &str = "group.0.to";

/// Config keys laid over the user's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Changes(BTreeMap<&'static str, Value>);

impl Changes {
    pub(crate) fn of(key: &'static str, value: impl Into<Value>) -> Self {
        Self::default().with(key, value)
    }

    pub(crate) fn with(&self, key: &'static str, value: impl Into<Value>) -> Self {
        self.and(&Self([(key, value.into())].into()))
    }

    pub(crate) fn and(&self, later: &Self) -> Self {
        Self(self.0.clone().into_iter().chain(later.0.clone()).collect())
    }

    pub(crate) fn without(&self, key: &str) -> Self {
        Self(self.0.clone().into_iter().filter(|change| change.0 != key).collect())
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key)
    }

    pub(crate) fn apply(&self, settings: &mut Settings) {
        self.0.iter().for_each(|(key, value)| settings.put(key, value.clone(), &format!("{key} = {value}")));
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |(key, value): (&&str, &Value)| match (*key, value) {
            (SENSORS, _) => format!("sensors={value}"),
            (_, Value::Table(table)) => format!("{key}={}", Vec::from_iter(table.keys().cloned()).join(",")),
            _ => format!("{key}={}", plain(value)),
        };
        f.write_str(&self.0.iter().map(word).collect::<Vec<_>>().join(" "))
    }
}

/// A value as `--set` takes it: a string without quotes.
pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(crate) struct Bench<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) with: With,
    /// The user's settings, with the sample as input and one group of `null` sinks.
    pub(crate) settings: Settings,
    pub(crate) rules: Rules,
    pub(crate) trace: Trace,
    pub(crate) stop: &'a Stop,
    pub(crate) progress: Progress,
}

impl Bench<'_> {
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
