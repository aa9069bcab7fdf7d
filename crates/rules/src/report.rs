//! What loading has to say: errors that stop it, rules that it refuses, and warnings.

use crate::Rule;
use crate::outline::Outline;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Why nothing could be loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot read {}: {cause}", Printable(&.path.to_string_lossy()))]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("{}: {}", Printable(&.path.to_string_lossy()), Printable(.reason))]
    File { path: PathBuf, reason: String },
    #[error("variable {}: {}", Printable(.name), Printable(.reason))]
    Variable { name: String, reason: String },
    /// A dataset that the config defines cannot be loaded.
    #[error("dataset {}: {}", Printable(.name), Printable(.reason))]
    Dataset { name: String, reason: String },
}

/// A place in a file. Lines and columns count from 1, and a column is a character.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: Arc<Path>,
    pub line: u32,
    pub column: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", Printable(&self.file.to_string_lossy()), self.line, self.column)
    }
}

/// The kind of fault for which a rule is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Cause {
    Syntax,
    UnknownKeyword,
    /// Suricata or Snort has it, and the sensor does not.
    Unsupported,
    BadValue,
    UndefinedVariable,
    /// Options that are right each by itself, and wrong together.
    Conflict,
    Limit,
    /// A file that the line names cannot be read.
    File,
    /// The sensor could not compile it.
    Pattern,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Cause::Syntax => "syntax",
            Cause::UnknownKeyword => "unknown_keyword",
            Cause::Unsupported => "unsupported",
            Cause::BadValue => "bad_value",
            Cause::UndefinedVariable => "undefined_variable",
            Cause::Conflict => "conflict",
            Cause::Limit => "limit",
            Cause::File => "file",
            Cause::Pattern => "pattern",
        }
    }
}

/// A rule that does not run. It displays as one line.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub location: Location,
    pub sid: Option<u32>,
    pub cause: Cause,
    pub reason: String,
    /// The word that was probably meant.
    pub suggestion: Option<String>,
    /// The text just before the fault, and the text from the fault on.
    pub excerpt: Option<(String, String)>,
    pub(crate) outline: Option<Box<Outline>>,
    /// A rule that the sensor can run, and that matches wherever this one could.
    pub(crate) approximation: Option<Box<Rule>>,
    /// The bits and counters that it reads, whose writers pruning must keep.
    pub(crate) reads: Vec<String>,
    pub(crate) is_skipped: bool,
}

impl Refusal {
    /// Whether the rule itself asks, with `requires`, to be left out here. That is no fault of its.
    pub fn is_skipped(&self) -> bool {
        self.is_skipped
    }

    pub(crate) fn new(location: Location, cause: Cause, reason: String) -> Self {
        Refusal {
            location,
            sid: None,
            cause,
            reason,
            suggestion: None,
            excerpt: None,
            outline: None,
            approximation: None,
            reads: Vec::new(),
            is_skipped: false,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.location, Printable(&self.reason))?;
        if let Some(word) = &self.suggestion {
            write!(f, "; did you mean `{}`?", Printable(word))?;
        }
        self.sid.map_or(Ok(()), |sid| write!(f, " (sid {sid})"))
    }
}

impl Rule {
    /// Reports that this rule, though well formed, cannot run: its regex does not compile, for instance.
    pub fn refuse(&self, reason: impl fmt::Display) -> Refusal {
        let (line, column) = self.origin.pattern.unwrap_or((self.origin.line, 1));
        let location = Location { line, column, ..self.location() };
        Refusal { sid: Some(self.info.sid), ..Refusal::new(location, Cause::Pattern, reason.to_string()) }
    }

    pub(crate) fn location(&self) -> Location {
        Location { file: self.origin.file.clone(), line: self.origin.line, column: 1 }
    }
}

/// Something that loaded, though perhaps not as its author meant. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub location: Location,
    pub text: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.location, Printable(&self.text))
    }
}

/// Displays text from a rule file with its unprintable characters escaped, so that it cannot drive a terminal.
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        weir_packet::text::Printable(&self.0.replace('\t', " ")).fmt(f)
    }
}
