//! A JSON writer for bytes from packets.

use std::io::Write;

use weir_rules::Buffer;

use crate::Transaction;

/// Appends members to an open object. Names are trusted; values are not.
pub struct Json<'a> {
    out: &'a mut Vec<u8>,
    empty: bool,
}

impl<'a> Json<'a> {
    /// Goes on with an object that already has members.
    pub fn continuing(out: &'a mut Vec<u8>) -> Self {
        Json { out, empty: false }
    }

    /// Starts a member, or with an empty name an element of an array.
    fn start(&mut self, name: &str) {
        if !std::mem::take(&mut self.empty) {
            self.out.push(b',');
        }
        if !name.is_empty() {
            self.out.push(b'"');
            self.out.extend_from_slice(name.as_bytes());
            self.out.extend_from_slice(b"\":");
        }
    }

    fn nest(&mut self, name: &str, [open, close]: [u8; 2], fill: impl FnOnce(&mut Json)) {
        self.start(name);
        self.out.push(open);
        fill(&mut Json { out: self.out, empty: true });
        self.out.push(close);
    }

    pub fn object(&mut self, name: &str, fill: impl FnOnce(&mut Json)) {
        self.nest(name, *b"{}", fill);
    }

    /// An array, whose elements `fill` writes with empty names.
    pub fn array(&mut self, name: &str, fill: impl FnOnce(&mut Json)) {
        self.nest(name, *b"[]", fill);
    }

    /// A string. Bytes that are not UTF-8 are spelt `\xNN`.
    pub fn text(&mut self, name: &str, value: impl AsRef<[u8]>) {
        self.start(name);
        self.out.push(b'"');
        for chunk in value.as_ref().utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '"' | '\\' => self.out.extend_from_slice(&[b'\\', character as u8]),
                    ' '..='~' => self.out.push(character as u8),
                    _ if character.is_control() => _ = write!(self.out, "\\u{:04x}", character as u32),
                    _ => self.out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
                }
            }
            for byte in chunk.invalid() {
                _ = write!(self.out, "\\\\x{byte:02x}");
            }
        }
        self.out.push(b'"');
    }

    /// A string, if there is one.
    pub fn maybe(&mut self, name: &str, value: Option<impl AsRef<[u8]>>) {
        if let Some(value) = value {
            self.text(name, value);
        }
    }

    /// The string that `write` appends.
    pub(crate) fn text_with(&mut self, name: &str, write: impl FnOnce(&mut Vec<u8>)) {
        let mut value = Vec::new();
        write(&mut value);
        self.text(name, value);
    }

    /// Those of these notes that a transaction has, under their own names.
    pub(crate) fn notes(&mut self, transaction: &Transaction, names: &[&'static str]) {
        names.iter().for_each(|name| self.maybe(name, transaction.noted(name)));
    }

    /// The first value of each of these buffers that a transaction has.
    pub(crate) fn fields(&mut self, transaction: &Transaction, fields: &[(&str, Buffer)]) {
        fields.iter().for_each(|&(name, buffer)| self.maybe(name, transaction.first(buffer)));
    }

    /// An array of strings, unless there are none.
    pub fn texts(&mut self, name: &str, values: impl Iterator<Item = impl AsRef<[u8]>>) {
        let mut values = values.peekable();
        if values.peek().is_some() {
            self.array(name, |json| values.for_each(|value| json.text("", value)));
        }
    }

    /// A number, if there is one.
    pub fn number(&mut self, name: &str, value: impl Into<Option<u64>>) {
        if let Some(value) = value.into() {
            self.start(name);
            _ = write!(self.out, "{value}");
        }
    }

    /// `true` or `false`.
    pub fn boolean(&mut self, name: &str, value: bool) {
        self.start(name);
        _ = write!(self.out, "{value}");
    }

    /// `true`, or nothing at all.
    pub fn flag(&mut self, name: &str, set: bool) {
        if set {
            self.start(name);
            self.out.extend_from_slice(b"true");
        }
    }
}
