//! The files and pipes that are open in an SMB connection.

use crate::body::{Blocks, FileWriter};
use crate::parser::Pending;
use crate::parser::prelude::*;
use crate::protocols::dcerpc::association::{Association, is_header};

/// The oldest open file makes room for a new one.
const MAX_FILES: usize = 64;

/// The server's handle for an open file. That of SMB 1 fills two bytes of it.
pub(super) type FileId = [u8; 16];

/// A file's content on its way in one direction.
struct Transfer {
    transaction: u64,
    blocks: Blocks,
}

enum Content {
    Untouched,
    Data(Box<[Option<Transfer>; 2]>),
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
        let content = |file: &File| match &file.content {
            Content::Pipe(pipe) => {
                size_of_val(&**pipe) + pipe.0.memory() + pipe.1.iter().map(Pending::memory).sum::<usize>()
            }
            Content::Data(transfers) => {
                size_of_val(&**transfers) + transfers.iter().flatten().map(|it| it.blocks.memory()).sum::<usize>()
            }
            Content::Untouched => 0,
        };
        self.0.capacity() * size_of::<File>() + self.0.iter().map(|it| it.name.capacity() + content(it)).sum::<usize>()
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

    /// Takes data at an offset of a file. Unless its share is a disk, its first bytes tell whether that is an RPC pipe.
    pub(super) fn transfer(
        &mut self,
        out: &mut Output,
        (id, offset): (FileId, u64),
        (share, is_disk): (&[u8], bool),
        data: &[u8],
    ) {
        // Writing nothing to a disk makes an empty file, which has a name all the same.
        if data.is_empty() && !(is_disk && offset == 0 && out.direction == Direction::ToServer) {
            return;
        }
        let (file, direction) = (self.find(out, id), out.direction);
        if matches!(file.content, Content::Untouched) {
            file.content =
                if is_header(data) && !is_disk { Content::Pipe(Box::default()) } else { Content::Data(Box::default()) };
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
                    let writer = FileWriter::open(transaction, cx, direction, &file.name, limit);
                    Transfer { transaction: transaction.id(), blocks: Blocks::new(writer, 0) }
                });
                let Some(transaction) = out.transactions.get(transfer.transaction, direction) else { return };
                // A pipe is always read at offset 0.
                transaction.event_if(transfer.blocks.overlaps(offset), direction, "smb.file_overlap");
                transfer.blocks.add(transaction, out.cx, offset, data);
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

    /// Stops waiting for the blocks that files lack, in both directions.
    pub(super) fn flush(&mut self, out: &mut Output) {
        for file in &mut self.0 {
            let Content::Data(transfers) = &mut file.content else { continue };
            for (direction, transfer) in Direction::BOTH.into_iter().zip(&mut **transfers) {
                if let Some(transfer) = transfer.as_mut().filter(|transfer| transfer.blocks.has_hole())
                    && let Some(transaction) = out.transactions.get(transfer.transaction, direction)
                {
                    transfer.blocks.flush(transaction, out.cx);
                }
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
                let Some(transfer) = &mut transfers[direction as usize] else { return };
                let Some(transaction) = out.transactions.get(transfer.transaction, direction) else { return };
                transfer.blocks.flush(transaction, out.cx);
                if is_whole {
                    transfer.blocks.writer.close(transaction);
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
