//! Measures Weir and its sensors on a capture.

#![warn(missing_docs)]

mod error;
mod runner;
mod scratch;
mod verify;

pub use error::{Error, Result};
pub use runner::{Finding, Findings, Inspection, Runner, With};
pub use verify::{Stage, Trial, Verification, verify};
