//! The result of loading.

use crate::{AddressSet, NamedSet, Refusal, Rule, Warning};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

/// What to load: the `[rules]` section of the config file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Rule files, and folders whose `*.rules` files are read in the order of their names.
    pub files: Vec<PathBuf>,
    /// A `suricata.yaml`, or a Snort file with `ipvar` and `portvar` lines. It overrides the rule files' variables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vars: Option<PathBuf>,
    /// Variables that override all others.
    pub variables: BTreeMap<String, String>,
    /// In place of any `classification.config` beside the rules.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub classification: Option<PathBuf>,
    /// In place of any `threshold.config` beside the rules.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<PathBuf>,
    /// Whether a refused rule is fatal. The caller enforces it, since a sensor can refuse further rules.
    pub strict: bool,
}

/// The rules that loaded, and an account of those that did not.
#[derive(Clone, Debug, Default)]
pub struct RuleSet {
    pub(crate) rules: Vec<Rule>,
    pub(crate) refusals: Vec<Refusal>,
    pub(crate) warnings: Vec<Warning>,
    pub(crate) home_net: AddressSet,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) dataset_files: Vec<PathBuf>,
    pub(crate) datasets: Vec<Arc<NamedSet>>,
    /// Each rule's text by its index, if it was kept.
    pub(crate) texts: HashMap<usize, Box<[u8]>>,
    /// Directives and refused rules, if text was kept, each with the number of rules that came before it.
    pub(crate) others: Vec<(usize, Box<[u8]>)>,
}

impl RuleSet {
    /// In the order in which they were read.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// What Suricata makes of the rules for Snort, where that may match more.
    pub(crate) fn read_by_suricata(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter_map(|rule| rule.origin.in_suricata.as_deref())
    }

    pub fn refusals(&self) -> &[Refusal] {
        &self.refusals
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Every file that was read for rules, classtypes and thresholds.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Every file that a rule loads a dataset from.
    pub fn dataset_files(&self) -> &[PathBuf] {
        &self.dataset_files
    }

    /// Every dataset, in the order of their names.
    pub fn datasets(&self) -> &[Arc<NamedSet>] {
        &self.datasets
    }

    /// The rule at `index` as it was written, if the text was kept.
    pub fn text(&self, index: usize) -> Option<&[u8]> {
        self.texts.get(&index).map(|text| &**text)
    }

    /// The value of `HOME_NET`.
    pub fn home_net(&self) -> AddressSet {
        self.home_net.clone()
    }

    /// The rules that [count across flows](Rule::counts_across_flows).
    pub fn across_flows(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| rule.counts_across_flows())
    }
}
