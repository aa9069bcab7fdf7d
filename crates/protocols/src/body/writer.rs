//! Filling a transaction's bodies, up to their limit.

use bytesize::ByteSize;
use weir_rules::{AppProto, Buffer, Direction};

use crate::{Body, Context, Transaction, config};

/// Against a message of endless empty attachments. Further ones are appended to the last.
const MAX_BODIES: usize = 256;

/// A handle on one body of one transaction.
#[derive(Clone, Copy)]
pub(crate) struct BodyWriter {
    index: usize,
    limit: usize,
}

impl BodyWriter {
    /// Starts a body, if it is wanted.
    pub(crate) fn open(
        transaction: &mut Transaction,
        cx: &mut Context,
        buffer: Buffer,
        direction: Direction,
        limit: ByteSize,
    ) -> Option<BodyWriter> {
        if !transaction.wants(buffer) {
            return None;
        }
        if transaction.bodies.len() == MAX_BODIES {
            transaction.truncated = true;
        } else {
            let data = cx.bodies.take().unwrap_or_default();
            transaction.bodies.push(Body { buffer, direction, data, complete: false });
            transaction.touch();
        }
        let index = transaction.bodies.len() - 1;
        let last = &transaction.bodies[index];
        (last.buffer == buffer && last.direction == direction)
            .then(|| BodyWriter { index, limit: config::length(limit) })
    }

    pub(crate) fn append(self, transaction: &mut Transaction, cx: &mut Context, data: &[u8]) {
        let Some(body) = transaction.bodies.get_mut(self.index).filter(|body| !body.complete) else { return };
        let data = &data[..data.len().min(self.limit.saturating_sub(body.data.len()))];
        let length = body.data.len() + data.len();
        if length > body.data.capacity() {
            // Doubling, but never past the limit.
            body.data.reserve_exact((2 * body.data.capacity()).min(self.limit).max(length) - body.data.len());
        }
        body.data.extend_from_slice(data);
        if body.data.len() >= self.limit {
            body.complete = true;
            cx.stats.bodies_truncated += 1;
            // Only in HTTP/1 does Suricata have such a limit too.
            cx.note_ambiguity(|| transaction.app() != Some(AppProto::Http));
        }
        transaction.touch();
    }

    pub(crate) fn bytes(self, transaction: &Transaction) -> Option<&[u8]> {
        transaction.bodies.get(self.index).map(|body| &body.data[..])
    }

    /// Has the body searched as it is now too, whatever is appended.
    pub(crate) fn keep_copy(self, transaction: &mut Transaction) {
        if let Some(body) = transaction.bodies.get(self.index).filter(|_| transaction.bodies.len() < MAX_BODIES) {
            let copy = Body { complete: true, ..body.clone() };
            transaction.bodies.push(copy);
        }
    }

    pub(crate) fn complete(self, transaction: &mut Transaction) {
        if let Some(body) = transaction.bodies.get_mut(self.index).filter(|_| self.index + 1 < MAX_BODIES) {
            body.complete = true;
            transaction.touch();
        }
    }
}
