//! What a set of literals is made of.

/// One literal of a [`LiteralSet`](crate::LiteralSet). It must not be empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Literal {
    /// What to find.
    pub bytes: Vec<u8>,
    /// Whether ASCII letters match in either case.
    pub nocase: bool,
}

impl Literal {
    /// Its byte at `at`, and the other case of that if it matches too.
    #[inline]
    pub(crate) fn cases_at(&self, at: usize) -> Option<(u8, Option<u8>)> {
        let byte = *self.bytes.get(at)?;
        Some((byte, (self.nocase && byte.is_ascii_alphabetic()).then_some(byte ^ 0x20)))
    }
}
