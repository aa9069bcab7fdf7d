//! Released items that write JSON text, as adapters over serde.

use serde::Serialize;

use crate::log::Text;
use crate::transaction::Transaction;

/// Appends members to an open JSON object.
pub struct Json<'a> {
    out: &'a mut Vec<u8>,
    empty: bool,
}

fn write(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("a vector takes any write, and every key is a string");
}

impl<'a> Json<'a> {
    /// Goes on with an object that already has members.
    pub fn continuing(out: &'a mut Vec<u8>) -> Self {
        Json { out, empty: false }
    }

    /// Starts a member, or with an empty name an element of an array.
    fn start(&mut self, name: &str) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.empty) {
            self.out.push(b',');
        }
        if !name.is_empty() {
            write(self.out, &name);
            self.out.push(b':');
        }
        self.out
    }

    fn member(&mut self, name: &str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            write(self.start(name), &value);
        }
    }

    fn nest(&mut self, name: &str, [open, close]: [u8; 2], fill: impl FnOnce(&mut Json)) {
        self.start(name).push(open);
        fill(&mut Json { out: self.out, empty: true });
        self.out.push(close);
    }

    /// An object, whose members `fill` writes.
    pub fn object(&mut self, name: &str, fill: impl FnOnce(&mut Json)) {
        self.nest(name, *b"{}", fill);
    }

    /// An array, whose elements `fill` writes with empty names.
    pub fn array(&mut self, name: &str, fill: impl FnOnce(&mut Json)) {
        self.nest(name, *b"[]", fill);
    }

    /// A string. Bytes that are not UTF-8 are spelt `\xNN`.
    pub fn text(&mut self, name: &str, value: impl AsRef<[u8]>) {
        self.maybe(name, Some(value));
    }

    /// A string, if there is one.
    pub fn maybe(&mut self, name: &str, value: Option<impl AsRef<[u8]>>) {
        self.member(name, value.as_ref().map(|value| Text::from(value.as_ref())));
    }

    /// An array of strings, unless there are none.
    pub fn texts(&mut self, name: &str, values: impl Iterator<Item = impl AsRef<[u8]>>) {
        let values: Vec<Text> = values.map(|value| value.as_ref().to_vec().into()).collect();
        self.member(name, Some(values).filter(|values| !values.is_empty()));
    }

    /// A number, if there is one.
    pub fn number(&mut self, name: &str, value: impl Into<Option<u64>>) {
        self.member(name, value.into());
    }

    /// `true` or `false`.
    pub fn boolean(&mut self, name: &str, value: bool) {
        self.member(name, Some(value));
    }

    /// `true`, or nothing at all.
    pub fn flag(&mut self, name: &str, set: bool) {
        self.member(name, set.then_some(true));
    }
}

/// Appends the members of a map, each with a leading comma.
fn write_members(out: &mut Vec<u8>, map: &impl Serialize) {
    let start = out.len();
    write(out, map);
    out.pop();
    out[start] = b',';
    if out.len() == start + 1 {
        out.pop();
    }
}

impl Transaction {
    /// Appends its EVE members, each with a leading comma, such as `,"http":{"hostname":"a","url":"/"}`.
    pub fn write_context(&self, out: &mut Vec<u8>) {
        write_members(out, &self.members(true));
    }

    /// Like [`write_context`](Self::write_context), for a record of its own. EVE shapes DNS differently there.
    pub fn write_record(&self, out: &mut Vec<u8>) {
        write_members(out, &self.members(false));
    }
}
