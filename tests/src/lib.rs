//! The harness for Weir's integration tests, which are the modules of `tests/it`. Everything here panics on failure.
//!
//! - [`weir`] is the program under test. [`run`] runs a command to its end, and [`Process`] runs one alongside.
//! - [`require!`] skips a test that lacks root or a peer.
//! - [`hosts`] makes test hosts, replays traffic between them and listens to it.
//! - [`rings`] attaches programs to shared-memory rings.
//! - [`traffic`] makes, writes and reads captures. [`suricata`] runs the peer, and [`findings`] compares alerts.

pub mod hosts;
mod process;
mod program;
mod results;
pub mod rings;
mod skip;
pub mod suricata;
pub mod traffic;

pub use nix::sys::signal::Signal;
pub use process::{Finished, Process, run, wait_until};
pub use program::{data, repository, weir, weir_path};
pub use results::{Findings, Summary, assert_same_findings, events, findings};
pub use skip::{Need, is_missing};

/// A folder that is removed when the test ends.
pub fn scratch() -> tempfile::TempDir {
    tempfile::Builder::new().prefix("weir-test-").tempdir().unwrap()
}
