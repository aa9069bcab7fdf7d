//! JA3, JA3S and JA4: what a hello says about the software that sent it.

use std::io::Write;

use sha2::{Digest, Sha256};
use weir_rules::Buffer;
use weir_rules::Direction::{ToClient, ToServer};

use super::hello::{
    ALPN, CLIENT_HELLO, Hello, POINT_FORMATS, SERVER_HELLO, SERVER_NAME, SIGNATURE_ALGORITHMS, SUPPORTED_GROUPS, codes,
    is_grease,
};
use crate::Transaction;
use crate::formats::text::{md5_hex, push_decimal, push_hex};
use crate::log::Members;
use crate::transaction::Span;

/// Each kind of hello, and the note that keeps it.
const HELLOS: [(u8, &str); 2] = [(CLIENT_HELLO, "client hello"), (SERVER_HELLO, "server hello")];

/// Keeps a hello for logs, and adds the fingerprints that rules want. `transport` is JA4's letter for it.
pub(in crate::protocols) fn add(transaction: &mut Transaction, hello: &Hello, body: &[u8], transport: u8) -> Span {
    let span = transaction.store(body);
    transaction.note_span(HELLOS[usize::from(!hello.is_client)].1, span);
    let (string, hash, direction) = match hello.is_client {
        true => (Buffer::Ja3String, Buffer::Ja3Hash, ToServer),
        false => (Buffer::Ja3sString, Buffer::Ja3sHash, ToClient),
    };
    if transaction.wants(string) || transaction.wants(hash) {
        let text = transaction.store_with(|out| ja3(hello, out));
        transaction.add_span(string, direction, text);
        transaction.add_with(hash, direction, |out| out.extend_from_slice(&md5_hex(&out[text.range()])));
    }
    if hello.is_client {
        transaction.add_with(Buffer::Ja4Hash, direction, |out| ja4(hello, transport, out));
    }
    span
}

/// The client's and the server's hello, as [`add`] kept them.
pub(in crate::protocols) fn hellos(transaction: &Transaction) -> [Option<Hello<'_>>; 2] {
    HELLOS.map(|(kind, note)| Hello::parse(kind, transaction.noted(note)?))
}

/// Whether a rule or a setting asks for JA3.
pub(super) fn is_ja3_wanted(transaction: &Transaction) -> bool {
    [Buffer::Ja3Hash, Buffer::Ja3String, Buffer::Ja3sHash, Buffer::Ja3sString]
        .into_iter()
        .any(|buffer| transaction.wants(buffer))
}

/// Adds JA3, JA3S and JA4 to a record, each if its entry in `wanted` is set.
pub(in crate::protocols) fn describe(m: &mut Members, transaction: &Transaction, transport: u8, wanted: [bool; 3]) {
    let hellos = hellos(transaction);
    for ((name, hello), is_wanted) in ["ja3", "ja3s"].into_iter().zip(&hellos).zip(wanted) {
        if let Some(hello) = hello.as_ref().filter(|_| is_wanted) {
            let mut string = Vec::new();
            ja3(hello, &mut string);
            m.object(name, |m| {
                m.text("hash", md5_hex(&string));
                m.text("string", &string);
            });
        }
    }
    if let Some(hello) = hellos[0].as_ref().filter(|_| wanted[2]) {
        m.written("ja4", |out| ja4(hello, transport, out));
    }
}

pub(super) fn extension_codes(hello: &Hello) -> impl Iterator<Item = u16> {
    hello.extensions().map(|(code, _)| code).filter(|&code| !is_grease(code))
}

/// Appends the JA3 string of a client's hello, or the JA3S string of a server's.
fn ja3(hello: &Hello, out: &mut Vec<u8>) {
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
        section(out, codes(hello.list(SUPPORTED_GROUPS, 2)));
        section(out, hello.list(POINT_FORMATS, 1).iter().map(|&format| format.into()));
    }
}

/// Appends the JA4 fingerprint of a client's hello.
fn ja4(hello: &Hello, transport: u8, out: &mut Vec<u8>) {
    let mut ciphers: Vec<u16> = codes(hello.ciphers).collect();
    let mut extensions: Vec<u16> = extension_codes(hello).collect();
    let version = match hello.versions().max() {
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
    let protocols = hello.list(ALPN, 2);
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
    let signatures: Vec<u16> = codes(hello.list(SIGNATURE_ALGORITHMS, 2)).collect();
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
