//! `requires`, with which a rule set keeps a rule from sensors that would misread it.

use crate::Cause;
use crate::draft::Draft;
use crate::syntax::value::{Arguments, choice, first_word, number};
use crate::syntax::{Fault, Result, shorten};
use std::cmp::Ordering::{self, Equal, Greater, Less};

/// The release of Suricata whose reading of rules the sensor follows.
const VERSION: [u16; 3] = [8, 0, 9];
const FEATURES: &[&str] = &["ja3", "ja4", "output::file-store"];

const OPERATORS: &[(&str, &[Ordering])] =
    &[(">=", &[Greater, Equal]), (">", &[Greater]), ("<=", &[Less, Equal]), ("<", &[Less])];

pub(super) fn check(draft: &mut Draft, text: &str) -> Result {
    for condition in Arguments::new(text) {
        let is_met = match first_word(condition) {
            ("version", ranges) => ranges.split('|').map(allows).collect::<Result<Vec<_>>>()?.contains(&true),
            ("keyword", name) => draft.keywords.has(name),
            ("feature", name) => FEATURES.contains(&name),
            // A later release may know more kinds of condition.
            _ => false,
        };
        if !is_met {
            return Err(Fault::new(Cause::Unsupported, condition, format!("`{}` is not met", shorten(condition))));
        }
    }
    Ok(())
}

/// Whether every comparison of `>= 7.0.4 < 8` holds.
fn allows(range: &str) -> Result<bool> {
    let (mut rest, mut holds) = (range.trim_ascii(), true);
    while !rest.is_empty() {
        let after = rest.trim_start_matches(['<', '>', '=']);
        let orders = choice(&rest[..rest.len() - after.len()], OPERATORS)?;
        let (text, next) = first_word(after.trim_ascii_start());
        let mut version = [0; 3];
        for (slot, part) in version.iter_mut().zip(text.splitn(3, '.')) {
            *slot = number(part)?;
        }
        rest = next;
        holds &= orders.contains(&VERSION.cmp(&version));
    }
    Ok(holds)
}
