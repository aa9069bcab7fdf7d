//! A record as a tree of typed values.

mod json;

use std::fmt::Display;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use weir_rules::vocabulary::{Names, name_of};

use super::Text;
use crate::formats::text::push_hex;

/// The members of a record, in order. It serializes as a map, and keeps its storage when it is cleared.
///
/// Inside an array, the names that its methods take are not used.
#[derive(Clone, Debug, Default)]
pub struct Members {
    bytes: Vec<u8>,
    nodes: Vec<(Name, Value)>,
    documents: Vec<Arc<serde_json::Value>>,
    /// The name of the next member, if that comes from a packet or a rule.
    next_name: Option<Range<u32>>,
}

#[derive(Clone, Debug)]
enum Name {
    Fixed(&'static str),
    Stored(Range<u32>),
}

#[derive(Clone, Debug)]
enum Value {
    Text(Range<u32>),
    Number(u64),
    Signed(i64),
    Float(f64),
    Boolean(bool),
    Document(usize),
    /// Each holds so many of the nodes that follow it.
    Object(usize),
    Array(usize),
}

impl Members {
    /// Removes every member.
    pub fn clear(&mut self) {
        self.truncate(0);
        self.bytes.clear();
        self.documents.clear();
    }

    /// A number that grows with every value added, at any depth.
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    /// Removes the members that were added since [`size`](Self::size) gave this number.
    pub fn truncate(&mut self, size: usize) {
        self.nodes.truncate(size);
    }

    #[inline]
    fn push(&mut self, name: &'static str, value: Value) {
        self.nodes.push((self.next_name.take().map_or(Name::Fixed(name), Name::Stored), value));
    }

    #[inline]
    fn store(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Range<u32> {
        let start = self.bytes.len() as u32;
        write(&mut self.bytes);
        start..self.bytes.len() as u32
    }

    /// Gives the next member this name, in place of the one that its method takes.
    pub fn named(&mut self, name: impl AsRef<[u8]>) -> &mut Members {
        self.next_name = Some(self.store(|out| out.extend_from_slice(name.as_ref())));
        self
    }

    /// The text that `write` appends.
    #[inline]
    pub fn written(&mut self, name: &'static str, write: impl FnOnce(&mut Vec<u8>)) {
        let text = self.store(write);
        self.push(name, Value::Text(text));
    }

    /// Bytes as text.
    pub fn text(&mut self, name: &'static str, value: impl AsRef<[u8]>) {
        self.written(name, |out| out.extend_from_slice(value.as_ref()));
    }

    /// The same, if there are any.
    pub fn maybe(&mut self, name: &'static str, value: Option<impl AsRef<[u8]>>) {
        if let Some(value) = value {
            self.text(name, value);
        }
    }

    /// An array of texts, unless there are none.
    pub fn texts(&mut self, name: &'static str, values: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        self.list(name, values, |members, value| members.text("", value));
    }

    /// A value as it displays.
    pub fn display(&mut self, name: &'static str, value: impl Display) {
        self.written(name, |out| _ = write!(out, "{value}"));
    }

    /// Bytes in lower-case hexadecimal, with `separator` between them.
    pub fn hex(&mut self, name: &'static str, value: &[u8], separator: &str) {
        self.written(name, |out| push_hex(out, value, separator.as_bytes()));
    }

    /// Bytes in base64.
    pub fn base64(&mut self, name: &'static str, value: &[u8]) {
        self.text(name, BASE64_STANDARD.encode(value));
    }

    /// Bytes with a dot for each that is not printable ASCII or a line end.
    pub fn printable(&mut self, name: &'static str, value: &[u8]) {
        let printable = |&byte: &u8| if matches!(byte, b' '..=b'~' | b'\r' | b'\n') { byte } else { b'.' };
        self.written(name, |out| out.extend(value.iter().map(printable)));
    }

    /// The name that `names` has for a number, or else the number as text.
    pub(crate) fn label(&mut self, name: &'static str, names: Names, number: impl Into<u64>) {
        let number = number.into();
        match name_of(names, number) {
            Some(label) => self.text(name, label),
            None => self.display(name, number),
        }
    }

    /// A whole number.
    pub fn number(&mut self, name: &'static str, value: impl Into<u64>) {
        self.push(name, Value::Number(value.into()));
    }

    /// The same, if there is one.
    pub fn maybe_number(&mut self, name: &'static str, value: Option<impl Into<u64>>) {
        if let Some(value) = value {
            self.number(name, value);
        }
    }

    pub(crate) fn signed(&mut self, name: &'static str, value: i64) {
        self.push(name, Value::Signed(value));
    }

    /// A number with a fraction.
    pub fn float(&mut self, name: &'static str, value: f64) {
        self.push(name, Value::Float(value));
    }

    /// `true` or `false`.
    pub fn boolean(&mut self, name: &'static str, value: bool) {
        self.push(name, Value::Boolean(value));
    }

    /// `true`, or nothing at all.
    pub fn flag(&mut self, name: &'static str, is_set: bool) {
        if is_set {
            self.boolean(name, true);
        }
    }

    /// JSON that a user's file held.
    pub fn document(&mut self, name: &'static str, value: &Arc<serde_json::Value>) {
        self.push(name, Value::Document(self.documents.len()));
        self.documents.push(value.clone());
    }

    fn nest<R>(&mut self, name: &'static str, kind: fn(usize) -> Value, fill: impl FnOnce(&mut Members) -> R) -> R {
        let at = self.nodes.len();
        self.push(name, kind(0));
        let result = fill(self);
        self.nodes[at].1 = kind(self.nodes.len() - at - 1);
        result
    }

    fn unless_empty<R>(&mut self, add: impl FnOnce(&mut Members) -> R) -> R {
        let before = self.nodes.len();
        let result = add(self);
        if self.nodes.len() == before + 1 {
            self.nodes.pop();
        }
        result
    }

    /// An object, whose members `fill` adds.
    pub fn object<R>(&mut self, name: &'static str, fill: impl FnOnce(&mut Members) -> R) -> R {
        self.nest(name, Value::Object, fill)
    }

    /// The same, unless it stays empty.
    pub fn section<R>(&mut self, name: &'static str, fill: impl FnOnce(&mut Members) -> R) -> R {
        self.unless_empty(|members| members.object(name, fill))
    }

    /// An array, whose elements `fill` adds.
    pub fn array<R>(&mut self, name: &'static str, fill: impl FnOnce(&mut Members) -> R) -> R {
        self.nest(name, Value::Array, fill)
    }

    /// An array of what `each` adds for each item, unless that is nothing.
    pub fn list<T, R>(
        &mut self,
        name: &'static str,
        items: impl IntoIterator<Item = T>,
        mut each: impl FnMut(&mut Members, T) -> R,
    ) {
        self.unless_empty(|members| {
            members.array(name, |members| {
                for item in items {
                    each(members, item);
                }
            })
        });
    }

    /// An array with an object for each item, unless there are none.
    pub fn objects<T, R>(
        &mut self,
        name: &'static str,
        items: impl IntoIterator<Item = T>,
        mut fill: impl FnMut(&mut Members, T) -> R,
    ) {
        self.list(name, items, |members, item| members.object("", |members| fill(members, item)));
    }

    fn text_at(&self, range: &Range<u32>) -> Text<'_> {
        self.bytes_at(range).into()
    }

    #[inline]
    fn bytes_at(&self, range: &Range<u32>) -> &[u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }
}

impl Members {
    /// The last text that a transaction has noted under each of these names.
    pub(crate) fn noted_texts(&mut self, transaction: &crate::Transaction, names: &[&'static str]) {
        for name in names {
            self.maybe(name, transaction.all_noted(name).next_back());
        }
    }
    /// The same for numbers.
    pub(crate) fn noted_numbers(&mut self, transaction: &crate::Transaction, names: &[&'static str]) {
        for name in names {
            self.maybe_number(name, transaction.noted_number(name));
        }
    }
    /// An array with the name of each bit that is set, unless none is.
    pub(crate) fn bits(&mut self, name: &'static str, names: Names, bits: impl Into<u64>) {
        let bits = bits.into();
        self.texts(name, names.iter().filter(|named| named.1 & bits != 0).map(|named| named.0));
    }
}

impl Members {
    /// Adds to the object that was begun when [`size`](Self::size) gave `at`, if that is the last member.
    pub fn reopen(&mut self, at: usize, fill: impl FnOnce(&mut Members)) {
        if matches!(self.nodes.get(at), Some((_, Value::Object(size))) if at + 1 + size == self.nodes.len()) {
            fill(self);
            self.nodes[at].1 = Value::Object(self.nodes.len() - at - 1);
        }
    }

    /// Adds all of another record's members.
    pub fn append(&mut self, other: &Members) {
        let (shift, documents) = (self.bytes.len() as u32, self.documents.len());
        let moved = |range: &Range<u32>| range.start + shift..range.end + shift;
        self.bytes.extend_from_slice(&other.bytes);
        self.documents.extend_from_slice(&other.documents);
        self.nodes.extend(other.nodes.iter().map(|(name, value)| {
            let name = if let Name::Stored(range) = name { Name::Stored(moved(range)) } else { name.clone() };
            (
                name,
                match value {
                    Value::Text(range) => Value::Text(moved(range)),
                    Value::Document(index) => Value::Document(documents + index),
                    _ => value.clone(),
                },
            )
        }));
    }
}
