//! The parameters of a header such as `attachment; filename="a;b"`, in each way that mailers and servers spell them.

use std::borrow::Cow;

use super::transfer::Transfer;
use crate::formats::text::{self, after, hex_byte, is_token, split_once};

/// Further numbered parts of one parameter are left out.
const MAX_PARTS: usize = 1024;

/// Each name with its value, without quotes.
fn pairs(header: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let (mut quoted, mut escaped) = (false, false);
    let parts = header.split(move |&byte| {
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        byte == b';' && !quoted
    });
    parts.filter_map(|part| split_once(part, b'=')).map(|(name, value)| match value.trim_ascii() {
        [b'"', inner @ .., b'"'] | [b'"', inner @ ..] => (name.trim_ascii(), inner),
        bare => (name.trim_ascii(), bare),
    })
}

/// Whether a header is a type and then parameters that need no decoding, so that all parsers read it alike.
pub(crate) fn is_plain(header: &[u8]) -> bool {
    let is_value = |value: &[u8]| match value {
        [b'"', inner @ .., b'"'] => text::is_printable(inner) && !inner.iter().any(|byte| b"\"\\".contains(byte)),
        _ => is_token(value),
    };
    let is_parameter = |part: &[u8]| {
        split_once(part.trim_ascii_start(), b'=').is_some_and(|(name, value)| is_token(name) && is_value(value))
    };
    let mut parts = header.split(|&byte| byte == b';');
    parts.next().is_some_and(|kind| kind.splitn(2, |&byte| byte == b'/').all(is_token)) && parts.all(is_parameter)
}

/// Whether all parsers agree on whether a `Content-Type` has a boundary, and on which.
pub(crate) fn is_plain_type(header: &[u8]) -> bool {
    !text::contains(header, b"boundary") || is_plain(header) && boundary(header).is_some_and(|it| !it.is_empty())
}

/// A parameter as `name=value` gives it.
pub(crate) fn plain<'a>(header: &'a [u8], name: &str) -> Option<&'a [u8]> {
    pairs(header).find(|pair| pair.0.eq_ignore_ascii_case(name.as_bytes())).map(|pair| pair.1)
}

/// A parameter as `name*=utf-8''a%20b` or the numbered `name*0`, `name*1*` and so on give it (RFC 2231 and RFC 8187).
pub(crate) fn extended(header: &[u8], name: &str) -> Option<Vec<u8>> {
    let parts = pairs(header).filter_map(|(key, value)| {
        let suffix = after(key, name.as_bytes())?.strip_prefix(b"*")?;
        let number = if suffix.is_empty() { 0 } else { text::number(suffix, 10)? };
        Some((number, key.ends_with(b"*"), value))
    });
    let mut parts: Vec<_> = parts.take(MAX_PARTS).collect();
    parts.sort_by_key(|part| part.0);
    parts.dedup_by_key(|part| part.0);
    let mut joined = Vec::new();
    for (index, &(_, is_escaped, value)) in parts.iter().enumerate() {
        match (is_escaped, index) {
            (false, _) => joined.extend_from_slice(value),
            // The first part names a character set and a language.
            (true, 0) => unescape(value.splitn(3, |&byte| byte == b'\'').nth(2).unwrap_or(value), &mut joined),
            (true, _) => unescape(value, &mut joined),
        }
    }
    (!parts.is_empty()).then_some(joined)
}

pub(crate) fn boundary(content_type: &[u8]) -> Option<Cow<'_, [u8]>> {
    let header = after(content_type, b"multipart/")?;
    plain(header, "boundary").map(Cow::from).or_else(|| extended(header, "boundary").map(Cow::from))
}

/// Every name that a receiver could give the file: programs differ on which spelling wins.
pub(crate) fn file_names<'a>(header: &'a [u8], name: &str) -> Vec<Cow<'a, [u8]>> {
    let plain = plain(header, name);
    let decoded = [plain.and_then(unquote), plain.and_then(decode_words), extended(header, name)];
    let mut names: Vec<_> =
        plain.map(Cow::from).into_iter().chain(decoded.into_iter().flatten().map(Cow::from)).collect();
    names.dedup();
    names
}

/// Removes the backslash of each quoted pair (RFC 5322, section 3.2.1), if there is any.
fn unquote(text: &[u8]) -> Option<Vec<u8>> {
    let mut is_quoted = false;
    let is_kept = |&byte: &u8| {
        is_quoted = byte == b'\\' && !is_quoted;
        !is_quoted
    };
    text.contains(&b'\\').then(|| text.iter().copied().filter(is_kept).collect())
}

fn unescape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some((literal, rest)) = split_once(text, b'%') {
        let escaped = rest.first_chunk().and_then(|&[high, low]| hex_byte(high, low));
        out.extend_from_slice(literal);
        out.push(escaped.unwrap_or(b'%'));
        text = &rest[if escaped.is_some() { 2 } else { 0 }..];
    }
    out.extend_from_slice(text);
}

/// Decodes words such as `=?utf-8?B?YQ==?=` (RFC 2047), if there are any. Many mailers put them in parameters.
fn decode_words(mut text: &[u8]) -> Option<Vec<u8>> {
    let mut decoded: Option<Vec<u8>> = None;
    while let Some(start) = memchr::memmem::find(text, b"=?") {
        let mut fields = text[start + 2..].splitn(4, |&byte| byte == b'?').skip(1);
        let (Some(kind), Some(word), Some([b'=', rest @ ..])) = (fields.next(), fields.next(), fields.next()) else {
            break;
        };
        let is_between_words = decoded.is_some() && text[..start].trim_ascii().is_empty();
        let out = decoded.get_or_insert_default();
        out.extend_from_slice(if is_between_words { b"" } else { &text[..start] });
        if kind.eq_ignore_ascii_case(b"b") {
            Transfer::named(b"base64").decode(word, out);
        } else {
            let spaced: Vec<u8> = word.iter().map(|&byte| if byte == b'_' { b' ' } else { byte }).collect();
            Transfer::QuotedPrintable.decode(&spaced, out);
        }
        text = rest;
    }
    decoded.map(|start| [&start, text].concat())
}
