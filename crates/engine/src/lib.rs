//! Turns a config into a running pipeline.
//!
//! ```text
//!            capture thread (one or more)          sink thread (one per sensor)
//! source ──▶ group A: select, split ──────────┬──▶ queue ──▶ pace ──▶ sink
//!        └─▶ group B: select, split           └──▶ queue ──▶ pace ──▶ sink
//! ```
//!
//! [`Settings`] become a [`Config`], and with its rules a [`Plan`]. [`run`] takes a config to
//! the end of its input and returns the [`Summary`]:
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
mod counters;
mod engine;
mod error;
mod group;
mod host;
mod inline;
mod mode;
mod output;
mod plan;
mod queue;
mod rule_files;
mod rules;
mod shunt_log;
mod shunt_mailbox;
mod summary;
mod survey;
mod threads;
mod triage_summary;

pub use config::{
    CaptureConfig, Checksums, Config, ConfigError, ControlConfig, CpuShare, DiscoverConfig, EveConfig, EvidenceConfig,
    Group, HealthConfig, HistoryConfig, HostConfig, InlineConfig, KernelShunt, LogConfig, Member, Monitor,
    OutputConfig, Probe, Process, Rate, SensorConfig, Settings, SinkConfig, StoreConfig, Target, TriageConfig,
};
pub use engine::{Engine, Outcome};
pub use error::{Error, Result};
pub use group::SensorId;
pub use mode::Mode;
pub use plan::Plan;
pub use rules::{Rules, StageOff};
pub use summary::{
    Alert, BundledSummary, CaptureSummary, Counts, Fault, Flow, GroupSummary, LATEST_ALERTS, Reasons, RuleCounts,
    SensorState, SensorSummary, Summary, TopAlert,
};
pub use survey::Survey;
pub use threads::TICK;
pub use triage_summary::{Release, TriageSummary};

/// Loads the rules and runs `config` to the end of its input.
///
/// A live source has no end, and supervised or discovered sensors need a control plane: for those, see [`Engine`].
pub fn run(config: Config) -> Result<Summary> {
    Engine::open_plan(Plan::load(config)?, Mode::Job)?.run_until(|_| false)
}
