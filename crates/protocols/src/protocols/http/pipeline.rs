//! The requests that await their responses.

use std::collections::VecDeque;
use std::ops::Range;

/// Against a pipeline that changes method with every request.
const MAX_RUNS: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) transaction: u64,
    pub(super) is_head: bool,
}

/// Requests of one kind, whose transactions have consecutive ids.
#[derive(Default)]
struct Run {
    transactions: Range<u64>,
    is_head: bool,
}

/// Requests in the order in which they were sent. It outlasts their transactions, so a response meets the right request
/// however many were closed to make room.
#[derive(Default)]
pub(super) struct Pipeline {
    older: VecDeque<Run>,
    /// Nearly every flow needs only this one.
    newest: Run,
}

impl Pipeline {
    /// Returns `false` if the request had to be counted as one of the kind before it.
    pub(super) fn push(&mut self, Request { transaction, is_head }: Request) -> bool {
        let run = Run { transactions: transaction..transaction + 1, is_head };
        let continues = self.newest.transactions.end == transaction && self.newest.is_head == is_head;
        if self.newest.transactions.is_empty() {
            self.newest = run;
        } else if continues || self.older.len() == MAX_RUNS {
            self.newest.transactions.end += 1;
            return continues;
        } else {
            self.older.push_back(std::mem::replace(&mut self.newest, run));
        }
        true
    }

    pub(super) fn pop(&mut self) -> Option<Request> {
        let run = self.older.front_mut().unwrap_or(&mut self.newest);
        let request = Request { transaction: run.transactions.next()?, is_head: run.is_head };
        if run.transactions.is_empty() {
            self.older.pop_front();
        }
        Some(request)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.older.is_empty() && self.newest.transactions.is_empty()
    }

    pub(super) fn memory(&self) -> usize {
        self.older.capacity() * size_of::<Run>()
    }
}
