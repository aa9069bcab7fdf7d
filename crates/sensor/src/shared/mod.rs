//! State that outlives one flow, and the order in which workers may touch it.

mod access;
mod expiring;
mod sequencer;
mod tables;
mod threshold;

pub(crate) use access::SharedAccess;
pub(crate) use sequencer::{JobPlace, Position, StepOrder};
pub use sequencer::{Sequencer, Ticket};
pub use tables::Shared;
