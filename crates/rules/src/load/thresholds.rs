//! The lines of `threshold.config`.

use crate::keywords::ThresholdParts;
use crate::load::Variables;
use crate::parse::value::{Arguments, choice, end_of, first_word, none_of, number};
use crate::parse::{Fault, Result};
use crate::{AddressSet, Rule, Side, Suppression, Threshold, ThresholdKind};

/// A `suppress`, `threshold` or `event_filter` line.
pub(super) struct Tuning {
    /// 0 for any.
    pub(super) gid: u32,
    /// 0 for any.
    pub(super) sid: u32,
    change: Change,
}

enum Change {
    Suppress(Suppression),
    Threshold(Threshold),
}

impl Tuning {
    pub(super) fn suppress(text: &str, variables: &mut Variables) -> Result<Tuning> {
        let (gid, sid, rest) = ids(text)?;
        let mut suppression = Suppression { side: None, addresses: AddressSet::any() };
        if !rest.is_empty() {
            let (track, ip) = rest.split_once(',').unwrap_or((rest, end_of(rest)));
            let sides = [("by_src", Some(Side::Source)), ("by_dst", Some(Side::Destination)), ("by_either", None)];
            suppression.side = choice(after("track", track)?, &sides)?;
            suppression.addresses = variables.addresses(after("ip", ip)?)?;
        }
        Ok(Tuning { gid, sid, change: Change::Suppress(suppression) })
    }

    pub(super) fn threshold(text: &str) -> Result<Tuning> {
        let (gid, sid, rest) = ids(text)?;
        let mut parts = ThresholdParts::default();
        Arguments::new(rest).try_for_each(|argument| parts.read(argument))?;
        Ok(Tuning { gid, sid, change: Change::Threshold(parts.finish(rest)?) })
    }

    /// A threshold for one rule replaces the rule's own. One for all rules applies to those that have none.
    pub(super) fn apply(&self, rule: &mut Rule) {
        let is_filter = |threshold: &Threshold| threshold.kind == ThresholdKind::DetectionFilter;
        match &self.change {
            _ if self.gid != 0 && self.gid != rule.info.gid => {}
            Change::Suppress(suppression) => rule.suppressions.push(suppression.clone()),
            Change::Threshold(_) if self.sid == 0 && !rule.thresholds.iter().all(is_filter) => {}
            Change::Threshold(threshold) => {
                rule.thresholds.retain(is_filter);
                rule.thresholds.push(*threshold);
            }
        }
    }
}

/// Reads `gen_id 1, sig_id 2`, and returns what follows too.
fn ids(text: &str) -> Result<(u32, u32, &str)> {
    let mut parts = text.splitn(3, ',');
    let mut id = |name| number(after(name, parts.next().unwrap_or(end_of(text)))?);
    let (gid, sid) = (id("gen_id")?, id("sig_id")?);
    if gid == 0 && sid != 0 {
        return Err(Fault::expected("`sig_id 0` with `gen_id 0`", text));
    }
    Ok((gid, sid, parts.next().unwrap_or(end_of(text)).trim_ascii()))
}

fn after<'a>(name: &str, text: &'a str) -> Result<&'a str> {
    match first_word(text.trim_ascii()) {
        (word, value) if word == name => Ok(value),
        (word, _) => Err(none_of(word, &[name])),
    }
}
