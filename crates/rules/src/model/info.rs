//! What describes a rule without affecting what it matches.

use super::Side;
use std::fmt;
use std::sync::Arc;

/// What an alert says of its rule.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info {
    pub gid: u32,
    pub sid: u32,
    pub rev: u32,
    pub msg: String,
    /// The classtype's name, or nothing.
    pub classtype: Arc<str>,
    /// The classtype's description.
    pub category: Arc<str>,
    pub priority: u8,
    pub metadata: Metadata,
    pub target: Option<Side>,
}

/// The `metadata` option. It stays text until an alert needs it, since few rules ever fire.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata(String);

impl Metadata {
    /// Adds entries written as `key value, key value`.
    pub fn push(&mut self, entries: &str) {
        if !self.0.is_empty() {
            self.0.push(',');
        }
        self.0.push_str(entries);
    }

    /// Keys and values, in the rule's order. A key without a value is left out.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.0.split(',').filter_map(|entry| entry.trim().split_once([' ', '\t']));
        pairs.map(|(key, value)| (key, value.trim_start()))
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }
}

/// The syntax of a rule. A rule that all three read alike counts as Suricata's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Dialect {
    #[default]
    Suricata,
    Snort2,
    Snort3,
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Dialect::Suricata => "Suricata",
            Dialect::Snort2 => "Snort 2",
            Dialect::Snort3 => "Snort 3",
        })
    }
}
