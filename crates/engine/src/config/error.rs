//! Config faults: what is wrong, where it was written, and what was probably meant.

use std::fmt;
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::Value;
use toml::de::{DeTable, DeValue};

/// A config that cannot be used. It displays as one line: the place, the key and the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl ConfigError {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        // Keys and values are the user's text, and this line goes to terminals and logs.
        let mut line = String::new();
        for c in message.to_string().trim_end().chars() {
            if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
        }
        Self(line)
    }
}

/// A fault in one key, before it is known whether a file or a flag set that key.
#[derive(Debug)]
pub(super) struct Fault {
    pub(super) key: Vec<String>,
    pub(super) cause: String,
}

impl Fault {
    pub(super) fn new(dotted_key: &str, cause: impl fmt::Display) -> Self {
        Self { key: dotted_key.split('.').map(str::to_owned).collect(), cause: cause.to_string() }
    }

    /// The same fault, in the table at `dotted_key`.
    pub(super) fn inside(mut self, dotted_key: &str) -> Self {
        self.key.splice(..0, dotted_key.split_terminator('.').map(str::to_owned));
        self
    }
}

/// Fails with `cause` at `key` unless `condition` holds.
pub(super) fn require(condition: bool, key: &str, cause: impl fmt::Display) -> Result<(), Fault> {
    if condition { Ok(()) } else { Err(Fault::new(key, cause)) }
}

/// Deserialises a table. `siblings` are keys that may also stand in it, but were taken out before.
pub(super) fn parse<T: DeserializeOwned>(value: impl Into<Value>, siblings: &[&str]) -> Result<T, Fault> {
    serde_path_to_error::deserialize(value.into()).map_err(|error| {
        let parts = error.path().iter().filter_map(|segment| match segment {
            Segment::Seq { index } => Some(index.to_string()),
            Segment::Map { key } => Some(key.clone()),
            Segment::Enum { .. } | Segment::Unknown => None,
        });
        let key: Vec<String> = parts.collect();
        Fault { cause: explain(error.inner().message(), if key.len() == 1 { siblings } else { &[] }), key }
    })
}

/// Rewrites serde's "unknown field `a`, expected one of `b`, `c`" in a user's words, with a suggestion.
fn explain(message: &str, siblings: &[&str]) -> String {
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    match message.split_once(" `") {
        Some(("unknown field", _)) => unknown("key", quoted[0], &[&quoted[1..], siblings].concat()),
        Some(("unknown variant", _)) => unknown("value", quoted[0], &quoted[1..]),
        _ => message.replace("missing field", "missing key").replace("a sequence", "a list, such as [\"a\", \"b\"]"),
    }
}

/// Says that `given` is not one of `known`, and names the nearest if one is near.
pub(super) fn unknown(kind: &str, given: &str, known: &[&str]) -> String {
    let nearest = known
        .iter()
        .map(|name| (strsim::jaro_winkler(&given.to_lowercase(), name), name))
        .filter(|(similarity, _)| *similarity > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((_, name)) => format!("unknown {kind} `{given}`; did you mean `{name}`?"),
        None => format!("unknown {kind} `{given}`; expected one of: {}", known.join(", ")),
    }
}

/// Where `text` has the longest leading part of `key`, and how many parts that is.
pub(super) fn find_key(text: &str, key: &[String]) -> Option<(usize, Range<usize>)> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let (mut value, mut found) = (&root, None);
    for (depth, part) in key.iter().enumerate() {
        let next = match value {
            DeValue::Table(table) => table.iter().find(|(k, _)| k.get_ref() == part).map(|(k, v)| (k.span(), v)),
            DeValue::Array(items) => part.parse().ok().and_then(|i: usize| items.get(i)).map(|v| (v.span(), v)),
            _ => None,
        };
        let Some((span, inner)) = next else { break };
        (value, found) = (inner.get_ref(), Some((depth + 1, span)));
    }
    found
}

/// The line and column, both from 1, of a byte offset.
pub(super) fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = text.get(..offset).unwrap_or(text);
    let line_start = before.rfind('\n').map_or(0, |i| i + 1);
    (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1)
}
