//! Kerberos 5 (RFC 4120) over UDP and TCP. Each message is a transaction.

use serde::Serialize;
use weir_rules::{AppProto, Buffer, Direction};

use crate::formats::der::{self, Der};
use crate::log::{Member, Placement, Text, records};
use crate::parser::{Input, Output, Parser, Probe, Protocol, Recognition};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Kerberos),
    carriers: &[Carrier::Udp, Carrier::Tcp],
    recognise,
    parser: || Box::new(Kerberos),
    log_type: None,
    counters: &[],
};

/// Tickets with many groups reach 48 KB. A longer message is skipped.
const MAX_MESSAGE: usize = 128 << 10;
/// Enough for the headers of three nested values and the version.
const PROBE_LENGTH: usize = 20;

const APPLICATION: u8 = 0x60;
const AS_REQ: u8 = 10;
const AS_REP: u8 = 11;
const TGS_REQ: u8 = 12;
const TGS_REP: u8 = 13;
const ERROR: u8 = 30;

fn recognise(probe: &Probe) -> Recognition {
    let data = match (probe.carrier, probe.data) {
        (Carrier::Udp, data) | (Carrier::Tcp, [0, _, _, _, data @ ..]) => data,
        (Carrier::Tcp, [0, ..]) => return Recognition::More,
        (Carrier::Tcp, _) => return Recognition::No,
    };
    if data.first().is_some_and(|tag| !matches!(tag ^ APPLICATION, AS_REQ..=TGS_REP | ERROR)) {
        return Recognition::No;
    }
    let Some(start) = data.get(..PROBE_LENGTH) else { return Recognition::More };
    let inside = |value: Der<'_>| value.header().map(|(_, _, content)| value.0.len() - content.len());
    let version = (0..3).try_fold(0, |at, _| Some(at + inside(Der(&start[at..]))?));
    Recognition::when(version.and_then(|at| Der(&start[at..]).integer()) == Some(5), probe.direction)
}

struct Kerberos;

impl Parser for Kerberos {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let length = u32::from_be_bytes(input.peek()?);
        if length as usize > MAX_MESSAGE {
            out.cx.stats.oversized += 1;
            input.skip(4 + u64::from(length));
        } else {
            self.datagram(out, &input.take(4 + length as usize)?[4..]);
        }
        Some(())
    }

    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        let message = Der(data).next().and_then(|(tag, mut it)| Some((tag ^ APPLICATION, it.expect(der::SEQUENCE)?)));
        let Some((kind @ ..=ERROR, fields)) = message else {
            out.cx.stats.malformed += 1;
            return;
        };
        out.message(|transaction, direction| {
            transaction.number(Buffer::KerberosMessageType, direction, kind);
            add_details(transaction, direction, kind, fields);
        });
    }
}

/// The field of a sequence that has this number.
fn field(mut fields: Der, number: u8) -> Option<Der> {
    fields.find(|&(tag, _)| tag == 0xa0 + number).map(|(_, content)| content)
}

/// The sequence in a field.
fn sequence(fields: Der, number: u8) -> Option<Der> {
    field(fields, number)?.expect(der::SEQUENCE)
}

/// Adds the names, the ticket's cipher and the error code (sections 5.4.1, 5.4.2 and 5.9.1).
fn add_details(transaction: &mut Transaction, direction: Direction, kind: u8, fields: Der) -> Option<()> {
    let (client, server) = match kind {
        AS_REQ | TGS_REQ => sequence(fields, 4).map(|body| (sequence(body, 1), sequence(body, 3)))?,
        AS_REP | TGS_REP => {
            let ticket = field(fields, 5)?.expect(APPLICATION + 1)?.expect(der::SEQUENCE)?;
            if let Some(kind) = sequence(ticket, 3).and_then(|sealed| field(sealed, 0)?.integer()) {
                transaction.number(Buffer::KerberosTicketEncryption, direction, kind);
            }
            (sequence(fields, 4), sequence(ticket, 2))
        }
        ERROR => {
            transaction.number(Buffer::KerberosErrorCode, direction, field(fields, 6)?.integer()?);
            (sequence(fields, 8), sequence(fields, 10))
        }
        _ => return None,
    };
    for (buffer, name) in [(Buffer::KerberosClientName, client), (Buffer::KerberosServerName, server)] {
        for (_, component) in name.and_then(|name| sequence(name, 1)).into_iter().flatten() {
            transaction.keep(buffer, direction, component.0);
        }
    }
    Some(())
}

records! {
    struct KerberosRecord<'a> {
        msg_type: Option<&'static str>,
        error_code: Option<String>,
        cname: Option<Text<'a>>,
        sname: Option<Text<'a>>,
    }
}

pub(super) fn record(transaction: &Transaction, _: Placement) -> impl Serialize {
    let msg_type = match transaction.first_number(Buffer::KerberosMessageType).map(|kind| kind as u8) {
        Some(AS_REQ) => Some("KRB_AS_REQ"),
        Some(AS_REP) => Some("KRB_AS_REP"),
        Some(TGS_REQ) => Some("KRB_TGS_REQ"),
        Some(TGS_REP) => Some("KRB_TGS_REP"),
        Some(ERROR) => Some("KRB_ERROR"),
        _ => None,
    };
    let name = |buffer| {
        let components: Vec<_> = Direction::BOTH.into_iter().flat_map(|it| transaction.values(buffer, it)).collect();
        (!components.is_empty()).then(|| components.join(&b'/').into())
    };
    let record = KerberosRecord {
        msg_type,
        error_code: transaction.first_number(Buffer::KerberosErrorCode).map(|code| code.to_string()),
        cname: name(Buffer::KerberosClientName),
        sname: name(Buffer::KerberosServerName),
    };
    Member("krb5", record)
}
