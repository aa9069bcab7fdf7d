//! A file that comes as blocks at offsets. A file server answers the reads that are under way in any order.

use super::FileWriter;
use crate::{Context, Transaction};

/// A hole is given up when so many blocks have overtaken it.
const MAX_OVERTAKERS: u16 = 256;
/// How much may wait besides what rules search, if logs account for the whole file. Windows has 8 MiB under way.
const TRACKED_ROOM: usize = 8 << 20;

/// Gives a [`FileWriter`] its blocks in order. A repeat is left out, and other bytes in the place of earlier ones are
/// searched too.
pub(crate) struct Blocks {
    pub(crate) writer: FileWriter,
    /// How many bytes the writer has had.
    length: usize,
    /// The offset after those, and after all.
    written: u64,
    end: u64,
    /// Those that wait behind a hole, by offset.
    early: Vec<(u64, Vec<u8>)>,
    /// How many have come early since none was waiting.
    overtakers: u16,
}

impl Blocks {
    /// Those of a file that is expected to go on at `start`.
    pub(crate) fn new(writer: FileWriter, start: u64) -> Blocks {
        Blocks { writer, length: 0, written: start, end: start, early: Vec::new(), overtakers: 0 }
    }

    pub(crate) fn memory(&self) -> usize {
        self.early.capacity() * size_of::<(u64, Vec<u8>)>() + self.waiting()
    }

    fn waiting(&self) -> usize {
        self.early.iter().map(|block| block.1.len()).sum()
    }

    pub(crate) fn has_hole(&self) -> bool {
        self.written != self.end
    }

    /// Whether a block at `offset` would start among the bytes that have been written, other than at the file's first.
    pub(crate) fn overlaps(&self, offset: u64) -> bool {
        (1..self.written).contains(&offset)
    }

    pub(crate) fn add(&mut self, transaction: &mut Transaction, cx: &mut Context, offset: u64, data: &[u8]) {
        if data.is_empty() {
            return;
        }
        self.end = self.end.max(offset.saturating_add(data.len() as u64));
        if offset <= self.written {
            self.write(transaction, cx, offset, data);
        } else if self.writer.is_wanted() {
            self.hold(cx, offset, data);
        }
        while self.early.first().is_some_and(|block| block.0 <= self.written) {
            let (offset, data) = self.early.remove(0);
            self.write(transaction, cx, offset, &data);
        }
        self.overtakers = if self.early.is_empty() { 0 } else { self.overtakers + 1 };
        if self.overtakers == MAX_OVERTAKERS {
            self.flush(transaction, cx);
        }
    }

    /// Keeps a block for later. The furthest ones are left out once those before them are all that rules search.
    fn hold(&mut self, cx: &Context, offset: u64, data: &[u8]) {
        let searched = crate::config::length(cx.config.file_limit).saturating_sub(self.length);
        let room = searched.saturating_add(if cx.files.is_tracked { TRACKED_ROOM } else { 0 });
        if room == 0 {
            return;
        }
        self.early.insert(self.early.partition_point(|block| block.0 <= offset), (offset, data.to_vec()));
        while self.early.last().is_some_and(|last| self.waiting() - last.1.len() >= room) {
            self.early.pop();
        }
    }

    /// Gives up every hole.
    pub(crate) fn flush(&mut self, transaction: &mut Transaction, cx: &mut Context) {
        self.overtakers = 0;
        for (offset, data) in std::mem::take(&mut self.early) {
            self.write(transaction, cx, offset, &data);
        }
        self.write(transaction, cx, self.end, &[]);
    }

    fn write(&mut self, transaction: &mut Transaction, cx: &mut Context, offset: u64, mut data: &[u8]) {
        let end = offset.saturating_add(data.len() as u64);
        if offset > self.written {
            self.writer.gap(transaction, offset - self.written);
        } else if offset < self.written
            && let Some(earlier) = self.searched_since(transaction, offset)
        {
            let repeated = earlier.len().min(data.len());
            if earlier[..repeated] == data[..repeated] {
                data = &data[repeated..];
            } else {
                // Suricata keeps the first bytes, and joins the rest of this block to them.
                cx.note_ambiguity(|| end > self.written);
            }
        }
        if !data.is_empty() {
            self.writer.append(transaction, cx, data);
            self.length = self.length.saturating_add(data.len());
        }
        self.written = self.written.max(end);
    }

    /// As many of the last bytes that rules search as have been written from `offset` on, if all are kept.
    fn searched_since<'t>(&self, transaction: &'t Transaction, offset: u64) -> Option<&'t [u8]> {
        let searched = self.writer.body()?.bytes(transaction).filter(|bytes| bytes.len() == self.length)?;
        searched.get(self.length.checked_sub(usize::try_from(self.written - offset).ok()?)?..)
    }
}
