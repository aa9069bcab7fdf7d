//! The text of a rule file: its statements, the values in them, and the faults that they can have.

mod fault;
pub(crate) mod names;
pub(crate) mod statements;
pub(crate) mod value;

pub(crate) use fault::{Fault, Result, shorten};
