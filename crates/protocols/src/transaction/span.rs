//! Places in a transaction's storage.

use std::ops::Range;

/// A place in a transaction's storage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub(super) start: u32,
    pub(super) end: u32,
}

impl Span {
    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The place of `part`, given that `whole` is at this span and `part` is a slice of it.
    pub(crate) fn locate(self, whole: &[u8], part: &[u8]) -> Span {
        let offset = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
        if part.is_empty() || offset > whole.len() || offset + part.len() > (self.end - self.start) as usize {
            return Span::default();
        }
        let start = self.start + offset as u32;
        Span { start, end: start + part.len() as u32 }
    }
}
