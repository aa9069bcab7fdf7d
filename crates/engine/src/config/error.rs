//! Config faults: what is wrong, where it was written, and what was probably meant.

use std::fmt;
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::Value;
use toml::de::{DeTable, DeValue};
use weir_packet::text::Printable;

use super::value::{ValueDeserializer, ValueError, unknown};

/// A config that cannot be used. It displays as one line: the place, the key and the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl ConfigError {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        // Keys and values are the user's text, and this line goes to terminals and logs.
        Self(Printable(message.to_string().trim_end()).to_string())
    }
}

/// A fault in one key, before it is known whether a file or a flag set that key.
#[derive(Debug)]
pub(super) struct KeyError {
    pub(super) key: Vec<String>,
    pub(super) cause: String,
    /// Whether a value of another type might be accepted.
    pub(super) is_wrong_type: bool,
}

impl KeyError {
    pub(super) fn new(dotted_key: &str, cause: impl fmt::Display) -> Self {
        Self::at(dotted_key.split('.').map(str::to_owned).collect(), cause)
    }

    pub(super) fn at(key: Vec<String>, cause: impl fmt::Display) -> Self {
        Self { key, cause: cause.to_string(), is_wrong_type: false }
    }

    /// The same fault, in the table at `dotted_key`.
    pub(super) fn inside(mut self, dotted_key: &str) -> Self {
        self.key.splice(..0, dotted_key.split_terminator('.').map(str::to_owned));
        self
    }
}

/// Fails with `cause` at `key` unless `condition` holds.
pub(super) fn require(condition: bool, key: &str, cause: impl fmt::Display) -> Result<(), KeyError> {
    if condition { Ok(()) } else { Err(KeyError::new(key, cause)) }
}

pub(super) fn check_bpf(expression: Option<&str>, key: &str) -> Result<(), KeyError> {
    expression.map(weir_io::Bpf::new).transpose().map(drop).map_err(|error| KeyError::new(key, error))
}

/// Deserialises a table. `siblings` are keys that may also stand in it, but were taken out before.
pub(super) fn parse<T: DeserializeOwned>(value: impl Into<Value>, siblings: &[&str]) -> Result<T, KeyError> {
    serde_path_to_error::deserialize(ValueDeserializer(value.into())).map_err(|error| {
        let parts = error.path().iter().filter_map(|segment| match segment {
            Segment::Seq { index } => Some(index.to_string()),
            Segment::Map { key } => Some(key.clone()),
            Segment::Enum { .. } | Segment::Unknown => None,
        });
        let key: Vec<String> = parts.collect();
        match error.into_inner() {
            ValueError::UnknownKey(given, known) => {
                let siblings = if key.len() == 1 { siblings } else { &[] };
                KeyError::at(key, unknown("key", &given, &[known, siblings].concat()))
            }
            ValueError::WrongType(cause) => KeyError { key, cause, is_wrong_type: true },
            ValueError::Other(cause) => KeyError::at(key, cause),
        }
    })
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
        value = inner.get_ref();
        found = Some((depth + 1, span));
    }
    found
}

/// The line and column, both from 1, of a byte offset.
pub(super) fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = text.get(..offset).unwrap_or(text);
    let line_start = before.rfind('\n').map_or(0, |i| i + 1);
    (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1)
}
