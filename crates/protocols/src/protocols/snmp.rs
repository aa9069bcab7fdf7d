//! SNMP, versions 1, 2c and 3 (RFC 1157, RFC 3416 and RFC 3414). Each message is a transaction.

use weir_rules::vocabulary::SNMP_TRAPS;

use crate::formats::der::{self, Der};
use crate::formats::text::push_address;
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[161, 162],
    evidence: Evidence::Structure,
    log: Log::from(Source::Packet, "snmp"),
    describe,
    ..Protocol::new(
        App(AppProto::Snmp),
        UDP,
        |probe| Recognition::when(Message::parse(probe.data).is_some(), probe.direction),
        || Box::<Snmp>::default(),
    )
};

const PDU_TYPES: [&str; 9] = [
    "get_request",
    "get_next_request",
    "response",
    "set_request",
    "trap_v1",
    "get_bulk_request",
    "inform_request",
    "trap_v2",
    "report",
];

struct Message<'a> {
    version: u64,
    /// The community, or in version 3 the user.
    principal: (Buffer, &'a [u8]),
    /// Its type and its fields, unless it is encrypted.
    pdu: Option<(u8, Der<'a>)>,
    is_model_known: bool,
}

const TRAP: u8 = 4;
const BULK_REQUEST: u8 = 5;

impl<'a> Message<'a> {
    fn parse(data: &'a [u8]) -> Option<Self> {
        let mut fields = Der(data).expect(der::SEQUENCE)?;
        let pdu = |mut pdu: Der<'a>| {
            pdu.next().and_then(|(tag, fields)| Some((tag.checked_sub(0xa0).filter(|&kind| kind <= 8)?, fields)))
        };
        match fields.integer()? {
            wire @ (0 | 1) => {
                let principal = (Buffer::SnmpCommunity, fields.expect(der::OCTET_STRING)?.0);
                Some(Message { version: wire + 1, principal, pdu: Some(pdu(fields)?), is_model_known: true })
            }
            3 => {
                let is_model_known = fields.expect(der::SEQUENCE)?.nth(3).is_some_and(|model| model.1.0 == [3]);
                let user = fields
                    .expect(der::OCTET_STRING)?
                    .expect(der::SEQUENCE)
                    .and_then(|mut it| it.nth(3))
                    .map_or(&[][..], |user| user.1.0);
                let pdu = fields.expect(der::SEQUENCE).and_then(|mut scoped| scoped.nth(1).and_then(|_| pdu(scoped)));
                Some(Message { version: 3, principal: (Buffer::SnmpUser, user), pdu, is_model_known })
            }
            _ => None,
        }
    }
}

/// The version of the first message.
#[derive(Default)]
struct Snmp(Option<u64>);

impl Parser for Snmp {
    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        let Some(Message { version, principal: (buffer, principal), pdu, is_model_known }) = Message::parse(data)
        else {
            return out.malformed("snmp.malformed_data");
        };
        out.message(|transaction, direction| {
            transaction.note("message", data);
            transaction.number(Buffer::SnmpVersion, direction, version);
            transaction.add(buffer, direction, principal);
            transaction.event_if(*self.0.get_or_insert(version) != version, direction, "snmp.version_mismatch");
            transaction.event_if(!is_model_known, direction, "snmp.unknown_security_model");
            if let Some((kind, mut fields)) = pdu {
                transaction.number(Buffer::SnmpPduType, direction, kind);
                if kind == TRAP
                    && let Some((_, trap)) = fields.nth(2)
                {
                    transaction.named_number("snmp.trap_type", direction, big_endian(trap.0));
                }
            }
        });
    }
}

const ERRORS: Names = &[("TooBig", 1), ("NoSuchName", 2), ("BadValue", 3), ("ReadOnly", 4), ("GenErr", 5)];

fn describe(transaction: &Transaction, _: &View, members: &mut Members) {
    let Some(Message { version, principal, pdu, .. }) = transaction.noted("message").and_then(Message::parse) else {
        return;
    };
    members.object("snmp", |m| {
        m.number("version", version);
        m.text("pdu_type", pdu.map_or("encrypted", |(kind, _)| PDU_TYPES[usize::from(kind)]));
        m.text(if version == 3 { "usm" } else { "community" }, principal.1);
        let (kind, fields) = pdu?;
        let field = |index| Some({ fields }.nth(index)?.1.0);
        if kind == TRAP {
            m.label("trap_type", SNMP_TRAPS, big_endian(field(2)?));
            let (source, address) = field(0).zip(field(1))?;
            m.written("trap_oid", |out| der::push_identifier(out, source));
            m.written("trap_address", |out| push_address(out, address));
        } else if kind != BULK_REQUEST && big_endian(field(1)?) != 0 {
            m.label("error", ERRORS, big_endian(field(1)?));
        }
        let names = fields.last()?.1.filter_map(|(_, mut binding)| binding.expect(der::OID));
        m.list("vars", names, |m, name| m.written("", |out| der::push_identifier(out, name.0)));
        Some(())
    });
}
