//! Finding the rules that a pair of ends could match, without trying them all.

use hashbrown::HashMap;

use crate::model::Endpoints;

/// An address and a port.
pub(super) type End = (u128, u16);

/// A set that covers more than this share of all addresses or ports narrows a search too little to be a key.
const MAX_SHARE: f64 = 1.0 / 16.0;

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
struct Key {
    is_port: bool,
    ranges: Vec<(u128, u128)>,
}

impl Key {
    /// Those that are narrow enough.
    fn all(ends: &Endpoints) -> impl Iterator<Item = Key> {
        // A /32 of IPv6 counts as one address of IPv4.
        let size = |&(first, last): &(u128, u128)| match last - first {
            small @ ..=0xffff_ffff => small as f64 + 1.0,
            large if first >> 32 > 0xffff => (large >> 96) as f64 + 1.0,
            _ => f64::INFINITY,
        };
        let addresses = [ends.source.ranges(), ends.destination.ranges()].into_iter();
        let addresses =
            addresses.filter(move |ranges| ranges.iter().map(size).sum::<f64>() <= MAX_SHARE * 2f64.powi(32));
        let ports = [ends.destination_ports.ranges(), ends.source_ports.ranges()].into_iter().filter(|ranges| {
            ranges.iter().map(|&(first, last)| f64::from(last - first) + 1.0).sum::<f64>() <= MAX_SHARE * 65_536.0
        });
        let widen = |ranges: &[(u16, u16)]| ranges.iter().map(|&(first, last)| (first.into(), last.into())).collect();
        (addresses.map(|ranges| Key { is_port: false, ranges: ranges.to_vec() }))
            .chain(ports.map(move |ranges| Key { is_port: true, ranges: widen(ranges) }))
    }

    /// Enough of it to tell how many items share it.
    fn mark(&self) -> (bool, Option<u128>) {
        (self.is_port, self.ranges.first().map(|range| range.0))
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
    pub(super) fn new(items: Vec<T>, endpoints: impl Fn(&T) -> &Endpoints) -> Index<T> {
        let mut sharers: HashMap<_, u32, ahash::RandomState> = HashMap::default();
        for key in items.iter().flat_map(|item| Key::all(endpoints(item))) {
            *sharers.entry(key.mark()).or_default() += 1;
        }
        let (mut general, mut keyed, mut addresses, mut ports) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for item in items {
            let Some(key) = Key::all(endpoints(&item)).min_by_key(|key| sharers[&key.mark()]) else {
                general.push(item);
                continue;
            };
            let list = if key.is_port { &mut ports } else { &mut addresses };
            list.extend(key.ranges.iter().map(|&(first, last)| (first, last, keyed.len() as u32)));
            keyed.push(item);
        }
        Index { general, keyed, addresses: Ranges::new(addresses), ports: Ranges::new(ports) }
    }

    /// The items that have to be tried on every packet.
    #[inline]
    pub(super) fn general(&self) -> &[T] {
        &self.general
    }

    /// The other items that a packet between `ends`, in either direction, might match. Some may come twice.
    pub(super) fn keyed(&self, ends: [End; 2]) -> impl Iterator<Item = &T> {
        let numbers =
            |(address, port): End| self.addresses.containing(address).chain(self.ports.containing(port.into()));
        ends.into_iter().flat_map(numbers).map(|number| &self.keyed[number as usize])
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
