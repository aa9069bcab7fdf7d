//! Shows what the splitter saves and what it changes, by running a sensor on a capture with and without it.

mod records;
mod run;
mod sending;
mod splits;
mod stage;

pub use records::{FlowDifference, FlowTotals, RecordDifference};
pub use run::{Trial, Verification, verify, verify_over};
pub use sending::Link;
pub use stage::Stage;
