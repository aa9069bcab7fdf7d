//! The parsers' counters.

use std::collections::BTreeMap;

use serde::Serialize;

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

/// The counters that protocols have of their own, such as `proxy_headers`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counters(BTreeMap<&'static str, u64>);

impl Counters {
    pub(crate) fn add(&mut self, name: &'static str, count: u64) {
        *self.0.entry(name).or_default() += count;
    }

    /// Adds another worker's counters.
    pub fn merge(&mut self, other: &Counters) {
        for (name, count) in other.iter() {
            self.add(name, count);
        }
    }

    /// Each counter with its name.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.0.iter().map(|(&name, &count)| (name, count))
    }
}
