//! Where a parser puts what it finds.

use weir_rules::{AppProto, Direction};

use crate::{Context, Transaction};

/// The transactions of a flow that have not been retired, by rising id.
#[derive(Default)]
pub struct OpenTransactions {
    pub list: Vec<Transaction>,
    next_id: u64,
}

impl OpenTransactions {
    /// Starts a transaction, and closes the oldest if that makes too many.
    pub fn open(&mut self, cx: &mut Context, proto: AppProto) -> &mut Transaction {
        if self.list.capacity() == 0 {
            self.list = cx.lists.take().unwrap_or_default();
        }
        if let Some(oldest) = self.list.len().checked_sub(cx.config.max_transactions.max(1)) {
            cx.stats.transactions_evicted += u64::from(!self.list[oldest].is_closed());
            self.list[oldest].close();
        }
        let transaction = Transaction::new(self.next_id, proto, cx);
        self.next_id += 1;
        cx.stats.transactions += 1;
        let index = self.list.len();
        self.list.push(transaction);
        &mut self.list[index]
    }

    /// A transaction, unless it is done in `direction`.
    pub fn get(&mut self, id: u64, direction: Direction) -> Option<&mut Transaction> {
        let index = self.list.binary_search_by_key(&id, Transaction::id).ok()?;
        Some(&mut self.list[index]).filter(|transaction| !transaction.is_done(direction))
    }

    /// Recycles the transactions that are done in both directions.
    pub fn retire(&mut self, cx: &mut Context) {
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
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Continue,
    /// Nothing more can be parsed in this direction.
    Stop,
    /// The rest is encrypted, in both directions.
    Encrypted,
    /// The rest is another protocol, to be recognised afresh.
    Recognise,
    /// The rest is this protocol.
    Switch(AppProto),
}

/// A parser's view of its flow and its worker during one call.
pub struct Output<'a> {
    pub cx: &'a mut Context,
    pub transactions: &'a mut OpenTransactions,
    pub proto: AppProto,
    pub direction: Direction,
    pub next: Next,
}

impl Output<'_> {
    /// The current direction, as an index.
    pub fn side(&self) -> usize {
        self.direction as usize
    }

    pub fn open(&mut self) -> &mut Transaction {
        self.transactions.open(self.cx, self.proto)
    }

    /// A transaction that is one message, which `fill` writes at once.
    pub fn message(&mut self, fill: impl FnOnce(&mut Transaction, Direction)) {
        let direction = self.direction;
        let transaction = self.open();
        fill(transaction, direction);
        transaction.close();
    }

    /// A transaction, unless it is done in the current direction.
    pub fn get(&mut self, id: u64) -> Option<&mut Transaction> {
        self.transactions.get(id, self.direction)
    }

    /// The transaction that `slot` names, or a new one if there is none that is open in the current direction.
    pub fn current(&mut self, slot: &mut Option<u64>) -> &mut Transaction {
        let list = &self.transactions.list;
        let index = slot.and_then(|id| list.binary_search_by_key(&id, Transaction::id).ok());
        match index.filter(|&index| !list[index].is_done(self.direction)) {
            Some(index) => &mut self.transactions.list[index],
            None => {
                let transaction = self.open();
                *slot = Some(transaction.id());
                transaction
            }
        }
    }

    /// Gives up on the current direction.
    pub fn stop(&mut self) {
        self.next = Next::Stop;
    }

    /// Gives up on the current direction because of its syntax.
    pub fn fail(&mut self) {
        self.cx.stats.malformed += 1;
        self.stop();
    }
}
