//! Small pieces of text, as bytes.

use md5::{Digest, Md5};
use memchr::memchr;

const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

/// A line without its line end.
pub(crate) fn chomp(mut line: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r' | b'\n'] = line {
        line = rest;
    }
    line
}

pub(crate) fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr(separator, text).map(|at| (&text[..at], &text[at + 1..]))
}

/// White space as C's `isspace` has it, which servers follow.
pub(crate) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

pub(crate) fn skip_space(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| is_space(byte)).count()..]
}

pub(crate) fn trim_end(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| !is_space(byte)).map_or(0, |last| last + 1)]
}

/// The first word, and what follows the white space after it.
pub(crate) fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = skip_space(text);
    let (word, rest) = text.split_at(text.iter().take_while(|&&byte| !is_space(byte)).count());
    (word, skip_space(rest))
}

/// RFC 9110, section 5.6.2.
pub(crate) fn is_token(name: &[u8]) -> bool {
    !name.is_empty()
        && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'-' || b"!#$%&'*+.^_`|~".contains(&byte))
}

/// Whether the text has no control character but the tab.
pub(crate) fn is_printable(text: &[u8]) -> bool {
    text.iter().fold(true, |all, &byte| all & (byte >= b' ' && byte != 0x7f || byte == b'\t'))
}

pub(crate) fn is_printable_utf8(text: &[u8]) -> bool {
    is_printable(text) && str::from_utf8(text).is_ok()
}

/// What follows `prefix`, in any case.
pub(crate) fn after<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

/// Whether a short `needle` occurs, in any case.
pub(crate) fn contains(text: &[u8], needle: &[u8]) -> bool {
    text.windows(needle.len()).any(|window| window.eq_ignore_ascii_case(needle))
}

/// The number that the text starts with, unless it overflows.
pub(crate) fn number(text: &[u8], radix: u32) -> Option<u64> {
    let mut digits = text.iter().map_while(|&byte| char::from(byte).to_digit(radix)).map(u64::from);
    let first = digits.next()?;
    digits.try_fold(first, |number, digit| number.checked_mul(radix.into())?.checked_add(digit))
}

/// The byte that two hexadecimal digits spell.
pub(crate) fn hex_byte(high: u8, low: u8) -> Option<u8> {
    Some((char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8)
}

/// Appends bytes in lower-case hexadecimal, with `separator` between them.
pub(crate) fn push_hex(out: &mut Vec<u8>, bytes: &[u8], separator: &[u8]) {
    for (index, byte) in bytes.iter().enumerate() {
        if index > 0 {
            out.extend_from_slice(separator);
        }
        out.extend([byte >> 4, byte & 15].map(|digit| HEX_DIGITS[usize::from(digit)]));
    }
}

pub(crate) fn push_decimal(out: &mut Vec<u8>, number: u64) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

pub(crate) fn push_all(out: &mut Vec<u8>, parts: &[&[u8]]) {
    for part in parts.iter() {
        out.extend_from_slice(part);
    }
}

/// An MD5 digest in lower-case hexadecimal, as fingerprints are written.
pub(crate) fn md5_hex(text: &[u8]) -> [u8; 32] {
    let digest = Md5::digest(text);
    std::array::from_fn(|at| HEX_DIGITS[usize::from(digest[at / 2] >> (4 - at % 2 * 4) & 15)])
}

/// Appends an address. IPv6 is written in full, as Suricata writes it. Bytes of another length give nothing.
pub(crate) fn push_address(out: &mut Vec<u8>, address: &[u8]) {
    let (width, separator) = match address.len() {
        4 => (1, b'.'),
        16 => (2, b':'),
        _ => return,
    };
    for (index, group) in address.chunks(width).enumerate() {
        out.extend((index > 0).then_some(separator));
        if width == 1 { push_decimal(out, group[0].into()) } else { push_hex(out, group, b"") }
    }
}
