//! What rules refer to by name: variables, classtypes and datasets.

mod classes;
mod datasets;
mod header;
mod lists;
mod reputation;
mod variables;

pub(crate) use classes::{Classes, DEFAULT_PRIORITY};
pub(crate) use datasets::{JsonLayout, entries, read_text};
pub(crate) use header::Header;
pub(crate) use reputation::Reputation;
pub(crate) use variables::Variables;

use crate::syntax::{Fault, Result};
use crate::{Countries, Location, Lookups};
use std::sync::Arc;

/// A search among hundreds of names is slow, and past this many faults nobody reads the suggestions.
const MAX_SUGGESTIONS: usize = 1000;

/// What rules refer to, and what they share.
#[derive(Default)]
pub(crate) struct Context {
    pub(crate) variables: Variables,
    pub(crate) classes: Classes,
    pub(crate) lookups: Lookups,
    pub(crate) datasets: datasets::Datasets,
    /// These two are read when a rule first needs them.
    pub(crate) reputation: Option<std::result::Result<Reputation, String>>,
    pub(crate) countries: Option<std::result::Result<Arc<Countries>, String>>,
    /// The events that rules wait for in vain, each with its first rule.
    pub(crate) unraised_events: std::collections::BTreeMap<&'static str, Location>,
    pub(crate) prefers_suricata: bool,
    /// Warnings about the rule being read.
    pub(crate) warnings: Vec<Fault>,
    /// Whether the file being read has had a Snort 3 rule.
    pub(crate) file_has_snort3: bool,
    suggestions: usize,
    /// Most rules have one of a few headers, so these are parsed once and share their address sets.
    headers: hashbrown::HashMap<Box<str>, Header, ahash::RandomState>,
}

impl Context {
    /// Sets a variable from a rule file.
    pub(crate) fn define(&mut self, name: &str, value: &str) {
        self.variables.define(name, value);
        self.headers.clear();
    }

    /// Counts a misspelt keyword or classtype, and answers whether to search for what was meant.
    pub(crate) fn may_suggest(&mut self) -> bool {
        self.suggestions += 1;
        self.suggestions <= MAX_SUGGESTIONS
    }

    pub(crate) fn header(&mut self, text: &str, find: header::FindProtocol) -> (Header, Result) {
        if let Some(header) = self.headers.get(text) {
            return (header.clone(), Ok(()));
        }
        let mut header = Header::default();
        let result = header.parse(text, &mut self.variables, find);
        if result.is_ok() {
            self.headers.insert(text.into(), header.clone());
        }
        (header, result)
    }
}
