//! Rule text in, one typed [`Rule`] model out, whatever the dialect.
//!
//! - [`RuleSet::load`] cuts files into statements, and resolves variables, classtypes, thresholds and duplicates.
//! - A rule's [`Dialect`] is told from its own spelling. Its options are looked up in the
//!   [keyword tables](keyword_table) and lowered to a few types: [`HeaderTest`], [`Search`], [`Condition`], [`Effect`].
//! - A rule with a fault, or with an option that the sensor does not have, becomes a [`Refusal`]. The rest load.
//! - [`HeaderRules`] is the splitter's view of a set, and a [`Selection`] prunes one.
//!
//! ```
//! use weir_rules::{Buffer, RuleSet};
//!
//! let set = RuleSet::from_text(r#"alert http any any -> any any (http.uri; content:"/admin"; sid:1;)"#);
//! assert!(set.refusals().is_empty());
//! assert_eq!(set.rules()[0].searches[0].buffer, Buffer::HttpUri);
//! ```

mod approximation;
mod context;
mod draft;
mod event;
mod file;
mod header_rules;
mod keywords;
mod load;
mod lookups;
mod model;
mod outline;
mod parse;
mod prune;
mod ranges;
mod report;
mod set;
mod syntax;
pub mod vocabulary;

pub use header_rules::{Affinity, Demand, FlowNeeds, HeaderRules};
pub use keywords::{keyword_names, keyword_table};
pub use load::LoadOptions;
pub use lookups::{DatasetConfig, Lookups};
pub use model::*;
pub use prune::{Label, Selection, Service, Verdict};
pub use report::{Cause, Error, Location, Printable, Refusal, Warning};
pub use set::{Config, RuleSet};
