//! The buffers that [`Buffer`](weir_rules::Buffer) lacks, which go by the name of their keyword.

use weir_rules::Direction;

use super::fill::{MAX_REPEATED_BYTES, MAX_VALUES};
use super::{Span, Transaction};

impl Transaction {
    fn all_named(&self) -> &[(&'static str, Direction, Span)] {
        self.extra.as_ref().map_or(&[], |extra| &extra.named)
    }

    /// How many values of named buffers it has so far.
    #[inline]
    pub fn named_count(&self) -> usize {
        self.all_named().len()
    }

    /// One of them. Panics unless `index` is under [`named_count`](Self::named_count).
    pub fn named_at(&self, index: usize) -> (&'static str, Direction, &[u8]) {
        let (name, direction, span) = self.all_named()[index];
        (name, direction, self.get(span))
    }

    /// The values of one named buffer.
    pub fn named_values(&self, name: &'static str, direction: Direction) -> impl Iterator<Item = &[u8]> + Clone {
        self.all_named()
            .iter()
            .filter(move |value| value.1 == direction && value.0 == name)
            .map(|value| self.get(value.2))
    }

    fn keep_named_with(&mut self, name: &'static str, direction: Direction, write: impl FnOnce(&mut Vec<u8>)) {
        let named = self.all_named();
        let is_full = named.len() >= MAX_VALUES || self.bytes.len() >= MAX_REPEATED_BYTES;
        // As with fields, padding one buffer must not hide the others.
        if is_full && (named.len() >= 2 * MAX_VALUES || named.iter().rev().take(64).any(|value| value.0 == name)) {
            self.truncated = true;
            return;
        }
        let span = self.store_with(write);
        self.extra.get_or_insert_default().named.push((name, direction, span));
        self.touch();
    }

    pub(super) fn keep_named(&mut self, name: &'static str, direction: Direction, value: &[u8]) {
        self.keep_named_with(name, direction, |out| out.extend_from_slice(value));
    }

    /// Adds the value that `write` appends, if any named buffer of its protocol is wanted.
    pub(crate) fn named_with(&mut self, name: &'static str, direction: Direction, write: impl FnOnce(&mut Vec<u8>)) {
        if self.wants_named {
            self.keep_named_with(name, direction, write);
        }
    }

    pub(crate) fn named(&mut self, name: &'static str, direction: Direction, value: &[u8]) {
        self.named_with(name, direction, |out| out.extend_from_slice(value));
    }

    pub(crate) fn named_number(&mut self, name: &'static str, direction: Direction, value: impl Into<u64>) {
        self.named(name, direction, &value.into().to_be_bytes());
    }
}
