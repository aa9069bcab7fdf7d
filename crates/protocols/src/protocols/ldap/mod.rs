//! LDAP (RFC 4511) over TCP and UDP, followed into TLS. A request with its responses is a transaction.

mod grammar;
mod log;
mod message;

use self::message::*;
use super::starttls::TlsRequest;
use crate::formats::der::{self, Der};
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[389, 3268],
    evidence: Evidence::Structure,
    log: Log::from(Source::Client, "ldap"),
    describe: log::describe,
    frames: Some(frames),
    ..Protocol::new(Named("ldap"), TCP_AND_UDP, recognise, || Box::<Ldap>::default())
};

/// Section 4.14.1.
const START_TLS: &[u8] = b"1.3.6.1.4.1.1466.20037";
/// The longest header of a value: its tag, and a length of five bytes.
const MAX_HEADER: usize = 6;
/// How much of a message is read. The names that it holds come first.
const MAX_MESSAGE: usize = 256 << 10;
/// Enough for a message's header, its id, the header of its operation and the first tag in that.
const PROBE_LENGTH: usize = 3 * MAX_HEADER + 5;
/// The oldest unanswered request makes room for a new one, and further responses to one request are not kept.
const MAX_REQUESTS: usize = 256;
const MAX_RESPONSES: u64 = 1024;

fn recognise(probe: &Probe) -> Recognition {
    let message = Message::parse(&probe.data[..probe.data.len().min(PROBE_LENGTH)]);
    match message.map(|message| (message.operation, message.fields.0)) {
        Some((BIND, [der::INTEGER, ..]) | (SEARCH, [der::OCTET_STRING, ..]) | (EXTENDED, [0x80, ..])) => {
            Recognition::Yes(ToServer)
        }
        Some((operation @ ..=25, _)) if probe.is_on_port => {
            Recognition::Yes(if is_request(operation) { ToServer } else { ToClient })
        }
        None | Some((_, [])) if probe.data.starts_with(&[der::SEQUENCE]) && probe.data.len() < PROBE_LENGTH => {
            Recognition::More
        }
        _ => Recognition::No,
    }
}

fn frames(data: &[u8], cut: &mut Cut) -> Option<usize> {
    let (_, length, rest) = Der(data).header()?;
    let end = data.len() - rest.len() + length;
    cut.emit("ldap.pdu", 0..end);
    Some(end)
}

#[derive(Default)]
struct Ldap {
    tls: TlsRequest,
    /// The id of each unanswered request, its transaction, and its responses so far.
    requests: Vec<(u64, u64, u64)>,
}

impl Parser for Ldap {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if out.direction == ToServer && self.tls.hands_over(out, input)? {
            return Some(());
        }
        let Some((der::SEQUENCE, length, rest)) = Der(input.look(MAX_HEADER)?).header() else {
            // SASL may have wrapped the messages. A server's bytes may be TLS already.
            if self.tls.is_made && out.direction == ToClient {
                input.defer();
                return None;
            }
            out.oddity("ldap.invalid_data");
            out.next = Next::Opaque;
            return Some(());
        };
        let length = (MAX_HEADER - rest.len()).saturating_add(length);
        let kept = length.min(MAX_MESSAGE);
        self.message(out, input.take(kept)?);
        if kept < length {
            out.cx.stats.oversized += 1;
            out.oddity("ldap.message_too_large");
        }
        input.skip((length - kept) as u64);
        Some(())
    }

    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        let mut rest = Der(data);
        while let (start, Some(_)) = (rest.0, rest.next()) {
            self.message(out, &start[..start.len() - rest.0.len()]);
        }
    }

    fn gap(&mut self, out: &mut Output, _missing: u64) -> bool {
        out.direction == ToClient
    }

    fn memory(&self) -> usize {
        self.requests.capacity() * size_of::<(u64, u64, u64)>()
    }
}

impl Ldap {
    fn message(&mut self, out: &mut Output, data: &[u8]) {
        let Some(message) = Message::parse(data) else { return out.malformed("ldap.invalid_data") };
        let grammar = &grammar::MESSAGES[out.index()];
        out.cx.note_ambiguity(|| !grammar.allows(data));
        if out.direction == ToClient {
            return self.response(out, &message, data);
        }
        self.tls.is_made =
            message.operation == EXTENDED && { message.fields }.expect(0x80).is_some_and(|name| name.0 == START_TLS);
        let evicted = out.make_room(&mut self.requests, MAX_REQUESTS);
        if let Some(oldest) = evicted.and_then(|request| out.transactions.get(request.1, ToClient)) {
            oldest.close();
        }
        let transaction = out.open();
        transaction.note("request", data);
        transaction.event_if(evicted.is_some(), ToServer, "ldap.too_many_transactions");
        add(
            transaction,
            ToServer,
            &message,
            ["ldap.request.operation", "ldap.request.dn", "ldap.request.attribute_type"],
        );
        transaction.finish(ToServer);
        if matches!(message.operation, UNBIND | ABANDON) {
            transaction.close()
        } else {
            self.requests.push((message.id, transaction.id(), 0))
        }
    }

    fn response(&mut self, out: &mut Output, message: &Message, data: &[u8]) {
        let index = self.requests.iter().rposition(|request| request.0 == message.id);
        let transaction = out.current(&mut index.map(|index| self.requests[index].1));
        let count = index.map_or(1, |index| {
            self.requests[index].2 += 1;
            self.requests[index].2
        });
        transaction.event_if(index.is_none() && message.id != 0, ToClient, "ldap.request_not_found");
        transaction.event_if(count == MAX_RESPONSES + 1, ToClient, "ldap.too_many_responses");
        if count <= MAX_RESPONSES {
            transaction.note("response", data);
        }
        add(
            transaction,
            ToClient,
            message,
            ["ldap.responses.operation", "ldap.responses.dn", "ldap.responses.attribute_type"],
        );
        if let Some((code, _, text, _)) = message.result() {
            transaction.named_number("ldap.responses.result_code", ToClient, code);
            transaction.named("ldap.responses.message", ToClient, text);
        }
        if index.is_none() || !matches!(message.operation, ENTRY | REFERENCE | INTERMEDIATE) {
            transaction.named_number("ldap.responses.count", ToClient, count);
            transaction.close();
            index.map(|index| self.requests.remove(index));
        }
    }
}

fn add(
    transaction: &mut Transaction,
    direction: Direction,
    message: &Message,
    [operation, name, attribute]: [&'static str; 3],
) {
    if transaction.wants_named {
        transaction.named_number(operation, direction, message.operation);
        if let Some(entry) = message.name() {
            transaction.named(name, direction, entry);
        }
        for (_, kind, _) in message.attributes() {
            transaction.named(attribute, direction, kind);
        }
    }
}
