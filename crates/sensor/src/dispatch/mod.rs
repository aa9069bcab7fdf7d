//! From packets to jobs: which flow a packet belongs to, when a flow ends, and which worker does the work.

mod cell;
mod entry;
mod flows;
mod job;
mod kernel;
mod memory;
mod order;
mod recording;
mod round;
mod schedule;
mod spread;
mod step;
mod tracker;
mod visit;

pub use job::Job;
pub(crate) use memory::{MemoryAccount, Spared};
pub use schedule::{Load, Parallel, Schedule};
pub use spread::Spread;
pub(crate) use step::{Step, StepKind};
pub use tracker::Tracker;
pub(crate) use visit::{Visit, prefetch_flows, prefetch_packets};
