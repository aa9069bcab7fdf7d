//! Running a rule's options over one block of bytes. Nothing here knows of flows or keeps state between searches.

pub(crate) use self::notes::Notes;
mod checks;
mod decoding;
mod notes;
mod number;
mod program;
mod run;
mod transform;

pub(crate) use checks::Checks;
pub(crate) use program::{Program, Regexes};
pub(crate) use run::Searcher;
pub(crate) use transform::Transforms;
