//! FTP (RFC 959 and RFC 2428): the control connection, where a command is a transaction, and its data channels.

use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Buffer, Direction};

use crate::formats::text::{self, chomp, word};
use crate::json::Json;
use crate::parser::{BodyWriter, Input, Next, Output, Parser, Protocol, Verdict};
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    proto: AppProto::Ftp,
    carriers: &[Carrier::Tcp],
    recognise: |probe| {
        probe
            .starts_with(&[b"USER ", b"PASS ", b"PORT ", b"FEAT", b"AUTH TLS"], ToServer)
            .or(|| probe.starts_with(&[b"220 ("], ToClient))
    },
    parser: || Box::<Control>::default(),
    describe: |transaction, json| json.object("ftp", |json| json.notes(transaction, &["command", "command_data"])),
};

/// Data channels are announced, never recognised.
pub(super) static DATA_PROTOCOL: Protocol = Protocol {
    proto: AppProto::FtpData,
    carriers: &[],
    recognise: |_| Verdict::No,
    parser: || Box::<Control>::default(),
    describe: describe_transfer,
};

/// A longer line is taken as several.
const MAX_LINE: usize = 4096;

/// A data channel that an FTP control connection announced, between the same two addresses.
///
/// It is announced by the command that starts the transfer, which in passive mode follows the channel's handshake.
#[derive(Clone, Debug)]
pub struct Expectation {
    port: u16,
    /// Which way the file travels on the channel.
    direction: Direction,
    is_upload: bool,
    file_name: Vec<u8>,
}

impl Expectation {
    /// The port of the side that listens.
    pub fn port(&self) -> u16 {
        self.port
    }
}

#[derive(Default)]
struct Control {
    /// The port of the next data channel, and whether it is the server that listens there.
    channel: Option<(u16, bool)>,
}

impl Parser for Control {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let (first, rest) = word(chomp(input.line(MAX_LINE)?));
        match (out.direction, first) {
            (ToServer, _) => self.command(out, first, rest),
            (ToClient, b"227") => self.channel = listed_port(rest).map(|port| (port, true)),
            (ToClient, b"229") => self.channel = delimited_port(rest).map(|port| (port, true)),
            (ToClient, b"234") => out.next = Next::Recognise,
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

/// The parser of an announced data channel.
pub(crate) fn data_channel(expectation: Expectation) -> Box<dyn Parser> {
    Box::new(Transfer { expectation, transaction: None, file: None })
}

/// One file, which is one transaction.
struct Transfer {
    expectation: Expectation,
    transaction: Option<u64>,
    file: Option<BodyWriter>,
}

impl Parser for Transfer {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let data = input.some(usize::MAX)?;
        let Expectation { direction, is_upload, ref file_name, .. } = self.expectation;
        if out.direction == direction {
            let is_new = self.transaction.is_none();
            let (transaction, cx) = out.current_with_context(&mut self.transaction);
            if is_new {
                for direction in Direction::BOTH {
                    transaction.keep(Buffer::FtpDataCommand, direction, if is_upload { b"stor" } else { b"retr" });
                }
                transaction.keep(Buffer::FileName, direction, file_name);
                self.file = BodyWriter::open(transaction, cx, Buffer::FileData, direction, cx.config.file_limit);
            }
            self.file.inspect(|file| file.append(transaction, cx, data));
        }
        Some(())
    }

    fn gap(&mut self, _out: &mut Output, _missing: u64) -> bool {
        true
    }

    fn memory(&self) -> usize {
        self.expectation.file_name.capacity()
    }
}

fn describe_transfer(transaction: &Transaction, json: &mut Json) {
    json.object("ftp_data", |json| {
        json.maybe("filename", transaction.first(Buffer::FileName));
        json.maybe("command", transaction.first(Buffer::FtpDataCommand).map(<[u8]>::to_ascii_uppercase));
    });
}
