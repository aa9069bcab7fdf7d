//! SNMP, versions 1, 2c and 3 (RFC 1157, RFC 3416 and RFC 3414). Each message is a transaction.

use serde::Serialize;
use weir_rules::{AppProto, Buffer};

use crate::formats::der::{self, Der};
use crate::log::{Member, Placement, Text, records};
use crate::parser::{Output, Parser, Protocol, Recognition};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Snmp),
    carriers: &[Carrier::Udp],
    recognise: |probe| Recognition::when(Message::parse(probe.data).is_some(), probe.direction),
    parser: || Box::new(Snmp),
    log_type: None,
    counters: &[],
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
    /// Unknown if the PDU is encrypted.
    pdu_type: Option<u8>,
}

impl<'a> Message<'a> {
    fn parse(data: &'a [u8]) -> Option<Self> {
        let mut fields = Der(data).expect(der::SEQUENCE)?;
        let pdu_type = |mut pdu: Der| pdu.next().and_then(|(tag, _)| tag.checked_sub(0xa0)).filter(|&kind| kind <= 8);
        match fields.integer()? {
            wire @ (0 | 1) => {
                let principal = (Buffer::SnmpCommunity, fields.expect(der::OCTET_STRING)?.0);
                Some(Message { version: wire + 1, principal, pdu_type: Some(pdu_type(fields)?) })
            }
            3 => {
                fields.expect(der::SEQUENCE)?;
                let (_, user) = fields.expect(der::OCTET_STRING)?.expect(der::SEQUENCE)?.nth(3)?;
                let pdu_type =
                    fields.expect(der::SEQUENCE).and_then(|mut scoped| scoped.nth(1).and_then(|_| pdu_type(scoped)));
                Some(Message { version: 3, principal: (Buffer::SnmpUser, user.0), pdu_type })
            }
            _ => None,
        }
    }
}

struct Snmp;

impl Parser for Snmp {
    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        let Some(Message { version, principal: (buffer, principal), pdu_type }) = Message::parse(data) else {
            out.cx.stats.malformed += 1;
            return;
        };
        out.message(|transaction, direction| {
            transaction.number(Buffer::SnmpVersion, direction, version);
            transaction.keep(buffer, direction, principal);
            if let Some(kind) = pdu_type {
                transaction.number(Buffer::SnmpPduType, direction, kind);
            }
        });
    }
}

records! {
    struct SnmpRecord<'a> {
        version: Option<u64>,
        pdu_type: &'static str,
        community: Option<Text<'a>>,
        usm: Option<Text<'a>>,
    }
}

pub(super) fn record(transaction: &Transaction, _: Placement) -> impl Serialize {
    let pdu_type = transaction.first_number(Buffer::SnmpPduType).and_then(|kind| PDU_TYPES.get(kind as usize));
    let record = SnmpRecord {
        version: transaction.first_number(Buffer::SnmpVersion),
        pdu_type: pdu_type.unwrap_or(&"encrypted"),
        community: transaction.first_text(Buffer::SnmpCommunity),
        usm: transaction.first_text(Buffer::SnmpUser),
    };
    Member("snmp", record)
}
