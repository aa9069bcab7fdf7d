//! The files and pipes that are open in an SMB connection.

use crate::body::FileWriter;
use crate::parser::Pending;
use crate::parser::prelude::*;
use crate::protocols::dcerpc::association::{Association, is_header};

/// The oldest open file makes room for a new one.
const MAX_FILES: usize = 64;

/// The server's handle for an open file. That of SMB 1 fills two bytes of it.
pub(super) type FileId = [u8; 16];

/// A file's content on its way in one direction.
#[derive(Clone, Copy)]
struct Transfer {
    transaction: u64,
    writer: FileWriter,
    offset: u64,
}

enum Content {
    Untouched,
    Data([Option<Transfer>; 2]),
    Pipe(Box<(Association, [Pending; 2])>),
}

struct File {
    id: FileId,
    name: Vec<u8>,
    content: Content,
}

#[derive(Default)]
pub(super) struct Files(Vec<File>);

impl Files {
    pub(super) fn memory(&self) -> usize {
        let pipe = |file: &File| match &file.content {
            Content::Pipe(pipe) => {
                size_of_val(&**pipe) + pipe.0.memory() + pipe.1.iter().map(Pending::memory).sum::<usize>()
            }
            _ => 0,
        };
        self.0.capacity() * size_of::<File>() + self.0.iter().map(|it| it.name.capacity() + pipe(it)).sum::<usize>()
    }

    pub(super) fn opened(&mut self, out: &mut Output, id: FileId, name: Vec<u8>) {
        self.close(out, id);
        self.find(out, id).name = name;
    }

    pub(super) fn name(&self, id: FileId) -> &[u8] {
        self.0.iter().rfind(|file| file.id == id).map_or(b"<unknown>", |file| &file.name)
    }

    /// Whether these bytes for a file are RPC.
    pub(super) fn is_pipe(&self, id: FileId, data: &[u8]) -> bool {
        is_header(data) || self.0.iter().any(|file| file.id == id && matches!(file.content, Content::Pipe(_)))
    }

    fn find(&mut self, out: &mut Output, id: FileId) -> &mut File {
        let index = self.0.iter().rposition(|file| file.id == id).unwrap_or_else(|| {
            if let Some(oldest) = out.make_room(&mut self.0, MAX_FILES) {
                oldest.close(out, false);
            }
            self.0.push(File { id, name: b"<unknown>".to_vec(), content: Content::Untouched });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    /// Takes data at an offset of a file. Its first bytes tell whether that is an RPC pipe.
    pub(super) fn transfer(&mut self, out: &mut Output, (id, offset): (FileId, u64), share: &[u8], data: &[u8]) {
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
            Content::Data(transfers) => {
                let transfer = transfers[direction as usize].get_or_insert_with(|| {
                    let (transaction, cx) = out.current_with_context(&mut None);
                    for (name, value) in [("filename", &file.name[..]), ("share", share), ("fuid", &id)] {
                        transaction.note(name, value);
                    }
                    transaction.note_number("status", 0u8);
                    transaction.add(Buffer::FileName, direction, &file.name);
                    transaction.finish(direction.opposite());
                    let limit = cx.config.file_limit;
                    Transfer {
                        transaction: transaction.id(),
                        writer: FileWriter::open(transaction, cx, direction, &file.name, limit),
                        offset: 0,
                    }
                });
                let Some(transaction) = out.transactions.get(transfer.transaction, direction) else { return };
                // A pipe is always read at offset 0. What is written over earlier bytes is searched too.
                transaction.event_if((1..transfer.offset).contains(&offset), direction, "smb.file_overlap");
                if offset > transfer.offset {
                    transfer.writer.gap(transaction, offset - transfer.offset);
                }
                transfer.writer.append(transaction, out.cx, data);
                transfer.offset = transfer.offset.max(offset.saturating_add(data.len() as u64));
            }
            Content::Untouched => {}
        }
    }

    pub(super) fn close(&mut self, out: &mut Output, id: FileId) {
        if let Some(index) = self.0.iter().rposition(|file| file.id == id) {
            self.0.remove(index).close(out, true);
        }
    }

    /// Marks a gap in each call under way in the current direction. Which of them it hit is unknown.
    pub(super) fn gap(&mut self, out: &mut Output) {
        for file in &mut self.0 {
            if let Content::Pipe(pipe) = &mut file.content {
                pipe.0.mark_gap(out.direction);
                pipe.1[out.index()] = Pending::default();
            }
        }
    }

    /// Completes the calls under way in the current direction.
    pub(super) fn end(&mut self, out: &mut Output) {
        for file in &mut self.0 {
            file.finish(out, false);
        }
    }
}

impl File {
    fn finish(&mut self, out: &mut Output, is_whole: bool) {
        let direction = out.direction;
        match &mut self.content {
            Content::Pipe(pipe) => pipe.0.end(out, std::mem::take(&mut pipe.1[direction as usize]).held()),
            Content::Data(transfers) => {
                let Some(transfer) = transfers[direction as usize] else { return };
                let Some(transaction) = out.find(Some(transfer.transaction)) else { return };
                if is_whole {
                    transfer.writer.close(transaction);
                }
                transaction.finish(direction);
            }
            Content::Untouched => {}
        }
    }

    fn close(mut self, out: &mut Output, is_whole: bool) {
        for direction in Direction::BOTH {
            out.in_direction(direction, |out| self.finish(out, is_whole));
        }
    }
}
