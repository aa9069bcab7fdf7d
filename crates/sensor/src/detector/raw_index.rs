//! The rules about packets and streams, by the traffic that they apply to.
//!
//! Rare literals share one set for each transport and direction, so that most payloads are scanned once. Any
//! other trigger would fire too often there, and goes to a small group for its port, protocol or addresses.

use std::collections::BTreeMap;
use std::rc::Rc;

use weir_matcher::{Backend, LiteralSet};
use weir_packet::protocol;
use weir_rules::{AddressSet, AppProto, Direction, HeaderField, HeaderTest, PortSet, Rule, Transport};

use super::ids::{CompileError, Map, RuleId};
use super::prefilter::{Member, Prefilter, is_scanned};
use super::signature::{Kind, Signature};
use super::trigger::{Trigger, is_tcp_only};
use crate::tuple::Tuple;

/// A rule with more ports than this is not copied into a group for each.
const MAX_PORTS: usize = 256;
/// Nor is a rule indexed by its addresses if one range of them is larger than this.
const MAX_RANGE: u128 = 1 << 23;

/// A port with this many rules passes further ones to their addresses, if those have fewer.
const CROWDED: usize = 16;

const FILTER_WORDS: usize = 32;
const NETWORK_WORDS: usize = (1 << 16) / 64;
const MANY_RANGES: usize = 64;
/// Where IPv4 is mapped.
const IPV4: std::ops::RangeInclusive<u128> = 0xffff_0000_0000..=0xffff_ffff_ffff;

/// One kind of rule, for one transport and direction.
#[derive(Default)]
pub(crate) struct Groups {
    prefilters: Vec<Prefilter>,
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
    /// Calls `each` with the prefilters that apply whatever the flow's protocol is.
    #[inline]
    pub(crate) fn for_tuple<'a>(&'a self, tuple: &Tuple, mut each: impl FnMut(&'a Prefilter)) {
        if self.prefilters.is_empty() {
            return;
        }
        let by_port = |side: usize| {
            let port = tuple.ports?[side];
            let may_have = self.port_filter[side][usize::from(port / 64) % FILTER_WORDS] >> (port % 64) & 1 != 0;
            if may_have { self.by_port[side].get(&port).copied() } else { None }
        };
        let (source, destination) = (by_port(0), by_port(1));
        for group in [self.general, source.filter(|_| source != destination), destination].into_iter().flatten() {
            each(&self.prefilters[group as usize]);
        }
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

/// The rules for one transport and direction.
pub(crate) struct RawRules {
    pub(crate) once: Groups,
    pub(crate) header: Groups,
    pub(crate) payload: Groups,
}

pub(crate) struct RawIndex(Vec<RawRules>);

const TRANSPORTS: usize = 3;

fn position(protocol: u8, direction: Direction) -> usize {
    let transport = match protocol {
        protocol::TCP => 0,
        protocol::UDP => 1,
        _ => 2,
    };
    2 * transport + direction as usize
}

impl RawIndex {
    #[inline]
    pub(crate) fn rules(&self, protocol: u8, direction: Direction) -> &RawRules {
        &self.0[position(protocol, direction)]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    General,
    Port(usize, u16),
    App(usize),
    Address(usize, u128, u128),
}

/// For each transport and direction, the groups of its `once`, `header` and `payload` rules.
#[derive(Default)]
pub(super) struct Builder([[BTreeMap<Key, Vec<Rc<Member>>>; 3]; 2 * TRANSPORTS]);

impl Builder {
    pub(super) fn add(&mut self, id: RuleId, rule: &Rule, signature: &Signature, trigger: Trigger) {
        // ICMP stands for every protocol but TCP and UDP.
        let protocols: &[u8] = match rule.transport {
            _ if is_tcp_only(rule) => &[protocol::TCP],
            Transport::Udp => &[protocol::UDP],
            Transport::Icmp | Transport::Other(_) => &[protocol::ICMP],
            _ if !rule.apps.is_empty() => &[protocol::TCP, protocol::UDP],
            _ => &[protocol::TCP, protocol::UDP, protocol::ICMP],
        };
        let is_excluded = |number: u8| {
            let excludes = |test: &HeaderTest| matches!(test, HeaderTest::Field(HeaderField::Protocol, it) if !it.holds(number.into()));
            number != protocol::ICMP && rule.header_tests.iter().any(excludes)
        };
        let is_strong = trigger.literal.as_ref().is_some_and(|literal| literal.is_strong);
        // A group that scans costs too much to have one for each address.
        let by_address =
            trigger.literal.as_ref().is_none_or(|literal| !is_scanned(literal)).then(|| address_keys(rule)).flatten();
        let keys = if is_strong { vec![Key::General] } else { keys(rule, by_address.as_deref()) };
        // Web responses are most of the bytes that are scanned, so a literal that is fit for them is fit for all, and
        // spares them a second and a third pass.
        let joins_general = trigger.literal.as_ref().is_some_and(|literal| literal.is_fair && is_scanned(literal))
            && keys.iter().any(|&key| key == Key::Port(0, 80) || key == Key::App(AppProto::Http as usize));
        let set = match signature.kind {
            Kind::Once => 0,
            Kind::Header => 1,
            _ => 2,
        };
        let member = Rc::new(Member { rule: id, gate: signature.gate, literal: trigger.literal });
        for direction in signature.directions() {
            for &protocol in protocols.iter().filter(|&&number| !is_excluded(number)) {
                let groups = &mut self.0[position(protocol, direction)][set];
                let is_download = protocol == protocol::TCP && direction == Direction::ToClient;
                let crowd =
                    |keys: &[Key]| keys.iter().filter_map(|key| groups.get(key)).map(Vec::len).max().unwrap_or(0);
                let keys = match &by_address {
                    _ if joins_general && is_download => &[Key::General],
                    Some(others) if others.len() <= MAX_PORTS && crowd(&keys) >= crowd(others) + CROWDED => &others[..],
                    _ => &keys[..],
                };
                for &key in keys {
                    groups.entry(key).or_default().push(member.clone());
                }
            }
        }
    }

    pub(super) fn build(self, backend: Backend) -> Result<RawIndex, CompileError> {
        let built = self.0.into_iter().map(|[once, header, payload]| {
            Ok(RawRules {
                once: build(once, backend)?,
                header: build(header, backend)?,
                payload: build(payload, backend)?,
            })
        });
        built.collect::<Result<_, _>>().map(RawIndex)
    }
}

/// The sides of a packet on which a rule's `side` may be.
fn sides(rule: &Rule, side: usize) -> std::ops::Range<usize> {
    if rule.endpoints.either_way { 0..2 } else { side..side + 1 }
}

/// The groups for a rule's source or destination addresses, if either are narrow.
fn address_keys(rule: &Rule) -> Option<Vec<Key>> {
    let is_narrow =
        |&(first, last): &(u128, u128)| last - first <= MAX_RANGE || first >> 64 != 0 && last - first < 1 << 112;
    let breadth = |set: &AddressSet| set.ranges().iter().map(|range| range.1 - range.0).max();
    let sets = [&rule.endpoints.source, &rule.endpoints.destination].into_iter().enumerate();
    let (side, set) = sets.filter(|(_, set)| set.ranges().iter().all(is_narrow)).min_by_key(|(_, set)| breadth(set))?;
    Some(
        sides(rule, side)
            .flat_map(|side| set.ranges().iter().map(move |range| Key::Address(side, range.0, range.1)))
            .collect(),
    )
}

/// The fewest and narrowest groups that between them meet every packet that `rule` applies to.
fn keys(rule: &Rule, by_address: Option<&[Key]>) -> Vec<Key> {
    let by_port = |(side, set): (usize, &PortSet)| {
        let ports: Vec<u16> = set.ranges().iter().flat_map(|&(first, last)| first..=last).take(MAX_PORTS + 1).collect();
        let keys = sides(rule, side).flat_map(|side| ports.iter().map(move |&port| Key::Port(side, port)));
        let services = rule.services.iter().map(|&app| Key::App(app as usize));
        (ports.len() <= MAX_PORTS).then(|| keys.chain(services).collect::<Vec<_>>())
    };
    let by_address = || by_address.filter(|_| rule.searches.is_empty()).map(<[Key]>::to_vec);
    let by_app = || (!rule.apps.is_empty()).then(|| rule.apps.iter().map(|&app| Key::App(app as usize)).collect());
    let ports =
        [(1, &rule.endpoints.destination_ports), (0, &rule.endpoints.source_ports)].into_iter().filter_map(by_port);
    ports.min_by_key(Vec::len).or_else(by_address).or_else(by_app).unwrap_or_else(|| vec![Key::General])
}

fn build(members: BTreeMap<Key, Vec<Rc<Member>>>, backend: Backend) -> Result<Groups, CompileError> {
    let mut groups = Groups { by_app: vec![None; AppProto::ALL.len()], ..Groups::default() };
    let mut same_rules = Map::<Vec<RuleId>, u32>::default();
    for (key, members) in members {
        let next = groups.prefilters.len() as u32;
        let group = *same_rules.entry(members.iter().map(|member| member.rule).collect()).or_insert(next);
        if group == next {
            let compile = |literals: &[_]| LiteralSet::new(literals, backend);
            groups.prefilters.push(Prefilter::new(members.iter().map(Rc::as_ref), compile)?);
        }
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
    Ok(groups)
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
