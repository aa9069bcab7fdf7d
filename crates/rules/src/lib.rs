//! Rule text in, one typed [`Rule`] model out, whatever the dialect.

mod header_rules;
mod model;
mod ranges;
mod report;
mod set;

pub use header_rules::HeaderRules;
pub use model::*;
pub use report::{Cause, Error, Location, Printable, Refusal, Warning};
pub use set::{Config, RuleSet};
