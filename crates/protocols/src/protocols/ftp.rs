//! FTP (RFC 959 and RFC 2428): the control connection, where a command with its replies is a transaction.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::starttls::TlsRequest;
use crate::expectation::Expectation;
use crate::formats::text::{self, chomp, word};
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[21],
    evidence: Evidence::BothSides,
    log: Log::from(Source::Client, "ftp"),
    describe,
    ..Protocol::new(App(AppProto::Ftp), TCP, recognise, || Box::<Control>::default())
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    /// The rest of a longer line is left out.
    max_line: u16,
    /// How many commands may await their reply.
    max_commands: u16,
}

impl Default for Settings {
    fn default() -> Self {
        Settings { max_line: 4096, max_commands: 1024 }
    }
}

/// The commands that clients open with, and that no other protocol has.
const OPENINGS: &[&[u8]] =
    &[b"USER ", b"PASS ", b"PORT ", b"FEAT", b"AUTH TLS", b"AUTH SSL", b"OPTS UTF8", b"SYST\r\n", b"CLNT "];
/// The commands that open a data channel. The first three send a file to the server.
const TRANSFERS: [&str; 7] = ["STOR", "APPE", "STOU", "RETR", "LIST", "NLST", "MLSD"];
/// The commands that Suricata's log has.
const LOGGED: &str = "ABOR ACCT ALLO APPE AUTH CDUP CHMOD CWD DELE EPRT EPSV HELP IDLE LIST MAIL MDTM MKD MLFL MLSD MODE \
    MRCP MRSQ MSAM MSND MSOM NLST NOOP PASS PASV PORT PWD QUIT REIN REST RETR RMD RNFR RNTO SITE SIZE SMNT STAT STOR STOU \
    STRU SYST TYPE UMASK USER";
const MAX_PRELIMINARY_REPLIES: usize = 32;
const MAX_REPLY_LINES: usize = 256;

fn recognise(probe: &Probe) -> Recognition {
    probe
        .starts_with(OPENINGS, ToServer)
        .or(|| probe.starts_with(&[b"220 ("], ToClient))
        .or(|| recognise_greeting(probe))
}

/// Mail servers greet with the same code, so it takes FTP's port or its name.
fn recognise_greeting(probe: &Probe) -> Recognition {
    match (probe.starts_with(&[b"220 ", b"220-"], ToClient), text::split_once(probe.data, b'\n')) {
        (Recognition::Yes(_), Some((line, _))) => {
            let names_ftp = line.split(|&byte| text::is_space(byte)).any(|word| word.eq_ignore_ascii_case(b"ftp"));
            Recognition::when((probe.is_on_port || names_ftp) && !text::contains(line, b"smtp"), ToClient)
        }
        (Recognition::No, _) => Recognition::No,
        _ => Recognition::More,
    }
}

#[derive(Default)]
struct Control {
    /// The port of the next data channel, and whether it is the server that listens there.
    channel: Option<(u16, bool)>,
    tls: TlsRequest,
    has_command: bool,
    /// The transactions that await a reply, oldest first.
    unanswered: VecDeque<u64>,
    /// The code of the reply of several lines that is under way.
    long_reply: Option<[u8; 3]>,
    in_line: [bool; 2],
}

impl Parser for Control {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if out.direction == ToServer && self.tls.hands_over(out, input)? {
            return Some(());
        }
        let line = input.line(out.settings::<Settings>().max_line.max(32).into())?;
        let is_cut = !line.ends_with(b"\n");
        if !std::mem::replace(&mut self.in_line[out.index()], is_cut) {
            out.cx.stats.oversized += u64::from(is_cut);
            match out.direction {
                ToServer => self.command(out, chomp(line), is_cut),
                ToClient => self.reply(out, chomp(line), is_cut),
            }
        }
        Some(())
    }

    fn gap(&mut self, out: &mut Output, _missing: u64) -> bool {
        self.in_line[out.index()] = false;
        self.long_reply.take_if(|_| out.direction == ToClient);
        true
    }

    fn end(&mut self, out: &mut Output, _rest: &[u8]) {
        for id in self.unanswered.iter().filter(|_| out.direction == ToClient) {
            if let Some(transaction) = out.transactions.get(*id, ToClient) {
                transaction.named_number("ftp.reply_received", ToClient, transaction.noted("reply").is_some());
            }
        }
    }

    fn memory(&self) -> usize {
        self.unanswered.capacity() * size_of::<u64>()
    }
}

fn add_channel(transaction: &mut Transaction, (port, is_passive): (u16, bool)) {
    transaction.note_number("port", port);
    transaction.note("mode", if is_passive { b"passive" } else { b"active" });
    for direction in Direction::BOTH {
        transaction.named_number("ftp.dynamic_port", direction, port);
        transaction.named_number("ftp.mode", direction, !is_passive);
    }
}

impl Control {
    fn command(&mut self, out: &mut Output, line: &[u8], is_cut: bool) {
        let (verb, argument) = word(line);
        let is = |name: &str| verb.eq_ignore_ascii_case(name.as_bytes());
        // Sensors know the protocol by different openings.
        if !std::mem::replace(&mut self.has_command, true) && verb != b"USER" {
            out.unsure();
        }
        self.tls.is_made = is("AUTH");
        let is_crowded = self.unanswered.len() >= out.settings::<Settings>().max_commands.max(1).into();
        if is_crowded
            && let Some(oldest) = self.unanswered.pop_front().and_then(|id| out.transactions.get(id, ToClient))
        {
            oldest.close();
            out.cx.stats.entries_evicted += 1;
        }
        let awaits_reply = out.is_read();
        let transaction = out.open();
        if awaits_reply {
            self.unanswered.push_back(transaction.id());
        }
        transaction.note("command", verb);
        transaction.note("command_data", argument);
        transaction.named_with("ftp.command", ToServer, |out| out.extend(verb.to_ascii_uppercase()));
        transaction.named("ftp.command_data", ToServer, argument);
        transaction.event_if(is_crowded, ToServer, "ftp.too_many_transactions");
        if is_cut {
            transaction.note("command cut", b"");
            transaction.event(ToServer, "ftp.request_command_too_long");
        }
        let mut expectation = None;
        if is("PORT") || is("EPRT") {
            self.channel =
                if is("PORT") { listed_port(argument) } else { delimited_port(argument) }.map(|port| (port, false));
            if let Some(channel) = self.channel {
                add_channel(transaction, channel);
            }
        } else if let Some(index) = TRANSFERS.iter().position(|name| is(name)) {
            let (is_upload, has_file) = (index < 3, index < 4);
            transaction.event_if(has_file && self.channel.is_none(), ToServer, "ftp.file_before_port");
            transaction.event_if(
                has_file && self.channel.is_some() && argument.is_empty(),
                ToServer,
                "ftp.file_without_name",
            );
            expectation = self.channel.take().map(|(port, is_passive)| Expectation {
                port,
                direction: if is_upload == is_passive { ToServer } else { ToClient },
                command: TRANSFERS[index],
                parent: 0,
                file_name: if has_file { argument[..argument.len().min(4096)].to_vec() } else { Vec::new() },
            });
        }
        if awaits_reply {
            transaction.finish(ToServer)
        } else {
            transaction.close()
        }
        out.cx.expectation = expectation.or(out.cx.expectation.take());
    }

    fn reply(&mut self, out: &mut Output, line: &[u8], is_cut: bool) {
        let code = line.first_chunk::<3>().copied().filter(|code| code.iter().all(u8::is_ascii_digit));
        let is_final =
            code.is_some() && line.get(3) != Some(&b'-') && self.long_reply.is_none_or(|open| Some(open) == code);
        self.long_reply = if is_final { None } else { self.long_reply.or(code) };
        let text = if is_final { line.get(4..).unwrap_or_default() } else { line };
        let channel = match code.as_ref().filter(|_| is_final) {
            Some(b"227") => listed_port(text).map(|port| (port, true)),
            Some(b"229") => delimited_port(text).map(|port| (port, true)),
            // A capture may hold the replies alone.
            Some(b"234") if self.tls.is_made || !self.has_command => {
                out.next = Next::Recognise;
                None
            }
            _ => None,
        };
        self.channel = channel.or(self.channel);
        if !out.is_read() {
            return;
        }
        while self.unanswered.front().is_some_and(|&id| out.transactions.get(id, ToClient).is_none()) {
            self.unanswered.pop_front();
        }
        let mut slot = self.unanswered.front().copied();
        let transaction = out.current(&mut slot);
        if self.unanswered.is_empty() {
            transaction.finish(ToServer);
            self.unanswered.extend(slot);
        }
        if transaction.all_noted("reply").count() < MAX_REPLY_LINES {
            transaction.note("reply", text);
        }
        transaction.named("ftp.reply", ToClient, text);
        if is_cut {
            transaction.note("reply cut", b"");
            transaction.event(ToClient, "ftp.response_command_too_long");
        }
        if let Some(channel) = channel {
            add_channel(transaction, channel);
        }
        if let Some(code) = code.filter(|_| is_final) {
            transaction.note("code", &code);
            transaction.named("ftp.completion_code", ToClient, &code);
            let is_endless = transaction.all_noted("code").count() > MAX_PRELIMINARY_REPLIES;
            transaction.event_if(is_endless, ToClient, "ftp.too_many_preliminary_responses");
            if code[0] != b'1' || is_endless {
                if transaction.noted("command").is_some() {
                    transaction.named_number("ftp.reply_received", ToClient, true);
                }
                transaction.close();
                self.unanswered.pop_front();
            }
        }
    }
}

/// The port in `10,0,0,1,4,1`.
fn listed_port(text: &[u8]) -> Option<u16> {
    let mut bytes =
        text.split(|&byte| byte == b',').skip(4).map(|it| u8::try_from(text::number(it.trim_ascii(), 10)?).ok());
    Some(u16::from_be_bytes([bytes.next()??, bytes.next()??]))
}

/// The port in `|2|::1|1025|`.
fn delimited_port(text: &[u8]) -> Option<u16> {
    text::number(text.split(|&byte| byte == b'|').nth(3)?, 10)?.try_into().ok()
}

fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    let verb = transaction.noted("command");
    let known = || LOGGED.split(' ').find(|name| verb.is_some_and(|verb| verb.eq_ignore_ascii_case(name.as_bytes())));
    let command = if view.is_suricata { known().map(str::as_bytes) } else { verb };
    let has_reply = transaction.noted("reply").is_some();
    if command.is_none() && !has_reply {
        return;
    }
    members.object("ftp", |m| {
        m.maybe("command", command);
        if let Some(data) =
            transaction.noted("command_data").filter(|data| command.is_some() && !(view.is_suricata && data.is_empty()))
        {
            m.text("command_data", data);
            m.boolean("command_truncated", transaction.noted("command cut").is_some());
        }
        m.texts("completion_code", transaction.all_noted("code"));
        m.texts("reply", transaction.all_noted("reply").filter(|text| !text.is_empty()));
        m.maybe_number("dynamic_port", transaction.noted_number("port"));
        m.maybe("mode", transaction.noted("mode"));
        m.text("reply_received", if has_reply { "yes" } else { "no" });
        m.boolean("reply_truncated", transaction.noted("reply cut").is_some());
    });
}
