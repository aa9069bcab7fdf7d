//! Request targets, normalised as a lenient server reads them.

use std::net::Ipv6Addr;

use memchr::memchr2;

use super::best_fit::best_fit;
use crate::formats::text::{hex_byte, split_once};

/// A target's authority, if it is in absolute form, and the rest.
pub(in crate::protocols) fn split_authority(target: &[u8]) -> (Option<&[u8]>, &[u8]) {
    let Some((_scheme, rest)) = Some(target).filter(|it| !it.starts_with(b"/")).and_then(|it| split_once(it, b':'))
    else {
        return (None, target);
    };
    match rest.strip_prefix(b"//").filter(|rest| !rest.is_empty() && !rest.starts_with(b"/")) {
        Some(rest) => {
            let (authority, rest) = rest.split_at(rest.iter().take_while(|byte| !b"/?#".contains(byte)).count());
            (Some(split_once(authority, b'@').map_or(authority, |(_user, host)| host)), rest)
        }
        None => (None, rest),
    }
}

/// The host and port of an authority.
pub(in crate::protocols) fn split_port(authority: &[u8]) -> (&[u8], Option<&[u8]>) {
    let authority = authority.trim_ascii();
    let literal = if authority.starts_with(b"[") { memchr::memchr(b']', authority).unwrap_or(0) } else { 0 };
    match split_once(&authority[literal..], b':') {
        Some((host, port)) => (authority[..literal + host.len()].trim_ascii_end(), Some(port)),
        None => (authority, None),
    }
}

/// Whether it is a name, or an IPv6 address in brackets.
pub(in crate::protocols) fn is_host(host: &[u8]) -> bool {
    if let [b'[', address @ .., b']'] = host {
        return str::from_utf8(address).is_ok_and(|address| address.parse::<Ipv6Addr>().is_ok());
    }
    let is_label = |label: &[u8]| {
        (1..64).contains(&label.len())
            && label.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_')
    };
    host.len() < 256 && host.strip_suffix(b".").unwrap_or(host).split(|&byte| byte == b'.').all(is_label)
}

/// A target's path, and its query and fragment with their marks.
fn split_path(target: &[u8]) -> (&[u8], &[u8]) {
    let (_, rest) = split_authority(target);
    rest.split_at(memchr2(b'?', b'#', rest).unwrap_or(rest.len()))
}

/// Appends the normalised path, then the query and fragment with their escapes decoded.
pub(in crate::protocols) fn normalise(target: &[u8], out: &mut Vec<u8>) {
    normalise_path(target, out);
    unescape(split_path(target).1, out);
}

/// Appends the host of a target in absolute form, with its escapes decoded and without the dots that may end it.
pub(in crate::protocols) fn normalise_host(host: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    unescape(host, out);
    while out[start..].ends_with(b".") {
        out.pop();
    }
}

fn unescape(mut rest: &[u8], out: &mut Vec<u8>) {
    while let Some((plain, tail)) = split_once(rest, b'%') {
        out.extend_from_slice(plain);
        let (byte, length) = any_escape(tail).unwrap_or((b'%', 0));
        out.push(byte);
        rest = &tail[length..];
    }
    out.extend_from_slice(rest);
}

/// Appends the path with its escapes decoded, one slash for each run of separators, one byte for each character,
/// and no dot segments.
pub(in crate::protocols) fn normalise_path(target: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    let mut rest = split_path(target).0;
    let is_plain = |(&byte, &next): (&u8, &u8)| {
        next.is_ascii() & (next != b'%') & (next != b'\\') & !((byte == b'/') & (next | 1 == b'/'))
    };
    if rest.starts_with(b"/") && rest.iter().zip(&rest[1..]).fold(true, |plain, pair| plain & is_plain(pair)) {
        return out.extend_from_slice(rest);
    }
    while let [first, tail @ ..] = rest {
        let escaped = if *first == b'%' { any_escape(tail) } else { None };
        let (byte, length) = escaped.unwrap_or((*first, 0));
        rest = &tail[length..];
        if !matches!(byte, b'/' | b'\\') {
            out.push(byte);
        } else if !out[start..].ends_with(b"/") {
            out.push(b'/');
        }
    }
    narrow(out, start);
    remove_dot_segments(out, start);
}

/// The byte that the text after a `%` stands for, and how much of the text that takes.
fn any_escape(text: &[u8]) -> Option<(u8, usize)> {
    match text {
        [b'u' | b'U', digits @ ..] => wide_escape(digits).map(|byte| (byte, 5)),
        _ => escape(text).map(|byte| (byte, 2)),
    }
}

/// The byte that the two digits after a `%` stand for.
fn escape(digits: &[u8]) -> Option<u8> {
    digits.first_chunk().and_then(|&[high, low]| hex_byte(high, low))
}

/// The byte that the four digits after IIS's `%u` stand for.
fn wide_escape(digits: &[u8]) -> Option<u8> {
    Some(best_fit(u16::from_be_bytes([escape(digits)?, escape(&digits[2..])?]).into()))
}

/// Replaces each UTF-8 character of `path[start..]`, overlong ones too, by its best fit.
fn narrow(path: &mut Vec<u8>, start: usize) {
    let (mut read, mut written) = (start, start);
    while let Some(&first) = path.get(read) {
        let expected = match first {
            0xc0..0xf8 => first.leading_ones() as usize - 1,
            _ => 0,
        };
        let tail = path[read + 1..].iter().take(expected).take_while(|&byte| byte >> 6 == 2);
        let found = tail.clone().count();
        let character = tail.fold(u32::from(first & 0x3f >> expected), |bits, byte| bits << 6 | u32::from(byte & 0x3f));
        path[written] = match first {
            ..0x80 => first,
            _ if expected == 0 || found < expected => b'?',
            _ => best_fit(character),
        };
        read += 1 + found;
        written += 1;
    }
    path.truncate(written);
}

/// RFC 3986, section 5.2.4, in place on `path[start..]`, but a path that ends in a dot segment loses its last slash.
fn remove_dot_segments(path: &mut Vec<u8>, start: usize) {
    let (mut read, mut written) = (start, start);
    while read < path.len() {
        let slash = usize::from(path[read] == b'/');
        let end = memchr::memchr(b'/', &path[read + slash..]).map_or(path.len(), |at| read + slash + at);
        match &path[read + slash..end] {
            b"." | b".." if slash == 0 => read = end + 1,
            segment @ (b"." | b"..") => {
                if segment == b".." {
                    written = start + memchr::memrchr(b'/', &path[start..written]).unwrap_or(0);
                }
                read = if end + 1 == path.len() { path.len() } else { end };
            }
            _ => {
                path.copy_within(read..end, written);
                written += end - read;
                read = end;
            }
        }
    }
    path.truncate(written);
}
