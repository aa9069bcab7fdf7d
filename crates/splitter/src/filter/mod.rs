//! The early filter: merged ACKs, and a mirror port's second copies.

mod dedup;
mod held;
mod merge;

pub(crate) use dedup::Dedup;
pub(crate) use held::{HeldAck, HeldAcks, Ticket};
pub(crate) use merge::Connection;
