//! A record as JSON.

use serde::ser::{Serialize, SerializeMap, SerializeSeq, Serializer};
use serde_json::ser::Formatter;

use super::{Members, Name, Value};
use crate::formats::text::push_decimal;

/// A value, and the nodes inside it.
struct Node<'a>(&'a Members, &'a Value, &'a [(Name, Value)]);

impl<'a> Node<'a> {
    fn children(&self) -> impl Iterator<Item = (&'a Name, Node<'a>)> {
        let Node(members, _, mut rest) = *self;
        std::iter::from_fn(move || {
            let (name, value) = rest.split_off_first()?;
            let inner = if let Value::Object(size) | Value::Array(size) = *value { size } else { 0 };
            Some((name, Node(members, value, rest.split_off(..inner)?)))
        })
    }
}

impl Serialize for Node<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self.1 {
            Value::Text(ref range) => self.0.text_at(range).serialize(serializer),
            Value::Number(number) => serializer.serialize_u64(number),
            Value::Signed(number) => serializer.serialize_i64(number),
            Value::Float(number) => serializer.serialize_f64(number),
            Value::Boolean(value) => serializer.serialize_bool(value),
            Value::Document(index) => self.0.documents[index].serialize(serializer),
            Value::Object(_) => {
                let mut map = serializer.serialize_map(None)?;
                for (name, node) in self.children() {
                    match name {
                        Name::Fixed(name) => map.serialize_entry(name, &node)?,
                        Name::Stored(range) => map.serialize_entry(&self.0.text_at(range), &node)?,
                    }
                }
                map.end()
            }
            Value::Array(_) => {
                let mut elements = serializer.serialize_seq(None)?;
                for (_, node) in self.children() {
                    elements.serialize_element(&node)?;
                }
                elements.end()
            }
        }
    }
}

/// Whether JSON has `text` as it is.
#[inline]
fn is_plain(text: &[u8]) -> bool {
    text.iter().fold(true, |all, &byte| all & (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\'))
}

/// Writes nodes as JSON.
struct JsonWriter<'a, F> {
    out: &'a mut Vec<u8>,
    formatter: F,
    /// Whether all texts of the record are plain, which one pass tells sooner than a pass for each.
    is_all_plain: bool,
}

impl<F: Formatter + Copy> JsonWriter<'_, F> {
    #[inline(always)]
    fn quoted(&mut self, text: &[u8]) {
        self.out.push(b'"');
        self.out.extend_from_slice(text);
        self.out.push(b'"');
    }

    #[inline(always)]
    fn value(&mut self, node: &Node<'_>) -> serde_json::Result<()> {
        match *node.1 {
            Value::Object(_) => return self.nested(node, *b"{}"),
            Value::Array(_) => return self.nested(node, *b"[]"),
            Value::Number(number) => push_decimal(self.out, number),
            Value::Text(ref range) if self.is_all_plain || is_plain(node.0.bytes_at(range)) => {
                self.quoted(node.0.bytes_at(range));
            }
            _ => return node.serialize(&mut serde_json::Serializer::with_formatter(&mut *self.out, self.formatter)),
        }
        Ok(())
    }

    fn nested(&mut self, parent: &Node<'_>, [open, close]: [u8; 2]) -> serde_json::Result<()> {
        self.out.push(open);
        for (index, (name, node)) in parent.children().enumerate() {
            if index > 0 {
                self.out.push(b',');
            }
            if open == b'{' {
                match name {
                    Name::Fixed(name) => self.quoted(name.as_bytes()),
                    Name::Stored(range) => self.value(&Node(parent.0, &Value::Text(range.clone()), &[]))?,
                }
                self.out.push(b':');
            }
            self.value(&node)?;
        }
        self.out.push(close);
        Ok(())
    }
}

impl Members {
    /// Appends what serializing it with a compact `formatter` would. It is faster, as plain text is only copied.
    pub fn write_json(&self, out: &mut Vec<u8>, formatter: impl Formatter + Copy) -> serde_json::Result<()> {
        let mut writer = JsonWriter { out, formatter, is_all_plain: is_plain(&self.bytes) };
        writer.value(&Node(self, &Value::Object(self.nodes.len()), &self.nodes))
    }
}

impl Serialize for Members {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Node(self, &Value::Object(self.nodes.len()), &self.nodes).serialize(serializer)
    }
}
