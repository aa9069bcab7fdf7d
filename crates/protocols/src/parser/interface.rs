//! What a parser implements, and where it puts what it finds.

use std::any::Any;

use weir_rules::{Buffer, Direction};

use super::{Input, OpenTransactions};
use crate::enabled::Mode;
use crate::frames::Framer;
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Context, Transaction};

/// The parser of a protocol that is only recognised.
pub(crate) struct Unparsed;

impl Parser for Unparsed {}

/// The state of one protocol in one flow. `out.direction` says which side each call is about.
pub(crate) trait Parser: Send {
    /// Takes one piece of a TCP stream, such as a line or a record. Returns `None` when `input` has run out.
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        out.next = Next::Opaque;
        input.some(usize::MAX).map(drop)
    }

    /// Takes one UDP datagram.
    fn datagram(&mut self, out: &mut Output, _data: &[u8]) {
        out.next = Next::Opaque;
    }

    /// Notes missing bytes, and returns whether parsing can go on after them.
    fn gap(&mut self, _out: &mut Output, _missing: u64) -> bool {
        false
    }

    /// Notes the end of a direction, with the bytes that `step` left.
    fn end(&mut self, _out: &mut Output, _rest: &[u8]) {}

    /// Does the work that it has put off in the current direction in case more came.
    fn pause(&mut self, _out: &mut Output) {}

    /// Ends the bodies that are under way in the current direction, and frees their decoders.
    fn shed(&mut self, _out: &mut Output) {}

    /// Bytes that it holds on the heap.
    fn memory(&self) -> usize {
        0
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
    /// The flow goes by this protocol's name from now on, and keeps its parser.
    Rename(ProtocolId),
    /// The rest is this protocol.
    Switch(ProtocolId, Box<dyn Parser>),
}

/// A parser's view of its flow and its worker during one call.
pub(crate) struct Output<'a> {
    pub(crate) cx: &'a mut Context,
    pub(crate) transactions: &'a mut OpenTransactions,
    pub(crate) protocol: ProtocolId,
    pub(crate) direction: Direction,
    pub(crate) next: Next,
    pub(crate) carrier: Carrier,
    /// At the end of a direction, whether its sender ended it, so that nothing was cut off.
    pub(crate) is_whole: bool,
    /// The server's port.
    pub(crate) port: u16,
    pub(crate) framers: &'a mut Option<Box<[Framer; 2]>>,
}

impl Output<'_> {
    /// The current direction, as an index.
    pub(crate) fn index(&self) -> usize {
        self.direction as usize
    }

    /// The protocol's own settings, of the type that its line in the table names.
    pub(crate) fn settings<T: Clone + Default + 'static>(&self) -> T {
        self.cx.settings.iter().find_map(|it| <dyn Any>::downcast_ref(&**it)).cloned().unwrap_or_default()
    }

    /// Adds one to a counter of the protocol's own.
    pub(crate) fn count(&mut self, counter: &'static str) {
        self.cx.counters.add(counter, 1);
    }

    pub(crate) fn open(&mut self) -> &mut Transaction {
        let transaction = self.transactions.open(self.cx, self.protocol);
        transaction.sender = self.direction;
        transaction
    }

    /// The transaction that `id` names, if it is open in the current direction.
    pub(crate) fn find(&mut self, id: Option<u64>) -> Option<&mut Transaction> {
        self.transactions.get(id?, self.direction)
    }

    /// Whether a rule or a log reads the protocol's named buffers, its events or its records.
    pub(crate) fn is_read(&self) -> bool {
        self.cx.read.contains(self.protocol)
    }

    /// Whether a protocol that the flow could change to is switched on.
    pub(crate) fn parses(&self, id: ProtocolId) -> bool {
        self.cx.table.mode(id, self.carrier) == Mode::Parse
    }

    /// Records an oddity that belongs to no message, in a transaction of its own.
    pub(crate) fn oddity(&mut self, name: &str) {
        if self.cx.wanted.contains(Buffer::Event) {
            self.message(|transaction, direction| transaction.event(direction, name));
        }
    }

    /// Counts a message that breaks its protocol's syntax, and records the oddity.
    pub(crate) fn malformed(&mut self, name: &str) {
        self.cx.stats.malformed += 1;
        self.oddity(name);
    }

    /// Notes that another sensor may find a fault here that this parser does not look for.
    pub(crate) fn unsure(&mut self) {
        self.cx.unsure += 1;
    }

    pub(crate) fn wants_frames(&self) -> bool {
        self.cx.framed.contains(self.protocol)
    }

    /// Adds a frame that only the parser can cut.
    pub(crate) fn frame(&mut self, name: &'static str, data: &[u8]) {
        self.framers.get_or_insert_default()[self.direction as usize].push(
            name,
            self.direction,
            data,
            &mut self.cx.frames,
        );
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
            None => {
                let transaction = self.transactions.open(self.cx, self.protocol);
                transaction.sender = self.direction;
                transaction
            }
        };
        *slot = Some(transaction.id());
        (transaction, self.cx)
    }

    /// Runs `work` as if the current direction were `direction`.
    pub(crate) fn in_direction(&mut self, direction: Direction, work: impl FnOnce(&mut Self)) {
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
