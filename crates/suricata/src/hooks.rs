//! What a run leaves to the program around it.

use weir_engine::{Config, Summary};
use weir_io::EventLog;

/// Says what a run has failed to see or to record, one sentence each.
pub type Warnings = fn(&Summary, &[EventLog]) -> Vec<String>;

/// The functions of that program which a run calls.
#[derive(Clone, Copy)]
pub struct Hooks {
    /// It is called when an engine has ended.
    pub warnings: Warnings,
    /// Readies the allocator for an engine that is about to start.
    pub fit_heap: fn(&Config),
    /// Gives the system the memory that has long been free. It is called about once a second.
    pub trim_heap: fn(),
}
