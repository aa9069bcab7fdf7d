//! Where a parser puts what it finds.

use weir_rules::{AppProto, Direction};

use super::Parser;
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
    pub(crate) fn open(&mut self, cx: &mut Context, proto: AppProto) -> &mut Transaction {
        if self.list.capacity() == 0 {
            self.list = cx.lists.take().unwrap_or_default();
        }
        if let Some(oldest) = self.list.len().checked_sub(cx.config.max_transactions.max(1)) {
            cx.stats.transactions_evicted += u64::from(!self.list[oldest].is_closed());
            self.list[oldest].close();
        }
        let transaction = Transaction { done: self.ended, ..Transaction::new(self.next_id, proto, cx) };
        self.next_id += 1;
        cx.stats.transactions += 1;
        let index = self.list.len();
        self.list.push(transaction);
        &mut self.list[index]
    }

    fn position(&self, id: u64, direction: Direction) -> Option<usize> {
        self.list.binary_search_by_key(&id, Transaction::id).ok().filter(|&index| !self.list[index].is_done(direction))
    }

    /// A transaction, unless it is done in `direction`.
    pub(crate) fn get(&mut self, id: u64, direction: Direction) -> Option<&mut Transaction> {
        self.position(id, direction).map(|index| &mut self.list[index])
    }

    /// The id of the oldest transaction from `id` on that still awaits its answer.
    pub(crate) fn unanswered(&self, id: u64) -> Option<u64> {
        let start = self.list.partition_point(|transaction| transaction.id() < id);
        self.list[start..].iter().find(|transaction| !transaction.is_done(Direction::ToClient)).map(Transaction::id)
    }

    /// Marks one direction as done, in transactions to come too.
    pub(crate) fn end(&mut self, direction: Direction) {
        self.ended[direction as usize] = true;
        self.list.iter_mut().for_each(|transaction| transaction.finish(direction));
    }

    /// Recycles the transactions that are done in both directions.
    pub(crate) fn retire(&mut self, cx: &mut Context) {
        for transaction in self.list.extract_if(.., |transaction| transaction.is_closed()) {
            transaction.recycle(cx);
        }
        if self.list.is_empty() && self.list.capacity() > 0 {
            self.list.shrink_to(8);
            cx.lists.give(std::mem::take(&mut self.list));
        }
    }
}

/// What becomes of the flow after a parser's step.
pub(crate) enum Next {
    Continue,
    /// What the other direction put aside can now be parsed, before this one goes on.
    Resume,
    /// Nothing more can be parsed in this direction.
    Stop,
    /// Nothing more can be parsed in either direction.
    Opaque,
    /// The rest is encrypted, in both directions.
    Encrypted,
    /// The rest is another protocol, to be recognised afresh.
    Recognise,
    /// The rest is this protocol.
    Switch(AppProto, Box<dyn Parser>),
}

/// A parser's view of its flow and its worker during one call.
pub(crate) struct Output<'a> {
    pub(crate) cx: &'a mut Context,
    pub(crate) transactions: &'a mut OpenTransactions,
    pub(crate) proto: AppProto,
    pub(crate) direction: Direction,
    pub(crate) next: Next,
}

impl Output<'_> {
    /// The current direction, as an index.
    pub(crate) fn side(&self) -> usize {
        self.direction as usize
    }

    pub(crate) fn open(&mut self) -> &mut Transaction {
        self.transactions.open(self.cx, self.proto)
    }

    /// A transaction that is one message, which `fill` writes at once.
    pub(crate) fn message(&mut self, fill: impl FnOnce(&mut Transaction, Direction)) {
        let direction = self.direction;
        let transaction = self.open();
        fill(transaction, direction);
        transaction.close();
    }

    /// The transaction that `slot` names, or a new one if there is none that is open in the current direction.
    pub(crate) fn current(&mut self, slot: &mut Option<u64>) -> &mut Transaction {
        self.current_with_context(slot).0
    }

    /// Like [`current`](Self::current), and lends the context too.
    pub(crate) fn current_with_context(&mut self, slot: &mut Option<u64>) -> (&mut Transaction, &mut Context) {
        let transaction = match slot.and_then(|id| self.transactions.position(id, self.direction)) {
            Some(index) => &mut self.transactions.list[index],
            None => self.transactions.open(self.cx, self.proto),
        };
        *slot = Some(transaction.id());
        (transaction, self.cx)
    }

    /// Runs `work` as if the current direction were `direction`.
    pub(crate) fn facing(&mut self, direction: Direction, work: impl FnOnce(&mut Self)) {
        let actual = std::mem::replace(&mut self.direction, direction);
        work(self);
        self.direction = actual;
    }

    /// Takes the oldest entry out of a table that has reached its limit.
    pub(crate) fn make_room<T>(&mut self, table: &mut Vec<T>, limit: usize) -> Option<T> {
        self.cx.stats.entries_evicted += u64::from(table.len() >= limit);
        (table.len() >= limit).then(|| table.remove(0))
    }

    /// Gives up on the current direction.
    pub(crate) fn stop(&mut self) {
        self.next = Next::Stop;
    }

    /// Gives up on the current direction because of its syntax.
    pub(crate) fn fail(&mut self) {
        self.cx.stats.malformed += 1;
        self.stop();
    }
}
