//! POP3 (RFC 1939), followed into TLS (RFC 2595). A command with its response is a transaction.

use std::collections::VecDeque;

use super::starttls::TlsRequest;
use crate::formats::text::{chomp, word};
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[110],
    log: Log::from(Source::Client, "pop3"),
    describe,
    ..Protocol::new(Named("pop3"), TCP, recognise, || Box::<Pop3>::default())
};

/// A longer line is taken as several.
const MAX_LINE: usize = 4096;
/// RFC 2449, section 4.
const LONG_COMMAND: usize = 255;
const LONG_STATUS: usize = 512;
const MAX_UNANSWERED: usize = 256;
/// Logs give this much of a response.
const MAX_DATA: usize = 64 << 10;

/// Each command, with the fewest and the most arguments that it takes.
#[rustfmt::skip]
const COMMANDS: [(&str, usize, usize); 16] = [
    ("USER", 1, 1), ("PASS", 1, 1), ("APOP", 2, 2), ("AUTH", 1, 2), ("CAPA", 0, 0), ("STLS", 0, 0), ("STAT", 0, 0),
    ("LIST", 0, 1), ("UIDL", 0, 1), ("RETR", 1, 1), ("TOP", 2, 2), ("DELE", 1, 1), ("NOOP", 0, 0), ("RSET", 0, 0),
    ("QUIT", 0, 0), ("UTF8", 0, 0),
];

/// Redis answers with a bare `+OK` too, so off its port the greeting must have a text.
fn recognise(probe: &Probe) -> Recognition {
    let greeting: &[u8] = if probe.is_on_port { b"+OK" } else { b"+OK " };
    probe.starts_with(&[greeting], ToClient).or(|| probe.starts_with(&[b"CAPA\r\n", b"STLS\r\n"], ToServer))
}

#[derive(Default)]
struct Pop3 {
    tls: TlsRequest,
    /// The transactions that await a response, and whether a successful one has further lines.
    unanswered: VecDeque<(u64, bool)>,
    /// The transaction whose further lines are under way, and how many bytes of them have come.
    listing: Option<(u64, usize)>,
    /// Whether the server has asked for data of SASL.
    is_challenged: bool,
}

impl Parser for Pop3 {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if out.direction == ToServer && self.tls.hands_over(out, input)? {
            return Some(());
        }
        let line = chomp(input.line(MAX_LINE)?);
        if out.direction == ToServer {
            self.command(out, line)
        } else {
            self.response(out, line)
        }
        Some(())
    }

    fn gap(&mut self, _out: &mut Output, _missing: u64) -> bool {
        true
    }

    fn memory(&self) -> usize {
        self.unanswered.capacity() * size_of::<(u64, bool)>()
    }
}

impl Pop3 {
    fn command(&mut self, out: &mut Output, line: &[u8]) {
        let is_secret = std::mem::take(&mut self.is_challenged);
        let (verb, rest) = if is_secret { (&b"<SASL DATA>"[..], line) } else { word(line) };
        let arguments = rest.split(|&byte| byte == b' ').filter(|argument| !argument.is_empty());
        let (known, count) = (
            COMMANDS.iter().find(|command| verb.eq_ignore_ascii_case(command.0.as_bytes())),
            arguments.clone().count(),
        );
        let is_crowded = self.unanswered.len() == MAX_UNANSWERED;
        if is_crowded {
            out.cx.stats.entries_evicted += 1;
            self.unanswered.pop_front().and_then(|oldest| out.transactions.any(oldest.0)).map(Transaction::close);
        }
        let transaction = out.open();
        transaction.note("command", known.map_or(verb, |command| command.0.as_bytes()));
        for argument in arguments {
            transaction.note("argument", argument);
        }
        transaction.event_if(known.is_none() && !is_secret, ToServer, "pop3.unknown_command");
        transaction.event_if(
            known.is_some_and(|it| !(it.1..=it.2).contains(&count)),
            ToServer,
            "pop3.incorrect_argument_count",
        );
        transaction.event_if(line.len() > LONG_COMMAND && !is_secret, ToServer, "pop3.request_too_long");
        transaction.event_if(is_crowded, ToServer, "pop3.too_many_transactions");
        transaction.finish(ToServer);
        let name = known.map_or("", |command| command.0);
        self.tls.is_made = name == "STLS";
        self.unanswered.push_back((
            transaction.id(),
            matches!((name, count), ("CAPA" | "RETR" | "TOP", _) | ("LIST" | "UIDL" | "AUTH", 0)),
        ));
    }

    fn response(&mut self, out: &mut Output, line: &[u8]) {
        if let Some((id, size)) = self.listing.take() {
            self.listing = (line != b".").then_some((id, size + line.len() + 2));
            match out.find(Some(id)) {
                Some(transaction) if line == b"." => transaction.close(),
                Some(transaction) if transaction.is_logged && size < MAX_DATA => {
                    transaction.note("data", line.strip_prefix(b".").unwrap_or(line))
                }
                _ => {}
            }
            return;
        }
        let (status, text) = word(line);
        if !matches!(status, b"+OK" | b"-ERR" | b"+") {
            out.cx.stats.malformed += 1;
            return;
        }
        self.is_challenged = status == b"+";
        let request = self.unanswered.pop_front();
        let transaction = out.current(&mut request.map(|request| request.0));
        transaction.note("status", if status == b"-ERR" { b"ERR" } else { b"OK" });
        transaction.note("header", text);
        transaction.event_if(line.len() > LONG_STATUS, ToClient, "pop3.response_too_long");
        if status == b"+OK" && request.is_some_and(|request| request.1) {
            self.listing = Some((transaction.id(), 0))
        } else {
            transaction.close()
        }
    }
}

fn describe(transaction: &Transaction, _: &View, members: &mut Members) {
    let all = |m: &mut Members, title, name| {
        m.array(title, |m| {
            for value in transaction.all_noted(name) {
                m.text("", value);
            }
        })
    };
    members.section("pop3", |m| {
        if let Some(command) = transaction.noted("command") {
            m.object("request", |m| {
                m.text("command", command);
                all(m, "args", "argument");
            });
        }
        if let Some(status) = transaction.noted("status") {
            m.object("response", |m| {
                m.boolean("success", status == b"OK");
                m.text("status", status);
                m.maybe("header", transaction.noted("header"));
                all(m, "data", "data");
            });
        }
    });
}
