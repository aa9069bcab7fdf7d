//! The open transactions of one flow.

use weir_rules::Direction;

use crate::protocol_id::ProtocolId;
use crate::{Context, Transaction};

/// The transactions of a flow that have not been retired, by rising id.
#[derive(Default)]
pub(crate) struct OpenTransactions {
    pub(crate) list: Vec<Transaction>,
    /// The directions that have ended, in which a new transaction has nothing to wait for.
    ended: [bool; 2],
    next_id: u64,
}

impl OpenTransactions {
    /// Starts a transaction, and closes the oldest if that makes too many.
    pub(crate) fn open(&mut self, cx: &mut Context, protocol: ProtocolId) -> &mut Transaction {
        if let Some(oldest) = self.list.len().checked_sub(cx.config.max_transactions.max(1)) {
            cx.stats.transactions_evicted += u64::from(!self.list[oldest].is_closed());
            self.list[oldest].close();
        }
        self.append(cx, protocol)
    }

    /// Starts a transaction without making room for it. A parser may have one such open at a time.
    pub(crate) fn append(&mut self, cx: &mut Context, protocol: ProtocolId) -> &mut Transaction {
        if self.list.capacity() == 0 {
            self.list = cx.lists.take().unwrap_or_default();
        }
        let transaction = Transaction { done: self.ended, ..cx.new_transaction(self.next_id, protocol) };
        self.next_id += 1;
        cx.stats.transactions += 1;
        let index = self.list.len();
        self.list.push(transaction);
        &mut self.list[index]
    }

    pub(super) fn position(&self, id: u64, direction: Direction) -> Option<usize> {
        self.list.binary_search_by_key(&id, Transaction::id).ok().filter(|&index| !self.list[index].is_done(direction))
    }

    /// A transaction, unless it is done in `direction`.
    pub(crate) fn get(&mut self, id: u64, direction: Direction) -> Option<&mut Transaction> {
        self.position(id, direction).map(|index| &mut self.list[index])
    }

    /// Marks one direction as done, in transactions to come too.
    pub(crate) fn end(&mut self, direction: Direction) {
        self.ended[direction as usize] = true;
        for transaction in &mut self.list {
            transaction.finish(direction);
        }
    }

    /// Recycles the transactions that are done in both directions.
    pub(crate) fn retire(&mut self, cx: &mut Context) {
        for transaction in self.list.extract_if(.., |transaction| transaction.is_closed()) {
            cx.recycle(transaction);
        }
        if self.list.is_empty() && self.list.capacity() > 0 {
            self.list.shrink_to(8);
            cx.lists.give(std::mem::take(&mut self.list));
        }
    }
}
