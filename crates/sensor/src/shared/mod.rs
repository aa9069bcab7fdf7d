//! State that outlives one flow. Every worker of every bundled sensor shares it, and a reload keeps it.

mod table;
mod threshold;

use std::time::Duration;

use weir_packet::{Address, Time};
use weir_protocols::Expectation;
use weir_rules::{BitChange, BitOwner, Threshold, Track};

use crate::DetectConfig;
use crate::detector::{Name, RuleKey};
use crate::tag::Tag;
use crate::tuple::Tuple;
use table::Table;

/// How long an announced flow is waited for.
const EXPECTATION_LIFE: Duration = Duration::from_secs(60);

/// One host, twice, or a pair.
type Hosts = [Address; 2];

/// Thresholds, host bits, tagged hosts and announced flows.
pub struct Shared {
    /// By rule, which of its thresholds, hosts and flow.
    counts: Table<(RuleKey, usize, Hosts, u64), u32>,
    bits: Table<(Name, Hosts), ()>,
    tags: Table<Address, Tag>,
    expectations: Table<(Hosts, u16), Expectation>,
}

impl Shared {
    /// Empty tables.
    pub fn new(config: &DetectConfig) -> Shared {
        Shared {
            counts: Table::new(config.host_entries),
            bits: Table::new(config.host_entries),
            tags: Table::new(config.host_entries),
            expectations: Table::new(config.host_entries),
        }
    }

    /// How many live entries its tables have dropped to stay under their cap.
    pub fn evicted(&self) -> u64 {
        self.counts.evicted() + self.bits.evicted() + self.tags.evicted() + self.expectations.evicted()
    }

    /// Counts a match against a rule's `index`th threshold, and answers whether it may alert.
    pub(crate) fn admits(
        &self,
        rule: RuleKey,
        index: usize,
        limit: &Threshold,
        tuple: &Tuple,
        flow: u64,
        now: Time,
    ) -> bool {
        let (hosts, flow) = match limit.track {
            Track::Host(side) => ([tuple.address(side); 2], 0),
            Track::Pair => (tuple.pair(), 0),
            Track::Rule => Default::default(),
            Track::Flow => (tuple.pair(), flow),
        };
        self.counts.update((rule, index, hosts, flow), now, |entry| threshold::count(limit, entry, now))
    }

    pub(crate) fn has_bit(&self, name: Name, owner: BitOwner, tuple: &Tuple, now: Time) -> bool {
        !self.bits.is_empty(now) && self.bits.update((name, owners(owner, tuple)), now, |entry| entry.is_some())
    }

    pub(crate) fn change_bit(
        &self,
        name: Name,
        owner: BitOwner,
        change: BitChange,
        tuple: &Tuple,
        now: Time,
        until: Time,
    ) {
        self.bits.update((name, owners(owner, tuple)), now, |entry| {
            let set = change == BitChange::Set || change == BitChange::Toggle && entry.is_none();
            *entry = set.then_some((until, ()));
        });
    }

    pub(crate) fn tag_host(&self, host: Address, tag: Tag, now: Time) {
        self.tags.update(host, now, |entry| *entry = Some((tag.until, tag)));
    }

    /// Counts a packet of `len` bytes against the tags of its hosts, and answers whether there was one.
    pub(crate) fn spend_tags(&self, tuple: &Tuple, len: usize, now: Time) -> bool {
        let spend = |host| {
            self.tags.update(host, now, |entry| {
                *entry = entry.take().and_then(|(until, tag)| Some((until, tag.spend(len, now)?)));
                entry.is_some()
            })
        };
        !self.tags.is_empty(now) && tuple.addresses.map(spend).contains(&true)
    }

    pub(crate) fn expect(&self, tuple: &Tuple, expectation: Expectation, now: Time) {
        let key = (tuple.pair(), expectation.port());
        self.expectations.update(key, now, |entry| *entry = Some((now + EXPECTATION_LIFE, expectation)));
    }

    /// What another flow announced about the one from this client to this server.
    pub(crate) fn take_expectation(&self, tuple: &Tuple, now: Time) -> Option<Expectation> {
        if self.expectations.is_empty(now) {
            return None;
        }
        let take = |port| self.expectations.update((tuple.pair(), port), now, Option::take);
        tuple.ports?.into_iter().rev().find_map(take).map(|entry| entry.1)
    }
}

fn owners(owner: BitOwner, tuple: &Tuple) -> Hosts {
    match owner {
        BitOwner::Host(side) => [tuple.address(side); 2],
        BitOwner::Pair => tuple.pair(),
    }
}
