//! Prefilters, by the ports, addresses and protocols that their rules are about.

use std::sync::Arc;

use weir_rules::AppProto;

use super::ids::Map;
use super::prefilter::Prefilter;
use crate::tuple::Tuple;

const FILTER_WORDS: usize = 32;
const NETWORK_WORDS: usize = (1 << 16) / 64;
const MANY_RANGES: usize = 64;
/// Where IPv4 is mapped.
const IPV4: std::ops::RangeInclusive<u128> = 0xffff_0000_0000..=0xffff_ffff_ffff;

/// The traffic that a group is for. A side is 0 for the source and 1 for the destination.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    General,
    Port(usize, u16),
    App(usize),
    Address(usize, u128, u128),
}

/// Stands for a group that has no rules.
const NO_GROUP: u32 = u32::MAX;

/// The groups for a tuple's source port and for its destination port.
#[derive(Clone, Copy)]
pub(crate) struct PortGroups([u32; 2]);

impl Default for PortGroups {
    fn default() -> Self {
        PortGroups([NO_GROUP; 2])
    }
}

/// One kind of rule, for one zone, transport and direction.
#[derive(Default)]
pub(crate) struct Groups {
    /// Those of the whole index, or none if it has no rules.
    prefilters: Arc<[Prefilter]>,
    general: Option<u32>,
    /// By source port and by destination port.
    by_port: [Map<u16, u32>; 2],
    /// A bit for each of those ports, folded, which answers for most others without a look-up.
    port_filter: [[u64; FILTER_WORDS]; 2],
    by_app: Vec<Option<u32>>,
    /// Ranges of source and of destination addresses, by start, each with the furthest end up to it.
    by_address: [Vec<AddressRange>; 2],
    /// A bit for each IPv4 /16 that those touch, if they are many, which spares most others the search.
    address_filter: [Option<Box<[u64; NETWORK_WORDS]>>; 2],
}

struct AddressRange {
    first: u128,
    last: u128,
    furthest: u128,
    group: u32,
}

impl Groups {
    /// Takes each group's place in `prefilters`, in the order of their keys.
    pub(super) fn new(places: impl ExactSizeIterator<Item = (Key, u32)>, prefilters: &Arc<[Prefilter]>) -> Groups {
        if places.len() == 0 {
            return Groups::default();
        }
        let mut groups =
            Groups { prefilters: prefilters.clone(), by_app: vec![None; AppProto::ALL.len()], ..Groups::default() };
        for (key, group) in places {
            match key {
                Key::General => groups.general = Some(group),
                Key::Port(side, port) => {
                    groups.by_port[side].insert(port, group);
                    groups.port_filter[side][usize::from(port / 64) % FILTER_WORDS] |= 1 << (port % 64);
                }
                Key::App(app) => groups.by_app[app] = Some(group),
                Key::Address(side, first, last) => {
                    let furthest = groups.by_address[side].last().map_or(last, |range| range.furthest.max(last));
                    groups.by_address[side].push(AddressRange { first, last, furthest, group });
                }
            }
        }
        groups.address_filter =
            groups.by_address.each_ref().map(|ranges| (ranges.len() >= MANY_RANGES).then(|| networks_of(ranges)));
        groups
    }

    #[inline]
    pub(crate) fn port_groups(&self, tuple: &Tuple) -> PortGroups {
        let Some(ports) = tuple.ports else { return PortGroups::default() };
        let by_port = |side: usize| {
            let port = ports[side];
            let may_have = self.port_filter[side][usize::from(port / 64) % FILTER_WORDS] >> (port % 64) & 1 != 0;
            if may_have { self.by_port[side].get(&port).copied().unwrap_or(NO_GROUP) } else { NO_GROUP }
        };
        let (source, destination) = (by_port(0), by_port(1));
        PortGroups([if source == destination { NO_GROUP } else { source }, destination])
    }

    /// Calls `each` with the prefilters that apply whatever the flow's protocol is.
    #[inline]
    pub(crate) fn for_tuple<'a>(&'a self, tuple: &Tuple, each: impl FnMut(&'a Prefilter)) {
        if !self.prefilters.is_empty() {
            self.for_tuple_in(self.port_groups(tuple), tuple, each);
        }
    }

    /// The same for a tuple whose port groups are known.
    #[inline(always)]
    pub(crate) fn for_tuple_in<'a>(&'a self, ports: PortGroups, tuple: &Tuple, mut each: impl FnMut(&'a Prefilter)) {
        for group in [self.general.unwrap_or(NO_GROUP), ports.0[0], ports.0[1]] {
            if let Some(prefilter) = self.prefilters.get(group as usize) {
                each(prefilter);
            }
        }
        if self.by_address.iter().any(|ranges| !ranges.is_empty()) {
            self.for_addresses(tuple, &mut each);
        }
    }

    #[inline(never)]
    fn for_addresses<'a>(&'a self, tuple: &Tuple, each: &mut dyn FnMut(&'a Prefilter)) {
        for (side, ranges) in self.by_address.iter().enumerate().filter(|(_, ranges)| !ranges.is_empty()) {
            let (address, filter) = (tuple.addresses[side], self.address_filter[side].as_ref());
            let network = usize::from((address.0 >> 16) as u16);
            if filter.is_some_and(|filter| IPV4.contains(&address.0) && filter[network / 64] >> (network % 64) & 1 == 0)
            {
                continue;
            }
            let before = &ranges[..ranges.partition_point(|range| range.first <= address.0)];
            for range in before.iter().rev().take_while(|range| range.furthest >= address.0) {
                if range.last >= address.0 {
                    each(&self.prefilters[range.group as usize]);
                }
            }
        }
    }

    /// The prefilter that applies to flows of `app`.
    #[inline]
    pub(crate) fn for_app(&self, app: Option<AppProto>) -> Option<&Prefilter> {
        Some(&self.prefilters[(*self.by_app.get(app? as usize)?)? as usize])
    }

    /// Calls `each` with all the prefilters that apply.
    #[inline]
    pub(crate) fn for_each<'a>(&'a self, tuple: &Tuple, app: Option<AppProto>, mut each: impl FnMut(&'a Prefilter)) {
        self.for_tuple(tuple, &mut each);
        if let Some(prefilter) = self.for_app(app) {
            each(prefilter);
        }
    }
}

fn networks_of(ranges: &[AddressRange]) -> Box<[u64; NETWORK_WORDS]> {
    let mut networks = Box::new([0; NETWORK_WORDS]);
    for range in ranges {
        for network in range.first.max(*IPV4.start()) >> 16..=range.last.min(*IPV4.end()) >> 16 {
            networks[usize::from(network as u16) / 64] |= 1 << (network % 64);
        }
    }
    networks
}
