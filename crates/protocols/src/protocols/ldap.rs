//! LDAP (RFC 4511), followed into TLS. A request that names an entry is a transaction.

use serde::Serialize;
use weir_rules::Direction::{ToClient, ToServer};

use super::starttls::TlsRequest;
use crate::formats::der::{self, Der};
use crate::log::{NO_RECORD, Placement};
use crate::parser::{Input, Next, Output, Parser, Probe, Protocol, Recognition};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::Named("ldap"),
    carriers: &[Carrier::Tcp],
    recognise,
    parser: || Box::<Ldap>::default(),
    log_type: None,
    counters: &[],
};

const BIND_REQUEST: u8 = 0x60;
const SEARCH_REQUEST: u8 = 0x63;
const DELETE_REQUEST: u8 = 0x4a;
/// To modify, add, rename and compare.
const ENTRY_REQUESTS: [u8; 4] = [0x66, 0x68, 0x6c, 0x6e];
const EXTENDED_REQUEST: u8 = 0x77;
const REQUEST_NAME: u8 = 0x80;
/// Section 4.14.1.
const START_TLS: &[u8] = b"1.3.6.1.4.1.1466.20037";

/// The longest header of a value: its tag, and a length of five bytes.
const MAX_HEADER: usize = 6;
/// How much of a message is read. The names that it holds come first.
const MESSAGE_START: usize = 8 << 10;
/// Enough for a message's header, its id, the header of its operation and the first tag in that.
const PROBE_LENGTH: usize = 3 * MAX_HEADER + 5;

/// The tag of a message's operation, and as much of its content as `start` has.
fn operation(start: &[u8]) -> Option<(u8, Der<'_>)> {
    let (der::SEQUENCE, _, content) = Der(start).header()? else { return None };
    let mut fields = Der(content);
    fields.expect(der::INTEGER).filter(|id| (1..=4).contains(&id.0.len()))?;
    fields.header().map(|(tag, length, content)| (tag, Der(&content[..content.len().min(length)])))
}

/// Notes the entry that a request names, if it is of a kind that names one.
fn note_entry(out: &mut Output, tag: u8, mut fields: Der) {
    let name = match tag {
        BIND_REQUEST => fields.expect(der::INTEGER).and(fields.expect(der::OCTET_STRING)),
        DELETE_REQUEST => Some(fields),
        _ if tag == SEARCH_REQUEST || ENTRY_REQUESTS.contains(&tag) => fields.expect(der::OCTET_STRING),
        _ => return,
    };
    match name {
        Some(name) => out.message(|transaction, _| transaction.note("ldap.request.dn", name.0)),
        None => out.cx.stats.malformed += 1,
    }
}

fn recognise(probe: &Probe) -> Recognition {
    match operation(&probe.data[..probe.data.len().min(PROBE_LENGTH)]) {
        Some((BIND_REQUEST, Der([der::INTEGER, ..])))
        | Some((SEARCH_REQUEST, Der([der::OCTET_STRING, ..])))
        | Some((EXTENDED_REQUEST, Der([REQUEST_NAME, ..]))) => Recognition::Yes(ToServer),
        None | Some((_, Der([]))) if probe.data.starts_with(&[der::SEQUENCE]) && probe.data.len() < PROBE_LENGTH => {
            Recognition::More
        }
        _ => Recognition::No,
    }
}

#[derive(Default)]
struct Ldap {
    tls: TlsRequest,
}

impl Parser for Ldap {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if out.direction == ToClient {
            return input.some(usize::MAX).map(drop);
        }
        if self.tls.hands_over(out, input)? {
            return Some(());
        }
        let Some((der::SEQUENCE, length, rest)) = Der(input.look(MAX_HEADER)?).header() else {
            // SASL has wrapped the messages.
            out.next = Next::Opaque;
            return Some(());
        };
        let length = (MAX_HEADER - rest.len()).saturating_add(length);
        self.tls.is_made = match operation(input.look(length.min(MESSAGE_START))?) {
            Some((EXTENDED_REQUEST, mut fields)) => fields.expect(REQUEST_NAME).is_some_and(|name| name.0 == START_TLS),
            Some((tag, fields)) => {
                note_entry(out, tag, fields);
                false
            }
            None => false,
        };
        input.skip(length as u64);
        Some(())
    }

    fn gap(&mut self, out: &mut Output, _missing: u64) -> bool {
        out.direction == ToClient
    }
}

pub(super) fn record(_: &Transaction, _: Placement) -> impl Serialize {
    NO_RECORD
}
