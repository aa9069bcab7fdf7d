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
mod expectation;
mod formats;
mod log;
mod parser;
mod pool;
mod protocol_id;
mod protocols;
mod record;
mod session;
mod stats;
mod transaction;

pub use carrier::Carrier;
pub use compat::Json;
pub use config::Config;
pub use context::Context;
pub use expectation::Expectation;
pub use log::Text;
pub use protocols::{NamedProtocol, Settings, log_types};
pub use record::Record;
pub use session::Session;
pub use stats::{Counters, Stats};
pub use transaction::{Body, Transaction};
