//! Takes the variables out of another sensor's config file, and ignores the rest of it.

use crate::Error;
use crate::file::{self, MAX_INCLUDE_DEPTH};
use crate::syntax::statements::Statements;
use crate::syntax::value::{first_word, unquoted};
use std::path::Path;
use yaml_rust2::parser::{Event, Parser};

type Found = Vec<(String, String)>;

pub(super) fn read(path: &Path) -> Result<Found, Error> {
    let bytes = file::read(path)?;
    let mut found = Found::new();
    for statement in Statements::new(&bytes) {
        found.extend(definition(&statement.text).map(|(name, value)| (name.into(), value.into())));
    }
    if found.is_empty() {
        Yaml { found: &mut found, files_left: 64 }.read(path, &bytes, "", 0)?;
    }
    if found.is_empty() {
        let reason = "no variables found: expected Suricata's `vars:` section, or Snort's `ipvar` and `portvar` lines";
        return Err(Error::File { path: path.into(), reason: reason.into() });
    }
    Ok(found)
}

/// The name and value of a `var`, `ipvar` or `portvar` line.
pub(super) fn definition(statement: &str) -> Option<(&str, &str)> {
    let (word, rest) = first_word(statement);
    let (name, value) = first_word(rest);
    (matches!(word, "var" | "ipvar" | "portvar") && !value.is_empty()).then(|| (name, unquoted(value)))
}

/// Reads events, not a document, because Suricata allows repeated keys, dotted keys and `!include`.
struct Yaml<'a> {
    found: &'a mut Found,
    files_left: usize,
}

/// An open mapping or sequence.
struct Node {
    /// Its dotted key.
    key: String,
    /// In a mapping, the key whose value comes next.
    pending: Option<String>,
    /// In a sequence, the items so far.
    items: Option<Vec<String>>,
}

impl Yaml<'_> {
    fn read(&mut self, path: &Path, bytes: &[u8], root: &str, depth: usize) -> Result<(), Error> {
        let fail = |reason: String| Error::File { path: path.into(), reason };
        self.files_left = self.files_left.saturating_sub(1);
        if depth > MAX_INCLUDE_DEPTH || self.files_left == 0 {
            return Err(fail(format!("includes nest more than {MAX_INCLUDE_DEPTH} deep, or are too many")));
        }
        let text = String::from_utf8_lossy(bytes);
        let (mut parser, mut open) = (Parser::new_from_str(&text), Vec::<Node>::new());
        let mut anchors = std::collections::HashMap::new();
        loop {
            let (event, _) = parser.next_token().map_err(|error| fail(format!("not YAML: {error}")))?;
            let (value, is_include) = match event {
                Event::StreamEnd => return Ok(()),
                Event::MappingStart(..) | Event::SequenceStart(..) if open.len() > 64 => {
                    return Err(fail("nested more than 64 deep".into()));
                }
                Event::MappingStart(..) | Event::SequenceStart(..) => {
                    let key = open.last().map_or(root.into(), Node::child_key);
                    open.push(Node {
                        key,
                        pending: None,
                        items: matches!(event, Event::SequenceStart(..)).then(Vec::new),
                    });
                    continue;
                }
                Event::MappingEnd | Event::SequenceEnd => {
                    let items = open.pop().and_then(|node| node.items);
                    (items.map_or(String::new(), |items| format!("[{}]", items.join(","))), false)
                }
                Event::Scalar(value, _, anchor, tag) => {
                    anchors.insert(anchor, value.clone());
                    (value, tag.is_some_and(|tag| tag.suffix == "include"))
                }
                Event::Alias(anchor) => (anchors.get(&anchor).cloned().unwrap_or_default(), false),
                _ => continue,
            };
            let Some(node) = open.last_mut() else { continue };
            let key = node.child_key();
            if let Some(items) = &mut node.items {
                items.push(value.clone());
            } else if node.pending.take().is_none() {
                node.pending = Some(value);
                continue;
            }
            if (key == "include" && !value.starts_with('[')) || (is_include && key.starts_with("vars")) {
                let included = path.with_file_name("").join(&value);
                self.read(&included, &file::read(&included)?, if is_include { &key } else { root }, depth + 1)?;
            } else if let Some(name) = variable_at(&key).filter(|_| node.items.is_none()) {
                self.found.push((name.into(), value));
            }
        }
    }
}

impl Node {
    fn child_key(&self) -> String {
        match &self.pending {
            Some(child) if self.key.is_empty() => child.clone(),
            Some(child) => format!("{}.{child}", self.key),
            None => self.key.clone(),
        }
    }
}

fn variable_at(key: &str) -> Option<&str> {
    key.strip_prefix("vars.address-groups.").or_else(|| key.strip_prefix("vars.port-groups."))
}
