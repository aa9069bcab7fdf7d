//! The layout of an EtherNet/IP message.

use std::ops::Range;

use crate::parser::prelude::*;

pub(super) const HEADER: usize = 24;

pub(super) const REGISTER_SESSION: u16 = 0x65;

pub(super) const IDENTITY: u16 = 0x0c;

pub(super) const SERVICE: u16 = 0x100;

/// The numbers of a device's identity: the keyword, the name in logs, and the place in its item.
#[rustfmt::skip]
pub(super) const IDENTITY_FIELDS: [(&str, &str, Range<usize>); 6] = [
    ("enip.protocol_version", "protocol_version", 0..2), ("enip.vendor_id", "vendor_id", 18..20),
    ("enip.device_type", "device_type", 20..22), ("enip.product_code", "product_code", 22..24),
    ("enip.identity_status", "status", 26..28), ("enip.serial", "serial", 28..32),
];

pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// The type of each item of a whole message, and where its data is.
pub(super) fn items(message: &[u8]) -> impl Iterator<Item = (u16, Range<usize>)> {
    let start = match message[0] {
        0x6f | 0x70 => HEADER + 8,
        4 | 0x63 | 0x64 => HEADER + 2,
        _ => usize::MAX,
    };
    let mut reader = Reader::at(message, start).unwrap_or(Reader(&[]));
    std::iter::from_fn(move || {
        let (kind, length) = (reader.le16()?, usize::from(reader.le16()?));
        let at = message.len() - reader.0.len();
        reader.take(length).map(|_| (kind, at..at + length))
    })
}

/// Where an item has a message of CIP. That of a connection follows a sequence number.
pub(super) fn cip_in((kind, range): (u16, Range<usize>)) -> Option<Range<usize>> {
    match kind {
        0xb1 if range.len() > 2 => Some(range.start + 2..range.end),
        0xb2 => Some(range),
        _ => None,
    }
}
