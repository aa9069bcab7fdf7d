//! Running a rule's options over one block of bytes. Nothing here knows of flows or keeps state between searches.

mod number;
mod program;
mod run;
mod transform;

pub(crate) use program::{Program, Regexes};
pub(crate) use run::Searcher;
pub(crate) use transform::Transforms;
