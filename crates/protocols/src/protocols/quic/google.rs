//! Google's QUIC up to version Q046, whose first message is in the clear.

use memchr::memmem;

use crate::formats::reader::Reader;

/// The version of a client's first packet, such as `Q043`.
pub(super) fn version(data: &[u8]) -> Option<&[u8]> {
    let version = match data.first()? {
        0x80.. => data.get(1..5)?,
        flags if flags & 9 == 9 => data.get(9..13)?,
        _ => return None,
    };
    matches!(version, [b'Q', b'0', b'0'..=b'4', b'0'..=b'9']).then_some(version)
}

/// The name in a client's hello: a table of tags and where their values end, then the values.
pub(super) fn server_name(data: &[u8]) -> Option<&[u8]> {
    let mut reader = Reader::at(data, memmem::find(&data[..data.len().min(64)], b"CHLO")? + 4)?;
    let (count, _padding) = (reader.le16()?, reader.le16()?);
    let mut table = Reader(reader.take(8 * usize::from(count))?);
    let mut start = 0;
    loop {
        let (tag, end) = (table.take(4)?, table.le32()? as usize);
        if tag == b"SNI\0" {
            return reader.0.get(start..end);
        }
        start = end;
    }
}
