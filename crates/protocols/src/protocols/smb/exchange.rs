//! Requests and their responses, whatever the version of SMB.

use super::files::{FileId, Files};
use super::wire::narrow;
use crate::parser::prelude::*;

/// The oldest unanswered request, or connected share, makes room for a new one.
const MAX_REQUESTS: usize = 256;
const MAX_TREES: usize = 64;

/// What the header of either version tells.
#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) version: u8,
    pub(super) command: u16,
    /// An NT status. An error of DOS has its class in bits 32 to 39, under a set bit 40.
    pub(super) status: u64,
    pub(super) message: u64,
    pub(super) session: u64,
    pub(super) tree: u32,
    pub(super) is_response: bool,
}

impl Header {
    /// Notes in a transaction which message began it.
    pub(super) fn stamp(&self, transaction: &mut Transaction, dialect: &[u8]) {
        transaction.note("dialect", dialect);
        for (name, value) in [
            ("version", self.version.into()),
            ("code", self.command.into()),
            ("session_id", self.session),
            ("tree_id", self.tree.into()),
        ] {
            transaction.note_number(name, value);
        }
        for direction in Direction::BOTH {
            transaction.named_number("smb.version", direction, self.version);
        }
    }
}

/// A request that awaits its response.
#[derive(Clone, Copy)]
pub(super) struct Request {
    message: u64,
    pub(super) transaction: Option<u64>,
    /// The file that it reads or writes, and where.
    pub(super) place: Option<(FileId, u64)>,
}

/// A share that has been connected to.
struct Tree {
    id: u32,
    share: Vec<u8>,
    /// Whether the server has said that it holds files, and so no pipes.
    is_disk: bool,
}

#[derive(Default)]
pub(super) struct Connection {
    pub(super) dialect: Vec<u8>,
    requests: Vec<Request>,
    trees: Vec<Tree>,
    pub(super) files: Files,
    /// The name in the latest request to open a file, which the next messages of its chain refer to.
    pub(super) latest_name: Vec<u8>,
}

impl Connection {
    pub(super) fn memory(&self) -> usize {
        let names = self.trees.iter().map(|tree| size_of_val(tree) + tree.share.capacity()).sum::<usize>();
        names
            + self.latest_name.capacity()
            + self.dialect.capacity()
            + self.requests.capacity() * size_of::<Request>()
            + self.files.memory()
    }

    pub(super) fn remember(
        &mut self,
        out: &mut Output,
        header: &Header,
        transaction: Option<u64>,
        place: Option<(FileId, u64)>,
    ) {
        if let Some(oldest) =
            out.make_room(&mut self.requests, MAX_REQUESTS).and_then(|it| out.transactions.any(it.transaction?))
        {
            oldest.event(ToClient, "smb.too_many_transactions");
            oldest.close();
        }
        self.requests.push(Request { message: header.message, transaction, place });
    }

    /// Starts the transaction of a request, which `fill` describes.
    pub(super) fn request(
        &mut self,
        out: &mut Output,
        header: &Header,
        fill: impl FnOnce(&mut Transaction) -> Option<()>,
    ) -> Option<()> {
        let direction = out.direction;
        let transaction = out.open();
        header.stamp(transaction, &self.dialect);
        let is_whole = fill(transaction).is_some();
        transaction.event_if(!is_whole, direction, "smb.malformed_data");
        transaction.event_if(direction == ToClient, direction, "smb.request_to_client");
        transaction.finish(direction);
        let id = transaction.id();
        self.remember(out, header, Some(id), None);
        Some(())
    }

    pub(super) fn recall(&mut self, header: &Header) -> Option<Request> {
        // A client may use an id again, once it has given up the request that had it.
        self.requests.iter().rposition(|it| it.message == header.message).map(|index| self.requests.remove(index))
    }

    /// Completes the transaction of a request with its response.
    pub(super) fn respond(
        &mut self,
        out: &mut Output,
        header: &Header,
        request: Option<Request>,
        fill: impl FnOnce(&mut Connection, &mut Transaction) -> Option<()>,
    ) {
        let direction = out.direction;
        let Some(transaction) = request.and_then(|it| out.transactions.any(it.transaction?)) else { return };
        fill(self, transaction);
        transaction.note("dialect", &self.dialect);
        transaction.note_number("status", header.status);
        transaction.event_if(direction == ToServer, direction, "smb.response_to_server");
        transaction.close();
    }

    /// Notes the answer to a request for a share.
    pub(super) fn connected(&mut self, header: &Header, transaction: &mut Transaction, is_disk: bool) {
        transaction.note_number("tree_id", header.tree);
        self.trees.retain(|tree| tree.id != header.tree);
        self.trees.drain(..usize::from(self.trees.len() == MAX_TREES));
        self.trees.push(Tree { id: header.tree, share: share(transaction).unwrap_or_default().to_vec(), is_disk });
    }

    /// Takes data that is written to a file or read from it.
    pub(super) fn transfer(&mut self, out: &mut Output, header: &Header, place: (FileId, u64), data: &[u8]) {
        let tree = self.trees.iter().find(|tree| tree.id == header.tree);
        let (share, is_disk) = tree.map_or((&[][..], false), |tree| (&tree.share, tree.is_disk));
        let first_new = out.transactions.next_id;
        self.files.transfer(out, place, (share, is_disk), data);
        for transaction in &mut out.transactions.list {
            if transaction.id() >= first_new {
                header.stamp(transaction, &self.dialect);
            }
            if header.is_response && transaction.noted("response").is_some() && transaction.noted("status").is_none() {
                transaction.note_number("status", header.status);
            }
        }
    }
}

/// Records a request for a share such as `\\host\C$`.
pub(super) fn connect(transaction: &mut Transaction, path: &[u8]) {
    let path = narrow(path);
    // Only the answer tells Suricata that it is a pipe, so rules on shares see it too.
    transaction.keep(Buffer::SmbShare, ToServer, &path);
    if path.last_chunk::<4>().is_some_and(|end| end.eq_ignore_ascii_case(b"IPC$")) {
        transaction.keep(Buffer::SmbNamedPipe, ToServer, &path);
    }
}

/// The share that a transaction connects to, unless it is the one for pipes.
pub(super) fn share(transaction: &Transaction) -> Option<&[u8]> {
    transaction.first(Buffer::SmbShare).filter(|_| transaction.first(Buffer::SmbNamedPipe).is_none())
}

/// Records a request to open a file.
pub(super) fn create(transaction: &mut Transaction, name: &[u8], disposition: usize, options: usize) {
    const DIRECTORY: usize = 1;
    const DELETE_ON_CLOSE: usize = 0x1000;
    const DISPOSITIONS: [&str; 6] =
        ["FILE_SUPERSEDE", "FILE_OPEN", "FILE_CREATE", "FILE_OPEN_IF", "FILE_OVERWRITE", "FILE_OVERWRITE_IF"];
    let is_directory = options & DIRECTORY != 0 && !name.is_empty();
    let name = if name.is_empty() { b"<share_root>".to_vec() } else { narrow(name) };
    transaction.note(if is_directory { "directory" } else { "filename" }, &name);
    transaction.note("disposition", DISPOSITIONS.get(disposition).unwrap_or(&"UNKNOWN").as_bytes());
    transaction.note("access", if options & DELETE_ON_CLOSE == 0 { b"normal" } else { b"delete on close" });
}

/// Records what the server tells of a file that it has opened: four times, the space taken and the size.
pub(super) fn created(transaction: &mut Transaction, mut facts: Reader, size: usize) -> Option<()> {
    /// From 1601 to 1970.
    const EPOCH: u64 = 11_644_473_600;
    for name in ["created", "accessed", "modified", "changed"] {
        transaction.note_number(name, (facts.le64()? / 10_000_000).saturating_sub(EPOCH));
    }
    transaction.note_number("size", size as u64);
    Some(())
}
