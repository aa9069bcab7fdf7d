//! ONC RPC (RFC 5531) and its encoding, XDR (RFC 4506).

use crate::parser::prelude::*;

const PROGRAM: u32 = 100_003;

/// Bytes that follow their length, and are padded to a multiple of four. They may be cut short.
pub(super) fn opaque<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let length = reader.be32()? as usize;
    let padded = reader.take(length.next_multiple_of(4).min(reader.0.len()))?;
    Some(&padded[..length.min(padded.len())])
}

/// Passes over a value of `length` bytes, if the flag before it says that there is one.
pub(super) fn skip_optional(reader: &mut Reader, length: usize) -> Option<()> {
    if reader.be32()? != 0 {
        reader.take(length)?;
    }
    Some(())
}

/// The version and procedure of a call to NFS.
pub(super) fn procedure(message: &[u8]) -> Option<(u32, u32)> {
    let mut reader = Reader::at(message, 4)?;
    match [(); 5].map(|()| reader.be32()) {
        [Some(0), Some(2), Some(PROGRAM), Some(version @ 2..=4), Some(procedure)] => Some((version, procedure)),
        _ => None,
    }
}

pub(super) fn is_reply(message: &[u8]) -> bool {
    matches!(message, [_, _, _, _, 0, 0, 0, 1, 0, 0, 0, 0 | 1, 0, 0, 0, 0..8, ..])
}

/// A call's credentials with their flavour before them, and its arguments.
pub(super) fn call(message: &[u8]) -> Option<(&[u8], Reader<'_>)> {
    let mut reader = Reader::at(message, 28)?;
    opaque(&mut reader)?;
    let credentials = &message[24..message.len() - reader.0.len()];
    reader.be32().and(opaque(&mut reader))?;
    Some((credentials, reader))
}

/// A reply's results, if the call was accepted and run.
pub(super) fn results(message: &[u8]) -> Option<Reader<'_>> {
    let mut reader = Reader::at(message, 8)?;
    reader.be32().filter(|&state| state == 0).and(reader.be32()).and(opaque(&mut reader))?;
    (reader.be32()? == 0).then_some(reader)
}

pub(super) fn describe(m: &mut Members, xid: u64, is_accepted: bool, credentials: &[u8]) -> Option<()> {
    m.number("xid", xid);
    m.text("status", if is_accepted { "ACCEPTED" } else { "DENIED" });
    let mut reader = Reader(credentials);
    let flavour = reader.be32()?;
    m.label("auth_type", &[("NULL", 0), ("UNIX", 1), ("SHORT", 2), ("DH", 3), ("GSS", 6)], flavour);
    reader.take(8).filter(|_| flavour == 1)?;
    m.object("creds", |m| {
        m.text("machine_name", opaque(&mut reader)?);
        m.number("uid", reader.be32()?);
        m.number("gid", reader.be32()?);
        Some(())
    })
}
