//! What a config comes to on this machine, worked out before anything is opened.

mod inputs;
mod preflight;
mod resolved;

pub use self::resolved::Plan;
pub(crate) use self::resolved::{Addresses, Stages};
