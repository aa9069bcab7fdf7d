//! The parsers' side of a [`Transaction`]: filling it, and reading it back for logs.

use weir_rules::{Buffer, Direction};

use super::{Body, Span, Transaction};
use crate::FileState;
use crate::pool::fit;

/// Past either of these, a transaction takes no more values of a buffer that it has just had one of. Padding a
/// message with one part can thus not hide the others.
pub(super) const MAX_VALUES: usize = 4096;
pub(super) const MAX_REPEATED_BYTES: usize = 2 << 20;
/// Past this, it stores nothing.
const MAX_BYTES: usize = 4 << 20;

impl Transaction {
    /// Bytes that it holds on the heap.
    pub fn memory(&self) -> usize {
        self.bytes.capacity()
            + self.fields.capacity() * size_of::<(Buffer, Direction, Span)>()
            + self.notes.capacity() * size_of::<(&str, Span)>()
            + self.bodies.capacity() * size_of::<Body>()
            + self.extra.as_ref().map_or(0, |extra| extra.memory())
            + self.bodies.iter().map(|body| body.data.capacity()).sum::<usize>()
    }

    /// Gives back its spare capacity.
    pub(crate) fn fit(&mut self) {
        fit(&mut self.bytes);
        fit(&mut self.fields);
        fit(&mut self.notes);
        for body in &mut self.bodies {
            fit(&mut body.data);
        }
    }

    pub(crate) fn touch(&mut self) {
        self.revision = self.revision.wrapping_add(1);
    }

    pub(crate) fn wants(&self, buffer: Buffer) -> bool {
        self.wanted.contains(buffer)
    }

    #[inline]
    pub(crate) fn get(&self, span: Span) -> &[u8] {
        &self.bytes[span.range()]
    }

    /// Stores what `write` appends.
    pub(crate) fn store_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Span {
        let start = self.bytes.len();
        if start >= MAX_BYTES {
            self.truncated = true;
            return Span::default();
        }
        write(&mut self.bytes);
        Span { start: start as u32, end: self.bytes.len() as u32 }
    }

    pub(crate) fn store(&mut self, value: &[u8]) -> Span {
        self.store_with(|bytes| bytes.extend_from_slice(value))
    }

    fn has_room_for(&mut self, buffer: Buffer) -> bool {
        let is_full = self.fields.len() >= MAX_VALUES || self.bytes.len() >= MAX_REPEATED_BYTES;
        let is_refused = is_full
            && (self.bytes.len() >= MAX_BYTES
                || self.fields.len() >= 2 * MAX_VALUES
                || self.fields.iter().rev().take(64).any(|field| field.0 == buffer));
        self.truncated |= is_refused;
        !is_refused
    }

    /// Makes stored bytes a field even if no rule wants it, because logs do.
    pub(crate) fn keep_span(&mut self, buffer: Buffer, direction: Direction, span: Span) {
        if self.has_room_for(buffer) {
            self.fields.push((buffer, direction, span));
            self.touch();
        }
    }

    fn keep_with(&mut self, buffer: Buffer, direction: Direction, write: impl FnOnce(&mut Vec<u8>)) {
        if self.has_room_for(buffer) {
            let span = self.store_with(write);
            self.fields.push((buffer, direction, span));
            self.touch();
        }
    }

    /// Adds a field even if no rule wants it, because logs do.
    pub(crate) fn keep(&mut self, buffer: Buffer, direction: Direction, value: &[u8]) {
        self.keep_with(buffer, direction, |bytes| bytes.extend_from_slice(value));
    }

    /// Makes stored bytes a field, if it is wanted.
    pub(crate) fn add_span(&mut self, buffer: Buffer, direction: Direction, span: Span) {
        if self.wants(buffer) {
            self.keep_span(buffer, direction, span);
        }
    }

    /// Adds the field that `write` appends, if it is wanted.
    pub(crate) fn add_with(&mut self, buffer: Buffer, direction: Direction, write: impl FnOnce(&mut Vec<u8>)) {
        if self.wants(buffer) {
            self.keep_with(buffer, direction, write);
        }
    }

    /// Adds a field, if it is wanted.
    pub(crate) fn add(&mut self, buffer: Buffer, direction: Direction, value: &[u8]) {
        self.add_with(buffer, direction, |bytes| bytes.extend_from_slice(value));
    }

    /// Adds a numeric field. These are cheap, so logs can count on them.
    pub(crate) fn number(&mut self, buffer: Buffer, direction: Direction, value: impl Into<u64>) {
        self.keep(buffer, direction, &value.into().to_be_bytes());
    }

    /// Records an oddity, by its name in `app-layer-event`.
    pub(crate) fn event(&mut self, direction: Direction, name: &str) {
        if self.wants(Buffer::Event) && !self.values(Buffer::Event, direction).any(|known| known == name.as_bytes()) {
            self.keep(Buffer::Event, direction, name.as_bytes());
        }
    }

    pub(crate) fn event_if(&mut self, has_happened: bool, direction: Direction, name: &str) {
        if has_happened {
            self.event(direction, name);
        }
    }

    pub(crate) fn note_span(&mut self, name: &'static str, span: Span) {
        if self.notes.len() < MAX_VALUES {
            self.notes.push((name, span));
            self.touch();
        }
    }

    /// Keeps a value for logs.
    pub(crate) fn note(&mut self, name: &'static str, value: &[u8]) {
        if self.notes.len() < MAX_VALUES && self.bytes.len() < MAX_REPEATED_BYTES {
            let span = self.store(value);
            self.note_span(name, span);
        } else {
            self.truncated = true;
        }
    }

    pub(crate) fn noted(&self, name: &'static str) -> Option<&[u8]> {
        self.all_noted(name).next()
    }

    pub(crate) fn span_of(&self, name: &'static str) -> Option<Span> {
        self.notes.iter().find(|note| note.0 == name).map(|note| note.1)
    }

    /// The first value of a buffer, in either direction.
    pub(crate) fn first(&self, buffer: Buffer) -> Option<&[u8]> {
        self.fields.iter().find(|field| field.0 == buffer).map(|field| self.get(field.2))
    }

    pub(crate) fn note_number(&mut self, name: &'static str, value: impl Into<u64>) {
        self.note(name, &value.into().to_be_bytes());
    }

    /// The last number that was noted under this name.
    pub(crate) fn noted_number(&self, name: &'static str) -> Option<u64> {
        self.all_noted(name).next_back()?.try_into().ok().map(u64::from_be_bytes)
    }

    /// Adds to the number under this name, which starts at 0.
    pub(crate) fn add_to_note(&mut self, name: &'static str, amount: u64) {
        match (self.span_of(name).filter(|span| span.range().len() == 8), self.noted_number(name)) {
            (Some(span), Some(sum)) => {
                self.bytes[span.range()].copy_from_slice(&sum.saturating_add(amount).to_be_bytes())
            }
            _ => self.note_number(name, amount),
        }
    }

    /// Every note, in order.
    pub(crate) fn notes(&self) -> impl Iterator<Item = (&'static str, &[u8])> + Clone {
        self.notes.iter().map(|note| (note.0, self.get(note.1)))
    }

    pub(crate) fn first_number(&self, buffer: Buffer) -> Option<u64> {
        self.first(buffer)?.try_into().ok().map(u64::from_be_bytes)
    }

    /// Takes the response so far out of [`values`](Self::values), so that no rule joins it with the next one.
    pub(crate) fn supersede_response(&mut self) {
        self.superseded = self.fields.len() as u32;
    }

    /// Marks one direction as done, with its bodies.
    pub(crate) fn finish(&mut self, direction: Direction) {
        if !std::mem::replace(&mut self.done[direction as usize], true) {
            for body in self.bodies.iter_mut().filter(|body| body.direction == direction) {
                body.complete = true;
            }
            for index in 0..self.files().len() {
                if self.files()[index].direction == direction {
                    self.close_file(index, FileState::Truncated);
                }
            }
            self.touch();
        }
    }

    /// Marks both directions as done.
    pub(crate) fn close(&mut self) {
        for direction in Direction::BOTH {
            self.finish(direction);
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.done == [true; 2]
    }
}
