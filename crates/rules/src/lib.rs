//! Rule text in, one typed [`Rule`] model out, whatever the dialect.

mod header_rules;
mod keywords;
mod load;
mod model;
mod parse;
mod ranges;
mod report;
mod set;

pub use header_rules::HeaderRules;
pub use keywords::keyword_table;
pub use model::*;
pub use report::{Cause, Error, Location, Printable, Refusal, Warning};
pub use set::{Config, RuleSet};
