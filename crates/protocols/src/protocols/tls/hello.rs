//! The ClientHello and ServerHello messages, which QUIC carries too.

use crate::formats::reader::Reader;

pub(in crate::protocols) const CLIENT_HELLO: u8 = 1;
pub(in crate::protocols) const SERVER_HELLO: u8 = 2;

pub(in crate::protocols) const SERVER_NAME: u16 = 0;
pub(in crate::protocols) const SUPPORTED_GROUPS: u16 = 10;
pub(in crate::protocols) const POINT_FORMATS: u16 = 11;
pub(in crate::protocols) const SIGNATURE_ALGORITHMS: u16 = 13;
pub(in crate::protocols) const ALPN: u16 = 16;
pub(super) const SESSION_TICKET: u16 = 35;
pub(in crate::protocols) const SUPPORTED_VERSIONS: u16 = 43;

/// Whether a code is one of those that clients make up to keep servers tolerant (RFC 8701).
pub(in crate::protocols) fn is_grease(code: u16) -> bool {
    code & 0x0f0f == 0x0a0a && code >> 8 == code & 0xff
}

/// The real codes in a list of 16-bit ones.
pub(in crate::protocols) fn codes(list: &[u8]) -> impl Iterator<Item = u16> {
    list.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair)).filter(|&code| !is_grease(code))
}

pub(in crate::protocols) struct Hello<'a> {
    pub(in crate::protocols) is_client: bool,
    pub(in crate::protocols) version: u16,
    pub(in crate::protocols) random: &'a [u8],
    pub(in crate::protocols) ciphers: &'a [u8],
    pub(super) session: &'a [u8],
    extensions: &'a [u8],
    /// The extensions end where the message does.
    pub(super) fills_message: bool,
}

impl<'a> Hello<'a> {
    /// Parses the body of a handshake message of this kind.
    pub(in crate::protocols) fn parse(kind: u8, body: &'a [u8]) -> Option<Hello<'a>> {
        let is_client = kind == CLIENT_HELLO;
        let mut reader = Reader(body);
        let (version, random) = (reader.be16()?, reader.take(32)?);
        // Early drafts of TLS 1.3 have no session or compression in the server's hello.
        let is_draft = !is_client && (0x7f00..0x7f16).contains(&version);
        let session = if is_draft { &[] } else { reader.prefixed(1)? };
        let ciphers = if is_client { reader.prefixed(2)? } else { reader.take(2)? };
        if is_client {
            reader.prefixed(1)?;
        } else if !is_draft {
            reader.u8()?;
        }
        let length = usize::from(reader.be16().unwrap_or(0));
        let (extensions, fills_message) = (&reader.0[..length.min(reader.0.len())], length == reader.0.len());
        Some(Hello { is_client, version, random, ciphers, session, extensions, fills_message })
    }

    pub(in crate::protocols) fn extensions(&self) -> impl Iterator<Item = (u16, &'a [u8])> + use<'a> {
        let mut reader = Reader(self.extensions);
        std::iter::from_fn(move || Some((reader.be16()?, reader.prefixed(2)?)))
    }

    pub(in crate::protocols) fn extension(&self, wanted: u16) -> Option<Reader<'a>> {
        self.extensions().find(|&(kind, _)| kind == wanted).map(|(_, data)| Reader(data))
    }

    pub(in crate::protocols) fn server_name(&self) -> Option<&'a [u8]> {
        let mut reader = self.extension(SERVER_NAME).filter(|_| self.is_client)?;
        reader.take(3)?;
        reader.prefixed(2).filter(|name| !name.is_empty())
    }

    /// Whether its versions exist and its extensions are whole. Malware that only imitates TLS often fails this.
    pub(super) fn is_sound(&self) -> bool {
        // The drafts of TLS 1.3 have their own numbers, and so had Meta's.
        let exists = |version: u16| matches!(version, 0x0300..=0x0304 | 0x7f00..=0x7f1c | 0xfb17..=0xfb1a);
        exists(self.version)
            && (self.is_client || exists(self.preferred_version()))
            && self.extensions().map(|(_, data)| 4 + data.len()).sum::<usize>() == self.extensions.len()
    }

    /// What is wrong with a client's server name, as an event.
    pub(super) fn name_oddity(&self) -> Option<&'static str> {
        let mut names = self.extensions().filter(|(kind, data)| *kind == SERVER_NAME && !data.is_empty());
        match (names.next()?.1, names.next()) {
            (_, Some(_)) => Some("tls.multiple_sni_extensions"),
            ([_, _, 1..=255, ..], _) => Some("tls.invalid_sni_type"),
            _ => self.server_name().is_none_or(|name| name.len() > 255).then_some("tls.invalid_sni_length"),
        }
    }

    /// The list that an extension consists of, whose length takes `width` bytes.
    pub(super) fn list(&self, extension: u16, width: usize) -> &'a [u8] {
        self.extension(extension).and_then(|mut data| data.prefixed(width)).unwrap_or_default()
    }

    /// The application protocols that it names.
    pub(in crate::protocols) fn protocols(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let mut reader = Reader(self.list(ALPN, 2));
        std::iter::from_fn(move || reader.prefixed(1))
    }

    /// The versions that the extension lists, or else the message's own.
    pub(in crate::protocols) fn versions(&self) -> impl Iterator<Item = u16> {
        let listed = self.extension(SUPPORTED_VERSIONS);
        let listed = listed.and_then(|mut list| if self.is_client { list.prefixed(1) } else { list.take(2) });
        codes(listed.unwrap_or_default()).chain(listed.is_none().then_some(self.version))
    }

    pub(in crate::protocols) fn preferred_version(&self) -> u16 {
        self.versions().next().unwrap_or(self.version)
    }
}

pub(super) const SSL2: u16 = 0x0002;
