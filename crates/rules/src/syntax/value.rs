//! The small values that options are made of.

use super::{Fault, Result, shorten};
use crate::{Cause, NumberTest};

/// An empty slice at the end of `text`, for a fault about something that is missing.
pub(crate) fn end_of(text: &str) -> &str {
    &text[text.len()..]
}

/// Comma-separated arguments, trimmed.
pub(crate) struct Arguments<'a> {
    rest: Option<&'a str>,
    end: &'a str,
}

impl<'a> Arguments<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Arguments { rest: Some(text).filter(|text| !text.is_empty()), end: end_of(text) }
    }

    pub(crate) fn require(&mut self, what: &str) -> Result<&'a str> {
        self.next().filter(|argument| !argument.is_empty()).ok_or_else(|| Fault::expected(what, self.end))
    }

    pub(crate) fn finish(mut self) -> Result {
        self.next().map_or(Ok(()), |extra| Err(Fault::expected("no further argument", extra)))
    }
}

impl<'a> Iterator for Arguments<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let rest = self.rest?;
        let comma = rest.bytes().position(|byte| byte == b',');
        self.rest = comma.map(|comma| &rest[comma + 1..]);
        Some(rest[..comma.unwrap_or(rest.len())].trim_ascii())
    }
}

/// The first word, and the rest.
pub(crate) fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_at(text.bytes().position(|byte| byte.is_ascii_whitespace()).unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

/// Whether there is a leading `!`, and the rest.
pub(crate) fn negation(text: &str) -> (bool, &str) {
    text.strip_prefix('!').map_or((false, text), |rest| (true, rest.trim_ascii_start()))
}

/// Removes quotes, if there are any.
pub(crate) fn unquoted(text: &str) -> &str {
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
}

/// Removes quotes, which must be there.
pub(crate) fn quoted(text: &str) -> Result<&str> {
    let inner = text.strip_prefix('"').ok_or_else(|| Fault::expected("a string in quotes", text))?;
    inner.strip_suffix('"').ok_or_else(|| Fault::new(Cause::Syntax, text, "the string has no closing quote"))
}

/// Looks `word` up in a table, in any case.
pub(crate) fn choice<T: Copy>(word: &str, table: &[(&str, T)]) -> Result<T> {
    let found = table.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
    found.map(|&(_, value)| value).ok_or_else(|| none_of(word, &table.iter().map(|entry| entry.0).collect::<Vec<_>>()))
}

pub(crate) fn none_of(word: &str, names: &[&str]) -> Box<Fault> {
    Fault::expected(&format!("one of {}", names.join(", ")), word).suggest(word, names.iter().copied())
}

/// A decimal or `0x` number that fits `T`.
pub(crate) fn number<T: TryFrom<i128>>(text: &str) -> Result<T> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let magnitude = match digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => digits.parse(),
    };
    let value = sign * i128::from(magnitude.map_err(|_| Fault::expected("a number", text))?);
    T::try_from(value).map_err(|_| out_of_range(text))
}

/// A number that a unit may follow, as in `10kb` or `2 MiB`. All units are powers of 1024.
pub(crate) fn size(text: &str) -> Result<u64> {
    let lower = text.to_ascii_lowercase();
    for (unit, shift) in [("kb", 10), ("kib", 10), ("mb", 20), ("mib", 20), ("gb", 30), ("gib", 30)] {
        if lower.ends_with(unit) {
            return number::<u64>(text[..text.len() - unit.len()].trim_ascii())?
                .checked_mul(1 << shift)
                .ok_or_else(|| out_of_range(text));
        }
    }
    number(text)
}

pub(crate) fn positive<T: TryFrom<i128>>(text: &str) -> Result<T> {
    if number::<u64>(text)? == 0 { Err(Fault::expected("a number above 0", text)) } else { number(text) }
}

pub(crate) fn out_of_range(text: &str) -> Box<Fault> {
    Fault::new(Cause::BadValue, text, format!("{} is out of range", shorten(text)))
}

/// Whether the ends of `a<>b` and `a-b` belong to the range. Those of `a<=>b` always do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ends {
    Excluded,
    Included,
}

/// A comparison with numbers up to `max`: `5`, `!5`, `<=5`, `3<>9` and so on.
pub(crate) fn comparison(text: &str, max: u64, ends: Ends) -> Result<NumberTest> {
    let read = |text: &str| size(text).and_then(|value| if value <= max { Ok(value) } else { Err(out_of_range(text)) });
    for (separator, ends) in [("<=>", Ends::Included), ("<>", ends), ("-", ends)] {
        let (negated, span) = negation(text);
        if let Some((low, high)) = span.split_once(separator).filter(|(low, _)| !low.is_empty()) {
            return Ok(NumberTest { negated, ..range(text, read(low.trim_ascii())?, read(high.trim_ascii())?, ends)? });
        }
    }
    relation(text, read)
}

pub(crate) fn range(text: &str, low: u64, high: u64, ends: Ends) -> Result<NumberTest> {
    let inset = u64::from(ends == Ends::Excluded);
    match (low.checked_add(inset), high.checked_sub(inset)) {
        (Some(min), Some(max)) if min <= max => Ok(NumberTest::between(min, max)),
        _ => Err(never_holds(text)),
    }
}

/// An optional operator, then a value that `read` understands.
pub(crate) fn relation(text: &str, read: impl Fn(&str) -> Result<u64>) -> Result<NumberTest> {
    let operand = text.trim_start_matches(['<', '>', '=', '!']);
    let (operator, value) = (&text[..text.len() - operand.len()], read(operand.trim_ascii())?);
    compare(operator, value)
}

pub(crate) fn compare(operator: &str, value: u64) -> Result<NumberTest> {
    Ok(match operator {
        "" | "=" | "==" => NumberTest::equal(value),
        "!" | "!=" => NumberTest { negated: true, ..NumberTest::equal(value) },
        "<" => NumberTest::between(0, value.checked_sub(1).ok_or_else(|| never_holds(operator))?),
        "<=" => NumberTest::between(0, value),
        ">" => NumberTest::between(value.checked_add(1).ok_or_else(|| never_holds(operator))?, u64::MAX),
        ">=" => NumberTest::between(value, u64::MAX),
        _ => return Err(none_of(operator, &["=", "!=", "<", "<=", ">", ">="])),
    })
}

fn never_holds(text: &str) -> Box<Fault> {
    Fault::new(Cause::BadValue, text, "no number passes this comparison")
}

/// The name of a flowbit, a variable or the like.
pub(crate) fn name(text: &str) -> Result<&str> {
    let valid = !text.is_empty() && !text.contains([' ', '\t', '"', '|']);
    if valid { Ok(text) } else { Err(Fault::expected("a name", text)) }
}

/// Pairs of hex digits, with nothing between them.
pub(crate) fn hex(text: &str) -> Result<Vec<u8>> {
    hex::decode(text).map_err(|_| Fault::expected("pairs of hex digits", text))
}

/// The index of the quote that closes the string at the start of `text`.
pub(crate) fn closing_quote(text: &str) -> Option<usize> {
    let (bytes, mut at) = (text.as_bytes(), 1);
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}
