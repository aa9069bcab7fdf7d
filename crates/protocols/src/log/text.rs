//! Bytes from a packet, as text in a record.

use std::borrow::Cow;
use std::fmt::Write;

use serde::ser::{Serialize, Serializer};

/// Bytes from a packet, which serialize as a string. Bytes that are not UTF-8 are spelt `\xNN`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Text<'a>(Cow<'a, [u8]>);

impl<'a> From<&'a [u8]> for Text<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Text(bytes.into())
    }
}

impl From<Vec<u8>> for Text<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Text(bytes.into())
    }
}

impl Serialize for Text<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Ok(text) = str::from_utf8(&self.0) {
            return serializer.serialize_str(text);
        }
        let mut text = String::new();
        for chunk in self.0.utf8_chunks() {
            text.push_str(chunk.valid());
            for byte in chunk.invalid() {
                _ = write!(text, "\\x{byte:02x}");
            }
        }
        serializer.serialize_str(&text)
    }
}
