//! A TCP connection's life cycle and windows, as someone between its hosts can tell them (RFC 9293).
//!
//! Anyone can inject a segment, so one that the receiver would ignore must not end or replace a connection here. To
//! believe too little costs only the memory of a flow that waits for its timeout.

mod connection;
mod segment;
mod sender;
#[cfg(test)]
mod tests;

pub use connection::{Connection, Outcome, State};
pub use segment::{Segment, after, is_outdated_ack};
pub use sender::Sender;
