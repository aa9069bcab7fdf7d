//! Shunting: forwarding no more of a flow that sensors have no more use for.

mod cut;
mod kernel;
mod quic;
mod records;
mod shunter;
mod splice;
mod ssh;
mod totals;
mod watch;

pub(crate) use cut::Verdict;
pub use shunter::ShuntFilter;
pub(crate) use shunter::Shunter;
pub(crate) use totals::Totals;
pub use totals::{FlowEnd, FlowTotals, ShuntedFlow};
