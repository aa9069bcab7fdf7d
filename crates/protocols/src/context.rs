//! What the sessions of one worker share.

use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};

use flate2::Decompress;
use weir_rules::{Buffer, BufferSet, Direction};

use crate::enabled::Table;
use crate::formats::headers::Headers;
use crate::interest::Protocols;
use crate::pool::Pool;
use crate::protocol_id::ProtocolId;
use crate::{Body, Carrier, Config, Counters, Expectation, FileInterest, Frame, Stats, Transaction};

/// Larger allocations are freed instead of pooled.
const MAX_POOLED_BYTES: usize = 16 << 10;
/// A larger buffer would go to the next body, which is most likely small and may be held for long.
const MAX_POOLED_BODY: usize = 4 << 10;

/// The settings of one protocol, which alone knows their type.
pub(crate) type AnySettings = Box<dyn Any + Send + Sync + UnwindSafe + RefUnwindSafe>;

/// Scratch space, pools and counters for one worker.
pub struct Context {
    pub(crate) config: Config,
    pub(crate) wanted: BufferSet,
    pub(crate) table: Table,
    /// The protocols whose named buffers are read, whose frames are, and whose transactions are logged.
    pub(crate) named: Protocols,
    pub(crate) framed: Protocols,
    /// Those of which anything is read: a named buffer, an event or a record.
    pub(crate) read: Protocols,
    pub(crate) logged: Protocols,
    pub(crate) both_directions: bool,
    pub(crate) mail_digest: bool,
    pub(crate) files: FileInterest,
    /// What the bytes just handled gave, besides transactions.
    pub(crate) events: Vec<&'static str>,
    pub(crate) frames: Vec<Frame>,
    pub(crate) settings: Vec<AnySettings>,
    pub(crate) stats: Stats,
    pub(crate) counters: Counters,
    pub(crate) unsure: u64,
    /// `None` unless they are counted.
    ambiguities: Option<u64>,
    pub(crate) plain_gaps: u64,
    pub(crate) batches_bodies: bool,
    pub(crate) expectation: Option<Expectation>,
    pub(crate) transactions: Pool<Transaction>,
    pub(crate) lists: Pool<Vec<Transaction>>,
    pub(crate) bodies: Pool<Vec<u8>>,
    pub(crate) headers: Pool<Headers>,
    pub(crate) inflaters: Pool<Decompress>,
    /// Space for decompressed bytes.
    pub(crate) chunks: Pool<Vec<u8>>,
}

impl Context {
    pub(crate) fn with_table(config: &Config, table: Table) -> Context {
        Context {
            config: config.clone(),
            wanted: Buffer::ALL.iter().copied().collect(),
            table,
            named: Protocols::ALL,
            framed: Protocols::default(),
            logged: Protocols::ALL,
            read: Protocols::ALL,
            both_directions: false,
            mail_digest: false,
            files: FileInterest::default(),
            events: Vec::new(),
            frames: Vec::new(),
            settings: Vec::new(),
            stats: Stats::default(),
            counters: Counters::default(),
            unsure: 0,
            ambiguities: None,
            plain_gaps: 0,
            batches_bodies: false,
            expectation: None,
            transactions: Pool::default(),
            lists: Pool::default(),
            bodies: Pool::default(),
            headers: Pool::default(),
            inflaters: Pool::default(),
            chunks: Pool::default(),
        }
    }

    /// Names the buffers that rules use. Transactions opened from now on may lack the others.
    pub fn set_wanted(&mut self, wanted: BufferSet) {
        self.wanted = wanted;
    }

    /// Lets gzip responses be inflated in batches, which is quicker. A body then lags behind its bytes until it ends, or
    /// until [`Session::handle_pause`](crate::Session::handle_pause).
    pub fn batch_bodies(&mut self) {
        self.batches_bodies = true;
    }

    /// The events about recognising a protocol that the bytes just handled raised. The caller empties it.
    #[inline]
    pub fn events(&mut self) -> &mut Vec<&'static str> {
        &mut self.events
    }

    /// The frames that those bytes completed. The caller empties it.
    #[inline]
    pub fn frames(&mut self) -> &mut Vec<Frame> {
        &mut self.frames
    }

    /// Raises an event that belongs to no transaction.
    pub(crate) fn raise(&mut self, event: &'static str) {
        if self.both_directions && !self.events.contains(&event) {
            self.events.push(event);
        }
    }

    /// The data channel that the bytes just handled announced, if any.
    #[inline]
    pub fn take_expectation(&mut self) -> Option<Expectation> {
        self.expectation.take()
    }

    /// The counters so far.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// How often a parser has met something that it may judge otherwise than another sensor's does.
    #[inline]
    pub fn unsure(&self) -> u64 {
        self.unsure
    }

    /// Has the parsers look for *ambiguities*: bytes that they take, but that a strict reading of the protocol would not.
    /// Another sensor may fill other buffers from those.
    pub fn count_ambiguities(&mut self) {
        self.ambiguities.get_or_insert(0);
    }

    /// How many there have been since then.
    #[inline]
    pub fn ambiguities(&self) -> u64 {
        self.ambiguities.unwrap_or(0)
    }

    #[inline]
    pub(crate) fn note_ambiguity(&mut self, is_ambiguous: impl FnOnce() -> bool) {
        if let Some(count) = &mut self.ambiguities {
            *count += u64::from(is_ambiguous());
        }
    }

    /// How many gaps have lain wholly in a body that has a declared length and needs no decoding. Any sensor knows
    /// where the message goes on after one.
    #[inline]
    pub fn plain_gaps(&self) -> u64 {
        self.plain_gaps
    }

    /// The protocols that are expected on either of these ports.
    pub fn protocols_on(&self, carrier: Carrier, ports: [u16; 2]) -> impl Iterator<Item = &'static str> {
        let entries = self.table.entries[carrier as usize].iter();
        entries.filter(move |entry| ports.iter().any(|port| entry.ports.contains(port))).map(|entry| entry.id.name())
    }

    /// The protocols' own counters so far.
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// An empty transaction, in the storage of an old one if there is any.
    pub(crate) fn new_transaction(&mut self, id: u64, protocol: ProtocolId) -> Transaction {
        let (bytes, fields, notes, bodies, extra) = self
            .transactions
            .take()
            .map(|old| (old.bytes, old.fields, old.notes, old.bodies, old.extra))
            .unwrap_or_default();
        let wanted = self.wanted;
        Transaction {
            id,
            number: id,
            protocol,
            wanted,
            bytes,
            fields,
            notes,
            bodies,
            extra,
            sender: Direction::ToServer,
            wants_named: self.named.contains(protocol),
            is_logged: self.logged.contains(protocol),
            response_length: 0,
            superseded: 0,
            done: [false; 2],
            truncated: false,
            revision: 0,
        }
    }

    /// Takes back a transaction that [`Session::retire_into`](crate::Session::retire_into) gave out.
    pub fn recycle(&mut self, mut transaction: Transaction) {
        self.stats.transactions_truncated += u64::from(transaction.truncated);
        for Body { mut data, .. } in transaction.bodies.drain(..) {
            if (1..=MAX_POOLED_BODY).contains(&data.capacity()) {
                data.clear();
                self.bodies.give(data);
            }
        }
        if let Some(extra) = &mut transaction.extra {
            extra.named.clear();
            extra.files.clear();
        }
        if transaction.memory() <= MAX_POOLED_BYTES {
            transaction.bytes.clear();
            transaction.fields.clear();
            transaction.notes.clear();
            self.transactions.give(transaction);
        }
    }
}
