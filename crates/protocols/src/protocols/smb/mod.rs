//! SMB 1, 2 and 3 over TCP. A request with its response, a file's content and an RPC call are each a transaction.

mod exchange;
mod files;
mod log;
mod logon;
mod names;
mod v1;
mod v2;
mod wire;

use self::exchange::Connection;
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    evidence: Evidence::BothSides,
    log: Log::numbered("smb"),
    describe: log::describe,
    frames: Some(frames),
    ..Protocol::new(App(AppProto::Smb), TCP, recognise, || Box::<Smb>::default())
};

/// The rest of a longer message is skipped. Only reads and writes get there, and their file then has a gap.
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
        // An encrypted message does not say which way it goes.
        _ if matches!(probe.ports, [139 | 445, 1024..=u16::MAX]) => Recognition::Yes(probe.direction.opposite()),
        _ => Recognition::Yes(probe.direction),
    }
}

#[derive(Default)]
struct Smb {
    /// What is left of the session message under way, which in SMB 2 may hold several messages.
    left: [usize; 2],
    lost: [bool; 2],
    connection: Connection,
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
            parse(&mut self.connection, out, input.take(kept)?);
            out.cx.stats.oversized += u64::from(kept < length);
        } else if header[0] != 0xfd {
            out.malformed("smb.malformed_data");
        }
        input.skip((length - kept) as u64);
        self.left[index] -= length;
        Some(())
    }

    fn gap(&mut self, out: &mut Output, missing: u64) -> bool {
        let index = out.index();
        self.lost[index] |= std::mem::take(&mut self.left[index]) as u64 != missing;
        self.connection.files.gap(out);
        true
    }

    fn end(&mut self, out: &mut Output, rest: &[u8]) {
        match rest.first() {
            Some(0xff) => v1::message(&mut self.connection, out, rest),
            Some(0xfe) => v2::message(&mut self.connection, out, rest),
            _ => None,
        };
        self.connection.files.end(out);
    }

    fn pause(&mut self, out: &mut Output) {
        self.connection.files.flush(out);
    }

    fn shed(&mut self, out: &mut Output) {
        self.pause(out);
    }

    fn memory(&self) -> usize {
        self.connection.memory()
    }
}

fn frames(data: &[u8], cut: &mut Cut) -> Option<usize> {
    let length = cut.message(
        ["smb.nbss.pdu", "smb.nbss.hdr", "smb.nbss.data"],
        data,
        4,
        4 + big_endian(data.get(1..4)?) as usize,
    )?;
    let mut at = 4;
    while let Some(message) = data[..length].get(at..) {
        let (names, header) = match message.first() {
            Some(0xff) => (["smb.smb1.pdu", "smb.smb1.hdr", "smb.smb1.data"], v1::HEADER),
            Some(0xfe) => (["smb.smb2.pdu", "smb.smb2.hdr", "smb.smb2.data"], v2::HEADER),
            Some(0xfd) => (["smb.smb3.pdu", "smb.smb3.hdr", "smb.smb3.data"], 52),
            _ => break,
        };
        let next =
            wire::number(message, 20, 4).filter(|next| header == v2::HEADER && (header..message.len()).contains(next));
        let end = at + next.unwrap_or(message.len());
        for (name, range) in names.into_iter().zip([at..end, at..at + header, at + header..end]) {
            cut.emit(name, range);
        }
        at = end;
    }
    Some(length)
}
