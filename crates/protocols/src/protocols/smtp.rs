//! SMTP (RFC 5321). A mail with its envelope is a transaction.

use serde::Serialize;
use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Buffer};

use crate::body::mime::{MAX_LINE, Mime};
use crate::formats::text::{self, chomp, word};
use crate::log::{Placement, Text, records};
use crate::parser::{Input, Next, Output, Parser, Pending, Protocol};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Smtp),
    carriers: &[Carrier::Tcp],
    recognise: |probe| probe.starts_with(&[b"EHLO", b"HELO", b"QUIT"], ToServer),
    parser: || Box::<Smtp>::default(),
    log_type: None,
    counters: &[],
};

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Commands,
    /// After STARTTLS, until it is answered.
    StartingTls,
    /// After DATA, until a line with one dot.
    Data,
    /// In a BDAT chunk (RFC 3030).
    Chunk { left: u64, is_last: bool },
}

#[derive(Default)]
struct Smtp {
    state: State,
    transaction: Option<u64>,
    helo: Vec<u8>,
    /// The mail under way, and its last line if a chunk ended inside it.
    mail: Option<Box<(Mime, Pending)>>,
    in_line: bool,
    /// How many commands await their reply.
    unanswered: u32,
}

impl Parser for Smtp {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if out.direction == ToClient {
            self.reply(out, input.line(MAX_LINE)?);
        } else if let State::Chunk { left, is_last } = self.state {
            let data = input.some(usize::try_from(left).unwrap_or(usize::MAX))?;
            self.write(out, data);
            self.enter_chunk(out, left - data.len() as u64, is_last);
        } else {
            let line = input.line(MAX_LINE)?;
            let continues = std::mem::replace(&mut self.in_line, !line.ends_with(b"\n"));
            match (self.state, line) {
                (State::Data, _) if continues => self.write(out, line),
                (State::Data, b".\r\n" | b".\n") => {
                    self.unanswered = self.unanswered.saturating_add(1);
                    self.finish(out);
                }
                (State::Data, [b'.', line @ ..] | line) => self.write(out, line),
                _ if continues => {}
                _ => self.command(out, chomp(line)),
            }
        }
        Some(())
    }

    fn gap(&mut self, _out: &mut Output, _missing: u64) -> bool {
        !matches!(self.state, State::Chunk { .. })
    }

    fn end(&mut self, out: &mut Output, rest: &[u8]) {
        if out.direction == ToServer && self.mail.is_some() {
            self.write(out, rest);
            self.finish(out);
        }
    }

    fn shed(&mut self, _out: &mut Output) {
        if let Some(mail) = &mut self.mail {
            mail.0.skip_file();
        }
    }

    fn memory(&self) -> usize {
        self.helo.capacity()
            + self.mail.as_ref().map_or(0, |mail| size_of_val(&**mail) + mail.0.memory() + mail.1.memory())
    }
}

impl Smtp {
    fn command(&mut self, out: &mut Output, line: &[u8]) {
        let (verb, argument) = word(line);
        let is = |name: &str| verb.eq_ignore_ascii_case(name.as_bytes());
        let address = |prefix| text::after(argument, prefix).map(|rest| word(rest).0).unwrap_or_default();
        self.unanswered = self.unanswered.saturating_add(1);
        self.state = State::Commands;
        if is("EHLO") || is("HELO") {
            self.helo = argument.to_vec();
        } else if is("MAIL") {
            self.finish(out);
            let transaction = out.current(&mut self.transaction);
            transaction.note("helo", &self.helo);
            transaction.note("smtp.mail_from", address(b"FROM:"));
        } else if is("RCPT") {
            out.current(&mut self.transaction).note("smtp.rcpt_to", address(b"TO:"));
        } else if is("DATA") {
            self.state = State::Data;
        } else if is("BDAT") {
            let (size, last) = word(argument);
            self.enter_chunk(out, text::number(size, 10).unwrap_or(0), last.eq_ignore_ascii_case(b"LAST"));
        } else if is("STARTTLS") {
            self.state = State::StartingTls;
        } else if is("RSET") {
            self.finish(out);
        }
    }

    fn reply(&mut self, out: &mut Output, line: &[u8]) {
        let (Some(code), false) = (text::number(line, 10), line.get(3) == Some(&b'-')) else { return };
        let is_to_last_command = self.unanswered == 1;
        self.unanswered = self.unanswered.saturating_sub(1);
        match (self.state, code) {
            (State::StartingTls, 220) => out.next = Next::Recognise,
            (State::Data, 400..) if is_to_last_command && self.mail.is_none() => self.state = State::Commands,
            _ => {}
        }
    }

    fn enter_chunk(&mut self, out: &mut Output, left: u64, is_last: bool) {
        self.state = if left == 0 { State::Commands } else { State::Chunk { left, is_last } };
        if left == 0 && is_last {
            self.finish(out);
        }
    }

    /// Takes bytes of the mail.
    fn write(&mut self, out: &mut Output, data: &[u8]) {
        let (mime, pending) = &mut **self.mail.get_or_insert_with(|| Box::new((Mime::mail(), Pending::default())));
        let (transaction, cx) = out.current_with_context(&mut self.transaction);
        let mut input = pending.feed(data);
        while let Some(line) = input.line(MAX_LINE) {
            mime.line(transaction, cx, line);
        }
    }

    fn finish(&mut self, out: &mut Output) {
        self.state = State::Commands;
        let mail = self.mail.take();
        if let Some(transaction) = self.transaction.take().and_then(|id| out.transactions.get(id, ToServer)) {
            if let Some((mut mime, pending)) = mail.map(|mail| *mail) {
                mime.line(transaction, out.cx, pending.held());
            }
            transaction.close();
        }
    }
}

records! {
    struct SmtpRecord<'a> {
        smtp: Envelope<'a>,
        email: Email<'a>,
    }

    struct Envelope<'a> {
        helo: Option<Text<'a>>,
        mail_from: Option<Text<'a>>,
        rcpt_to: Vec<Text<'a>>,
    }

    struct Email<'a> {
        from: Option<Text<'a>>,
        subject: Option<Text<'a>>,
        to: Vec<Text<'a>>,
        cc: Vec<Text<'a>>,
        attachment: Vec<Text<'a>>,
    }
}

pub(super) fn record(transaction: &Transaction, _: Placement) -> impl Serialize {
    let addresses = |name| {
        let each = transaction.noted(name).into_iter().flat_map(|list| list.split(|&byte| byte == b','));
        each.map(|address| address.trim_ascii().into()).collect()
    };
    SmtpRecord {
        smtp: Envelope {
            helo: transaction.noted_text("helo"),
            mail_from: transaction.noted_text("smtp.mail_from"),
            rcpt_to: transaction.all_noted("smtp.rcpt_to").map(Text::from).collect(),
        },
        email: Email {
            from: transaction.noted_text("from"),
            subject: transaction.noted_text("subject"),
            to: addresses("to"),
            cc: addresses("cc"),
            attachment: transaction.values(Buffer::FileName, ToServer).map(Text::from).collect(),
        },
    }
}
