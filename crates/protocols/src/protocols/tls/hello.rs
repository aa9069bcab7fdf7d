//! The ClientHello and ServerHello messages, which QUIC carries too.

use weir_rules::Buffer;
use weir_rules::Direction::{ToClient, ToServer};

use super::{CLIENT_HELLO, SERVER_HELLO, fingerprint};
use crate::Transaction;
use crate::formats::reader::Reader;
use crate::formats::text::md5_hex;
use crate::json::Json;
use crate::parser::Span;

pub(super) const SERVER_NAME: u16 = 0;
pub(super) const SUPPORTED_GROUPS: u16 = 10;
pub(super) const POINT_FORMATS: u16 = 11;
pub(super) const SIGNATURE_ALGORITHMS: u16 = 13;
pub(super) const ALPN: u16 = 16;
pub(super) const EARLY_DATA: u16 = 42;
const SUPPORTED_VERSIONS: u16 = 43;

/// For each kind of hello: the note that keeps it, and its fingerprint's name in logs.
const KINDS: [(u8, &str, &str); 2] = [(CLIENT_HELLO, "client hello", "ja3"), (SERVER_HELLO, "server hello", "ja3s")];

pub(in crate::protocols) struct Hello<'a> {
    pub(super) is_client: bool,
    pub(super) version: u16,
    pub(super) random: &'a [u8],
    pub(super) ciphers: &'a [u8],
    extensions: &'a [u8],
}

impl<'a> Hello<'a> {
    /// Parses the body of a handshake message of this kind.
    pub(in crate::protocols) fn parse(kind: u8, body: &'a [u8]) -> Option<Hello<'a>> {
        let is_client = kind == CLIENT_HELLO;
        let mut reader = Reader(body);
        let (version, random) = (reader.be16()?, reader.take(32)?);
        // Early drafts of TLS 1.3 have no session or compression in the server's hello.
        let is_draft = !is_client && (0x7f00..0x7f16).contains(&version);
        if !is_draft {
            reader.prefixed(1)?;
        }
        let ciphers = if is_client { reader.prefixed(2)? } else { reader.take(2)? };
        if is_client {
            reader.prefixed(1)?;
        } else if !is_draft {
            reader.u8()?;
        }
        let length = usize::from(reader.be16().unwrap_or(0)).min(reader.0.len());
        Some(Hello { is_client, version, random, ciphers, extensions: &reader.0[..length] })
    }

    pub(super) fn extensions(&self) -> impl Iterator<Item = (u16, &'a [u8])> + use<'a> {
        let mut reader = Reader(self.extensions);
        std::iter::from_fn(move || Some((reader.be16()?, reader.prefixed(2)?)))
    }

    pub(super) fn extension(&self, wanted: u16) -> Option<Reader<'a>> {
        self.extensions().find(|&(kind, _)| kind == wanted).map(|(_, data)| Reader(data))
    }

    pub(in crate::protocols) fn server_name(&self) -> Option<&'a [u8]> {
        let mut reader = self.extension(SERVER_NAME).filter(|_| self.is_client)?;
        reader.take(3)?;
        reader.prefixed(2).filter(|name| !name.is_empty())
    }

    /// The versions that the extension lists, or else the message's own.
    pub(super) fn versions(&self) -> impl Iterator<Item = u16> {
        let listed = self.extension(SUPPORTED_VERSIONS);
        let listed = listed.and_then(|mut list| if self.is_client { list.prefixed(1) } else { list.take(2) });
        fingerprint::codes(listed.unwrap_or_default()).chain(listed.is_none().then_some(self.version))
    }

    pub(super) fn preferred_version(&self) -> u16 {
        self.versions().next().unwrap_or(self.version)
    }

    /// Keeps the message for logs, and adds the fingerprints that rules want. `transport` is JA4's letter for it.
    pub(in crate::protocols) fn add_fingerprints(
        &self,
        transaction: &mut Transaction,
        body: &[u8],
        transport: u8,
    ) -> Span {
        let span = transaction.store(body);
        transaction.note_span(KINDS[usize::from(!self.is_client)].1, span);
        let (string, hash, direction) = match self.is_client {
            true => (Buffer::Ja3String, Buffer::Ja3Hash, ToServer),
            false => (Buffer::Ja3sString, Buffer::Ja3sHash, ToClient),
        };
        if transaction.wants(string) || transaction.wants(hash) {
            let text = transaction.store_with(|out| fingerprint::ja3(self, out));
            transaction.add_span(string, direction, text);
            transaction.add_with(hash, direction, |out| out.extend_from_slice(&md5_hex(&out[text.range()])));
        }
        if self.is_client {
            transaction.add_with(Buffer::Ja4Hash, direction, |out| fingerprint::ja4(self, transport, out));
        }
        span
    }
}

/// Writes `ja3`, `ja3s` and `ja4`, from the messages that `add_fingerprints` kept.
pub(in crate::protocols) fn describe_fingerprints(transaction: &Transaction, json: &mut Json) {
    for (kind, note, name) in KINDS {
        let Some(hello) = transaction.noted(note).and_then(|body| Hello::parse(kind, body)) else { continue };
        let mut text = Vec::new();
        fingerprint::ja3(&hello, &mut text);
        json.object(name, |json| {
            json.text("hash", md5_hex(&text));
            json.text("string", &text);
        });
    }
    json.maybe("ja4", transaction.first(Buffer::Ja4Hash));
}
