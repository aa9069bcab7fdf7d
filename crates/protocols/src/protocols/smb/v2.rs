//! SMB 2 and 3 messages (MS-SMB2, section 2.2).

use super::files::{self, FileId, Files};
use super::logon;
use super::wire::{number, part};
use crate::parser::Output;

pub(super) const HEADER: usize = 64;

const SESSION_SETUP: usize = 1;
const TREE_CONNECT: usize = 3;
const CREATE: usize = 5;
const CLOSE: usize = 6;
const READ: usize = 8;
const WRITE: usize = 9;
const IOCTL: usize = 11;

const STATUS_PENDING: usize = 0x103;
const STATUS_BUFFER_OVERFLOW: usize = 0x8000_0005;
const PIPE_TRANSCEIVE: usize = 0x0011_c017;

/// Takes one message. Returns `None` if it lacks a part.
pub(super) fn message(files: &mut Files, out: &mut Output, message: &[u8]) -> Option<()> {
    let (status, command, is_response) = (number(message, 8, 4)?, number(message, 12, 2)?, message.get(16)? & 1 != 0);
    let id = u64::from_le_bytes(*message.get(24..)?.first_chunk()?);
    let field = |offset, width| number(message, HEADER + offset, width);
    let file = |offset: usize| -> Option<FileId> { message.get(HEADER + offset..)?.first_chunk().copied() };
    match (command, is_response) {
        (_, true) if status == STATUS_PENDING => {}
        (_, true) if status != 0 && status != STATUS_BUFFER_OVERFLOW => files.refused(id),
        (SESSION_SETUP, false) => logon::session_setup(out, "SMB2_COMMAND_SESSION_SETUP", message)?,
        (TREE_CONNECT, false) => {
            files::connect(out, "SMB2_COMMAND_TREE_CONNECT", part(message, field(4, 2)?, field(6, 2)?)?)
        }
        (CREATE, false) => files.open(out, id, part(message, field(44, 2)?, field(46, 2)?)?),
        (CREATE, true) => files.opened(out, id, file(64)?),
        (CLOSE, false) => files.close(out, file(8)?),
        (READ, false) => files.read(out, id, file(16)?),
        (READ, true) => files.was_read(out, id, part(message, field(2, 1)?, field(4, 4)?)?),
        (WRITE, false) => files.transfer(out, file(16)?, part(message, field(2, 2)?, field(4, 4)?)?),
        (IOCTL, _) if field(4, 4)? == PIPE_TRANSCEIVE => {
            let at = if is_response { 32 } else { 24 };
            files.transfer(out, file(8)?, part(message, field(at, 4)?, field(at + 4, 4)?)?);
        }
        _ => {}
    }
    Some(())
}
