//! Finding the rules that a pair of ends could match, without trying them all.

use std::hash::Hash;

use hashbrown::HashSet;

use crate::model::Endpoints;

/// An address and a port.
pub(super) type End = (u128, u16);

/// A set that covers more than one in so many addresses or ports narrows a search too little to be a key.
const MIN_NARROWING: u64 = 16;

/// Inclusive ranges, each with an item's number, of one order of width.
#[derive(Clone, Debug, Default)]
struct Level {
    widest: u128,
    /// Sorted.
    firsts: Vec<u128>,
    lasts: Vec<(u128, u32)>,
}

/// Ranges that may overlap. Those of like width are kept together, so that a wide one does not lengthen the search
/// among the narrow.
#[derive(Clone, Debug, Default)]
struct Ranges(Vec<Level>);

impl Ranges {
    fn new(mut ranges: Vec<(u128, u128, u32)>) -> Ranges {
        let order = |&(first, last, _): &(u128, u128, u32)| (u128::BITS - (last - first).leading_zeros()).div_ceil(8);
        ranges.sort_unstable_by_key(|range| (order(range), range.0));
        let level = |ranges: &[(u128, u128, u32)]| Level {
            widest: ranges.iter().map(|range| range.1 - range.0).max().unwrap_or(0),
            firsts: ranges.iter().map(|range| range.0).collect(),
            lasts: ranges.iter().map(|range| (range.1, range.2)).collect(),
        };
        Ranges(ranges.chunk_by(|a, b| order(a) == order(b)).map(level).collect())
    }

    fn containing(&self, value: u128) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(move |level| {
            let earlier = (0..level.firsts.partition_point(|&first| first <= value)).rev();
            let near = earlier.take_while(move |&at| value - level.firsts[at] <= level.widest);
            near.map(|at| level.lasts[at]).filter(move |&(last, _)| value <= last).map(|(_, item)| item)
        })
    }
}

/// One of the four sets in a rule's header.
#[derive(Clone, Copy)]
enum Key<'a> {
    Addresses(&'a [(u128, u128)]),
    Ports(&'a [(u16, u16)]),
}

impl<'a> Key<'a> {
    fn all(ends: &'a Endpoints) -> [Key<'a>; 4] {
        [
            Key::Addresses(ends.source.ranges()),
            Key::Addresses(ends.destination.ranges()),
            Key::Ports(ends.destination_ports.ranges()),
            Key::Ports(ends.source_ports.ranges()),
        ]
    }

    /// Enough of the set to tell about how many items share it, if it is narrow enough to be a key.
    fn mark(self) -> Option<u16> {
        let (size, all, first) = match self {
            Key::Addresses(ranges) => {
                // A /32 of IPv6 counts as one address of IPv4.
                let size = |&(first, last): &(u128, u128)| match last - first {
                    small @ ..=0xffff_ffff => small as u64 + 1,
                    large if first >> 32 > 0xffff => (large >> 96) as u64 + 1,
                    _ => 1 << 32,
                };
                let first = ranges.first().map_or(0, |range| (range.0 >> 64) as u64 ^ range.0 as u64);
                (ranges.iter().map(size).sum::<u64>(), 1 << 32, first)
            }
            Key::Ports(ranges) => {
                let size = ranges.iter().map(|&(first, last)| u64::from(last - first) + 1).sum();
                (size, 1 << 16, ranges.first().map_or(0, |range| range.0.into()))
            }
        };
        (size <= all / MIN_NARROWING).then_some((first.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16)
    }
}

/// Items that each have a rule's header, filed under the address or port set that the fewest others share.
#[derive(Clone, Debug)]
pub(super) struct Index<T> {
    /// Those that have no narrow set.
    general: Vec<T>,
    keyed: Vec<T>,
    addresses: Ranges,
    ports: Ranges,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Index { general: Vec::new(), keyed: Vec::new(), addresses: Ranges::default(), ports: Ranges::default() }
    }
}

impl<T> Index<T> {
    pub(super) fn new(mut items: Vec<T>, endpoints: impl Fn(&T) -> &Endpoints) -> Index<T> {
        let marks = Vec::from_iter(items.iter().map(|item| Key::all(endpoints(item)).map(Key::mark)));
        let mut sharers = vec![0u32; 1 << 16];
        for &mark in marks.iter().flatten().flatten() {
            sharers[usize::from(mark)] += 1;
        }
        let (mut marks, mut addresses, mut ports) = (marks.into_iter(), Vec::new(), Vec::new());
        let mut number = 0;
        let has_no_key = |item: &mut T| {
            let keys = Key::all(endpoints(item)).into_iter().zip(marks.next().unwrap_or_default());
            let keys = keys.filter_map(|(key, mark)| Some((key, sharers[usize::from(mark?)])));
            match keys.min_by_key(|&(_, sharers)| sharers) {
                Some((Key::Addresses(ranges), _)) => addresses.extend(ranges.iter().map(|it| (it.0, it.1, number))),
                Some((Key::Ports(ranges), _)) => {
                    ports.extend(ranges.iter().map(|it| (it.0.into(), it.1.into(), number)))
                }
                None => return true,
            }
            number += 1;
            false
        };
        let general = items.extract_if(.., has_no_key).collect();
        Index { general, keyed: items, addresses: Ranges::new(addresses), ports: Ranges::new(ports) }
    }

    /// Keeps one of each of the general items, since hundreds of event rules have the same few patterns.
    pub(super) fn deduplicated(mut self) -> Index<T>
    where
        T: Clone + Eq + Hash,
    {
        let mut seen: HashSet<T, ahash::RandomState> = HashSet::default();
        self.general.retain(|item| seen.insert(item.clone()));
        self
    }

    /// The items that have to be tried on every packet.
    #[inline]
    pub(super) fn general(&self) -> &[T] {
        &self.general
    }

    /// The other items that a packet between `ends`, in either direction, might match. Some may come twice.
    #[inline]
    pub(super) fn keyed(&self, ends: [End; 2]) -> impl Iterator<Item = &T> {
        let numbers =
            |(address, port): End| self.addresses.containing(address).chain(self.ports.containing(port.into()));
        ends.into_iter()
            .take(if self.keyed.is_empty() { 0 } else { 2 })
            .flat_map(numbers)
            .map(|number| &self.keyed[number as usize])
    }

    /// Both kinds.
    pub(super) fn candidates(&self, ends: [End; 2]) -> impl Iterator<Item = &T> {
        self.general.iter().chain(self.keyed(ends))
    }
}

#[cfg(test)]
mod tests {
    use weir_packet::Address;

    use super::*;

    #[test]
    fn every_match_is_a_candidate_and_few_others_are() {
        let mut rng = fastrand::Rng::with_seed(1);
        let address = |rng: &mut fastrand::Rng| Address::v4(rng.u32(..4000)).0;
        let mut random = |number: usize| {
            let (first, port) = (address(&mut rng), rng.u16(..4000));
            let width = if number.is_multiple_of(500) { rng.u128(..1 << 20) } else { 0 };
            let mut ends = Endpoints { either_way: rng.bool(), ..Endpoints::default() };
            // A third name one address, with a port each.
            ends.destination =
                [if number.is_multiple_of(3) { (7, 7) } else { (first, first + width) }].into_iter().collect();
            ends.destination_ports = [(port, port + rng.u16(..3))].into_iter().collect();
            (number, ends)
        };
        let items: Vec<_> = (0..6000).map(&mut random).collect();
        let index = Index::new(items.clone(), |item| &item.1);
        for (_, ends) in items.iter().step_by(20) {
            let pair = [(address(&mut rng), 9), (ends.destination.ranges()[0].0, ends.destination_ports.ranges()[0].0)];
            let found: Vec<_> = index.candidates(pair).map(|item| item.0).collect();
            assert!(found.len() < 60, "{}", found.len());
            assert!(items.iter().all(|item| !item.1.matches_ends(pair[0], pair[1]) || found.contains(&item.0)));
        }
    }
}
