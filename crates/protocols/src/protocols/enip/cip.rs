//! Messages of the Common Industrial Protocol.

use super::encapsulation::little_endian;
use crate::parser::prelude::*;

const MULTIPLE: u8 = 0x0a;
const MAX_PACKED: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Cip<'a> {
    pub(super) service: u8,
    /// A response's status and its additional status.
    pub(super) status: Option<(u8, &'a [u8])>,
    path: &'a [u8],
    data: &'a [u8],
}

impl<'a> Cip<'a> {
    pub(super) fn parse(message: &'a [u8]) -> Option<Cip<'a>> {
        let mut reader = Reader(message);
        let [first, words] = reader.array()?;
        let (status, path) = if first & 0x80 == 0 {
            (None, reader.take(2 * usize::from(words))?)
        } else {
            let [status, words] = reader.array()?;
            (Some((status, reader.take(2 * usize::from(words))?)), &[][..])
        };
        Some(Cip { service: first & 0x7f, status, path, data: reader.0 })
    }

    /// The logical segments of a request's path.
    pub(super) fn path(self) -> impl Iterator<Item = (&'static str, u64)> {
        let mut reader = Reader(self.path);
        std::iter::from_fn(move || {
            let [kind, short] = reader.array()?;
            let name = name_of(&[("class", 0x20), ("instance", 0x24), ("attribute", 0x30)], kind & !3)?;
            Some((
                name,
                if kind & 3 == 0 { short.into() } else { little_endian(reader.take(2 * usize::from(kind & 3))?) },
            ))
        })
    }

    pub(super) fn segment(self, name: &str) -> Option<u64> {
        self.path().find(|segment| segment.0 == name).map(|segment| segment.1)
    }

    /// The messages inside a Multiple Service Packet. Those inside these are not sought.
    pub(super) fn packed(self) -> impl Iterator<Item = Cip<'a>> {
        self.packed_messages().filter_map(Cip::parse)
    }

    pub(super) fn packed_messages(self) -> impl Iterator<Item = &'a [u8]> {
        let count = Reader(self.data).le16().filter(|_| self.service == MULTIPLE).map_or(0, usize::from);
        let offset = move |index: usize| Reader::at(self.data, 2 + 2 * index)?.le16().map(usize::from);
        (0..count.min(MAX_PACKED)).filter_map(move |index| {
            self.data.get(offset(index)?..if index + 1 < count { offset(index + 1)? } else { self.data.len() })
        })
    }

    pub(super) fn add(self, transaction: &mut Transaction, direction: Direction) {
        const NOT_GIVEN: u64 = 0xff_ffff;
        if let Some((status, more)) = self.status {
            transaction.named_number("enip.cip_status", direction, status);
            if more.len() == 2 {
                transaction.named_number("enip.cip_extendedstatus", direction, little_endian(more));
            }
        }
        for (keyword, name) in [("enip.cip_class", "class"), ("enip.cip_instance", "instance")] {
            if let Some(value) = self.segment(name) {
                transaction.named_number(keyword, direction, value);
            }
        }
        // A request to get a list names its attributes in its data, and one to set a list names the first.
        let listed = match (self.service, self.status) {
            (3, None) => MAX_PACKED,
            (4, None) => 1,
            _ => 0,
        };
        let listed = self.data.chunks_exact(2).skip(1).take(listed).map(little_endian);
        let mut attributes = self.segment("attribute").into_iter().chain(listed).peekable();
        let service = u64::from(self.service) << 48 | self.segment("class").unwrap_or(NOT_GIVEN).min(NOT_GIVEN) << 24;
        if attributes.peek().is_none() {
            transaction.named_number("cip_service", direction, service | NOT_GIVEN);
        }
        for attribute in attributes {
            transaction.named_number("enip.cip_attribute", direction, attribute);
            transaction.named_number("cip_service", direction, service | attribute.min(NOT_GIVEN));
        }
    }
}
