//! Kerberos 5 (RFC 4120) over UDP and TCP. Each message is a transaction.

use weir_rules::vocabulary::KERBEROS_CIPHERS;

use crate::formats::der::{self, Der};
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[88],
    evidence: Evidence::Structure,
    log: Log::from(Source::Packet, "krb5"),
    describe,
    ..Protocol::new(App(AppProto::Kerberos), TCP_AND_UDP, recognise, || Box::<Kerberos>::default())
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

/// The type of the last request.
#[derive(Default)]
struct Kerberos(Option<u8>);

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
        let Some((kind @ ..=ERROR, fields)) = message else { return out.malformed("krb5.malformed_data") };
        out.message(|transaction, direction| {
            transaction.number(Buffer::KerberosMessageType, direction, kind);
            transaction.note_number(
                "request",
                self.0.replace(kind).filter(|&last| matches!(last, AS_REQ | TGS_REQ)).unwrap_or(0),
            );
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
    let realm = match kind {
        AS_REQ | TGS_REQ => sequence(fields, 4).and_then(|body| field(body, 2)),
        ERROR => field(fields, 7),
        _ => field(fields, 3),
    };
    if let Some((_, realm)) = realm.and_then(|mut realm| realm.next()) {
        transaction.note("realm", realm.0);
    }
    if let Some(cipher) = sequence(fields, 6).and_then(|sealed| field(sealed, 0)?.integer()) {
        transaction.note_number("cipher", cipher);
        transaction.event_if(is_weak(cipher), direction, "krb5.weak_encryption");
    }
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

const KINDS: Names = &[
    ("KRB_AS_REQ", 10),
    ("KRB_AS_REP", 11),
    ("KRB_TGS_REQ", 12),
    ("KRB_TGS_REP", 13),
    ("KRB_AP_REQ", 14),
    ("KRB_AP_REP", 15),
    ("KRB_ERROR", 30),
];

/// Section 7.5.9.
#[rustfmt::skip]
const ERRORS: Names = &[
    ("KDC_ERR_NONE", 0), ("KDC_ERR_NAME_EXP", 1), ("KDC_ERR_SERVICE_EXP", 2), ("KDC_ERR_BAD_PVNO", 3),
    ("KDC_ERR_C_PRINCIPAL_UNKNOWN", 6), ("KDC_ERR_S_PRINCIPAL_UNKNOWN", 7), ("KDC_ERR_PRINCIPAL_NOT_UNIQUE", 8),
    ("KDC_ERR_NEVER_VALID", 11), ("KDC_ERR_POLICY", 12), ("KDC_ERR_BADOPTION", 13), ("KDC_ERR_ETYPE_NOSUPP", 14),
    ("KDC_ERR_PADATA_TYPE_NOSUPP", 16), ("KDC_ERR_CLIENT_REVOKED", 18), ("KDC_ERR_TGT_REVOKED", 20),
    ("KDC_ERR_KEY_EXPIRED", 23), ("KDC_ERR_PREAUTH_FAILED", 24), ("KDC_ERR_PREAUTH_REQUIRED", 25),
    ("KDC_ERR_MUST_USE_USER2USER", 27), ("KRB_AP_ERR_BAD_INTEGRITY", 31), ("KRB_AP_ERR_TKT_EXPIRED", 32),
    ("KRB_AP_ERR_REPEAT", 34), ("KRB_AP_ERR_SKEW", 37), ("KRB_AP_ERR_MODIFIED", 41), ("KRB_ERR_RESPONSE_TOO_BIG", 52),
    ("KRB_ERR_GENERIC", 60), ("KDC_ERR_WRONG_REALM", 68),
];

/// Whether a cipher is neither AES nor Camellia.
fn is_weak(cipher: u64) -> bool {
    !matches!(cipher, 17..=20 | 25 | 26)
}

/// The realm and the server's name in the first ticket of a security token, wherever SPNEGO has wrapped it.
pub(super) fn ticket(token: &[u8]) -> Option<(&[u8], impl Iterator<Item = &[u8]>)> {
    const AP_REQ: u8 = 14;
    let at = memchr::memmem::find(token, b"\x12\x01\x02\x02\x01\x00")?;
    let request = Der(&token[at + 6..]).expect(APPLICATION + AP_REQ)?.expect(der::SEQUENCE)?;
    let ticket = field(request, 3)?.expect(APPLICATION + 1)?.expect(der::SEQUENCE)?;
    Some((field(ticket, 1)?.next()?.1.0, sequence(sequence(ticket, 2)?, 1)?.map(|part| part.1.0)))
}

fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    let Some(kind) = transaction.first_number(Buffer::KerberosMessageType) else { return };
    let name = |buffer| {
        let components: Vec<_> = Direction::BOTH.into_iter().flat_map(|it| transaction.values(buffer, it)).collect();
        (!components.is_empty()).then(|| components.join(&b'/')).or_else(|| view.is_suricata.then(|| b"<empty>".into()))
    };
    members.object("krb5", |m| {
        m.label("msg_type", KINDS, kind);
        if let Some(code) = transaction.first_number(Buffer::KerberosErrorCode) {
            m.maybe("failed_request", transaction.noted_number("request").and_then(|kind| name_of(KINDS, kind)));
            m.label("error_code", if view.is_suricata { ERRORS } else { &[] }, code);
        }
        m.maybe("cname", name(Buffer::KerberosClientName));
        m.text("realm", transaction.noted("realm").unwrap_or(b"<empty>"));
        m.maybe("sname", name(Buffer::KerberosServerName));
        let cipher = transaction.noted_number("cipher");
        match cipher {
            Some(cipher) => m.label("encryption", KERBEROS_CIPHERS, cipher),
            None => m.text("encryption", "<none>"),
        }
        m.boolean("weak_encryption", cipher.is_some_and(is_weak));
        if let Some(cipher) = transaction.first_number(Buffer::KerberosTicketEncryption) {
            m.label("ticket_encryption", KERBEROS_CIPHERS, cipher);
            m.boolean("ticket_weak_encryption", is_weak(cipher));
        }
    });
}
