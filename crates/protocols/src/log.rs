//! The parts that protocols build their log records from.

use std::borrow::Cow;
use std::fmt::Write;

use serde::ser::{Serialize, SerializeMap, Serializer};

/// Bytes from a packet, which serialize as a string. Bytes that are not UTF-8 are spelt `\xNN`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text<'a>(Cow<'a, [u8]>);

impl Text<'_> {
    /// The text that `write` appends.
    pub(crate) fn written(write: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut bytes = Vec::new();
        write(&mut bytes);
        bytes.into()
    }
}

impl<'a> From<&'a [u8]> for Text<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Text(bytes.into())
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        text.as_bytes().into()
    }
}

impl From<Vec<u8>> for Text<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Text(bytes.into())
    }
}

impl From<String> for Text<'_> {
    fn from(text: String) -> Self {
        text.into_bytes().into()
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

/// Where a transaction's record goes. EVE shapes some protocols differently in the two places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    Standalone,
    InAlert,
}

/// A map with one member under this name, or with none if the value is absent.
pub(crate) struct Member<T>(pub(crate) &'static str, pub(crate) T);

/// The record of a protocol that logs nothing.
pub(crate) const NO_RECORD: Member<Option<()>> = Member("", None);

impl<T: Serialize + Field> Serialize for Member<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(usize::from(!self.1.is_absent())))?;
        if !self.1.is_absent() {
            map.serialize_entry(self.0, &self.1)?;
        }
        map.end()
    }
}

/// A value in a record. EVE leaves out what is unknown, an empty list, and a flag that is not set.
pub(crate) trait Field {
    fn is_absent(&self) -> bool {
        false
    }
}

impl Field for u64 {}
impl Field for &str {}
impl Field for String {}
impl Field for Text<'_> {}

impl<T> Field for Member<T> {}

impl Field for bool {
    fn is_absent(&self) -> bool {
        !self
    }
}

impl<T> Field for Option<T> {
    fn is_absent(&self) -> bool {
        self.is_none()
    }
}

impl<T> Field for Vec<T> {
    fn is_absent(&self) -> bool {
        self.is_empty()
    }
}

/// Declares structs that derive `Serialize` and leave out their [absent](Field::is_absent) fields.
macro_rules! records {
    ($(
        $(#[$doc:meta])*
        $visibility:vis struct $name:ident $(<$lifetime:lifetime>)? {
            $($(#[$attribute:meta])* $field:ident: $type:ty,)*
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(serde::Serialize)]
        $visibility struct $name $(<$lifetime>)? {
            $($(#[$attribute])* #[serde(skip_serializing_if = "crate::log::Field::is_absent")] $field: $type,)*
        }

        impl $(<$lifetime>)? $crate::log::Field for $name $(<$lifetime>)? {}
    )*};
}
pub(crate) use records;
