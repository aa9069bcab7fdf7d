//! PostgreSQL's protocol 3, followed into TLS. A request with the messages that answer it is a transaction.

mod codes;
mod grammar;
mod log;

use std::collections::VecDeque;

use self::codes::{CANCEL_REQUEST, GSS_REQUEST, SSL_REQUEST};
use super::tls::HANDSHAKE;
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[5432],
    log: Log::from(Source::Client, "pgsql"),
    describe: log::describe,
    ..Protocol::new(App(AppProto::Pgsql), TCP, recognise, || Box::<Pgsql>::default())
};

/// How much a client may send before the answer to its request for TLS is no longer awaited.
const MAX_EARLY_DATA: usize = 16 << 10;
/// The rest of a longer message is skipped.
const MAX_MESSAGE: usize = 64 << 10;
const MAX_UNANSWERED: usize = 256;
const MAX_RESPONSES: usize = 64;

fn recognise(probe: &Probe) -> Recognition {
    match probe.data {
        // A request for TLS, for GSS or to cancel, or a start-up message of version 3 with its first parameter.
        [0, 0, 0, 8 | 16, 0x04, 0xd2, 0x16, 0x2e..=0x30, ..] | [0, 0, 0..4, _, 0, 3, 0, 0..=2, b'a'..=b'z', ..] => {
            Recognition::Yes(ToServer)
        }
        [0] | [0, 0, ..] if probe.data.len() < 9 => Recognition::More,
        _ => Recognition::No,
    }
}

#[derive(Default)]
struct Pgsql {
    unanswered: VecDeque<u64>,
    /// Whether the client has asked for encryption, which one byte answers.
    is_asking: bool,
    /// The kind of authentication that the server asked for last.
    challenge: u8,
}

impl Parser for Pgsql {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let [kind] = input.peek()?;
        match out.direction {
            // A hello that comes before the answer waits for it.
            ToServer if self.is_asking && kind == HANDSHAKE && input.defer() <= MAX_EARLY_DATA => return None,
            ToClient if self.is_asking && kind != b'E' => {
                input.skip(1);
                self.is_asking = false;
                out.cx.note_ambiguity(|| !matches!(kind, b'S' | b'N' | b'G'));
                let transaction = out.current(&mut self.unanswered.pop_front());
                transaction.note("accepted", &[kind]);
                transaction.close();
                out.next = match kind {
                    b'S' => Next::Recognise,
                    b'N' => Next::Continue,
                    _ => Next::Opaque,
                };
                return Some(());
            }
            _ => {}
        }
        // The first messages have no type, and so start with the high byte of their length.
        let start = if kind == 0 { 4 } else { 5 };
        let length = big_endian(&input.look(start)?[start - 4..]).checked_sub(4);
        let Some(length) = length.filter(|_| kind == 0 || kind.is_ascii_alphanumeric()) else {
            let event = if out.direction == ToServer { "pgsql.malformed_request" } else { "pgsql.malformed_response" };
            out.malformed(if length.is_none() { "pgsql.invalid_length" } else { event });
            out.stop();
            return None;
        };
        let is_bulk = kind == b'd' || kind == b'D' && out.direction == ToClient;
        let kept = length.min(if is_bulk { 2 } else { MAX_MESSAGE as u64 });
        let body = &input.take(start + kept as usize)?[start..];
        let direction = out.direction;
        // Not every sensor knows this opening.
        if kind == 0 && body == GSS_REQUEST {
            out.unsure();
        }
        out.cx.note_ambiguity(|| !grammar::allows(direction, kind, body));
        if direction == ToServer {
            self.request(out, kind, body)
        } else {
            self.response(out, kind, body, length)
        }
        out.cx.stats.oversized += u64::from(kept < length && !is_bulk);
        input.skip(length - kept);
        Some(())
    }

    fn memory(&self) -> usize {
        self.unanswered.capacity() * size_of::<u64>()
    }
}

impl Pgsql {
    fn request(&mut self, out: &mut Output, kind: u8, body: &[u8]) {
        // Of an extended query, the message that carries its text stands for all.
        if !matches!(kind, 0 | b'p' | b'Q' | b'P' | b'X') {
            return;
        }
        let is_crowded = self.unanswered.len() == MAX_UNANSWERED;
        if is_crowded {
            out.cx.stats.entries_evicted += 1;
            self.unanswered.pop_front().and_then(|id| out.transactions.any(id)).map(Transaction::close);
        }
        let transaction = out.open();
        transaction.event_if(is_crowded, ToServer, "pgsql.too_many_transactions");
        transaction.note("request", &[&[kind, self.challenge], body].concat());
        if let Some(query) =
            body.split(|&byte| byte == 0).nth(usize::from(kind == b'P')).filter(|_| matches!(kind, b'Q' | b'P'))
        {
            transaction.named("pgsql.query", ToServer, query);
        }
        self.is_asking = kind == 0 && (body == SSL_REQUEST || body == GSS_REQUEST);
        if kind == b'X' || kind == 0 && body.starts_with(&CANCEL_REQUEST) {
            return transaction.close();
        }
        transaction.finish(ToServer);
        self.unanswered.push_back(transaction.id());
    }

    fn response(&mut self, out: &mut Output, kind: u8, body: &[u8], length: u64) {
        let mut id = self.unanswered.pop_front();
        let transaction = out.current(&mut id);
        match kind {
            b'D' => {
                transaction.add_to_note("data_rows", 1);
                // Each value has four bytes of length.
                transaction.add_to_note("data_size", length.saturating_sub(2 + 4 * big_endian(body)));
            }
            b'd' => {
                transaction.add_to_note("row_count", 1);
                transaction.add_to_note("copied", length);
            }
            _ if transaction.all_noted("response").count() == MAX_RESPONSES => {
                transaction.event(ToClient, "pgsql.too_many_responses")
            }
            _ => transaction.note(
                "response",
                &[&[kind][..], if kind == b'T' { &body[..body.len().min(2)] } else { body }].concat(),
            ),
        }
        if kind == b'R' {
            self.challenge = body.get(3).copied().unwrap_or(0);
        }
        let is_fatal = kind == b'E' && body.starts_with(b"SFATAL");
        if kind == b'Z' || is_fatal || kind == b'R' && !matches!(self.challenge, 0 | 12) {
            transaction.close()
        } else {
            self.unanswered.push_front(transaction.id())
        }
    }
}
