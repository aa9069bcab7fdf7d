//! The tests of a buffer's whole value, which follow a search's steps.

use std::sync::Arc;

use weir_matcher::Regex;
use weir_rules::{Check, Keeper, SetCommand};

use super::number;
use super::program::Regexes;
use super::run::Searcher;

/// How much of a captured group is kept.
const MAX_CAPTURE: usize = 4096;

pub(crate) struct Checks(Box<[(Check, Option<Arc<Regex>>)]>);

impl Checks {
    pub(crate) fn new(checks: &[Check], regexes: &mut Regexes) -> Result<Checks, weir_matcher::Error> {
        let compile = |check: &Check| {
            Ok((
                check.clone(),
                if let Check::Capture { regex, .. } = check { Some(regexes.compile(regex)?) } else { None },
            ))
        };
        checks.iter().map(compile).collect::<Result<_, _>>().map(Checks)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn hold(&self, value: &[u8], searcher: &mut Searcher) -> bool {
        self.0.iter().all(|(check, regex)| holds(check, regex.as_deref(), value, searcher))
    }
}

fn holds(check: &Check, regex: Option<&Regex>, value: &[u8], searcher: &mut Searcher) -> bool {
    match check {
        Check::Entropy { offset, length, test, buffer } => {
            let Some(rest) = value.get(*offset as usize..).filter(|rest| !rest.is_empty()) else { return false };
            let entropy = entropy(if *length == 0 { rest } else { &rest[..rest.len().min(*length as usize)] });
            searcher.notes.get_or_insert_default().entropies.push((buffer.clone(), entropy));
            test.holds((entropy * 1e6).round() as u64)
        }
        Check::Dataset { set, command: SetCommand::IsSet, context_key } => {
            if let Some((key, context)) = context_key.as_ref().and_then(|key| Some((key, set.context(value)?))) {
                searcher.notes.get_or_insert_default().context.named(&**key).document("", context);
            }
            set.contains(value)
        }
        Check::Dataset { command: SetCommand::Add | SetCommand::Remove, .. } if searcher.leaves_datasets => false,
        Check::Dataset { set, command: SetCommand::Add, .. } => set.insert(value),
        Check::Dataset { set, command: SetCommand::Remove, .. } => set.remove(value),
        Check::Dataset { set, .. } => !set.contains(value),
        Check::Reputation { set, test } => {
            set.reputation(value).is_some_and(|reputation| test.holds(reputation.into()))
        }
        Check::Capture { targets, .. } => {
            for (group, (keeper, name)) in (1..).zip(targets) {
                let Some(range) = regex.and_then(|regex| searcher.find(regex, value, 0, group)?) else { continue };
                let (text, notes) = (
                    &value[range.start..range.end.min(range.start + MAX_CAPTURE)],
                    searcher.notes.get_or_insert_default(),
                );
                if *keeper == Keeper::Alert {
                    notes.context.named(&**name).text("", text)
                } else {
                    notes.captures.push((*keeper, name.clone(), text.to_vec()))
                }
            }
            true
        }
        Check::HasPassed(wanted) => value.len() <= 8 && (number::binary(value, false) < searcher.now) == *wanted,
        Check::Bits { mask, value: wanted, negated } => {
            value.len() <= 8 && (number::binary(value, false) & mask == *wanted) != *negated
        }
        _ => false,
    }
}

/// Shannon's, in bits for each byte.
fn entropy(data: &[u8]) -> f64 {
    let mut counts = [0u32; 256];
    for &byte in data {
        counts[usize::from(byte)] += 1;
    }
    let shares = counts.iter().filter(|&&count| count > 0).map(|&count| f64::from(count) / data.len() as f64);
    shares.fold(0.0, |entropy, share| entropy - share * share.log2())
}
