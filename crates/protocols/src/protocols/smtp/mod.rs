//! SMTP (RFC 5321). A mail with its envelope is a transaction.

mod log;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::body::UrlSettings;
use crate::body::mime::{MAX_LINE, Mime};
use crate::formats::text::{self, chomp, word};
use crate::parser::Pending;
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[25, 587],
    log: Log::numbered("smtp"),
    describe: log::describe,
    ..Protocol::new(App(AppProto::Smtp), TCP, recognise, || Box::<Smtp>::default())
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    /// The schemes of the URLs that are taken out of a mail's text.
    url_schemes: Vec<String>,
    /// Whether those are logged and searched with their scheme.
    url_with_scheme: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Settings { url_schemes: vec!["http".into()], url_with_scheme: false }
    }
}

const FRAMES: [&str; 2] = ["smtp.command_line", "smtp.response_line"];
/// A longer command or reply is an oddity.
const LONG_LINE: usize = 4096;
/// Replies to further commands in a row are not matched with them.
const MAX_UNANSWERED: usize = 1024;
const MAX_RECIPIENTS: usize = 1024;

fn recognise(probe: &Probe) -> Recognition {
    let greeting = || if probe.is_on_port { probe.starts_with(&[b"220 ", b"220-"], ToClient) } else { Recognition::No };
    probe.starts_with(&[b"EHLO", b"HELO", b"QUIT"], ToServer).or(greeting)
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Commands,
    /// After DATA, until a line with one dot.
    Data,
    /// In a BDAT chunk (RFC 3030).
    Chunk { left: u64, is_last: bool },
}

/// What a reply is awaited to.
#[derive(Clone, Copy, PartialEq)]
enum Request {
    StartTls,
    Data,
    /// The end of the mail in this transaction.
    End(u64),
    Other,
}

#[derive(Default)]
struct Smtp {
    state: State,
    transaction: Option<u64>,
    helo: Vec<u8>,
    /// The mail under way, and its last line if a chunk ended inside it.
    mail: Option<Box<(Mime, Pending)>>,
    in_line: [bool; 2],
    unanswered: VecDeque<Request>,
    has_greeting: bool,
    has_begun: bool,
    recipients: usize,
}

impl Parser for Smtp {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if let (ToServer, State::Chunk { left, is_last }) = (out.direction, self.state) {
            let data = input.some(usize::try_from(left).unwrap_or(usize::MAX))?;
            self.write(out, data);
            self.enter_chunk(out, left - data.len() as u64, is_last);
            return Some(());
        }
        let line = input.line(MAX_LINE)?;
        let continues = std::mem::replace(&mut self.in_line[out.index()], !line.ends_with(b"\n"));
        let is_text = out.direction == ToServer && self.state == State::Data;
        if !continues && !is_text && out.wants_frames() {
            out.frame(FRAMES[out.index()], line);
        }
        match line {
            _ if continues && is_text => self.write(out, line),
            _ if continues => {}
            b".\r\n" | b".\n" if is_text => self.end_mail(out),
            _ if is_text => self.write(out, line.strip_prefix(b".").unwrap_or(line)),
            _ if out.direction == ToClient => self.reply(out, line),
            _ => self.command(out, chomp(line)),
        }
        Some(())
    }

    fn gap(&mut self, _out: &mut Output, _missing: u64) -> bool {
        !matches!(self.state, State::Chunk { .. })
    }

    fn end(&mut self, out: &mut Output, rest: &[u8]) {
        if out.direction == ToServer && self.mail.is_some() {
            self.write(out, rest);
            self.finish(out, false);
        }
    }

    fn shed(&mut self, _out: &mut Output) {
        if let Some(mail) = &mut self.mail {
            mail.0.skip_file();
        }
    }

    fn memory(&self) -> usize {
        self.helo.capacity()
            + self.unanswered.capacity() * size_of::<Request>()
            + self.mail.as_ref().map_or(0, |mail| size_of_val(&**mail) + mail.0.memory() + mail.1.memory())
    }
}

impl Smtp {
    /// The transaction under way, which begins with the name that the client has greeted with.
    fn current<'a>(&mut self, out: &'a mut Output) -> &'a mut Transaction {
        self.has_begun = true;
        let transaction = out.current(&mut self.transaction);
        if transaction.noted("begun").is_none() {
            transaction.note("begun", b"");
        }
        if !self.helo.is_empty() && transaction.noted("helo").is_none() {
            transaction.note("helo", &self.helo);
            transaction.named("smtp.helo", ToServer, &self.helo);
        }
        transaction
    }

    fn event(&mut self, out: &mut Output, name: &str) {
        if out.cx.wanted.contains(Buffer::Event) {
            let direction = out.direction;
            self.current(out).event(direction, name);
        }
    }

    fn await_reply(&mut self, out: &mut Output, request: Request) {
        if self.unanswered.len() == MAX_UNANSWERED {
            out.cx.stats.entries_evicted += 1;
            self.unanswered.pop_front();
        }
        self.unanswered.push_back(request);
    }

    fn command(&mut self, out: &mut Output, line: &[u8]) {
        let (verb, argument) = word(line);
        let is = |name: &str| verb.eq_ignore_ascii_case(name.as_bytes());
        let address = |prefix| text::after(argument, prefix).map(|rest| word(rest).0).unwrap_or_default();
        let has_sender = out
            .find(self.transaction)
            .is_some_and(|transaction| transaction.noted("mail_from").or(transaction.noted("data")).is_some());
        let mut request = Request::Other;
        if line.len() > LONG_LINE {
            self.event(out, "smtp.max_command_line_len_exceeded");
            self.event(out, "smtp.truncated_line");
        }
        if is("EHLO") || is("HELO") {
            if has_sender || !self.helo.is_empty() {
                self.event(out, "smtp.duplicate_fields");
            }
            if has_sender {
                self.finish(out, true);
            }
            self.helo = argument[..argument.len().min(LONG_LINE - b"HELO ".len())].to_vec();
            self.current(out);
        } else if is("MAIL") {
            if has_sender {
                self.event(out, "smtp.duplicate_fields");
                self.finish(out, true);
            }
            let transaction = self.current(out);
            transaction.note("mail_from", address(b"FROM:"));
            transaction.named("smtp.mail_from", ToServer, address(b"FROM:"));
        } else if is("RCPT") {
            self.recipients += 1;
            let (is_one_too_many, transaction) = (self.recipients > MAX_RECIPIENTS, self.current(out));
            transaction.event_if(is_one_too_many, ToServer, "smtp.too_many_recipients");
            transaction.named("smtp.rcpt_to", ToServer, address(b"TO:"));
            if !is_one_too_many {
                transaction.note("rcpt_to", address(b"TO:"));
            }
        } else if is("DATA") {
            self.current(out).note("data", b"");
            self.state = State::Data;
            request = Request::Data;
        } else if is("BDAT") {
            let (size, last) = word(argument);
            let is_last = last.eq_ignore_ascii_case(b"LAST");
            if size.is_empty() || !size.iter().all(u8::is_ascii_digit) || !last.is_empty() && !is_last {
                self.event(out, "smtp.invalid_bdat");
            }
            if !is_last {
                self.await_reply(out, request);
            }
            return self.enter_chunk(out, text::number(size, 10).unwrap_or(0), is_last);
        } else if is("STARTTLS") {
            request = Request::StartTls;
        } else if is("RSET") {
            self.finish(out, true);
        }
        if !self.has_begun {
            self.current(out);
        }
        self.await_reply(out, request);
    }

    fn reply(&mut self, out: &mut Output, line: &[u8]) {
        if line.len() > LONG_LINE {
            self.event(out, "smtp.max_reply_line_len_exceeded");
        }
        let Some(code @ 100..1000) = text::number(line, 10) else { return self.event(out, "smtp.invalid_reply") };
        if line.get(3) == Some(&b'-') {
            return;
        }
        if !std::mem::replace(&mut self.has_greeting, true) {
            if code == 220 && self.unanswered.front() != Some(&Request::StartTls) {
                return;
            }
            self.event(
                out,
                if self.unanswered.is_empty() { "smtp.invalid_reply" } else { "smtp.no_server_welcome_message" },
            );
        }
        match (self.unanswered.pop_front(), code) {
            // After a gap, the replies may be out of step with the commands.
            (request, 220) if request == Some(Request::StartTls) || self.unanswered.contains(&Request::StartTls) => {
                out.next = Next::Recognise
            }
            (Some(Request::StartTls), _) => self.event(out, "smtp.tls_rejected"),
            (Some(Request::Data), 400..) => {
                self.event(out, "smtp.data_command_rejected");
                if self.unanswered.is_empty() && self.mail.is_none() {
                    self.state = State::Commands;
                }
            }
            (Some(Request::End(id)), _) => _ = out.find(Some(id)).map(Transaction::close),
            _ => {}
        }
    }

    fn enter_chunk(&mut self, out: &mut Output, left: u64, is_last: bool) {
        self.state = if left == 0 { State::Commands } else { State::Chunk { left, is_last } };
        if left == 0 && is_last {
            self.end_mail(out);
        }
    }

    /// Takes bytes of the mail.
    fn write(&mut self, out: &mut Output, data: &[u8]) {
        if self.mail.is_none() {
            let transaction = self.current(out);
            let reads_urls = transaction.wants_named || transaction.is_logged;
            let Settings { url_schemes, url_with_scheme } = out.settings();
            let urls = UrlSettings {
                schemes: if reads_urls { url_schemes } else { Vec::new() },
                keeps_scheme: url_with_scheme,
            };
            self.mail = Some(Box::new((Mime::mail(urls, out.cx.mail_digest), Pending::default())));
        }
        let Some((mime, pending)) = self.mail.as_deref_mut() else { return };
        let (transaction, cx) = out.current_with_context(&mut self.transaction);
        let mut input = pending.feed(data);
        while let Some(line) = input.line(MAX_LINE) {
            mime.line(transaction, cx, line);
        }
    }

    /// The mail is whole. Its transaction waits for the server's verdict.
    fn end_mail(&mut self, out: &mut Output) {
        self.await_reply(out, self.transaction.map_or(Request::Other, Request::End));
        self.end_request(out, true);
    }

    fn end_request<'a>(&mut self, out: &'a mut Output, is_whole: bool) -> Option<&'a mut Transaction> {
        self.state = State::Commands;
        self.recipients = 0;
        let mail = self.mail.take();
        let transaction = out.transactions.get(self.transaction.take()?, ToServer)?;
        if let Some((mut mime, pending)) = mail.map(|mail| *mail) {
            mime.finish(transaction, out.cx, pending.held(), is_whole);
        }
        transaction.finish(ToServer);
        Some(transaction)
    }

    fn finish(&mut self, out: &mut Output, is_whole: bool) {
        if let Some(transaction) = self.end_request(out, is_whole) {
            transaction.close();
        }
    }
}
