//! A rule set as the splitter sees it: which packets and flows a sensor must have, and which flows must meet.

mod affinity;
mod classifier;
mod index;
mod oddity;
mod pattern;
mod view;

pub use affinity::Affinity;
pub use view::{Demand, FlowNeeds, HeaderRules};
