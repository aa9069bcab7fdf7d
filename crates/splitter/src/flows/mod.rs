//! The flows that are remembered, and the largest of them.

mod largest;
mod table;

pub use largest::FlowSummary;
pub(crate) use table::Flows;
