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
    pub(crate) next_id: u64,
    /// The id of the first transaction of the flow's present protocol.
    pub(crate) first_id: u32,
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
            self.list = cx.lists.take().unwrap_or_else(|| Vec::with_capacity(1));
        }
        let transaction = Transaction {
            done: self.ended,
            number: self.next_id - u64::from(self.first_id),
            ..cx.new_transaction(self.next_id, protocol)
        };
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

    /// A transaction that has not been retired, even if it is done. Only its notes may then still grow.
    pub(crate) fn any(&mut self, id: u64) -> Option<&mut Transaction> {
        self.list.binary_search_by_key(&id, Transaction::id).ok().map(|index| &mut self.list[index])
    }

    /// Marks one direction as done, in transactions to come too.
    pub(crate) fn end(&mut self, direction: Direction) {
        self.ended[direction as usize] = true;
        for transaction in &mut self.list {
            transaction.finish(direction);
        }
    }

    /// Gives out the transactions that are done in both directions.
    #[inline]
    pub(crate) fn retire(&mut self, cx: &mut Context, mut take: impl FnMut(&mut Context, Transaction)) {
        for transaction in self.list.extract_if(.., |transaction| transaction.is_closed()) {
            take(cx, transaction);
        }
        if self.list.is_empty() && self.list.capacity() > 0 {
            self.list.shrink_to(8);
            cx.lists.give(std::mem::take(&mut self.list));
        }
    }
}
