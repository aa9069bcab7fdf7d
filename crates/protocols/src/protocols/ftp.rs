//! FTP (RFC 959 and RFC 2428): the control connection, where a command is a transaction.

use serde::Serialize;
use weir_rules::AppProto;
use weir_rules::Direction::{ToClient, ToServer};

use super::starttls::TlsRequest;
use crate::expectation::Expectation;
use crate::formats::text::{self, chomp, word};
use crate::log::{Member, Placement, Text, records};
use crate::parser::{Input, Next, Output, Parser, Probe, Protocol, Recognition};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Ftp),
    carriers: &[Carrier::Tcp],
    recognise,
    parser: || Box::<Control>::default(),
    log_type: None,
    counters: &[],
};

const PORT: u16 = 21;
/// The commands that clients open with, and that no other protocol has.
const OPENINGS: &[&[u8]] =
    &[b"USER ", b"PASS ", b"PORT ", b"FEAT", b"AUTH TLS", b"AUTH SSL", b"OPTS UTF8", b"SYST\r\n", b"CLNT "];
/// A longer line is taken as several.
const MAX_LINE: usize = 4096;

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
            Recognition::when((probe.has_port(PORT) || names_ftp) && !text::contains(line, b"smtp"), ToClient)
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
}

impl Parser for Control {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if out.direction == ToServer && self.tls.hands_over(out, input)? {
            return Some(());
        }
        let (first, rest) = word(chomp(input.line(MAX_LINE)?));
        match (out.direction, first) {
            (ToServer, _) => self.command(out, first, rest),
            (ToClient, b"227") => self.channel = listed_port(rest).map(|port| (port, true)),
            (ToClient, b"229") => self.channel = delimited_port(rest).map(|port| (port, true)),
            // A line of a longer reply may start with any number. A capture may hold the replies alone.
            (ToClient, b"234") if self.tls.is_made || !self.has_command => out.next = Next::Recognise,
            (ToClient, _) => {}
        }
        Some(())
    }

    fn gap(&mut self, _out: &mut Output, _missing: u64) -> bool {
        true
    }
}

impl Control {
    fn command(&mut self, out: &mut Output, verb: &[u8], argument: &[u8]) {
        out.message(|transaction, _| {
            transaction.note("command", verb);
            transaction.note("command_data", argument);
        });
        let is = |name: &str| verb.eq_ignore_ascii_case(name.as_bytes());
        self.has_command = true;
        self.tls.is_made = is("AUTH");
        if is("PORT") {
            self.channel = listed_port(argument).map(|port| (port, false));
        } else if is("EPRT") {
            self.channel = delimited_port(argument).map(|port| (port, false));
        } else if (is("RETR") || is("STOR"))
            && let Some((port, is_passive)) = self.channel.take()
        {
            let is_upload = is("STOR");
            let direction = if is_upload == is_passive { ToServer } else { ToClient };
            out.cx.expectation = Some(Expectation { port, direction, is_upload, file_name: argument.to_vec() });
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

records! {
    struct FtpRecord<'a> {
        command: Option<Text<'a>>,
        command_data: Option<Text<'a>>,
    }
}

pub(super) fn record(transaction: &Transaction, _: Placement) -> impl Serialize {
    let (command, command_data) = (transaction.noted_text("command"), transaction.noted_text("command_data"));
    Member("ftp", FtpRecord { command, command_data })
}
