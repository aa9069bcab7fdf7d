//! The lines of `threshold.config`.

use std::collections::HashMap;

use crate::context::Variables;
use crate::keywords::ThresholdParts;
use crate::syntax::value::{Arguments, choice, end_of, first_word, none_of, number};
use crate::syntax::{Fault, Result};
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

    /// Applies a line that names `rule`. Its threshold replaces the rule's own.
    pub(super) fn apply(self, rule: &mut Rule) {
        match self.change {
            Change::Suppress(suppression) => rule.suppressions.push(suppression),
            Change::Threshold(threshold) => {
                rule.thresholds.retain(is_filter);
                rule.thresholds.push(threshold);
            }
        }
    }
}

fn is_filter(threshold: &Threshold) -> bool {
    threshold.kind == ThresholdKind::DetectionFilter
}

/// The lines with `sig_id 0`, by gid. They are merged first, so a rule's share of them is small however many they are.
#[derive(Default)]
pub(super) struct GlobalTunings {
    suppressed: HashMap<(u32, Option<Side>), Vec<AddressSet>>,
    thresholds: HashMap<u32, Threshold>,
}

impl GlobalTunings {
    pub(super) fn add(&mut self, Tuning { gid, change, .. }: Tuning) {
        match change {
            Change::Suppress(Suppression { side, addresses }) => {
                self.suppressed.entry((gid, side)).or_default().push(addresses);
            }
            Change::Threshold(threshold) => _ = self.thresholds.entry(gid).or_insert(threshold),
        }
    }

    /// A rule that has no threshold gets the first one for its gid, or else the first for all gids.
    pub(super) fn apply(self, rules: &mut [Rule]) {
        let mut suppressions = HashMap::<u32, Vec<Suppression>>::new();
        for ((gid, side), sets) in self.suppressed {
            let addresses = sets.iter().flat_map(|set| set.ranges().iter().copied()).collect();
            suppressions.entry(gid).or_default().push(Suppression { side, addresses });
        }
        for list in suppressions.values_mut() {
            list.sort_by_key(|suppression| suppression.side.map(|side| side == Side::Destination));
        }
        for rule in rules {
            let gids = [rule.info.gid, 0];
            for shared in gids.iter().filter_map(|gid| suppressions.get(gid)) {
                rule.suppressions.reserve_exact(shared.len());
                rule.suppressions.extend_from_slice(shared);
            }
            let threshold = gids.iter().find_map(|gid| self.thresholds.get(gid));
            if let Some(&threshold) = threshold.filter(|_| rule.thresholds.iter().all(is_filter)) {
                rule.thresholds.reserve_exact(1);
                rule.thresholds.push(threshold);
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

#[cfg(test)]
mod tests {
    use crate::{RuleSet, Side};

    #[test]
    fn all_rules_share_one_copy_of_the_global_lines() {
        let mut text = "alert ip any any -> any any (sid:1;)\nalert ip any any -> any any (gid:2; sid:2;)\n".to_owned();
        for n in 0..500 {
            text += &format!("suppress gen_id 0, sig_id 0, track by_src, ip 10.0.{}.{}\n", n / 100, n % 100 * 2);
            text += &format!("threshold gen_id 0, sig_id 0, type limit, track by_src, count {}, seconds 9\n", n + 1);
        }
        let set = RuleSet::from_text(text + "suppress gen_id 2, sig_id 0\n");
        let [first, second] = set.rules() else { panic!("{:?}", set.refusals()) };
        assert_eq!((first.suppressions.len(), second.suppressions.len()), (1, 2));
        let shared = &first.suppressions[0];
        assert_eq!((shared.side, shared.addresses.ranges().len()), (Some(Side::Source), 500));
        assert!(std::ptr::eq(shared.addresses.ranges(), second.suppressions[1].addresses.ranges()));
        assert_eq!(Vec::from_iter(first.thresholds.iter().map(|threshold| threshold.count)), [1]);
    }
}
