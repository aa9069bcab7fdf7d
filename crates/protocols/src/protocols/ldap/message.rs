//! The layout of an LDAP message (RFC 4511, section 4).

use crate::formats::der::{self, Der};
use crate::formats::reader::big_endian;

pub(super) const BIND: u8 = 0;
pub(super) const UNBIND: u8 = 2;
pub(super) const SEARCH: u8 = 3;
pub(super) const ENTRY: u8 = 4;
pub(super) const MODIFY: u8 = 6;
pub(super) const ADD: u8 = 8;
pub(super) const DELETE: u8 = 10;
pub(super) const RENAME: u8 = 12;
pub(super) const COMPARE: u8 = 14;
pub(super) const ABANDON: u8 = 16;
pub(super) const REFERENCE: u8 = 19;
pub(super) const EXTENDED: u8 = 23;
pub(super) const INTERMEDIATE: u8 = 25;

pub(super) fn is_request(operation: u8) -> bool {
    matches!(operation, BIND | UNBIND | SEARCH | MODIFY | ADD | DELETE | RENAME | COMPARE | ABANDON | EXTENDED)
}

pub(super) struct Message<'a> {
    pub(super) id: u64,
    pub(super) operation: u8,
    /// As much of the operation as there is.
    pub(super) fields: Der<'a>,
    pub(super) controls: Option<Der<'a>>,
}

impl<'a> Message<'a> {
    pub(super) fn parse(start: &'a [u8]) -> Option<Self> {
        let (der::SEQUENCE, _, content) = Der(start).header()? else { return None };
        let mut rest = Der(content);
        let id = big_endian(rest.expect(der::INTEGER).filter(|id| (1..=4).contains(&id.0.len()))?.0);
        let (tag @ 0x40..0x80, length, content) = rest.header()? else { return None };
        let (fields, after) = content.split_at(content.len().min(length));
        Some(Message { id, operation: tag & 0x1f, fields: Der(fields), controls: Der(after).expect(0xa0) })
    }

    /// The result code, the matched name, the diagnostic text and the further fields of a response that has those.
    pub(super) fn result(&self) -> Option<(u64, &'a [u8], &'a [u8], Der<'a>)> {
        let mut fields = Some(self.fields).filter(|_| !is_request(self.operation))?;
        Some((
            big_endian(fields.expect(0x0a)?.0),
            fields.expect(der::OCTET_STRING)?.0,
            fields.expect(der::OCTET_STRING)?.0,
            fields,
        ))
    }

    /// The distinguished name that it is about.
    pub(super) fn name(&self) -> Option<&'a [u8]> {
        let mut fields = self.fields;
        match self.operation {
            BIND => fields.nth(1).map(|field| field.1.0),
            DELETE => Some(fields.0),
            SEARCH | ENTRY | MODIFY | ADD | RENAME | COMPARE => fields.expect(der::OCTET_STRING).map(|name| name.0),
            _ => self.result().map(|result| result.1),
        }
    }

    /// Each attribute that it names: the kind of change if it is one, the type, and the values.
    pub(super) fn attributes(&self) -> impl Iterator<Item = (Option<u64>, &'a [u8], Der<'a>)> + use<'a> {
        let (operation, mut fields) = (self.operation, self.fields);
        let list = match operation {
            SEARCH => fields.nth(7),
            ENTRY | MODIFY | ADD | COMPARE => fields.nth(1),
            _ => None,
        };
        let items = list.into_iter().flat_map(|list| list.1).take(if operation == COMPARE { 1 } else { usize::MAX });
        items.filter_map(move |(tag, mut item)| {
            if tag == der::OCTET_STRING {
                return Some((None, item.0, Der(&[])));
            }
            let change = item.expect(0x0a).map(|kind| big_endian(kind.0));
            let mut attribute = if change.is_some() { item.expect(der::SEQUENCE)? } else { item };
            Some((change, attribute.expect(der::OCTET_STRING)?.0, attribute.next().map_or(Der(&[]), |values| values.1)))
        })
    }
}
