//! The parameters of a header such as `attachment; filename="a;b"`, in each way that mailers and servers spell them.

use std::borrow::Cow;

use super::transfer::Transfer;
use crate::formats::text::{self, after, hex_byte, is_token, split_once};

/// Further numbered parts of one parameter are left out.
const MAX_PARTS: usize = 1024;

/// Each name with its value as it is written. A quotation mark counts only where a value starts, so a stray one hides no
/// later parameter.
fn pairs(mut header: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let (before, rest) = split_once(header, b'=')?;
        let name = before.rsplit(|&byte| byte == b';').next()?.trim_ascii();
        let rest = rest.trim_ascii_start();
        let quoted_length = quoted(rest).map_or(0, |inner| 1 + inner.len());
        let end = memchr::memchr(b';', &rest[quoted_length..]).map_or(rest.len(), |at| quoted_length + at);
        header = &rest[end..];
        Some((name, rest[..end].trim_ascii_end()))
    })
}

/// If `text` starts with a quotation mark, what lies between that and the one which closes it, or else the end.
fn quoted(text: &[u8]) -> Option<&[u8]> {
    let (rest, mut is_escaped) = (text.strip_prefix(b"\"")?, false);
    let is_closing = |&byte: &u8| {
        let is_closing = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_closing
    };
    rest.split(is_closing).next()
}

/// A value without its quotes, and without what follows them.
fn bare(value: &[u8]) -> &[u8] {
    quoted(value).unwrap_or(value)
}

/// The first value of a parameter, as it is written.
fn written<'a>(header: &'a [u8], name: &str) -> Option<&'a [u8]> {
    pairs(header).find(|pair| pair.0.eq_ignore_ascii_case(name.as_bytes())).map(|pair| pair.1)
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
    !text::contains(header, b"boundary")
        || is_plain(header) && is_multipart(header) && boundary(header).is_some_and(|it| !it.is_empty())
}

/// A parameter as `name=value` gives it.
pub(crate) fn plain<'a>(header: &'a [u8], name: &str) -> Option<&'a [u8]> {
    written(header, name).map(bare)
}

/// A parameter as `name*=utf-8''a%20b` or the numbered `name*0`, `name*1*` and so on give it (RFC 2231 and RFC 8187).
pub(crate) fn extended(header: &[u8], name: &str) -> Option<Vec<u8>> {
    let parts = pairs(header).filter_map(|(key, value)| {
        let suffix = after(key, name.as_bytes())?.strip_prefix(b"*")?;
        let number = if suffix.is_empty() { 0 } else { text::number(suffix, 10)? };
        Some((number, key.ends_with(b"*"), bare(value)))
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

pub(crate) fn is_multipart(content_type: &[u8]) -> bool {
    after(content_type, b"multipart/").is_some()
}

/// The boundary that a `Content-Type` gives, whatever its type. Not every receiver looks at that.
pub(crate) fn boundary(content_type: &[u8]) -> Option<Cow<'_, [u8]>> {
    plain(content_type, "boundary").map(Cow::from).or_else(|| extended(content_type, "boundary").map(Cow::from))
}

/// Every name that a receiver could give the file: programs differ on which spelling wins.
pub(crate) fn file_names<'a>(header: &'a [u8], name: &str) -> Vec<Cow<'a, [u8]>> {
    let written = written(header, name);
    let plain = written.map(bare);
    // Some programs read on past a quotation mark that is not the last.
    let longest = written.map(|value| match value {
        [b'"', inner @ .., b'"'] | [b'"', inner @ ..] | inner => inner,
    });
    let decoded = [plain.and_then(unquote), plain.and_then(decode_words), extended(header, name)];
    let as_sent = [longest, plain].into_iter().flatten().map(Cow::from);
    let mut names: Vec<_> = as_sent.chain(decoded.into_iter().flatten().map(Cow::from)).collect();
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
