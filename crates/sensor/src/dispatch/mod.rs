//! From packets to jobs: which flow a packet belongs to, when a flow ends, and which worker does the work.

mod job;
mod order;
mod schedule;
mod spread;
mod tracker;

pub use job::Job;
pub(crate) use job::Step;
pub use schedule::{Load, Parallel, Schedule};
pub(crate) use spread::Hint;
pub use spread::Spread;
pub use tracker::Tracker;
