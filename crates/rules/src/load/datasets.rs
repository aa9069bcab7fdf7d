//! The datasets of the config, and those that nothing changes.

use std::collections::BTreeSet;

use crate::context::Context;
use crate::{Check, Error, Extension, Rule, SearchExtension, SetCommand, Step};

pub(super) fn define_configured(context: &mut Context) -> Result<(), Error> {
    for (name, config) in &context.lookups.datasets {
        let defined = context.datasets.define(name, config, None, &context.lookups);
        defined.map_err(|reason| Error::Dataset { name: name.clone(), reason })?;
    }
    Ok(())
}

fn checks(rule: &Rule) -> impl Iterator<Item = &Check> {
    rule.extension().into_iter().flat_map(|extension| &extension.searches).flat_map(|search| &search.checks)
}

/// Turns each look-up in a set that no rule changes into a plain step, which takes no lock.
pub(super) fn freeze_unchanged(rules: &mut [Rule]) {
    let changed = rules.iter().flat_map(checks).filter_map(|check| match check {
        Check::Dataset { set, command: SetCommand::Add | SetCommand::Remove, .. } => Some(set.name().to_owned()),
        _ => None,
    });
    let changed: BTreeSet<String> = changed.collect();
    for rule in rules {
        let Some(extension) = &mut rule.origin.extension else { continue };
        for (search, more) in rule.searches.iter_mut().zip(&mut extension.searches) {
            more.checks.retain(|check| match check {
                Check::Dataset { set, command, context_key: None } if !changed.contains(set.name()) => {
                    let negated = *command == SetCommand::IsNotSet;
                    search.steps.push(Step::InSet { set: set.loaded.values.clone(), negated });
                    false
                }
                _ => true,
            });
        }
        if extension.searches.iter().all(|more| *more == SearchExtension::default()) {
            extension.searches.clear();
        }
        rule.origin.extension.take_if(|extension| **extension == Extension::default());
    }
}
