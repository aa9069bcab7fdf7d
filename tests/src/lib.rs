//! The harness for Weir's integration tests, which are the modules of `tests/it`. Everything here panics on failure.
//!
//! - [`weir`] is the program under test. [`run`] runs a command to its end, and [`Process`] runs one alongside.
//! - [`hosts`] makes test hosts, replays traffic between them and listens to it.
//! - [`floods`] makes traffic that fills the sensor's memory, and measures the program under it.
//! - [`rings`] attaches programs to shared-memory rings.
//! - [`traffic`] makes, writes and reads captures. [`suricata`] runs the peer, and [`findings`] compares alerts.
//! - The rest, such as [`require!`] and [`frames`], comes from `weir-testkit`, which every crate's tests can use.

pub mod floods;
pub mod hosts;
mod process;
mod program;
pub mod rings;
pub mod suricata;
pub mod traffic;

pub use nix::sys::signal::Signal;
pub use process::{Finished, Process, run, wait_until};
pub use program::{data, repository, weir, weir_in, weir_path};
pub use weir_testkit::{
    Findings, Summary, assert_same_findings, events, findings, folder_with, frames, require, scratch, write_file,
};
