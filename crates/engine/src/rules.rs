//! The rules of a run, loaded once and shared by everything that uses them.

use std::sync::Arc;

use weir_rules::{HeaderRules, RuleSet};

use crate::{Config, Error, Result, RuleCounts};

/// A loaded rule set. Loading is the slow part of a start or a reload, so it is a step of its own.
#[derive(Clone)]
pub struct Rules {
    pub(crate) set: Arc<RuleSet>,
    pub(crate) header: HeaderRules,
}

impl Rules {
    /// Loads the rules that `config` names, and logs each that is refused.
    pub fn load(config: &Config) -> Result<Self> {
        let set = RuleSet::load(&config.rules)?;
        set.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        set.refusals().iter().for_each(|refusal| tracing::warn!("{refusal}"));
        let rules = Self::new(Arc::new(set));
        match rules.counts().failed {
            failed @ 1.. if config.rules.strict => {
                Err(Error::Refused(format!("{failed} of the rules cannot be loaded, and strict mode allows none")))
            }
            _ => Ok(rules),
        }
    }

    /// Uses a set that is loaded already, as for many runs with the same rules.
    pub fn new(set: Arc<RuleSet>) -> Self {
        Self { header: HeaderRules::new(&set), set }
    }

    /// How many were loaded and refused.
    pub fn counts(&self) -> RuleCounts {
        RuleCounts {
            loaded: self.set.rules().len() as u64,
            failed: self.set.refusals().len() as u64,
            header_only: self.header.len() as u64,
        }
    }

    /// Logs the counts, and each way in which `config` can cost these rules an alert.
    pub fn report(&self, config: &Config) {
        let RuleCounts { loaded, failed, header_only } = self.counts();
        if !config.rules.files.is_empty() {
            tracing::info!(
                "rules: {loaded} loaded, {failed} failed; {header_only} header-only rules run in the splitter"
            );
        }
        for group in &config.groups {
            let sensors = if group.discover.is_some() { usize::MAX } else { group.members.len() };
            for warning in group.stages.warnings(&self.set, sensors) {
                match config.groups.len() {
                    1 => tracing::warn!("{warning}"),
                    _ => tracing::warn!("group {}: {warning}", group.name),
                }
            }
        }
    }
}
