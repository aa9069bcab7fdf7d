//! Telling traffic apart by whether its ends are in the home network.
//!
//! Most rules are about what leaves that network or about what enters it, so any one packet can match few more than half
//! of them. With an index for each zone, the rest cost it nothing.

use weir_packet::Address;
use weir_rules::{AddressSet, Endpoints, Rule};

use super::ids::Map;
use crate::tuple::Tuple;

/// Addresses divide the rules only if one in this many names them.
const LEAST_SHARE: usize = 4;
/// As many as one vector instruction compares.
const FEW_RANGES: usize = 4;

/// Whether a packet's source is inside, and whether its destination is, as two bits.
pub(super) type Zone = usize;
pub(super) const ZONES: usize = 4;

/// How much of a zone a rule's addresses take in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cover {
    Nothing,
    Part,
    Whole,
}

pub(super) struct Border {
    /// The addresses outside, and those inside.
    sides: [AddressSet; 2],
    /// The first and the last of each IPv4 range inside, if those are few.
    inside_v4: Option<[[u32; FEW_RANGES]; 2]>,
}

impl Border {
    fn round(inside: AddressSet) -> Border {
        let (lowest, highest) = (Address::v4(0).0, Address::v4(u32::MAX).0);
        let mut ranges = inside.ranges().iter().filter(|range| range.0 <= highest && range.1 >= lowest);
        let [mut firsts, mut lasts] = [[u32::MAX; _], [0; _]];
        for (at, range) in ranges.by_ref().take(FEW_RANGES).enumerate() {
            firsts[at] = range.0.max(lowest) as u32;
            lasts[at] = range.1.min(highest) as u32;
        }
        let inside_v4 = ranges.next().is_none().then_some([firsts, lasts]);
        Border { sides: [inside.complement(), inside], inside_v4 }
    }

    /// The one round the addresses that most `rules` name. It is no matter if those are `$EXTERNAL_NET`.
    pub(super) fn of(rules: &[Rule]) -> Border {
        let mut counts = Map::<&AddressSet, usize>::default();
        for Endpoints { source, destination, .. } in rules.iter().map(|rule| &rule.endpoints) {
            for set in [source, destination].into_iter().filter(|set| !set.is_any()) {
                *counts.entry(set).or_default() += 1;
            }
        }
        let common = counts.into_iter().filter(|&(_, count)| count * LEAST_SHARE >= rules.len());
        let inside = common.max_by_key(|&(set, count)| (count, set.ranges())).map(|(set, _)| set.clone());
        Border::round(inside.unwrap_or_default())
    }

    #[inline]
    pub(super) fn zone(&self, tuple: &Tuple) -> Zone {
        let [source, destination] = tuple.addresses;
        2 * usize::from(self.is_inside(source)) + usize::from(self.is_inside(destination))
    }

    #[inline]
    fn is_inside(&self, address: Address) -> bool {
        match address.as_v4().zip(self.inside_v4.as_ref()) {
            Some((address, [firsts, lasts])) => {
                (0..FEW_RANGES).fold(false, |is_in, at| is_in | (firsts[at] <= address) & (address <= lasts[at]))
            }
            None => self.sides[1].contains(address.0),
        }
    }

    /// What `ends` take in of each zone.
    pub(super) fn covers(&self, ends: &Endpoints) -> [Cover; ZONES] {
        let [source, destination] = [&ends.source, &ends.destination].map(|set| {
            let others = set.complement();
            self.sides.each_ref().map(|side| match (side.intersects(set), side.intersects(&others)) {
                (false, _) => Cover::Nothing,
                (true, true) => Cover::Part,
                (true, false) => Cover::Whole,
            })
        });
        std::array::from_fn(|zone| {
            let one_way = |from: usize, to: usize| source[from].min(destination[to]);
            let back = if ends.either_way { one_way(zone % 2, zone / 2) } else { Cover::Nothing };
            one_way(zone / 2, zone % 2).max(back)
        })
    }
}

#[cfg(test)]
mod tests {
    use weir_packet::{FlowKey, Side};

    use super::*;
    use crate::tuple::TupleExt;

    #[test]
    fn a_cover_holds_for_every_pair_of_addresses() {
        let mut rng = fastrand::Rng::with_seed(1);
        // Addresses on both sides of where IPv4 begins.
        let base = Address::v4(0).0 - 3;
        let mut set = || match rng.usize(..10) {
            0 => AddressSet::any(),
            ranges => (0..ranges).map(|_| base + rng.u128(..20)).map(|first| (first, first + first % 3 / 2)).collect(),
        };
        let mut seen = Vec::new();
        for round in 0..200 {
            let border = Border::round(set());
            let ends =
                Endpoints { source: set(), destination: set(), either_way: round % 2 == 0, ..Default::default() };
            let covers = border.covers(&ends);
            for pair in 0..22 * 22 {
                let key =
                    FlowKey { addresses: [pair / 22, pair % 22].map(|at| Address(base + at)), ..FlowKey::default() };
                let tuple = Tuple::of_flow(&key, Side::Low);
                let cover = covers[border.zone(&tuple)];
                assert_ne!(cover, if tuple.is_within(&ends, true) { Cover::Nothing } else { Cover::Whole }, "{ends:?}");
                seen.push(cover);
            }
        }
        assert!([Cover::Nothing, Cover::Part, Cover::Whole].iter().all(|cover| seen.contains(cover)));
    }
}
