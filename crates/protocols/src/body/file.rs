//! Filling a file: the body that rules search, and the account that logs give.

use bytesize::ByteSize;
use weir_rules::{Buffer, Direction};

use super::BodyWriter;
use crate::{Context, FileState, Transaction};

/// A handle on one file of one transaction.
#[derive(Clone, Copy, Default)]
pub(crate) struct FileWriter {
    body: Option<BodyWriter>,
    index: Option<usize>,
}

impl FileWriter {
    /// Starts a file, of which rules search the first `limit` bytes.
    pub(crate) fn open(
        transaction: &mut Transaction,
        cx: &mut Context,
        direction: Direction,
        name: &[u8],
        limit: ByteSize,
    ) -> FileWriter {
        let body = BodyWriter::open(transaction, cx, Buffer::FileData, direction, limit);
        FileWriter { body, index: transaction.open_file(cx.files, direction, name) }
    }

    pub(crate) fn body(self) -> Option<BodyWriter> {
        self.body
    }

    pub(crate) fn is_wanted(self) -> bool {
        self.body.is_some() || self.index.is_some()
    }

    pub(crate) fn append(self, transaction: &mut Transaction, cx: &mut Context, data: &[u8]) {
        if let Some(body) = self.body {
            body.append(transaction, cx, data);
        }
        if let Some(index) = self.index {
            transaction.append_to_file(index, data);
        }
    }

    pub(crate) fn gap(self, transaction: &mut Transaction, missing: u64) {
        if let Some(file) = self.index.and_then(|index| transaction.open_file_at(index)) {
            file.has_gaps = true;
            file.size = file.size.saturating_add(missing);
        }
    }

    pub(crate) fn set_range(self, transaction: &mut Transaction, range: [u64; 2]) {
        if let Some(file) = self.index.and_then(|index| transaction.open_file_at(index)) {
            file.range = Some(range);
        }
    }

    /// Notes that the file has ended. One that is left open counts as truncated once its transaction is done.
    pub(crate) fn close(self, transaction: &mut Transaction) {
        if let Some(body) = self.body {
            body.complete(transaction);
        }
        if let Some(index) = self.index {
            transaction.close_file(index, FileState::Closed);
        }
    }
}
