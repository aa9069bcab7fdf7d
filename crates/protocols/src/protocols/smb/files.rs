//! The shares, files and pipes of an SMB connection, whatever its version.

use weir_rules::{Buffer, Direction};

use crate::body::BodyWriter;
use crate::parser::{Output, Pending};
use crate::protocols::dcerpc::association::{Association, is_header};

/// The oldest open file, or unanswered request, makes room for a new one.
const MAX_FILES: usize = 64;
const MAX_REQUESTS: usize = 128;
const MAX_NAME: usize = 1024;

/// The server's handle for an open file.
pub(super) type FileId = [u8; 16];

/// What a request was about, for its response to take up.
enum Request {
    Open(Vec<u8>),
    Read(FileId),
}

enum Content {
    Untouched,
    /// For each direction, a transaction and its body.
    Data([Option<(u64, Option<BodyWriter>)>; 2]),
    Pipe(Box<(Association, [Pending; 2])>),
}

struct File {
    id: FileId,
    name: Vec<u8>,
    content: Content,
}

#[derive(Default)]
pub(super) struct Files {
    files: Vec<File>,
    /// By message id.
    requests: Vec<(u64, Request)>,
}

/// A name as rules see it: without its zero bytes, which leaves ASCII of UTF-16.
pub(super) fn narrow(name: &[u8]) -> Vec<u8> {
    name.iter().copied().filter(|&byte| byte != 0).take(MAX_NAME).collect()
}

/// Records a request for a share such as `\\host\C$`.
pub(super) fn connect(out: &mut Output, command: &str, path: &[u8]) {
    let path = narrow(path);
    let is_pipe = path.last_chunk::<4>().is_some_and(|end| end.eq_ignore_ascii_case(b"IPC$"));
    out.message(|transaction, direction| {
        transaction.note("command", command.as_bytes());
        transaction.keep(if is_pipe { Buffer::SmbNamedPipe } else { Buffer::SmbShare }, direction, &path);
    });
}

impl Files {
    pub(super) fn memory(&self) -> usize {
        let file = |file: &File| match &file.content {
            Content::Pipe(pipe) => {
                size_of_val(&**pipe) + pipe.0.memory() + pipe.1.iter().map(Pending::memory).sum::<usize>()
            }
            _ => 0,
        };
        let name = |(_, request): &(u64, Request)| if let Request::Open(name) = request { name.capacity() } else { 0 };
        self.files.capacity() * size_of::<File>()
            + self.files.iter().map(|it| it.name.capacity() + file(it)).sum::<usize>()
            + self.requests.capacity() * size_of::<(u64, Request)>()
            + self.requests.iter().map(name).sum::<usize>()
    }

    fn remember(&mut self, out: &mut Output, message: u64, request: Request) {
        out.make_room(&mut self.requests, MAX_REQUESTS);
        self.requests.push((message, request));
    }

    fn recall(&mut self, message: u64) -> Option<Request> {
        self.requests.iter().rposition(|(id, _)| *id == message).map(|index| self.requests.remove(index).1)
    }

    /// Forgets a request that the server refused.
    pub(super) fn refused(&mut self, message: u64) {
        self.recall(message);
    }

    pub(super) fn open(&mut self, out: &mut Output, message: u64, name: &[u8]) {
        self.remember(out, message, Request::Open(narrow(name)));
    }

    pub(super) fn opened(&mut self, out: &mut Output, message: u64, id: FileId) {
        if let Some(Request::Open(name)) = self.recall(message) {
            self.close(out, id);
            self.find(out, id).name = name;
        }
    }

    /// Notes that the response to a request will carry data of a file.
    pub(super) fn read(&mut self, out: &mut Output, message: u64, id: FileId) {
        self.remember(out, message, Request::Read(id));
    }

    pub(super) fn was_read(&mut self, out: &mut Output, message: u64, data: &[u8]) {
        if let Some(Request::Read(id)) = self.recall(message) {
            self.transfer(out, id, data);
        }
    }

    fn find(&mut self, out: &mut Output, id: FileId) -> &mut File {
        let index = self.files.iter().rposition(|file| file.id == id).unwrap_or_else(|| {
            if let Some(oldest) = out.make_room(&mut self.files, MAX_FILES) {
                oldest.close(out);
            }
            self.files.push(File { id, name: Vec::new(), content: Content::Untouched });
            self.files.len() - 1
        });
        &mut self.files[index]
    }

    /// Takes data that is written to a file or read from it. Its first bytes tell whether it is an RPC pipe.
    pub(super) fn transfer(&mut self, out: &mut Output, id: FileId, data: &[u8]) {
        if data.is_empty() {
            return;
        }
        let (file, direction) = (self.find(out, id), out.direction);
        if matches!(file.content, Content::Untouched) {
            file.content = if is_header(data) { Content::Pipe(Box::default()) } else { Content::Data([None; 2]) };
        }
        match &mut file.content {
            Content::Pipe(pipe) => {
                let (association, pending) = &mut **pipe;
                let mut input = pending[direction as usize].feed(data);
                while association.step(out, &mut input).is_some() {}
            }
            Content::Data(streams) => {
                let (id, body) = *streams[direction as usize].get_or_insert_with(|| {
                    let transaction = out.transactions.open(out.cx, out.protocol);
                    let name = if file.name.is_empty() { b"<unknown>" } else { &file.name[..] };
                    transaction.note("filename", name);
                    transaction.add(Buffer::FileName, direction, name);
                    transaction.finish(direction.opposite());
                    let limit = out.cx.config.file_limit;
                    (transaction.id(), BodyWriter::open(transaction, out.cx, Buffer::FileData, direction, limit))
                });
                if let (Some(transaction), Some(body)) = (out.transactions.get(id, direction), body) {
                    body.append(transaction, out.cx, data);
                }
            }
            Content::Untouched => {}
        }
    }

    pub(super) fn close(&mut self, out: &mut Output, id: FileId) {
        if let Some(index) = self.files.iter().rposition(|file| file.id == id) {
            self.files.remove(index).close(out);
        }
    }

    /// Marks a gap in each call under way in the current direction. Which of them it hit is unknown.
    pub(super) fn gap(&mut self, out: &mut Output) {
        for file in &mut self.files {
            if let Content::Pipe(pipe) = &mut file.content {
                pipe.0.mark_gap(out.direction);
                pipe.1[out.index()] = Pending::default();
            }
        }
    }

    /// Completes the calls under way in the current direction.
    pub(super) fn end(&mut self, out: &mut Output) {
        for file in &mut self.files {
            file.finish(out);
        }
    }
}

impl File {
    fn finish(&mut self, out: &mut Output) {
        let direction = out.direction;
        match &mut self.content {
            Content::Pipe(pipe) => pipe.0.end(out, std::mem::take(&mut pipe.1[direction as usize]).held()),
            Content::Data(streams) => {
                let open = streams[direction as usize].and_then(|(id, _)| out.transactions.get(id, direction));
                if let Some(transaction) = open {
                    transaction.finish(direction);
                }
            }
            Content::Untouched => {}
        }
    }

    fn close(mut self, out: &mut Output) {
        for direction in Direction::BOTH {
            out.in_direction(direction, |out| self.finish(out));
        }
    }
}
