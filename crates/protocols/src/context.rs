//! What the sessions of one worker share.

use serde::Serialize;
use weir_rules::{Buffer, BufferSet};

use crate::formats::encoding::Inflaters;
use crate::formats::headers::Headers;
use crate::parser::Pool;
use crate::{Config, Expectation, Transaction};

/// Scratch space, pools and counters for one worker.
pub struct Context {
    pub(crate) config: Config,
    pub(crate) wanted: BufferSet,
    pub(crate) stats: Stats,
    pub(crate) expectation: Option<Expectation>,
    pub(crate) transactions: Pool<Transaction>,
    pub(crate) lists: Pool<Vec<Transaction>>,
    pub(crate) bodies: Pool<Vec<u8>>,
    pub(crate) headers: Pool<Headers>,
    pub(crate) inflaters: Inflaters,
}

impl Context {
    /// A context in which every buffer is wanted.
    pub fn new(config: &Config) -> Context {
        Context {
            config: config.clone(),
            wanted: Buffer::ALL.iter().copied().collect(),
            stats: Stats::default(),
            expectation: None,
            transactions: Pool::default(),
            lists: Pool::default(),
            bodies: Pool::default(),
            headers: Pool::default(),
            inflaters: Inflaters::default(),
        }
    }

    /// Names the buffers that rules use. Transactions opened from now on may lack the others.
    pub fn set_wanted(&mut self, wanted: BufferSet) {
        self.wanted = wanted;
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
}

macro_rules! stats {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What the parsers of one worker did, and which limits they met.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
        pub struct Stats { $($(#[$doc])* pub $name: u64,)* }

        impl Stats {
            /// Adds another worker's counters.
            pub fn merge(&mut self, other: &Stats) {
                $(self.$name += other.$name;)*
            }
        }
    };
}

stats! {
    /// Flows whose protocol was recognised. One that changes protocol counts again.
    recognised,
    /// Flows given up as no known protocol.
    unrecognised,
    /// Transactions opened.
    transactions,
    /// Transactions closed early because their flow had too many open.
    transactions_evicted,
    /// Transactions that had more values, or larger ones, than are kept.
    transactions_truncated,
    /// Open files, unanswered requests, calls and contexts that were forgotten to make room.
    entries_evicted,
    /// Messages that broke their protocol's syntax.
    malformed,
    /// Lines, header blocks and messages that were longer than their limit.
    oversized,
    /// Bodies that reached their limit.
    bodies_truncated,
    /// Bodies whose compression could not be undone.
    decompression_failed,
    /// Bodies left compressed because their flow had already expanded too much.
    decompression_refused,
    /// Directions of flows that could not be parsed past missing bytes.
    lost_to_gaps,
    /// Flows left unparsed because they changed protocol too often.
    switches_refused,
}
