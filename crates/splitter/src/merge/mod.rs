//! The early filter: bare ACKs wait for a later packet that says as much.

mod acks;
mod held;
mod merger;

pub(crate) use merger::{Latitude, Merger};
