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
        let (length, allowed, ours) = (word.chars().count(), word.len().div_ceil(4), letters(&word));
        // An edit changes the length by at most one, and adds or removes at most one letter. These two tests spare
        // nearly every comparison in a file that has a fault on each line.
        let may_be_near = |name: &&str| {
            name.len().abs_diff(length) <= allowed && {
                let theirs = letters(name);
                (ours & !theirs).count_ones().max((theirs & !ours).count_ones()) as usize <= allowed
            }
        };
        let scored =
            candidates.filter(may_be_near).map(|name| (strsim::osa_distance(&word, &name.to_ascii_lowercase()), name));
        self.suggestion = scored.min().filter(|&(edits, _)| edits <= allowed).map(|(_, name)| name.into());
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

/// The characters of a word as a set of bits, in any case. Some share a bit.
fn letters(word: &str) -> u32 {
    word.chars().fold(0, |set, letter| set | 1 << (u32::from(letter) % 32))
}

/// As much of `text` as a message should quote.
pub(crate) fn shorten(text: &str) -> &str {
    text.char_indices().nth(48).map_or(text, |(end, _)| &text[..end])
}
