//! Turns a config into a running pipeline.
//!
//! ```text
//!            capture thread (one or more)          sink thread (one per sensor)
//! source ──▶ lane of group A: select, split ──┬──▶ queue ──▶ pace ──▶ sink
//!        └─▶ lane of group B: select, split   └──▶ queue ──▶ pace ──▶ sink
//! ```
//!
//! [`Settings`] become a [`Config`]. [`run`] takes one to the end of its input and returns the [`Summary`]:
//!
//! ```no_run
//! let mut settings = weir_engine::Settings::default();
//! settings.put("capture.files", vec!["link.pcap"], "input");
//! settings.only_group(&["pcap:out"], 4);
//! settings.set("filter.dedup=true")?;
//! let summary = weir_engine::run(settings.build()?)?;
//! println!("{} packets filtered", summary.counts.total_filtered());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A program that wants signals, reloads or health checks drives an [`Engine`] itself. The engine is plain threads,
//! and owns every decision about sensors; whatever must wait for the outside world (processes, probes, DNS) is done by
//! its caller and reported to it.

#![warn(missing_docs)]

mod budget;
mod bundled;
mod capture;
mod config;
mod crew;
mod engine;
mod fleet;
mod host;
mod inline;
mod lane;
mod load;
mod outlet;
mod pace;
mod preflight;
mod queue;
mod rules;
mod sinks;
mod slot;
mod summary;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use budget::CpuShare;
pub use bundled::{Checksums, EveConfig, SensorConfig};
pub use config::{
    CaptureConfig, Config, ConfigError, ControlConfig, DiscoverConfig, Group, HealthConfig, InlineConfig, LogConfig,
    Member, Monitor, Probe, Process, Rate, Settings, SinkConfig, Target,
};
pub use engine::{Engine, Mode, Outcome, Survey};
pub use host::HostConfig;
pub use rules::Rules;
pub use slot::SensorId;
pub use summary::{
    Alert, BundledSummary, CaptureSummary, Counts, Fault, Flow, GroupSummary, LATEST_ALERTS, Reasons, RuleCounts,
    SensorState, SensorSummary, Summary, TopAlert,
};

/// How often [`Engine::tick`] is to be called.
pub const TICK: Duration = Duration::from_millis(100);

/// The result of anything in this crate that can fail once the config is valid.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure that displays as one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A source, a sink or the system failed.
    #[error(transparent)]
    Io(#[from] weir_io::Error),
    /// The rules or their variables could not be read.
    #[error(transparent)]
    Rules(#[from] weir_rules::Error),
    /// What was asked for cannot be done.
    #[error("{0}")]
    Refused(String),
    /// Anything else.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Whether the user has to ask for something else, rather than mend the machine or the input.
    pub fn is_bad_config(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Io(weir_io::Error::Invalid(_)))
    }
}

/// Loads the rules and runs `config` to the end of its input.
///
/// A live source has no end, and supervised or discovered sensors need a control plane: for those, see [`Engine`].
pub fn run(config: Config) -> Result<Summary> {
    let rules = Rules::load(&config)?;
    Engine::open(config, rules, Mode::Job)?.run_until(|_| false)
}

/// A thread that panicked has stopped the run, and the counters that it leaves are still worth reporting.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
