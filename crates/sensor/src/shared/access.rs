//! One worker's use of the shared tables. Each use first waits for the earlier steps that could change its result.

use std::time::Duration;

use weir_packet::{Address, Time};
use weir_protocols::Expectation;
use weir_rules::{BitChange, BitOwner, Threshold, Track};

use super::sequencer::{JobPlace, Scope};
use super::tables::{Hosts, Shared};
use super::threshold;
use crate::detector::{Name, RuleKey};
use crate::tag::Tag;
use crate::tuple::{Tuple, TupleExt};

/// How long an announced flow is waited for.
const EXPECTATION_LIFE: Duration = Duration::from_secs(60);
/// The ports from which FTP servers open data channels, in clear text and under TLS.
const FTP_DATA_PORTS: [u16; 2] = [20, 989];

#[derive(Clone, Copy)]
pub(crate) struct SharedAccess<'a> {
    tables: &'a Shared,
    /// The job's place in the order of all jobs, if other workers run beside this one.
    place: Option<&'a JobPlace>,
}

impl<'a> SharedAccess<'a> {
    pub(crate) fn new(tables: &'a Shared, place: Option<&'a JobPlace>) -> Self {
        SharedAccess { tables, place }
    }

    #[inline]
    fn wait(&self, scope: Scope) {
        if let Some(place) = self.place {
            place.wait_for_earlier_steps(scope);
        }
    }

    /// Counts a match against a rule's `index`th threshold, and answers whether it may alert.
    pub(crate) fn admits(
        &self,
        (rule, index): (RuleKey, usize),
        limit: &Threshold,
        tuple: &Tuple,
        flow: u64,
        now: Time,
    ) -> bool {
        let (hosts, flow, scope) = match limit.track {
            Track::Host(side) => ([tuple.address(side); 2], 0, Some(Scope::Hosts([tuple.address(side); 2]))),
            Track::Pair => (tuple.pair(), 0, Some(Scope::Hosts(tuple.pair()))),
            Track::Rule => (Hosts::default(), 0, Some(Scope::All)),
            Track::Flow => (tuple.pair(), flow, None),
        };
        let (counts, key) = (&self.tables.counts, (rule, index, hosts, flow));
        // Once a period's count is past the threshold, order changes nothing, so a storm of matches does not wait.
        if let Some(scope) = scope.filter(|_| self.place.is_some_and(JobPlace::orders_thresholds))
            && !counts.update(key, now, |period| threshold::is_decided(limit, period))
        {
            self.wait(scope);
        }
        counts.update(key, now, |period| threshold::count(limit, period, now))
    }

    pub(crate) fn has_bit(&self, name: Name, owner: BitOwner, tuple: &Tuple, now: Time) -> bool {
        let (bits, hosts) = (&self.tables.bits, owners(owner, tuple));
        self.wait(Scope::Hosts(hosts));
        !bits.is_empty(now) && bits.update((name, hosts), now, |entry| entry.is_some())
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
        let hosts = owners(owner, tuple);
        self.wait(Scope::Hosts(hosts));
        self.tables.bits.update((name, hosts), now, |entry| {
            let set = change == BitChange::Set || change == BitChange::Toggle && entry.is_none();
            *entry = set.then_some((until, ()));
        });
    }

    pub(crate) fn tag_host(&self, host: Address, tag: Tag, now: Time) {
        self.tables.tags.update(host, now, |entry| *entry = Some((tag.until, tag)));
    }

    /// Counts a packet of `len` bytes against the tags of its hosts, and answers whether there was one.
    pub(crate) fn spend_tags(&self, tuple: &Tuple, len: usize, now: Time) -> bool {
        let spend = |host| {
            self.tables.tags.update(host, now, |entry| {
                *entry = entry.take().and_then(|(until, tag)| Some((until, tag.spend(len, now)?)));
                entry.is_some()
            })
        };
        !self.tables.tags.is_empty(now) && tuple.addresses.map(spend).contains(&true)
    }

    /// Notes that the flow of `tuple` has announced another between the same hosts.
    pub(crate) fn expect(&self, tuple: &Tuple, expectation: Expectation, now: Time) {
        self.wait(Scope::Hosts(tuple.pair()));
        let key = (tuple.pair(), expectation.port());
        self.tables.expectations.update(key, now, |entry| *entry = Some((now + EXPECTATION_LIFE, expectation)));
    }

    /// What another flow announced about the one from this client to this server.
    pub(crate) fn take_expectation(&self, tuple: &Tuple, now: Time) -> Option<Expectation> {
        let (expectations, ports) = (&self.tables.expectations, tuple.ports?);
        // A data channel does not lead to a well-known port (RFC 2577 section 3), so web traffic never waits.
        if ports.iter().all(|port| *port >= 1024 || FTP_DATA_PORTS.contains(port)) {
            self.wait(Scope::Hosts(tuple.pair()));
        }
        if expectations.is_empty(now) {
            return None;
        }
        let take = |port| expectations.update((tuple.pair(), port), now, Option::take);
        ports.into_iter().rev().find_map(take).map(|entry| entry.1)
    }
}

fn owners(owner: BitOwner, tuple: &Tuple) -> Hosts {
    match owner {
        BitOwner::Host(side) => [tuple.address(side); 2],
        BitOwner::Pair => tuple.pair(),
    }
}
