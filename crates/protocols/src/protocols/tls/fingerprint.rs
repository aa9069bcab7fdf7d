//! JA3, JA3S and JA4: what a hello says about the software that sent it.

use std::io::Write;

use sha2::{Digest, Sha256};

use super::hello::{ALPN, Hello, POINT_FORMATS, SERVER_NAME, SIGNATURE_ALGORITHMS, SUPPORTED_GROUPS};
use crate::formats::text::{push_decimal, push_hex};

/// Whether a code is one of those that clients make up to keep servers tolerant (RFC 8701).
fn is_grease(code: u16) -> bool {
    code & 0x0f0f == 0x0a0a && code >> 8 == code & 0xff
}

/// The real codes in a list of 16-bit ones.
pub(super) fn codes(list: &[u8]) -> impl Iterator<Item = u16> {
    list.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair)).filter(|&code| !is_grease(code))
}

fn extension_codes(hello: &Hello) -> impl Iterator<Item = u16> {
    hello.extensions().map(|(code, _)| code).filter(|&code| !is_grease(code))
}

/// The list that an extension consists of, whose length takes `width` bytes.
fn list<'a>(hello: &Hello<'a>, extension: u16, width: usize) -> &'a [u8] {
    hello.extension(extension).and_then(|mut data| data.prefixed(width)).unwrap_or_default()
}

/// Appends the JA3 string of a client's hello, or the JA3S string of a server's.
pub(super) fn ja3(hello: &Hello, out: &mut Vec<u8>) {
    fn section(out: &mut Vec<u8>, codes: impl Iterator<Item = u16>) {
        out.push(b',');
        for (index, code) in codes.enumerate() {
            out.extend((index > 0).then_some(b'-'));
            push_decimal(out, code.into());
        }
    }
    push_decimal(out, hello.version.into());
    section(out, codes(hello.ciphers));
    section(out, extension_codes(hello));
    if hello.is_client {
        section(out, codes(list(hello, SUPPORTED_GROUPS, 2)));
        section(out, list(hello, POINT_FORMATS, 1).iter().map(|&format| format.into()));
    }
}

/// Appends the JA4 fingerprint of a client's hello.
pub(super) fn ja4(hello: &Hello, transport: u8, out: &mut Vec<u8>) {
    let mut ciphers: Vec<u16> = codes(hello.ciphers).collect();
    let mut extensions: Vec<u16> = extension_codes(hello).collect();
    let version = match hello.versions().filter(|&version| version <= 0x0304).max() {
        Some(0x0304) => "13",
        Some(0x0303) => "12",
        Some(0x0302) => "11",
        Some(0x0301) => "10",
        Some(0x0300) => "s3",
        _ => "00",
    };
    let target = if extensions.contains(&SERVER_NAME) { 'd' } else { 'i' };
    let (transport, counts) = (char::from(transport), [ciphers.len().min(99), extensions.len().min(99)]);
    _ = write!(out, "{transport}{version}{target}{:02}{:02}", counts[0], counts[1]);
    let protocols = list(hello, ALPN, 2);
    match protocols.split_first().and_then(|(&length, names)| names.get(..length.into())) {
        Some(name @ [first, ..]) => {
            let last = name[name.len() - 1];
            if first.is_ascii_alphanumeric() && last.is_ascii_alphanumeric() {
                out.extend([*first, last]);
            } else {
                _ = write!(out, "{:x}{:x}", first >> 4, last & 15);
            }
        }
        _ => out.extend_from_slice(b"00"),
    }

    ciphers.sort_unstable();
    extensions.retain(|&code| code != SERVER_NAME && code != ALPN);
    extensions.sort_unstable();
    let signatures: Vec<u16> = codes(list(hello, SIGNATURE_ALGORITHMS, 2)).collect();
    push_digest(out, &[&ciphers]);
    push_digest(out, &[&extensions, &signatures]);
}

/// Appends an underscore and the shortened hash of lists of codes. As in Suricata 7, an empty list counts too.
fn push_digest(out: &mut Vec<u8>, lists: &[&[u16]]) {
    let mut text = Vec::new();
    for (index, list) in lists.iter().enumerate() {
        text.extend((index > 0).then_some(b'_'));
        for (index, code) in list.iter().enumerate() {
            text.extend((index > 0).then_some(b','));
            push_hex(&mut text, &code.to_be_bytes(), b"");
        }
    }
    out.push(b'_');
    push_hex(out, &Sha256::digest(text)[..6], b"");
}
