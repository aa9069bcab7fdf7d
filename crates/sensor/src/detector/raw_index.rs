//! The rules about packets and streams, by the traffic that they apply to.
//!
//! Rare literals share one set for each zone, transport and direction, so that most payloads are scanned once. Any
//! other trigger would fire too often there, and goes to a small group for its port, protocol or addresses.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::hash_map::Entry;
use weir_matcher::{Backend, LiteralSet};
use weir_packet::protocol;
use weir_rules::{AddressSet, AppProto, Direction, HeaderField, HeaderTest, PortSet, Rule, Transport};

use super::groups::{Groups, Key, PortGroups};
use super::ids::{CompileError, Map, RuleId};
use super::prefilter::{Member, Prefilter, is_scanned};
use super::signature::{Kind, Signature};
use super::trigger::{Trigger, is_tcp_only};
use super::zones::{Border, Cover, ZONES, Zone};
use crate::tuple::Tuple;

/// A rule with more ports than this is not copied into a group for each.
const MAX_PORTS: usize = 256;
/// Nor is a rule indexed by its addresses if one range of them is larger than this.
const MAX_RANGE: u128 = 1 << 23;

/// A port with this many rules passes further ones to their addresses, if those have fewer.
const CROWDED: usize = 16;

/// The rules for one zone, transport and direction.
pub(crate) struct RawRules {
    pub(crate) once: Groups,
    pub(crate) header: Groups,
    pub(crate) payload: Groups,
}

pub(crate) struct RawIndex {
    border: Border,
    rules: Vec<RawRules>,
}

/// Where the rules for a tuple are. A flow keeps this, since finding it costs about as much as scanning a small packet.
#[derive(Clone, Copy, Default)]
pub(crate) struct Selection {
    position: u8,
    /// Whether it has been found that no rule about headers covers the flow.
    pub(crate) is_uncovered: bool,
    /// Among the rules about payload.
    pub(crate) ports: PortGroups,
}

const TRANSPORTS: usize = 3;

#[inline]
fn position(zone: Zone, protocol: u8, direction: Direction) -> usize {
    let transport = match protocol {
        protocol::TCP => 0,
        protocol::UDP => 1,
        _ => 2,
    };
    2 * (TRANSPORTS * zone + transport) + direction as usize
}

impl RawIndex {
    #[inline]
    pub(crate) fn rules(&self, tuple: &Tuple, direction: Direction) -> &RawRules {
        &self.rules[self.position_of(tuple, direction)]
    }

    #[inline]
    fn position_of(&self, tuple: &Tuple, direction: Direction) -> usize {
        position(self.border.zone(tuple), tuple.protocol, direction)
    }

    #[inline(never)]
    pub(crate) fn select(&self, tuple: &Tuple, direction: Direction) -> Selection {
        let position = self.position_of(tuple, direction);
        let ports = self.rules[position].payload.port_groups(tuple);
        Selection { position: position as u8, is_uncovered: false, ports }
    }

    #[inline]
    pub(crate) fn selected(&self, selection: &Selection) -> &RawRules {
        &self.rules[usize::from(selection.position)]
    }
}

/// The members of each group, as indexes into those of the [`Builder`].
type Plan = BTreeMap<Key, Vec<u32>>;

pub(super) struct Builder {
    border: Border,
    /// By the index of a rule's endpoints.
    covers: Map<u32, [Cover; ZONES]>,
    members: Vec<Member>,
    /// For each zone, transport and direction, the groups of its `once`, `header` and `payload` rules.
    plans: [[Plan; 3]; 2 * TRANSPORTS * ZONES],
}

impl Builder {
    pub(super) fn new(rules: &[Rule]) -> Builder {
        Builder { border: Border::of(rules), covers: Map::default(), members: Vec::new(), plans: Default::default() }
    }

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
        let covers =
            *self.covers.entry(signature.gate.endpoints).or_insert_with(|| self.border.covers(&rule.endpoints));
        let members = self.add_members(Member { rule: id, gate: signature.gate, literal: trigger.literal }, covers);
        for direction in signature.directions() {
            for &protocol in protocols.iter().filter(|&&number| !is_excluded(number)) {
                let is_general = joins_general && protocol == protocol::TCP && direction == Direction::ToClient;
                for (zone, member) in members.iter().enumerate().filter_map(|(zone, member)| Some((zone, (*member)?))) {
                    let plan = &mut self.plans[position(zone, protocol, direction)][set];
                    let keys =
                        if is_general { &[Key::General] } else { less_crowded(plan, &keys, by_address.as_deref()) };
                    for &key in keys {
                        plan.entry(key).or_default().push(member);
                    }
                }
            }
        }
    }

    /// The member that stands for a rule in each zone. In one that it covers whole, its addresses are not tested.
    fn add_members(&mut self, mut member: Member, covers: [Cover; ZONES]) -> [Option<u32>; ZONES] {
        let mut members = [None; ZONES];
        for cover in [Cover::Part, Cover::Whole].into_iter().filter(|cover| covers.contains(cover)) {
            for zone in (0..ZONES).filter(|&zone| covers[zone] == cover) {
                members[zone] = Some(self.members.len() as u32);
            }
            member.gate.takes_any_address = cover == Cover::Whole;
            self.members.push(member.clone());
        }
        members
    }

    /// Groups that have the same members share a prefilter.
    pub(super) fn build(self, backend: Backend) -> Result<RawIndex, CompileError> {
        let (mut prefilters, mut numbers) = (Vec::new(), Map::<&[u32], u32>::default());
        for group in self.plans.iter().flatten().flat_map(Plan::values) {
            if let Entry::Vacant(entry) = numbers.entry(&group[..]) {
                entry.insert(prefilters.len() as u32);
                let members = group.iter().map(|&member| &self.members[member as usize]);
                prefilters.push(Prefilter::new(members, |literals| LiteralSet::new(literals, backend))?);
            }
        }
        let prefilters = Arc::from(prefilters);
        let rules = self.plans.iter().map(|plans| {
            let [once, header, payload] = plans
                .each_ref()
                .map(|plan| Groups::new(plan.iter().map(|(&key, group)| (key, numbers[&group[..]])), &prefilters));
            RawRules { once, header, payload }
        });
        Ok(RawIndex { rules: rules.collect(), border: self.border })
    }
}

/// A rule's usual `keys`, or those `by_address` if the usual groups are crowded and these are not.
fn less_crowded<'a>(plan: &Plan, keys: &'a [Key], by_address: Option<&'a [Key]>) -> &'a [Key] {
    let crowd = |keys: &[Key]| keys.iter().filter_map(|key| plan.get(key)).map(Vec::len).max().unwrap_or(0);
    by_address.filter(|others| others.len() <= MAX_PORTS && crowd(keys) >= crowd(others) + CROWDED).unwrap_or(keys)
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
        (ports.len() <= MAX_PORTS && rule.named_services().is_empty()).then(|| keys.chain(services).collect::<Vec<_>>())
    };
    let by_address = || by_address.filter(|_| rule.searches.is_empty()).map(<[Key]>::to_vec);
    let by_app = || (!rule.apps.is_empty()).then(|| rule.apps.iter().map(|&app| Key::App(app as usize)).collect());
    let ports =
        [(1, &rule.endpoints.destination_ports), (0, &rule.endpoints.source_ports)].into_iter().filter_map(by_port);
    ports.min_by_key(Vec::len).or_else(by_address).or_else(by_app).unwrap_or_else(|| vec![Key::General])
}
