//! Event logs: whole lines from many threads, written by a thread of the log's own.
//!
//! An [`EventLog`] puts lines in a `queue`. A `writer` thread takes them to a `connection`, which is an open `target`.

mod connection;
mod delivery;
mod event_log;
mod queue;
mod redis;
mod target;
#[cfg(test)]
mod tests;
mod writer;

pub use self::delivery::{Delivery, Redis, RedisCommand};
pub use event_log::EventLog;
pub use queue::LogStats;
pub use target::LogTarget;
