//! What the tests of every crate share. It builds on `weir-packet` alone, and everything here panics on failure.
//!
//! - [`frames`] makes single frames and bursts, on top of [`weir_packet::build`].
//! - [`traffic`] makes whole captures.
//! - [`scratch`] and [`folder_with`] make folders that vanish, and [`write_file`] adds to them.
//! - [`events`], [`findings`] and [`Summary`] read what a run leaves behind.
//! - [`require!`] skips a test that lacks root or a peer.
//!
//! Running `weir`, test hosts and Suricata takes the rest of Weir, so those are in `weir-tests`, which re-exports this.

mod folders;
pub mod frames;
mod results;
mod skip;
pub mod traffic;

pub use folders::{folder_with, scratch, write_file};
pub use results::{Findings, Summary, assert_same_findings, events, findings, parse_events};
pub use skip::{Need, is_missing, suricata_program};
