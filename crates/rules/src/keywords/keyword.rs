//! What a keyword is made of.

use crate::Dialect::{self, Snort2, Snort3, Suricata};
use crate::draft::Draft;
use crate::syntax::Result;
use crate::vocabulary::Names;
use crate::{AppProto, Buffer, Direction, HeaderField, Transform};

/// Keywords that belong together.
pub(super) struct Family {
    pub(super) title: &'static str,
    /// The protocols that have the family's buffers; none if that is any.
    pub(super) apps: &'static [AppProto],
    pub(super) keywords: &'static [Keyword],
}

pub(crate) struct Keyword {
    /// Its spellings, the preferred one first. Only Suricata has those with a dot.
    pub(crate) names: &'static [&'static str],
    pub(crate) kind: Kind,
    pub(crate) dialects: &'static [Dialect],
    pub(super) summary: &'static str,
}

pub(crate) enum Kind {
    /// It takes no value.
    Flag(fn(&mut Draft) -> Result),
    Value(for<'a> fn(&mut Draft<'a>, &'a str) -> Result),
    /// A missing value is passed as an empty one.
    Optional(for<'a> fn(&mut Draft<'a>, &'a str) -> Result),
    /// Selects the buffer of the matches that follow.
    Sticky(Buffer),
    /// The same for a buffer that [`Buffer`] lacks: what this protocol's parser gives under the keyword's first name.
    /// It may travel in one direction only. An empty protocol is any.
    Named(&'static str, Option<Direction>),
    /// Compares the numbers in such a buffer, which may have names.
    Numbers(&'static str, Option<Direction>, Names),
    /// Moves the content before it into the buffer. In Snort 3 it is sticky.
    Modifier(Buffer),
    /// Compares a buffer that holds a number.
    Number(Buffer),
    /// Compares a header field whose largest value is given.
    Field(HeaderField, u32),
    Transform(Transform),
}

pub(super) const fn keyword(names: &'static [&'static str], kind: Kind, summary: &'static str) -> Keyword {
    Keyword { names, kind, dialects: &[Suricata, Snort2, Snort3], summary }
}

impl Keyword {
    pub(super) const fn only(mut self, dialects: &'static [Dialect]) -> Keyword {
        self.dialects = dialects;
        self
    }

    pub(super) const fn not_snort3(self) -> Keyword {
        self.only(&[Suricata, Snort2])
    }

    pub(super) fn buffer(&self) -> Option<Buffer> {
        match self.kind {
            Kind::Sticky(buffer) | Kind::Modifier(buffer) | Kind::Number(buffer) => Some(buffer),
            _ => None,
        }
    }
}
