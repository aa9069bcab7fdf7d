//! The flow table, and state beside it.

mod flows;
mod id;
mod identity;
mod index;
mod pages;
mod per_flow;
#[cfg(test)]
mod tests;

pub use flows::{Lookup, MAX_FLOWS_PER_KEY, Table};
pub use id::{FlowId, Handle};
pub use per_flow::PerFlow;
