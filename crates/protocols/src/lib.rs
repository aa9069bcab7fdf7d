//! Ordered bytes in, transactions with named buffers out.
//!
//! A worker owns one [`Context`], and each flow one [`Session`]. The session recognises the protocol from the first
//! bytes, on any port, and hands the flow to that protocol's parser. Parsers fill [`Transaction`]s, such as a request
//! with its response, with the buffers that rules search. The caller inspects them, then calls [`Session::retire`].
//!
//! Parsers never see where segments were cut: they ask for a line or for so many bytes, and get a view into the
//! packet when it has them all. docs/extending.md walks through adding a protocol.

mod body;
mod carrier;
mod compat;
mod config;
mod context;
mod enabled;
mod expectation;
mod formats;
mod frames;
mod interest;
mod log;
mod parser;
mod pool;
mod protocol_id;
mod protocols;
mod recognition;
mod record;
mod session;
mod setup;
mod stats;
mod transaction;

pub use carrier::Carrier;
pub use compat::Json;
pub use config::Config;
pub use context::Context;
pub use expectation::Expectation;
pub use frames::Frame;
pub use interest::{FileInterest, Interest};
pub use log::{HeaderDump, Log, Members, RecordOptions, Source, View};
pub use pool::fit;
pub use protocols::{NamedProtocol, Settings, log_types, protocol_names};
pub use recognition::{Finding, Findings};
pub use session::Session;
pub use stats::{Counters, Stats};
pub use transaction::{Body, File, FileState, Transaction};
