//! `entropy`, with which rules find compressed and encrypted bytes.

use crate::draft::Draft;
use crate::syntax::value::{Arguments, Ends, first_word, negation, none_of, number, range, relation};
use crate::syntax::{Fault, Result};
use crate::{Check, NumberTest};

pub(super) fn read(draft: &mut Draft, text: &str) -> Result {
    let (mut offset, mut length, mut test) = (0, 0, None);
    for argument in Arguments::new(text) {
        match first_word(argument) {
            ("offset", value) => offset = number(value)?,
            ("bytes", value) => length = number(value)?,
            ("value", value) => test = Some(comparison(value)?),
            (word, _) => return Err(none_of(word, &["bytes", "offset", "value"])),
        }
    }
    let test = test.ok_or_else(|| draft.conflict("needs a `value`"))?;
    let buffer = draft.selected_name().unwrap_or("content").replace('.', "_").into();
    draft.check(Check::Entropy { offset, length, test, buffer });
    Ok(())
}

fn millionths(text: &str) -> Result<u64> {
    let bits = text.trim().parse::<f64>().ok().filter(|bits| (0.0..=8.0).contains(bits));
    bits.map(|bits| (bits * 1e6).round() as u64).ok_or_else(|| Fault::expected("a number from 0 to 8", text))
}

fn comparison(text: &str) -> Result<NumberTest> {
    let (negated, ends) = negation(text);
    match ends.split_once("<>").or_else(|| ends.split_once('-')) {
        Some((low, high)) => {
            Ok(NumberTest { negated, ..range(text, millionths(low)?, millionths(high)?, Ends::Excluded)? })
        }
        None => relation(text, millionths),
    }
}
