//! ASN.1 values with definite lengths (X.690), as X.509, SNMP and Kerberos use them.

use super::reader::{Reader, big_endian};
use super::text::push_decimal;

pub(crate) const INTEGER: u8 = 0x02;
pub(crate) const OCTET_STRING: u8 = 0x04;
pub(crate) const OID: u8 = 0x06;
pub(crate) const SEQUENCE: u8 = 0x30;
pub(crate) const SET: u8 = 0x31;

/// A series of values, each a tag and its content.
#[derive(Clone, Copy)]
pub(crate) struct Der<'a>(pub(crate) &'a [u8]);

impl<'a> Der<'a> {
    /// The tag and length of the first value, and what follows them.
    pub(crate) fn header(self) -> Option<(u8, usize, &'a [u8])> {
        let mut reader = Reader(self.0);
        let tag = reader.u8()?;
        let length = match reader.u8()? {
            short @ ..=0x7f => usize::from(short),
            long @ 0x81..=0x84 => big_endian(reader.take(usize::from(long & 7))?) as usize,
            _ => return None,
        };
        Some((tag, length, reader.0))
    }

    /// The next value, if it is an integer that is not negative.
    pub(crate) fn integer(&mut self) -> Option<u64> {
        self.expect(INTEGER)
            .filter(|digits| matches!(digits.0, [0..0x80, rest @ ..] if rest.len() < 8))
            .map(|digits| big_endian(digits.0))
    }

    /// The content of the next value, if it has this tag. Otherwise nothing is read.
    pub(crate) fn expect(&mut self, tag: u8) -> Option<Der<'a>> {
        if *self.0.first()? == tag { self.next().map(|(_, content)| content) } else { None }
    }
}

impl<'a> Iterator for Der<'a> {
    type Item = (u8, Der<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (tag, length, rest) = self.header()?;
        let (content, rest) = rest.split_at_checked(length)?;
        self.0 = rest;
        Some((tag, Der(content)))
    }
}

/// Appends an object identifier such as `2.5.4.97` (X.690, section 8.19).
pub(crate) fn push_identifier(out: &mut Vec<u8>, encoded: &[u8]) {
    for (index, arc) in encoded.split_inclusive(|&byte| byte < 0x80).enumerate() {
        let mut arc = arc.iter().fold(0, |arc, &byte| arc << 7 | u64::from(byte & 0x7f));
        if index == 0 {
            let root = (arc / 40).min(2);
            push_decimal(out, root);
            arc -= root * 40;
        }
        out.push(b'.');
        push_decimal(out, arc);
    }
}
