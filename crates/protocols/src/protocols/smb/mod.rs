//! SMB 1, 2 and 3 over TCP. A logon, a tree connect, a file's content and an RPC call are each a transaction.

mod files;
mod logon;
mod v1;
mod v2;
mod wire;

use serde::Serialize;
use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Buffer};

use self::files::Files;
use super::dcerpc::CallRecord;
use crate::formats::reader::{Reader, big_endian};
use crate::log::{Member, Placement, Text, records};
use crate::parser::{Input, Output, Parser, Probe, Protocol, Recognition};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Smb),
    carriers: &[Carrier::Tcp],
    recognise,
    parser: || Box::<Smb>::default(),
    log_type: None,
    counters: &[],
};

/// The rest of a longer message is skipped. Only reads and writes get there, past what is inspected of a file.
const MAX_MESSAGE: usize = 1028 << 10;
/// A NetBIOS session header and SMB's signature.
const START: usize = 8;
const SESSION_REQUEST: u8 = 0x81;

fn is_start(data: &[u8]) -> bool {
    matches!(data, [0, _, _, _, 0xfd..=0xff, b'S', b'M', b'B', ..])
}

fn recognise(probe: &Probe) -> Recognition {
    let sender = |is_response| Recognition::Yes(if is_response { ToClient } else { ToServer });
    match probe.data {
        // Two encoded NetBIOS names (RFC 1002, section 4.3.2).
        [SESSION_REQUEST, 0, 0, _, 0x20, b'A'..=b'P', b'A'..=b'P', b'A'..=b'P', ..] => Recognition::Yes(ToServer),
        [0 | SESSION_REQUEST, ..] if probe.data.len() < START => Recognition::More,
        data if !is_start(data) => Recognition::No,
        [_, _, _, _, 0xff, rest @ ..] => rest.get(8).map_or(Recognition::More, |flags| sender(flags & 0x80 != 0)),
        [_, _, _, _, 0xfe, rest @ ..] => rest.get(15).map_or(Recognition::More, |flags| sender(flags & 1 != 0)),
        _ => Recognition::Yes(probe.direction),
    }
}

#[derive(Default)]
struct Smb {
    /// What is left of the session message under way, which in SMB 2 may hold several messages.
    left: [usize; 2],
    lost: [bool; 2],
    files: Files,
}

impl Parser for Smb {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let index = out.index();
        if self.lost[index] {
            input.seek(START, is_start)?;
            self.lost[index] = false;
        }
        let left = self.left[index];
        if left == 0 {
            let header: [u8; 4] = input.peek()?;
            let length = big_endian(&header[1..]);
            match header[0] {
                0 => self.left[index] = length as usize,
                SESSION_REQUEST..=0x85 if header[1] == 0 => input.skip(length),
                _ => self.lost[index] = true,
            }
            input.skip(if self.lost[index] { 1 } else { 4 });
            return Some(());
        }
        // Both versions' headers are longer than this, and it reaches SMB 2's offset of the next message.
        let header: [u8; 24] = if left >= 24 { input.peek()? } else { [0; 24] };
        let next = Reader(&header[20..]).le32()? as usize;
        let length = if header[0] == 0xfe && (v2::HEADER..left).contains(&next) { next } else { left };
        let mut kept = 0;
        if let [version @ (0xfe | 0xff), b'S', b'M', b'B', ..] = header {
            kept = length.min(MAX_MESSAGE);
            let parse = if version == 0xff { v1::message } else { v2::message };
            parse(&mut self.files, out, input.take(kept)?);
        }
        input.skip((length - kept) as u64);
        self.left[index] -= length;
        Some(())
    }

    fn gap(&mut self, out: &mut Output, missing: u64) -> bool {
        let index = out.index();
        self.lost[index] |= std::mem::take(&mut self.left[index]) as u64 != missing;
        self.files.gap(out);
        true
    }

    fn end(&mut self, out: &mut Output, rest: &[u8]) {
        match rest.first() {
            Some(0xff) => v1::message(&mut self.files, out, rest),
            Some(0xfe) => v2::message(&mut self.files, out, rest),
            _ => None,
        };
        self.files.end(out);
    }

    fn memory(&self) -> usize {
        self.files.memory()
    }
}

records! {
    struct SmbRecord<'a> {
        command: Option<Text<'a>>,
        share: Option<Text<'a>>,
        named_pipe: Option<Text<'a>>,
        filename: Option<Text<'a>>,
        ntlmssp: Option<Logon<'a>>,
        dcerpc: Option<CallRecord<'a>>,
    }

    struct Logon<'a> {
        domain: Option<Text<'a>>,
        user: Text<'a>,
    }
}

pub(super) fn record(transaction: &Transaction, _: Placement) -> impl Serialize {
    let logon = |user| Logon { domain: transaction.first_text(Buffer::SmbDomain), user };
    let record = SmbRecord {
        command: transaction.noted_text("command"),
        share: transaction.first_text(Buffer::SmbShare),
        named_pipe: transaction.first_text(Buffer::SmbNamedPipe),
        filename: transaction.noted_text("filename"),
        ntlmssp: transaction.first_text(Buffer::SmbUser).map(logon),
        dcerpc: CallRecord::of(transaction),
    };
    Member("smb", record)
}
