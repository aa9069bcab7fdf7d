//! Lines of JSON that are safe to show in a terminal.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{CharEscape, Formatter, Serializer};
use weir_packet::text::is_unprintable;
use weir_protocols::Members;

/// Spells every unprintable character as `\uXXXX`. JSON itself asks that only of those below U+0020.
#[derive(Clone, Copy)]
struct Escaping;

impl Formatter for Escaping {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, mut text: &str) -> io::Result<()> {
        if text.bytes().any(|byte| byte > b'~') {
            while let Some((at, character)) = text.char_indices().find(|found| is_unprintable(found.1)) {
                write!(out, "{}\\u{:04x}", &text[..at], u32::from(character))?;
                text = &text[at + character.len_utf8()..];
            }
        }
        out.write_all(text.as_bytes())
    }

    fn write_char_escape<W: ?Sized + Write>(&mut self, out: &mut W, escape: CharEscape) -> io::Result<()> {
        let control = match escape {
            CharEscape::Quote => return out.write_all(b"\\\""),
            CharEscape::ReverseSolidus => return out.write_all(b"\\\\"),
            CharEscape::Solidus => return out.write_all(b"/"),
            CharEscape::Backspace => 8,
            CharEscape::Tab => b'\t',
            CharEscape::LineFeed => b'\n',
            CharEscape::FormFeed => 12,
            CharEscape::CarriageReturn => b'\r',
            CharEscape::AsciiControl(byte) => byte,
        };
        write!(out, "\\u{control:04x}")
    }
}

/// Appends `record` and a newline, or nothing if it cannot be serialized.
pub(crate) fn write_line(out: &mut Vec<u8>, record: &impl Serialize) -> serde_json::Result<()> {
    line(out, |out| record.serialize(&mut Serializer::with_formatter(out, Escaping)))
}

/// The same for members.
pub(crate) fn write_members(out: &mut Vec<u8>, members: &Members) -> serde_json::Result<()> {
    line(out, |out| members.write_json(out, Escaping))
}

fn line(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> serde_json::Result<()>) -> serde_json::Result<()> {
    let start = out.len();
    let result = write(out);
    match result {
        Ok(()) => out.push(b'\n'),
        Err(_) => out.truncate(start),
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unprintable_characters_are_escaped_and_read_back() {
        let text = "a\"\\/\n\t\x1b\x7f\u{9b}é\u{202e}\u{2028}\u{2066}z";
        let mut line = Vec::new();
        write_line(&mut line, &text).unwrap();
        let expected = r#""a\"\\/\u000a\u0009\u001b\u007f\u009bé\u202e\u2028\u2066z""#;
        assert_eq!(str::from_utf8(&line).unwrap().strip_suffix('\n'), Some(expected));
        assert_eq!(serde_json::from_slice::<String>(&line).unwrap(), text);
    }

    #[test]
    fn members_are_written_as_they_serialize() {
        let mut members = Members::default();
        for byte in 0..=255 {
            members.named([b'a', byte]).object("", |m| {
                m.texts("list", [[byte], *b"b"]);
                m.number("number", byte);
            });
        }
        let (mut direct, mut serialized) = (Vec::new(), Vec::new());
        write_members(&mut direct, &members).unwrap();
        write_line(&mut serialized, &members).unwrap();
        assert_eq!(direct, serialized);
    }
}
