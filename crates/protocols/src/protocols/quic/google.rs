//! Google's QUIC up to version Q046, whose first message is in the clear.

use memchr::memmem;
use weir_rules::{Buffer, Direction};

use crate::Transaction;
use crate::formats::reader::Reader;
use crate::formats::text::md5_hex;

/// The version of a client's first packet, such as `Q043`.
pub(super) fn version(data: &[u8]) -> Option<&[u8]> {
    let version = match data.first()? {
        0x80.. => data.get(1..5)?,
        flags if flags & 9 == 9 => data.get(9..13)?,
        _ => return None,
    };
    matches!(version, [b'Q', b'0', b'0'..=b'4', b'0'..=b'9']).then_some(version)
}

/// The header up to Q043, whose first byte says which fields follow.
pub(super) struct PublicHeader<'a> {
    pub(super) version: Option<u32>,
    pub(super) frames: &'a [u8],
}

impl<'a> PublicHeader<'a> {
    pub(super) fn parse(data: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(data);
        let flags = reader.u8().filter(|&flags| flags < 0x40)?;
        let (has_version, has_nonce, has_id) = (flags & 1 != 0, flags & 4 != 0, flags & 8 != 0);
        reader.take(if has_id { 8 } else { 0 })?;
        let version = if has_version { Some(reader.be32()?) } else { None };
        // The packet's number, and then a hash or a nonce, at the lengths that Suricata takes them to have.
        reader.take(1 + usize::from(flags >> 4))?;
        reader.take(if has_id { 12 } else { 32 * usize::from(has_nonce) })?;
        Some(PublicHeader { version, frames: reader.0 })
    }
}

/// A client's hello: a table of tags and where their values end, then the values.
pub(super) struct Hello<'a> {
    version: &'a [u8],
    table: &'a [u8],
    values: &'a [u8],
}

impl<'a> Hello<'a> {
    pub(super) fn parse(data: &'a [u8]) -> Option<Self> {
        let version = version(data)?;
        let mut reader = Reader::at(data, memmem::find(&data[..data.len().min(64)], b"CHLO")? + 4)?;
        let (count, _padding) = (reader.le16()?, reader.le16()?);
        Some(Hello { version, table: reader.take(8 * usize::from(count))?, values: reader.0 })
    }

    /// Each tag without its padding, and its value if that is in this packet.
    fn entries(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> {
        let (mut table, values, mut start) = (Reader(self.table), self.values, 0);
        std::iter::from_fn(move || {
            let (tag, end) = (table.take(4)?, table.le32()? as usize);
            Some((tag.split(|&byte| byte == 0).next()?, values.get(std::mem::replace(&mut start, end)..end)))
        })
    }

    pub(super) fn add(&self, transaction: &mut Transaction, direction: Direction) {
        transaction.keep(Buffer::QuicVersion, direction, self.version);
        for (buffer, wanted) in [(Buffer::QuicSni, &b"SNI"[..]), (Buffer::QuicUserAgent, b"UAID")] {
            if let Some((_, Some(value))) = self.entries().find(|&(tag, _)| tag == wanted) {
                transaction.keep(buffer, direction, value);
            }
        }
        if transaction.is_logged || transaction.wants(Buffer::QuicCyuString) || transaction.wants(Buffer::QuicCyuHash) {
            let tags = self.entries().map(|(tag, _)| tag).collect::<Vec<_>>().join(&b'-');
            let text = [&self.version[2..], b",", &tags].concat();
            transaction.keep(Buffer::QuicCyuString, direction, &text);
            transaction.keep(Buffer::QuicCyuHash, direction, &md5_hex(&text));
        }
    }
}
