//! ASN.1 types (X.680) written as data, to test that an encoded value has exactly the fields that it should.

use super::der::{self, Der};

/// A value that is nested deeper conforms to no type.
const MAX_DEPTH: u8 = 24;
const CONSTRUCTED: u8 = 0x20;
/// In a tag, this number says that the real one follows.
const LONG_TAG: u8 = 0x1f;

pub(crate) enum Type {
    /// Any value, as long as whatever is constructed in it consists of whole values.
    Any,
    /// A value with this tag, whose content passes the test.
    Primitive(u8, fn(&[u8]) -> bool),
    /// A value with this tag that consists of these fields.
    Sequence(u8, &'static [Type]),
    /// A value with this tag that consists of any number of values of one type.
    ListOf(u8, &'static Type),
    Optional(&'static Type),
    Choice(&'static [Type]),
}

pub(crate) const BOOLEAN: Type = Type::Primitive(0x01, |content| content.len() == 1);
pub(crate) const INTEGER: Type = Type::Primitive(der::INTEGER, |digits| !digits.is_empty());
pub(crate) const OCTETS: Type = Type::octets(der::OCTET_STRING);

impl Type {
    /// Any bytes under this tag.
    pub(crate) const fn octets(tag: u8) -> Type {
        Type::Primitive(tag, |_| true)
    }

    /// UTF-8 under this tag.
    pub(crate) const fn text(tag: u8) -> Type {
        Type::Primitive(tag, |content| str::from_utf8(content).is_ok())
    }

    /// Whether `encoded` is one value of this type, and nothing else.
    pub(crate) fn allows(&self, encoded: &[u8]) -> bool {
        self.after(Der(encoded), MAX_DEPTH).is_some_and(|rest| rest.0.is_empty())
    }

    /// What follows the first of `values`, if that is of this type.
    fn after<'a>(&self, values: Der<'a>, depth: u8) -> Option<Der<'a>> {
        match self {
            Type::Optional(inner) => return inner.after(values, depth).or(Some(values)),
            Type::Choice(types) => return types.iter().find_map(|it| it.after(values, depth)),
            _ => {}
        }
        let (mut rest, depth) = (values, depth.checked_sub(1)?);
        let (tag, content) = rest.next()?;
        let conforms = match *self {
            Type::Any => tag & LONG_TAG != LONG_TAG && (tag & CONSTRUCTED == 0 || self.fills(content, depth)),
            Type::Primitive(wanted, is_valid) => tag == wanted && is_valid(content.0),
            Type::Sequence(wanted, fields) if tag == wanted => {
                fields.iter().try_fold(content, |rest, field| field.after(rest, depth))?.0.is_empty()
            }
            Type::ListOf(wanted, item) => tag == wanted && item.fills(content, depth),
            _ => false,
        };
        conforms.then_some(rest)
    }

    /// Whether all `values` are of this type.
    fn fills(&self, mut values: Der, depth: u8) -> bool {
        while !values.0.is_empty() {
            match self.after(values, depth) {
                Some(rest) if rest.0.len() < values.0.len() => values = rest,
                _ => return false,
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::Type::*;
    use super::*;

    #[test]
    fn a_sequence_has_its_fields_and_no_others() {
        const PAIR: Type = Sequence(0x30, &[Optional(&BOOLEAN), Choice(&[INTEGER, ListOf(0x31, &Type::text(4))])]);
        for encoded in [&b"\x30\x03\x02\x01\x07"[..], b"\x30\x08\x01\x01\xff\x31\x03\x04\x01a", b"\x30\x02\x31\x00"] {
            assert!(PAIR.allows(encoded), "{encoded:?}");
        }
        for encoded in [
            &b"\x30\x03\x01\x01\xff"[..],
            b"\x30\x04\x02\x01\x07\x00",
            b"\x30\x03\x02\x01\x07\x00",
            b"\x30\x05\x31\x03\x04\x01\xff",
            b"\x30\x02\x02\x00",
        ] {
            assert!(!PAIR.allows(encoded), "{encoded:?}");
        }
    }

    #[test]
    fn nesting_is_capped() {
        let nested = |depth: u8| (0..depth).rev().flat_map(|inside| [0x30, 2 * inside]).collect::<Vec<_>>();
        assert_eq!([MAX_DEPTH, MAX_DEPTH + 1].map(|depth| Any.allows(&nested(depth))), [true, false]);
    }
}
