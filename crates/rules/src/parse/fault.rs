//! What is wrong with a statement, and where.

use crate::Cause;

pub(crate) type Result<T = ()> = std::result::Result<T, Box<Fault>>;

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    /// The address of the offending text. Parsers pass slices of the statement around, so this gives the column.
    at: usize,
    pub(crate) cause: Cause,
    pub(crate) reason: String,
    pub(crate) suggestion: Option<String>,
}

impl Fault {
    #[cold]
    pub(crate) fn new(cause: Cause, at: &str, reason: impl Into<String>) -> Box<Fault> {
        Box::new(Fault { at: at.as_ptr().addr(), cause, reason: reason.into(), suggestion: None })
    }

    /// A value that is not what its option takes.
    #[cold]
    pub(crate) fn expected(what: &str, found: &str) -> Box<Fault> {
        let reason = match found {
            "" => format!("expected {what}"),
            _ => format!("expected {what}, found `{}`", shorten(found)),
        };
        Fault::new(Cause::BadValue, found, reason)
    }

    /// Suggests the candidate that is nearest to `word`, if one is near.
    pub(crate) fn suggest<'a>(mut self: Box<Self>, word: &str, candidates: impl Iterator<Item = &'a str>) -> Box<Self> {
        let word = shorten(word).to_ascii_lowercase();
        let scored = candidates.map(|name| (strsim::osa_distance(&word, &name.to_ascii_lowercase()), name));
        self.suggestion =
            scored.min().filter(|&(edits, _)| edits <= word.len().div_ceil(4)).map(|(_, name)| name.into());
        self
    }

    /// Points at `text` instead.
    pub(crate) fn moved_to(mut self: Box<Self>, text: &str) -> Box<Self> {
        self.at = text.as_ptr().addr();
        self
    }

    /// Where it is in `statement`, if it points there.
    pub(crate) fn offset_in(&self, statement: &str) -> Option<usize> {
        self.at.checked_sub(statement.as_ptr().addr()).filter(|&offset| statement.is_char_boundary(offset))
    }
}

/// As much of `text` as a message should quote.
pub(crate) fn shorten(text: &str) -> &str {
    text.char_indices().nth(48).map_or(text, |(end, _)| &text[..end])
}
