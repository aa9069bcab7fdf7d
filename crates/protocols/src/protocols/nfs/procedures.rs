//! The arguments and results that matter, in versions 2, 3 and 4 (RFC 1094, RFC 1813 and RFC 8881).

use super::rpc::{opaque, skip_optional};
use crate::parser::prelude::*;

#[rustfmt::skip]
pub(super) const NAMES: [[&str; 22]; 2] = [
    ["NULL", "GETATTR", "SETATTR", "ROOT", "LOOKUP", "READLINK", "READ", "WRITECACHE", "WRITE", "CREATE", "REMOVE", "RENAME",
        "LINK", "SYMLINK", "MKDIR", "RMDIR", "READDIR", "STATFS", "", "", "", ""],
    ["NULL", "GETATTR", "SETATTR", "LOOKUP", "ACCESS", "READLINK", "READ", "WRITE", "CREATE", "MKDIR", "SYMLINK", "MKNOD",
        "REMOVE", "RMDIR", "RENAME", "LINK", "READDIR", "READDIRPLUS", "FSSTAT", "FSINFO", "PATHCONF", "COMMIT"],
];

const ATTRIBUTES: usize = 84;
const FILE_SYNC: u32 = 2;

/// What a call is about.
#[derive(Default)]
pub(super) struct Call<'a> {
    pub(super) procedure: &'static str,
    pub(super) handle: &'a [u8],
    pub(super) name: Option<&'a [u8]>,
    pub(super) new_name: Option<&'a [u8]>,
    /// Where in the file it reads or writes.
    pub(super) offset: u64,
    pub(super) data: &'a [u8],
    /// Whether written data is on the disk once the call is answered.
    pub(super) is_synchronous: bool,
}

impl<'a> Call<'a> {
    /// Reads as much as is well formed.
    pub(super) fn parse(version: u32, procedure: u32, arguments: Reader<'a>) -> Self {
        let names = NAMES.get(version as usize - 2);
        let mut call = Call {
            procedure: names.and_then(|names| names.get(procedure as usize)).copied().unwrap_or_default(),
            ..Call::default()
        };
        if version == 4 {
            call.read_compound(arguments)
        } else {
            call.read(version, arguments)
        };
        call
    }

    fn read(&mut self, version: u32, mut reader: Reader<'a>) -> Option<()> {
        let handle = |reader: &mut Reader<'a>| if version == 2 { reader.take(32) } else { opaque(reader) };
        self.handle = handle(&mut reader)?;
        match self.procedure {
            "LOOKUP" | "CREATE" | "MKDIR" | "REMOVE" | "RMDIR" => self.name = opaque(&mut reader),
            "RENAME" => {
                self.name = opaque(&mut reader);
                self.new_name = handle(&mut reader).and(opaque(&mut reader));
            }
            "READ" => self.offset = big_endian(reader.take(if version == 2 { 4 } else { 8 })?),
            "WRITE" => {
                let place = reader.take(12)?;
                self.offset = big_endian(&place[if version == 2 { 4 } else { 0 }..8]);
                self.is_synchronous = version == 3 && reader.be32()? == FILE_SYNC;
                self.data = opaque(&mut reader)?;
            }
            _ => {}
        }
        Some(())
    }

    /// Follows the operations up to the first that moves data or changes a folder, or that is not known here.
    fn read_compound(&mut self, mut reader: Reader<'a>) -> Option<()> {
        opaque(&mut reader).and(reader.take(8))?;
        while self.procedure.is_empty() {
            match reader.be32()? {
                3 => _ = reader.take(4)?,
                4 => self.procedure = "CLOSE",
                5 => self.procedure = "COMMIT",
                9 => _ = reader.be32().and_then(|words| reader.take(4 * words as usize))?,
                10 | 24 | 31 | 32 => {}
                15 => self.name = opaque(&mut reader),
                18 => {
                    self.procedure = "OPEN";
                    self.name = opened_name(&mut reader);
                }
                22 => self.handle = opaque(&mut reader)?,
                25 => {
                    self.procedure = "READ";
                    self.offset = big_endian(&reader.take(24)?[16..]);
                }
                28 => {
                    self.procedure = "REMOVE";
                    self.name = opaque(&mut reader);
                }
                38 => {
                    self.procedure = "WRITE";
                    self.offset = big_endian(&reader.take(24)?[16..]);
                    self.is_synchronous = reader.be32()? == FILE_SYNC;
                    self.data = opaque(&mut reader)?;
                }
                53 => _ = reader.take(32)?,
                _ => return None,
            }
        }
        Some(())
    }
}

fn skip_attributes(reader: &mut Reader) -> Option<()> {
    reader.be32().and_then(|words| reader.take(4 * words as usize)).and(opaque(reader)).map(drop)
}

/// RFC 8881, section 18.16.
fn opened_name<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    reader.take(20).and(opaque(reader))?;
    if reader.be32()? == 1 {
        let mode = reader.be32()?;
        reader.take(if mode >= 2 { 8 } else { 0 })?;
        if mode != 2 {
            skip_attributes(reader)?;
        }
    }
    reader.be32().filter(|&claim| claim == 0).and(opaque(reader))
}

/// What a reply that succeeded gives: a file's handle, or its data and whether that is its end.
#[derive(Default)]
pub(super) struct Reply<'a> {
    pub(super) handle: Option<&'a [u8]>,
    pub(super) data: Option<(&'a [u8], bool)>,
}

impl<'a> Reply<'a> {
    pub(super) fn parse(version: u32, procedure: &str, mut reader: Reader<'a>) -> Option<Self> {
        let mut reply = Reply::default();
        match (version, procedure) {
            (2, "LOOKUP" | "CREATE") => reply.handle = reader.take(32),
            (2, "READ") => {
                let size = big_endian(&reader.take(68)?[20..24]);
                reply.data = opaque(&mut reader).map(|data| (data, data.len() as u64 >= size));
            }
            (3, "LOOKUP") => reply.handle = opaque(&mut reader),
            (3, "CREATE") => reply.handle = reader.be32().filter(|&follows| follows != 0).and(opaque(&mut reader)),
            (3, "READ") => {
                skip_optional(&mut reader, ATTRIBUTES)?;
                let is_last = reader.take(4).and(reader.be32())? != 0;
                reply.data = opaque(&mut reader).zip(Some(is_last));
            }
            (4, _) => _ = reply.read_compound(reader),
            _ => {}
        }
        Some(reply)
    }

    fn read_compound(&mut self, mut reader: Reader<'a>) -> Option<()> {
        opaque(&mut reader).and(reader.take(4))?;
        loop {
            match reader.be32().zip(reader.be32()).filter(|operation| operation.1 == 0)?.0 {
                3 => _ = reader.take(8)?,
                9 => skip_attributes(&mut reader)?,
                10 => self.handle = opaque(&mut reader),
                15 | 22 | 24 | 31 | 32 => {}
                18 => {
                    reader.take(40).and(reader.be32()).and_then(|words| reader.take(4 * words as usize))?;
                    // A delegation has a length of its own, so the handle after one is not found.
                    reader.be32().filter(|&delegation| delegation == 0)?;
                }
                25 => {
                    let is_last = reader.be32()? != 0;
                    self.data = opaque(&mut reader).zip(Some(is_last));
                }
                53 => _ = reader.take(36)?,
                _ => return None,
            }
        }
    }
}
