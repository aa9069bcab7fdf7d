//! Finding exactly the headers that a pair of ends matches.
//!
//! Rules about whole networks overlap too much for an [`Index`] to tell them apart. Each address and port is instead
//! looked up once for many of them, which gives a bit for each, and the four results are intersected (Lakshman and
//! Stiliadis, "High-speed policy-based packet forwarding", 1998).

use super::index::{End, Index};
use crate::model::{AddressSet, Endpoints};
use crate::ranges;

type Bits = u128;
/// An address set whose ranges are all narrower than this names hosts. Block lists have thousands of such rules.
const HOSTS: u128 = 1 << 16;

/// For each stretch of values, which of some sets hold it.
#[derive(Clone, Debug)]
struct Membership<T> {
    /// Where each stretch begins, sorted. The first begins at 0.
    firsts: Vec<T>,
    sets: Vec<Bits>,
}

impl<T: Copy + Default + Ord + Into<u128> + TryFrom<u128>> Membership<T> {
    fn new<'a>(sets: impl Iterator<Item = &'a [(T, T)]> + Clone) -> Self
    where
        T: 'a,
    {
        let after = |last: T| T::try_from(last.into().checked_add(1)?).ok();
        let bounds = sets.clone().flatten().flat_map(|&(first, last)| [Some(first), after(last)]);
        let mut firsts = Vec::from_iter(bounds.flatten().chain([T::default()]));
        firsts.sort_unstable();
        firsts.dedup();
        let holding = |&value: &T| sets.clone().zip(0..).map(move |(set, bit)| (ranges::contains(set, value), bit));
        let sets = firsts.iter().map(|first| holding(first).map(|(holds, bit)| Bits::from(holds) << bit).sum());
        Membership { sets: sets.collect(), firsts }
    }

    #[inline]
    fn of(&self, value: T) -> Bits {
        self.sets[self.firsts.partition_point(|&first| first <= value) - 1]
    }
}

/// As many items as there are [`Bits`].
#[derive(Clone, Debug)]
struct Block<T> {
    items: Vec<T>,
    addresses: [Membership<u128>; 2],
    ports: [Membership<u16>; 2],
}

impl<T: Clone> Block<T> {
    fn new(items: &[(Endpoints, T)]) -> Self {
        let ends = || items.iter().map(|item| &item.0);
        let addresses = [
            Membership::new(ends().map(|ends| ends.source.ranges())),
            Membership::new(ends().map(|ends| ends.destination.ranges())),
        ];
        let ports = [
            Membership::new(ends().map(|ends| ends.source_ports.ranges())),
            Membership::new(ends().map(|ends| ends.destination_ports.ranges())),
        ];
        Block { items: items.iter().map(|item| item.1.clone()).collect(), addresses, ports }
    }

    #[inline]
    fn matching(&self, ends: [End; 2]) -> impl Iterator<Item = &T> {
        let holding = |end: usize| self.addresses[end].of(ends[end].0) & self.ports[end].of(ends[end].1);
        let mut bits = holding(0) & holding(1);
        std::iter::from_fn(move || {
            let item = self.items.get(bits.trailing_zeros() as usize)?;
            bits &= bits - 1;
            Some(item)
        })
    }
}

/// Items that each have a header for one direction.
#[derive(Clone, Debug)]
pub(super) struct Classifier<T> {
    about_networks: Vec<Block<T>>,
    about_hosts: Index<(Endpoints, T)>,
}

impl<T> Default for Classifier<T> {
    fn default() -> Self {
        Classifier { about_networks: Vec::new(), about_hosts: Index::default() }
    }
}

impl<T: Clone> Classifier<T> {
    pub(super) fn new(items: impl Iterator<Item = (Endpoints, T)>) -> Self {
        let names_hosts = |set: &AddressSet| set.ranges().iter().all(|(first, last)| last - first < HOSTS);
        let (hosts, networks): (Vec<_>, Vec<_>) =
            items.partition(|(ends, _)| names_hosts(&ends.source) || names_hosts(&ends.destination));
        Classifier {
            about_networks: networks.chunks(Bits::BITS as usize).map(Block::new).collect(),
            about_hosts: Index::new(hosts, |item| &item.0),
        }
    }

    /// Calls `each` with the items that match a packet from the first of `ends` to the second. Some may come twice.
    #[inline]
    pub(super) fn for_each_match(&self, ends: [End; 2], mut each: impl FnMut(&T)) {
        for block in &self.about_networks {
            for item in block.matching(ends) {
                each(item);
            }
        }
        for (_, item) in self.about_hosts.candidates(ends).filter(|item| item.0.matches_ends(ends[0], ends[1])) {
            each(item);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn finds_what_trying_every_header_finds() {
        let mut rng = fastrand::Rng::with_seed(1);
        let address = |rng: &mut fastrand::Rng| [0, 1, 2, 1 << 20, 1 << 21, u128::MAX - 1, u128::MAX][rng.usize(..7)];
        let port = |rng: &mut fastrand::Rng| [0, 79, 80, 81, 1024, u16::MAX][rng.usize(..6)];
        let random = |number| {
            let mut addresses = || [address(&mut rng), address(&mut rng)].map(|last| (last / 2, last));
            let (source, destination) = (addresses().into_iter().collect(), addresses().into_iter().collect());
            let mut ports = || [port(&mut rng), port(&mut rng)].map(|last| (last / 2, last)).into_iter().collect();
            let (source_ports, destination_ports) = (ports(), ports());
            (Endpoints { source, source_ports, destination, destination_ports, either_way: false }, number)
        };
        let items = Vec::from_iter((0..600).map(random));
        let classifier = Classifier::new(items.iter().cloned());
        assert!(classifier.about_networks.len() > 1);
        for _ in 0..500 {
            let ends = [(); 2].map(|()| (address(&mut rng), port(&mut rng)));
            let wanted = items.iter().filter(|item| item.0.matches_ends(ends[0], ends[1]));
            let mut found = BTreeSet::new();
            classifier.for_each_match(ends, |&number| found.extend([number]));
            assert_eq!(found, wanted.map(|item| item.1).collect());
        }
    }
}
