//! NFS over TCP and UDP. A call with its reply is a transaction, and so is the reading or writing of one file.

mod procedures;
mod rpc;

use self::procedures::{Call, Reply};
use crate::body::{Blocks, FileWriter};
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[2049],
    evidence: Evidence::Structure,
    log: Log::from(Source::Client, "nfs"),
    describe,
    ..Protocol::new(App(AppProto::Nfs), TCP_AND_UDP, recognise, || Box::<Nfs>::default())
};

/// A record mark, and a call's header up to its procedure.
const START: usize = 28;
const LAST_FRAGMENT: u32 = 1 << 31;
/// The rest of a longer message is skipped. Servers move at most 1 MiB at a time.
const MAX_MESSAGE: usize = 1028 << 10;
/// The oldest entry of each table makes room for a new one.
const MAX_CALLS: usize = 128;
const MAX_NAMES: usize = 128;
const MAX_TRANSFERS: usize = 32;
const MAX_NAME: usize = 255;

fn recognise(probe: &Probe) -> Recognition {
    match (probe.carrier, probe.data) {
        (Carrier::Tcp, [0x80, ..]) if probe.data.len() < START => Recognition::More,
        (Carrier::Udp, data) | (Carrier::Tcp, [0x80, _, _, _, data @ ..]) => {
            Recognition::when(rpc::procedure(data).is_some(), ToServer)
                .or(|| Recognition::when(probe.is_on_port && rpc::is_reply(data), ToClient))
        }
        (Carrier::Tcp, _) => Recognition::No,
    }
}

/// A call that awaits its reply. A file goes by the CRC-32 of its handle, as it does in logs.
struct Pending {
    xid: u32,
    version: u32,
    procedure: &'static str,
    file: u32,
    offset: u64,
    name: Vec<u8>,
    transaction: Option<u64>,
}

/// A file that is being read or written.
struct Transfer {
    file: u32,
    direction: Direction,
    transaction: u64,
    blocks: Blocks,
}

impl Transfer {
    /// Stops waiting for the blocks that it lacks, and gives its transaction.
    fn flush<'t>(&mut self, out: &'t mut Output) -> Option<&'t mut Transaction> {
        let transaction = out.transactions.any(self.transaction)?;
        self.blocks.flush(transaction, out.cx);
        Some(transaction)
    }
}

#[derive(Default)]
struct Nfs {
    is_lost: [bool; 2],
    calls: Vec<Pending>,
    names: Vec<(u32, Vec<u8>)>,
    transfers: Vec<Transfer>,
}

impl Parser for Nfs {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if self.is_lost[out.index()] {
            input.seek(START, |start| {
                start[0] == 0x80 && (rpc::procedure(&start[4..]).is_some() || rpc::is_reply(&start[4..]))
            })?;
            self.is_lost[out.index()] = false;
        }
        let length = (u32::from_be_bytes(input.peek()?) & !LAST_FRAGMENT) as usize;
        let kept = length.min(MAX_MESSAGE);
        self.datagram(out, &input.take(4 + kept)?[4..]);
        out.cx.stats.oversized += u64::from(kept < length);
        input.skip((length - kept) as u64);
        Some(())
    }

    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        let xid = Reader(data).be32().unwrap_or_default();
        match (rpc::procedure(data), rpc::call(data)) {
            // Procedure 0 only pings the server.
            (Some((_, 0)), _) => {}
            (Some((version, procedure)), Some((credentials, arguments))) => {
                self.call(out, [xid, version, procedure], credentials, arguments)
            }
            (None, _) if rpc::is_reply(data) => self.reply(out, xid, data),
            (None, _) if matches!(data, [_, _, _, _, 0, 0, 0, 0, 0, 0, 0, 2, ..]) => {}
            _ => out.malformed("nfs.malformed_data"),
        }
    }

    fn gap(&mut self, out: &mut Output, _missing: u64) -> bool {
        self.is_lost[out.index()] = true;
        for transfer in self.transfers.iter().filter(|transfer| transfer.direction == out.direction) {
            if let Some(transaction) = out.transactions.any(transfer.transaction) {
                transfer.blocks.writer.gap(transaction, 0);
            }
        }
        true
    }

    fn end(&mut self, out: &mut Output, _rest: &[u8]) {
        self.pause(out);
    }

    fn pause(&mut self, out: &mut Output) {
        for transfer in self.transfers.iter_mut().filter(|transfer| transfer.blocks.has_hole()) {
            transfer.flush(out);
        }
    }

    fn shed(&mut self, out: &mut Output) {
        self.pause(out);
    }

    fn memory(&self) -> usize {
        self.calls.capacity() * size_of::<Pending>()
            + self.names.capacity() * size_of::<(u32, Vec<u8>)>()
            + self.transfers.capacity() * size_of::<Transfer>()
            + self.transfers.iter().map(|transfer| transfer.blocks.memory()).sum::<usize>()
            + self
                .calls
                .iter()
                .map(|call| &call.name)
                .chain(self.names.iter().map(|name| &name.1))
                .map(Vec::capacity)
                .sum::<usize>()
    }
}

impl Nfs {
    fn call(&mut self, out: &mut Output, [xid, version, number]: [u32; 3], credentials: &[u8], arguments: Reader) {
        let call = Call::parse(version, number, arguments);
        let file = crc32fast::hash(call.handle);
        let known = self.names.iter().rfind(|name| name.0 == file).map(|name| &name.1[..]);
        let name = call.name.or(known).map_or(Vec::new(), |name| name[..name.len().min(MAX_NAME)].to_vec());
        let direction = match call.procedure {
            "WRITE" | "COMMIT" | "CLOSE" => Some(ToServer),
            "READ" => Some(ToClient),
            _ => None,
        };
        let open = self.transfers.iter().position(|it| {
            (it.file, Some(it.direction)) == (file, direction)
                && out.transactions.get(it.transaction, it.direction).is_some()
        });
        let evicted = out.make_room(&mut self.calls, MAX_CALLS);
        let is_crowded = evicted.is_some();
        evicted.and_then(|call| out.transactions.any(call.transaction?)).map(Transaction::close);
        let mut slot = open.map(|index| self.transfers[index].transaction);
        if slot.is_none() {
            let transaction = out.current(&mut slot);
            transaction.note("procedure", call.procedure.as_bytes());
            transaction.note("filename", &name);
            transaction.note("credentials", credentials);
            transaction.note_number("xid", xid);
            transaction.note_number("handle", file);
            if let Some(new_name) = call.new_name {
                transaction.note("new name", new_name);
            }
            transaction.event_if(is_crowded, ToServer, "nfs.too_many_transactions");
        }
        let Some(transaction) = slot.and_then(|id| out.transactions.any(id)) else { return };
        if !transaction.is_done(ToServer)
            && !transaction.values(Buffer::NfsProcedure, ToServer).any(|known| big_endian(known) == u64::from(number))
        {
            transaction.number(Buffer::NfsVersion, ToServer, version);
            transaction.number(Buffer::NfsProcedure, ToServer, number);
        }
        let is_transfer = open.is_some() || matches!(call.procedure, "READ" | "WRITE");
        match direction.filter(|_| is_transfer) {
            None => transaction.finish(ToServer),
            Some(direction) => {
                let mut transfer = open.map_or_else(
                    || {
                        transaction.note("transfer", b"");
                        transaction.add(Buffer::FileName, direction, &name);
                        let limit = out.cx.config.file_limit;
                        let writer = FileWriter::open(transaction, out.cx, direction, &name, limit);
                        Transfer {
                            file,
                            direction,
                            transaction: transaction.id(),
                            blocks: Blocks::new(writer, call.offset),
                        }
                    },
                    |index| self.transfers.remove(index),
                );
                transfer.blocks.add(transaction, out.cx, call.offset, call.data);
                if call.is_synchronous || matches!(call.procedure, "COMMIT" | "CLOSE") {
                    transaction.note_number("last xid", xid);
                    transfer.blocks.flush(transaction, out.cx);
                    transfer.blocks.writer.close(transaction);
                    transaction.finish(ToServer);
                }
                if let Some(mut oldest) = out.make_room(&mut self.transfers, MAX_TRANSFERS) {
                    oldest.flush(out).map(Transaction::close);
                }
                self.transfers.push(transfer);
            }
        }
        self.calls.push(Pending {
            xid,
            version,
            procedure: call.procedure,
            file,
            offset: call.offset,
            name,
            transaction: slot,
        });
    }

    fn reply(&mut self, out: &mut Output, xid: u32, data: &[u8]) {
        let mut results = rpc::results(data);
        if results.is_none() {
            out.unsure();
        }
        let Some(index) = self.calls.iter().rposition(|call| call.xid == xid) else { return };
        let call = self.calls.remove(index);
        let status = results.as_mut().and_then(Reader::be32);
        let reply = results
            .filter(|_| status == Some(0))
            .and_then(|results| Reply::parse(call.version, call.procedure, results))
            .unwrap_or_default();
        if let Some(handle) = reply.handle.filter(|_| !call.name.is_empty()) {
            // Names are only looked up, so one that is forgotten is no loss to count.
            self.names.drain(..self.names.len().saturating_sub(MAX_NAMES - 1));
            self.names.push((crc32fast::hash(handle), call.name));
        }
        let Some(transaction) = call.transaction.and_then(|id| out.transactions.get(id, ToClient)) else { return };
        if transaction.noted("status").is_none() || status != Some(0) {
            transaction.note_number("status", status.map_or(u64::MAX, u64::from));
        }
        let transfer = self.transfers.iter().position(|it| it.transaction == transaction.id() && it.file == call.file);
        let Some(index) = transfer else { return transaction.close() };
        let blocks = &mut self.transfers[index].blocks;
        let mut is_over = transaction.noted_number("last xid") == Some(xid.into());
        if let Some((data, is_last)) = reply.data {
            blocks.add(transaction, out.cx, call.offset, data);
            transaction.add_to_note("chunks", (!is_last).into());
            if is_last {
                transaction.note_number("last xid", xid);
            }
            // The file's end may have been answered before an earlier read.
            let is_awaited = blocks.has_hole() && self.calls.iter().any(|other| other.transaction == call.transaction);
            is_over = transaction.noted("last xid").is_some() && !is_awaited;
        }
        if is_over || status != Some(0) {
            blocks.flush(transaction, out.cx);
            if is_over {
                blocks.writer.close(transaction);
            }
            transaction.close();
            self.transfers.remove(index);
        }
    }
}

/// RFC 1813, section 2.6.
#[rustfmt::skip]
const STATUSES: Names = &[
    ("OK", 0), ("ERR_PERM", 1), ("ERR_NOENT", 2), ("ERR_IO", 5), ("ERR_NXIO", 6), ("ERR_ACCES", 13), ("ERR_EXIST", 17),
    ("ERR_XDEV", 18), ("ERR_NODEV", 19), ("ERR_NOTDIR", 20), ("ERR_ISDIR", 21), ("ERR_INVAL", 22), ("ERR_FBIG", 27),
    ("ERR_NOSPC", 28), ("ERR_ROFS", 30), ("ERR_MLINK", 31), ("ERR_NAMETOOLONG", 63), ("ERR_NOTEMPTY", 66), ("ERR_DQUOT", 69),
    ("ERR_STALE", 70), ("ERR_REMOTE", 71), ("ERR_BADHANDLE", 10001), ("ERR_NOTSUPP", 10004), ("ERR_JUKEBOX", 10008),
];

fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    let (Some(procedure), Some(version)) =
        (transaction.noted("procedure"), transaction.first_number(Buffer::NfsVersion))
    else {
        return;
    };
    let is_transfer = transaction.noted("transfer").is_some();
    // These are most of the calls, and tell little.
    if !view.is_embedded && (procedure == b"GETATTR" || version == 4 && !is_transfer && procedure != b"REMOVE") {
        return;
    }
    let status = transaction.noted_number("status");
    let (xid, credentials) =
        (transaction.noted_number("xid").unwrap_or_default(), transaction.noted("credentials").unwrap_or_default());
    members.object("rpc", |m| rpc::describe(m, xid, status != Some(u64::MAX), credentials));
    members.object("nfs", |m| {
        m.number("version", version);
        m.text("procedure", procedure);
        m.maybe("filename", transaction.noted("filename"));
        let has_handle = is_transfer
            || version == 3
                && matches!(
                    procedure,
                    b"ACCESS"
                        | b"GETATTR"
                        | b"READDIRPLUS"
                        | b"CREATE"
                        | b"REMOVE"
                        | b"RENAME"
                        | b"MKDIR"
                        | b"RMDIR"
                        | b"COMMIT"
                );
        m.maybe("hhash", transaction.noted_number("handle").filter(|_| has_handle).map(|hash| format!("{hash:x}")));
        m.number("id", transaction.id() + 1);
        m.boolean("file_tx", is_transfer);
        m.text("type", "response");
        m.label("status", STATUSES, status.filter(|&status| status != u64::MAX).unwrap_or_default());
        if is_transfer {
            m.object(if procedure == b"READ" { "read" } else { "write" }, |m| {
                m.boolean("first", true);
                m.boolean("last", transaction.noted("last xid").is_some());
                m.number("last_xid", transaction.noted_number("last xid").unwrap_or_default());
                m.number("chunks", transaction.noted_number("chunks").unwrap_or_default());
            });
        }
        if let Some(new_name) = transaction.noted("new name") {
            m.object("rename", |m| {
                m.maybe("from", transaction.noted("filename"));
                m.text("to", new_name);
            });
        }
    });
}
