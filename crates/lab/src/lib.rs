//! Measures Weir and its sensors on a capture.
//!
//! - A [`Runner`] runs the bundled sensor or Suricata over captures, and gives its CPU time and its [`Findings`].
//! - A [`Lab`] runs an [`Experiment`]: it varies some settings, repeats each measurement, and writes a report.
//! - [`verify()`] compares what a sensor costs and logs with and without the splitter.
//! - [`profile_rules`] ranks rules by their cost.
//!
//! ```no_run
//! use weir_lab::{Experiment, Lab};
//!
//! let mut settings = weir_engine::Settings::default();
//! settings.set("capture.files=link.pcap")?;
//! settings.set("lab.balance.sensors=[2, 3, 4]")?;
//! let conclusions = Lab::new(settings)?.run(Experiment::Balance, "report".as_ref(), &Default::default())?;
//! println!("{}", conclusions.join("\n"));
//! # Ok::<(), weir_lab::Error>(())
//! ```

#![warn(missing_docs)]

mod changes;
mod config;
mod context;
mod error;
mod experiments;
mod lab;
mod noise;
mod profile;
mod report;
mod runner;
mod scratch;
mod synthetic;
mod trace;
mod verify;

pub use error::{Error, Result};
pub use experiments::Experiment;
pub use lab::Lab;
pub use profile::{ProfiledRule, RuleProfile, profile_rules};
pub use runner::{Finding, Findings, Inspection, Runner, With};
pub use verify::{FlowDifference, FlowTotals, Link, RecordDifference, Stage, Trial, Verification, verify, verify_over};
