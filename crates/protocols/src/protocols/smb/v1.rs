//! SMB 1 messages (MS-CIFS, section 2.2).

use super::files::{self, FileId, Files};
use super::logon;
use super::wire::{number, part};
use crate::parser::Output;

const HEADER: usize = 32;
/// How many commands one message may chain.
const MAX_CHAIN: usize = 16;

const CLOSE: u8 = 0x04;
const WRITE: u8 = 0x0b;
const LOCKING_ANDX: u8 = 0x24;
const TRANSACTION: u8 = 0x25;
const OPEN_ANDX: u8 = 0x2d;
const READ_ANDX: u8 = 0x2e;
const WRITE_ANDX: u8 = 0x2f;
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
pub(super) fn message(files: &mut Files, out: &mut Output, message: &[u8]) -> Option<()> {
    let (mut kind, mut at) = (*message.get(4)?, HEADER);
    for _ in 0..MAX_CHAIN {
        command(files, out, message, kind, at);
        if !CHAINING.contains(&kind) || *message.get(at)? < 2 {
            break;
        }
        kind = *message.get(at + 1)?;
at = number(message, at + 3, 2).filter(|&next| next > at)?;
    }
    Some(())
}

/// Takes the command whose count of parameter words is at an offset.
fn command(files: &mut Files, out: &mut Output, message: &[u8], kind: u8, at: usize) -> Option<()> {
    let (is_response, is_unicode) = (message.get(9)? & 0x80 != 0, message.get(11)? & 0x80 != 0);
    // The process, user and multiplex ids.
    let id = number(message, 26, 2)? as u64 | (number(message, 28, 4)? as u64) << 16;
    let words = message.get(at + 1..)?.get(..2 * usize::from(message[at]))?;
    let bytes_at = at + 1 + words.len() + 2;
    let field = |offset, width| number(words, offset, width);
    let file = |offset| -> Option<FileId> { Some((field(offset, 2)? as u128).to_le_bytes()) };
    let string = |at: usize| {
        let width = if is_unicode { 2 } else { 1 };
        let rest = message.get(at.next_multiple_of(width)..)?;
        let length = rest.chunks(width).take_while(|unit| unit.iter().any(|&byte| byte != 0)).count();
        part(rest, 0, length * width)
    };
    match (kind, is_response) {
        (_, true) if words.is_empty() => files.refused(id),
        (SESSION_SETUP_ANDX, false) => {
            logon::session_setup(out, "SMB1_COMMAND_SESSION_SETUP_ANDX", message.get(bytes_at..)?)?
        }
        // Suricata leaves out the first backslash in this version, and rules are written for that.
        (TREE_CONNECT_ANDX, false) => {
            files::connect(out, "SMB1_COMMAND_TREE_CONNECT_ANDX", string(bytes_at + field(6, 2)?)?.get(1..)?)
        }
        (NT_CREATE_ANDX | OPEN_ANDX, false) => files.open(out, id, string(bytes_at)?),
        (NT_CREATE_ANDX, true) => files.opened(out, id, file(5)?),
        (OPEN_ANDX, true) => files.opened(out, id, file(4)?),
        (CLOSE, false) => files.close(out, file(0)?),
        (READ_ANDX, false) => files.read(out, id, file(4)?),
        (READ_ANDX, true) => {
            files.was_read(out, id, part(message, field(12, 2)?, field(14, 2)? << 16 | field(10, 2)?)?)
        }
        (WRITE_ANDX, false) => {
            files.transfer(out, file(4)?, part(message, field(22, 2)?, field(18, 2)? << 16 | field(20, 2)?)?)
        }
        (WRITE, false) => files.transfer(out, file(0)?, part(message, bytes_at + 3, field(2, 2)?)?),
        (TRANSACTION, false) if field(28, 2)? == TRANSACT_NAMED_PIPE => {
            files.read(out, id, file(30)?);
            files.transfer(out, file(30)?, part(message, field(24, 2)?, field(22, 2)?)?);
        }
        (TRANSACTION, true) => files.was_read(out, id, part(message, field(14, 2)?, field(12, 2)?)?),
        _ => {}
    }
    Some(())
}
