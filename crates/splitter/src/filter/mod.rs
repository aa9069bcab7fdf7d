//! The early filter: packets without payload that no sensor needs.

mod acks;
mod held;
mod merger;
mod stage;

pub(crate) use stage::Filter;
