//! The ClientHello and ServerHello messages, which QUIC carries too.

use crate::formats::reader::Reader;

pub(in crate::protocols) const CLIENT_HELLO: u8 = 1;
pub(in crate::protocols) const SERVER_HELLO: u8 = 2;

pub(super) const SERVER_NAME: u16 = 0;
pub(super) const SUPPORTED_GROUPS: u16 = 10;
pub(super) const POINT_FORMATS: u16 = 11;
pub(super) const SIGNATURE_ALGORITHMS: u16 = 13;
pub(super) const ALPN: u16 = 16;
const SUPPORTED_VERSIONS: u16 = 43;

/// Whether a code is one of those that clients make up to keep servers tolerant (RFC 8701).
pub(super) fn is_grease(code: u16) -> bool {
    code & 0x0f0f == 0x0a0a && code >> 8 == code & 0xff
}

/// The real codes in a list of 16-bit ones.
pub(super) fn codes(list: &[u8]) -> impl Iterator<Item = u16> {
    list.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair)).filter(|&code| !is_grease(code))
}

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
        codes(listed.unwrap_or_default()).chain(listed.is_none().then_some(self.version))
    }

    pub(super) fn preferred_version(&self) -> u16 {
        self.versions().next().unwrap_or(self.version)
    }
}
