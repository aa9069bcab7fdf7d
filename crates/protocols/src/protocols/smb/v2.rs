//! SMB 2 and 3 messages (MS-SMB2, section 2.2).

use super::exchange::{self, Connection, Header};
use super::files::FileId;
use super::logon;
use super::wire::{narrow, number, part};
use crate::parser::prelude::*;

pub(super) const HEADER: usize = 64;
const NEGOTIATE: u16 = 0;
const SESSION_SETUP: u16 = 1;
const TREE_CONNECT: u16 = 3;
const CREATE: u16 = 5;
const CLOSE: u16 = 6;
const READ: u16 = 8;
const WRITE: u16 = 9;
const IOCTL: u16 = 11;
const GET_INFO: u16 = 16;
const SET_INFO: u16 = 17;
const SHARE_TYPE_DISK: usize = 1;
const STATUS_PENDING: u64 = 0x103;
const STATUS_BUFFER_OVERFLOW: u64 = 0x8000_0005;
const PIPE_TRANSCEIVE: usize = 0x0011_c017;
/// Larger reads and writes are oddities.
const LARGE: usize = 16 << 20;

fn dialect(number: usize) -> String {
    if number == 0x2ff { "2.??".into() } else { format!("{:x}.{:02x}", number >> 8, number & 0xff) }
}

fn file(message: &[u8], offset: usize) -> Option<FileId> {
    message.get(HEADER + offset..)?.first_chunk().copied()
}

/// Takes one message. Returns `None` if it lacks a part.
pub(super) fn message(connection: &mut Connection, out: &mut Output, message: &[u8]) -> Option<()> {
    let at = |offset, width| number(message, offset, width).map(|it| it as u64);
    let (flags, tree) = (at(16, 1)?, at(36, 4)? as u32);
    // An asynchronous message has something else in the place of the tree.
    let header = Header {
        version: 2,
        command: at(12, 2)? as u16,
        status: at(8, 4)?,
        message: at(24, 8)?,
        session: at(40, 8)?,
        tree: if flags & 2 == 0 { tree } else { 0 },
        is_response: flags & 1 != 0,
    };
    if header.is_response {
        response(connection, out, &header, message)
    } else {
        request(connection, out, &header, message)
    }
}

fn request(connection: &mut Connection, out: &mut Output, header: &Header, message: &[u8]) -> Option<()> {
    let field = |offset, width| number(message, HEADER + offset, width);
    let pointed = |offset, width| part(message, field(offset, 2)?, field(offset + 2, width)?);
    match header.command {
        READ => {
            if field(4, 4)? > LARGE {
                out.oddity("smb.read_request_too_large");
            }
            connection.remember(out, header, None, Some((file(message, 16)?, field(8, 8)? as u64)));
        }
        WRITE => {
            if field(4, 4)? > LARGE {
                out.oddity("smb.write_request_too_large");
            }
            connection.transfer(out, header, (file(message, 16)?, field(8, 8)? as u64), pointed(2, 4)?);
        }
        IOCTL
            if field(4, 4)? == PIPE_TRANSCEIVE
                && connection.files.is_pipe(file(message, 8)?, part(message, field(24, 4)?, field(28, 4)?)?) =>
        {
            connection.transfer(out, header, (file(message, 8)?, 0), part(message, field(24, 4)?, field(28, 4)?)?)
        }
        GET_INFO => {}
        SET_INFO => {
            let (id, data) = (file(message, 16)?, part(message, field(8, 2)?, field(4, 4)?)?);
            let name = if id == [0xff; 16] { &connection.latest_name } else { connection.files.name(id) }.to_vec();
            let notes = match field(2, 2)? {
                0x0a01 => [("from", name), ("to", narrow(part(data, 20, number(data, 16, 4)?)?))],
                0x0d01 => [
                    ("filename", name),
                    ("access", if data.first()? & 1 == 0 { &b"normal"[..] } else { b"delete on close" }.to_vec()),
                ],
                _ => return Some(()),
            };
            connection.request(out, header, |transaction| {
                for (name, value) in notes {
                    transaction.note(name, &value);
                }
                transaction.note("fuid", &id);
                Some(())
            })?;
        }
        command => {
            if command == CREATE {
                connection.latest_name = narrow(pointed(44, 2).unwrap_or_default());
            }
            if command == CLOSE {
                connection.files.close(out, file(message, 8)?);
            }
            connection.request(out, header, |transaction| {
                match command {
                    NEGOTIATE => {
                        transaction.note("client_guid", &file(message, 12)?);
                        for index in 0..field(2, 2)?.min(64) {
                            transaction.note("offer", dialect(field(36 + 2 * index, 2)?).as_bytes());
                        }
                    }
                    SESSION_SETUP => logon::session_setup(transaction, message),
                    TREE_CONNECT => exchange::connect(transaction, pointed(4, 2)?),
                    CREATE => {
                        exchange::create(transaction, pointed(44, 2).unwrap_or_default(), field(36, 4)?, field(40, 4)?)
                    }
                    IOCTL => transaction.note_number("function", field(4, 4)? as u64),
                    _ => {}
                }
                Some(())
            })?;
        }
    }
    Some(())
}

fn response(connection: &mut Connection, out: &mut Output, header: &Header, message: &[u8]) -> Option<()> {
    if header.status == STATUS_PENDING {
        return Some(());
    }
    let field = |offset, width| number(message, HEADER + offset, width);
    let is_granted = matches!(header.status, 0 | STATUS_BUFFER_OVERFLOW);
    // A client may offer SMB 2 in a request of SMB 1.
    let request = connection.recall(header).or_else(|| {
        (header.command == NEGOTIATE)
            .then(|| connection.recall(&Header { message: super::v1::NEGOTIATION, ..*header }))?
    });
    let mut name = None;
    if header.command == NEGOTIATE && is_granted {
        connection.dialect = dialect(field(4, 2)?).into();
    }
    connection.respond(out, header, request, |connection, transaction| {
        match header.command {
            SESSION_SETUP => transaction.note_number("session_id", header.session),
            _ if !is_granted => {}
            NEGOTIATE => {
                transaction.note_number("session_id", header.session);
                transaction.note_number("tree_id", header.tree);
                transaction.note("server_guid", &file(message, 8)?);
                for (name, at, event) in [
                    ("max_read_size", 32, "smb.negotiate_max_read_size_too_large"),
                    ("max_write_size", 36, "smb.negotiate_max_write_size_too_large"),
                ] {
                    transaction.note_number(name, field(at, 4)? as u64);
                    transaction.event_if(field(at, 4)? > LARGE, ToClient, event);
                }
            }
            TREE_CONNECT => {
                transaction.note_number("share_type", field(2, 1)? as u64);
                connection.connected(header, transaction, field(2, 1)? == SHARE_TYPE_DISK);
            }
            CREATE => {
                name = transaction.noted("filename").map(<[u8]>::to_vec);
                transaction.note("fuid", &file(message, 64)?);
                exchange::created(transaction, Reader::at(message, HEADER + 8)?, field(48, 8)?)?;
            }
            _ => {}
        }
        Some(())
    });
    match header.command {
        _ if !is_granted => {}
        CREATE if name.is_some() => connection.files.opened(out, file(message, 64)?, name?),
        READ => {
            if field(4, 4)? > LARGE {
                out.oddity("smb.read_response_too_large");
            }
            connection.transfer(out, header, request?.place?, part(message, field(2, 1)?, field(4, 4)?)?);
        }
        IOCTL if field(4, 4)? == PIPE_TRANSCEIVE && request.is_none() => {
            connection.transfer(out, header, (file(message, 8)?, 0), part(message, field(32, 4)?, field(36, 4)?)?)
        }
        _ => {}
    }
    Some(())
}
