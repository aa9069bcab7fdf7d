//! SMB 1 messages (MS-CIFS, section 2.2).

use super::exchange::{self, Connection, Header};
use super::files::FileId;
use super::logon;
use super::wire::{narrow, number, part};
use crate::parser::prelude::*;

pub(super) const HEADER: usize = 32;
/// Stands for the id of a request to negotiate, which SMB 2 may answer.
pub(super) const NEGOTIATION: u64 = u64::MAX;
/// How many commands one message may chain.
const MAX_CHAIN: usize = 16;
const CLOSE: u8 = 0x04;
const RENAME: u8 = 0x07;
const WRITE: u8 = 0x0b;
const LOCKING_ANDX: u8 = 0x24;
const TRANSACTION: u8 = 0x25;
const WRITE_AND_CLOSE: u8 = 0x2c;
const OPEN_ANDX: u8 = 0x2d;
const READ_ANDX: u8 = 0x2e;
const WRITE_ANDX: u8 = 0x2f;
const TRANSACTION2: u8 = 0x32;
const NEGOTIATE: u8 = 0x72;
const SESSION_SETUP_ANDX: u8 = 0x73;
const LOGOFF_ANDX: u8 = 0x74;
const TREE_CONNECT_ANDX: u8 = 0x75;
const NT_CREATE_ANDX: u8 = 0xa2;
const CHAINING: [u8; 8] = [
    LOCKING_ANDX,
    OPEN_ANDX,
    READ_ANDX,
    WRITE_ANDX,
    SESSION_SETUP_ANDX,
    LOGOFF_ANDX,
    TREE_CONNECT_ANDX,
    NT_CREATE_ANDX,
];
const TRANSACT_NAMED_PIPE: usize = 0x26;

/// Takes one message. Returns `None` if it lacks a part.
pub(super) fn message(connection: &mut Connection, out: &mut Output, message: &[u8]) -> Option<()> {
    // Parsers find different faults in this version. A client that only offers it is answered in the second.
    if out.direction == ToClient {
        out.unsure();
    }
    let field = |offset, width| number(message, offset, width).map(|it| it as u64);
    let (mut kind, mut at, flags) = (*message.get(4)?, HEADER, field(10, 2)?);
    let status = if flags & 0x4000 != 0 { field(5, 4)? } else { 1 << 40 | field(5, 1)? << 32 | field(7, 2)? };
    // The multiplex id. The server may set the user's and the tree's in its response.
    let id = if kind == NEGOTIATE { NEGOTIATION } else { field(30, 2)? | field(26, 2)? << 16 };
    for link in 0..MAX_CHAIN as u64 {
        let header = Header {
            version: 1,
            command: kind.into(),
            status,
            message: id | link << 32,
            session: field(28, 2)?,
            tree: field(24, 2)? as u32,
            is_response: message[9] & 0x80 != 0,
        };
        let words = message.get(at + 1..)?.get(..2 * usize::from(message[at]))?;
        let command = Command {
            message,
            kind,
            words,
            bytes_at: at + 1 + words.len() + 2,
            width: if flags & 0x8000 != 0 { 2 } else { 1 },
        };
        if header.is_response {
            command.response(connection, out, &header)
        } else {
            command.request(connection, out, &header)
        };
        if !CHAINING.contains(&kind) || words.len() < 4 || words[0] == 0xff {
            break;
        }
        kind = words[0];
        at = number(words, 2, 2).filter(|&next| next > at)?;
    }
    Some(())
}

/// One command of a message.
struct Command<'a> {
    message: &'a [u8],
    kind: u8,
    words: &'a [u8],
    /// Where its bytes start in the message.
    bytes_at: usize,
    /// The size of a character.
    width: usize,
}

impl<'a> Command<'a> {
    fn field(&self, offset: usize, width: usize) -> Option<usize> {
        number(self.words, offset, width)
    }

    fn file(&self, offset: usize) -> Option<FileId> {
        Some((self.field(offset, 2)? as u128).to_le_bytes())
    }

    /// The string at an offset of the message, and where the next thing starts.
    fn string(&self, at: usize, width: usize) -> Option<(&'a [u8], usize)> {
        let at = at.next_multiple_of(width);
        let rest = self.message.get(at..)?;
        let length = width * rest.chunks(width).take_while(|unit| unit.iter().any(|&byte| byte != 0)).count();
        Some((part(rest, 0, length)?, at + length + width))
    }

    /// Notes the two strings that name a side's software.
    fn software(&self, transaction: &mut Transaction, mut at: usize, names: [&'static str; 2]) {
        for name in names {
            let (text, next) = self.string(at, self.width).unwrap_or((b"", at));
            transaction.note(name, &narrow(text));
            at = next;
        }
    }

    fn request(&self, connection: &mut Connection, out: &mut Output, header: &Header) -> Option<()> {
        let (field, message) = (|offset, width| self.field(offset, width), self.message);
        let place = |high| Some((self.file(4)?, (field(high, 4).unwrap_or(0) as u64) << 32 | field(6, 4)? as u64));
        match self.kind {
            READ_ANDX => connection.remember(out, header, None, place(20)),
            WRITE_ANDX => connection.transfer(
                out,
                header,
                place(24)?,
                part(message, field(22, 2)?, field(18, 2)? << 16 | field(20, 2)?)?,
            ),
            WRITE => connection.transfer(
                out,
                header,
                (self.file(0)?, field(4, 4)? as u64),
                part(message, self.bytes_at + 3, field(2, 2)?)?,
            ),
            WRITE_AND_CLOSE => {
                let data = part(message, self.bytes_at + 1, field(2, 2)?)?;
                connection.transfer(out, header, (self.file(0)?, field(4, 4)? as u64), data);
                connection.files.close(out, self.file(0)?);
            }
            TRANSACTION if field(28, 2)? == TRANSACT_NAMED_PIPE => {
                connection.remember(out, header, None, Some((self.file(30)?, 0)));
                connection.transfer(out, header, (self.file(30)?, 0), part(message, field(24, 2)?, field(22, 2)?)?);
            }
            TRANSACTION | TRANSACTION2 | LOCKING_ANDX => {}
            kind => {
                if kind == CLOSE {
                    connection.files.close(out, self.file(0)?);
                }
                connection.request(out, header, |transaction| self.describe_request(transaction))?;
            }
        }
        Some(())
    }

    fn describe_request(&self, transaction: &mut Transaction) -> Option<()> {
        let (field, string) = (|offset, width| self.field(offset, width), |at| self.string(at, self.width));
        match self.kind {
            NEGOTIATE => {
                for offer in self.message.get(self.bytes_at..)?.split_inclusive(|&byte| byte == 0).take(64) {
                    match offer {
                        [2, name @ .., 0] if !name.is_empty() => transaction.note("offer", name),
                        _ => transaction.event(ToServer, "smb.negotiate_malformed_dialects"),
                    }
                }
            }
            SESSION_SETUP_ANDX => {
                logon::session_setup(transaction, self.message.get(self.bytes_at..)?);
                let second = if self.words.len() == 26 { field(16, 2)? } else { 0 };
                let mut at = self.bytes_at + field(14, 2)? + second;
                // Without extended security, the account and its domain come first.
                if self.words.len() != 24 {
                    at = string(at).and_then(|account| string(account.1)).map_or(at, |domain| domain.1);
                }
                self.software(transaction, at, ["client_os", "client_lm"]);
            }
            TREE_CONNECT_ANDX => {
                let (path, next) = string(self.bytes_at + field(6, 2)?)?;
                // Suricata leaves out the first backslash in this version, and rules are written for that.
                exchange::connect(transaction, path.get(1..)?);
                transaction.note("asked", self.string(next, 1).unwrap_or_default().0);
            }
            NT_CREATE_ANDX => exchange::create(transaction, string(self.bytes_at)?.0, field(35, 4)?, field(39, 4)?),
            OPEN_ANDX => transaction.note("filename", &narrow(string(self.bytes_at)?.0)),
            RENAME => {
                let (from, next) = string(self.bytes_at + 1)?;
                transaction.note("from", &narrow(from));
                transaction.note("to", &narrow(string(next + 1)?.0));
            }
            _ => {}
        }
        Some(())
    }

    fn response(&self, connection: &mut Connection, out: &mut Output, header: &Header) -> Option<()> {
        let (field, message) = (|offset, width| self.field(offset, width), self.message);
        let (request, mut opened) = (connection.recall(header), None);
        connection.respond(out, header, request, |connection, transaction| {
            match self.kind {
                _ if self.words.is_empty() => {}
                NEGOTIATE => {
                    connection.dialect = transaction.all_noted("offer").nth(field(0, 2)?)?.to_vec();
                    transaction.note("server_guid", message.get(self.bytes_at..self.bytes_at + 16).unwrap_or_default());
                }
                SESSION_SETUP_ANDX => {
                    transaction.note_number("session_id", header.session);
                    self.software(transaction, self.bytes_at + field(6, 2).unwrap_or(0), ["server_os", "server_lm"]);
                }
                TREE_CONNECT_ANDX => {
                    let service = self.string(self.bytes_at, 1).map(|(service, _)| service);
                    connection.connected(header, transaction, service == Some(b"A:"));
                    transaction.note("offered", service?);
                }
                OPEN_ANDX | NT_CREATE_ANDX => {
                    let id = self.file(if self.kind == OPEN_ANDX { 4 } else { 5 })?;
                    opened = transaction.noted("filename").map(|name| (id, name.to_vec()));
                    transaction.note("fuid", &id);
                    exchange::created(transaction, Reader::at(self.words, 11)?, field(55, 8)?)?;
                }
                _ => {}
            }
            Some(())
        });
        match self.kind {
            READ_ANDX => connection.transfer(
                out,
                header,
                request?.place?,
                part(message, field(12, 2)?, field(14, 2)? << 16 | field(10, 2)?)?,
            ),
            TRANSACTION => {
                connection.transfer(out, header, request?.place?, part(message, field(14, 2)?, field(12, 2)?)?)
            }
            _ => {
                let (id, name) = opened?;
                connection.files.opened(out, id, name);
            }
        }
        Some(())
    }
}
