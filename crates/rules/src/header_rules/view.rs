//! [`HeaderRules`], and what it says of a packet, a flow and the traffic as a whole.

use std::num::NonZeroU8;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use weir_packet::{FlowKey, Packet, Side, protocol};

use super::affinity::{Affinities, Affinity};
use super::index::Index;
use super::pattern::{ends, is_routine};
use crate::event::Event;
use crate::model::{AddressSet, Endpoints};
use crate::outline::{Count, Outline, Pattern};
use crate::set::RuleSet;

/// Answers whether a packet that the splitter would filter could match a rule. When in doubt it says yes: it knows no
/// flow state, and it includes the rules that were refused here, because another sensor may run them.
#[derive(Clone, Debug, Default)]
pub struct HeaderRules {
    indexes: Arc<Indexes>,
    affinities: Arc<Affinities>,
    has_event_rules: bool,
}

#[derive(Debug, Default)]
struct Indexes {
    count: usize,
    all: Index<Pattern>,
    /// The general ones of `all` that could match the packets that the splitter asks about most: see [`is_routine`].
    routine: Vec<Pattern>,
    counting: Index<(Pattern, Count)>,
    demands: Vec<(Demand, u32)>,
}

/// What the rules need of one flow, whatever its packets say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlowNeeds(NonZeroU8);

impl FlowNeeds {
    const KEYED_RULE: u8 = 2;
    const EVERY_PACKET: u8 = 4;
    const EVERY_BYTE: u8 = 8;
    const EVERY_HEADER: u8 = 16;

    #[inline]
    fn has(self, needs: u8) -> bool {
        self.0.get() & needs != 0
    }

    /// False if a rule counts the flow's packets.
    #[inline]
    pub fn allows_filter(self) -> bool {
        !self.has(Self::EVERY_PACKET)
    }

    /// False if a rule counts the flow's packets or bytes.
    #[inline]
    pub fn allows_shunt(self) -> bool {
        !self.has(Self::EVERY_PACKET | Self::EVERY_BYTE)
    }

    /// False if a rule could match a well-formed packet of the flow by its header, which the kernel cannot test.
    #[inline]
    pub fn allows_kernel_shunt(self) -> bool {
        !self.has(Self::EVERY_HEADER)
    }
}

/// Why a rule needs, of much of the traffic, what the splitter would leave out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Demand {
    /// It could match any bare ACK.
    Acks,
    /// It counts a flow's packets, or their bytes.
    Packets,
    /// It reads how long a stream is.
    Bytes,
    /// It tests the header of every packet.
    Headers,
}

impl HeaderRules {
    pub fn new(set: &RuleSet) -> Self {
        HeaderRules::ignoring(set, &[])
    }

    /// The view of `set` without the rules that have one of `sids`, which may then miss.
    pub fn ignoring(set: &RuleSet, sids: &[u32]) -> Self {
        let refused = set.refusals().iter().filter_map(|refusal| refusal.outline.as_deref().cloned());
        let mut outlines: Vec<Outline> = set.rules().iter().filter_map(Outline::of).chain(refused).collect();
        let count = outlines.iter().filter(|outline| !outline.needs_payload && !sids.contains(&outline.sid)).count();
        outlines.extend(set.read_by_suricata().filter_map(Outline::of));
        let event_names = written_only_by_events(&outlines);
        let heeded = || outlines.iter().filter(|outline| !sids.contains(&outline.sid));
        // A rule that waits for an event rule's flowint fires on the odd packet, or on whichever follows it.
        let follows_event = |outline: &Outline| {
            outline.pattern.tests.is_empty()
                && outline.gates.iter().any(|names| names.iter().all(|name| event_names.contains(name.as_str())))
        };
        let header_only = || heeded().filter(|outline| !outline.needs_payload && !follows_event(outline));

        let patterns = header_only().map(|outline| outline.pattern.clone()).collect();
        let all = Index::new(patterns, |pattern: &Pattern| &pattern.endpoints).deduplicated();
        let counting = heeded().filter_map(|outline| Some((outline.pattern.clone(), outline.count?)));
        let home_net = set.home_net();
        let demands = heeded().filter(|outline| is_broad(&outline.pattern.endpoints, &home_net));
        let demands = demands.filter_map(|outline| Some((demand(outline, follows_event(outline))?, outline.sid)));
        let indexes = Indexes {
            count,
            routine: all.general().iter().filter(|pattern| pattern.allows_routine(protocol::TCP)).cloned().collect(),
            all,
            counting: Index::new(counting.collect(), |entry| &entry.0.endpoints),
            demands: demands.collect(),
        };
        HeaderRules {
            indexes: Arc::new(indexes),
            affinities: Arc::new(Affinities::new(heeded())),
            has_event_rules: heeded()
                .any(|outline| matches!(outline.pattern.event, Some(Event::Stream | Event::Parser))),
        }
    }

    /// The same, but with no flow having an [`affinity`](Self::affinity).
    pub fn without_affinities(self) -> Self {
        HeaderRules { affinities: Arc::default(), ..self }
    }

    /// How many rules need no payload.
    pub fn len(&self) -> usize {
        self.indexes.count
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether `packet` could match a rule that needs no payload.
    pub fn could_match(&self, packet: &Packet) -> bool {
        let Indexes { all, routine, .. } = &*self.indexes;
        let general = if is_routine(packet) { routine } else { all.general() };
        let ends = [(packet.src().0, packet.src_port()), (packet.dst().0, packet.dst_port())];
        general.iter().chain(all.keyed(ends)).any(|pattern| pattern.matches(packet))
    }

    /// The same but quicker, for a packet whose flow has these `needs`.
    #[inline]
    pub fn could_match_in(&self, needs: FlowNeeds, packet: &Packet) -> bool {
        match (needs.has(FlowNeeds::KEYED_RULE), packet.is_tcp()) {
            (false, true) if is_routine(packet) => &self.indexes.routine[..],
            (false, false) if packet.is_udp() => self.indexes.all.general(),
            _ => return self.could_match(packet),
        }
        .iter()
        .any(|pattern| pattern.matches(packet))
    }

    /// What the rules need of `flow`.
    pub fn for_flow(&self, flow: &FlowKey) -> FlowNeeds {
        let Indexes { all, routine, counting, .. } = &*self.indexes;
        let (general, ends) =
            (if flow.protocol == protocol::TCP { &routine[..] } else { all.general() }, ends(flow, Side::Low));
        let applies = |pattern: &&Pattern| pattern.covers(flow) && pattern.allows_routine(flow.protocol);
        let headers = |pattern: &Pattern| if pattern.is_about_damage() { 0 } else { FlowNeeds::EVERY_HEADER };
        let general = general.iter().filter(applies).map(headers);
        let keyed = all.keyed(ends).filter(applies).map(|pattern| headers(pattern) | FlowNeeds::KEYED_RULE);
        let counts = counting.candidates(ends).filter(|entry| entry.0.covers(flow)).map(|entry| match entry.1 {
            Count::Packets => FlowNeeds::EVERY_PACKET,
            Count::Stream => FlowNeeds::EVERY_BYTE,
        });
        FlowNeeds(general.chain(keyed).chain(counts).fold(NonZeroU8::MIN, |needs, more| needs | more))
    }

    /// Whether a rule waits for a `stream-event` or an `app-layer-event`. If so, the sensor needs each segment that does
    /// not fit its connection, which only the caller can tell.
    #[inline]
    pub fn has_event_rules(&self) -> bool {
        self.has_event_rules
    }

    /// The hosts that a rule which could match `flow` tracks across flows. `packet` is the flow's first.
    pub fn affinity(&self, flow: &FlowKey, client: Side, packet: &Packet) -> Option<Affinity> {
        self.affinities.of(flow, client, packet)
    }

    /// The sids of the rules that make `demand` of whole networks, in order. Rules about a few hosts are left out.
    pub fn demanding(&self, demand: Demand) -> Vec<u32> {
        let mut sids = Vec::from_iter(self.indexes.demands.iter().filter(|own| own.0 == demand).map(|own| own.1));
        sids.sort_unstable();
        sids.dedup();
        sids
    }
}

fn written_only_by_events(outlines: &[Outline]) -> HashSet<&str, ahash::RandomState> {
    let mut names: HashMap<&str, bool, ahash::RandomState> = HashMap::default();
    for outline in outlines {
        for name in &outline.writes {
            *names.entry(name).or_insert(true) &= outline.pattern.event.is_some();
        }
    }
    names.into_iter().filter_map(|(name, only_events)| only_events.then_some(name)).collect()
}

fn demand(outline: &Outline, follows_event: bool) -> Option<Demand> {
    let pattern = &outline.pattern;
    let is_tested = !outline.needs_payload && !follows_event && !pattern.is_about_damage();
    match outline.count {
        Some(Count::Packets) => Some(Demand::Packets),
        _ if is_tested && pattern.matches_most_acks() => Some(Demand::Acks),
        Some(Count::Stream) => Some(Demand::Bytes),
        None if is_tested && [protocol::TCP, protocol::UDP].iter().any(|&number| pattern.allows_routine(number)) => {
            Some(Demand::Headers)
        }
        None => None,
    }
}

/// Whether each end of a header is the outside world, or a network of the inside.
fn is_broad(endpoints: &Endpoints, home_net: &AddressSet) -> bool {
    [&endpoints.source, &endpoints.destination].into_iter().all(|set| {
        let widest = set.ranges().iter().map(|&(first, last)| last - first).max().unwrap_or(0);
        let is_world = widest >= 1 << 28 && set.ranges().iter().any(|&(first, _)| first >> 32 <= 0xffff);
        is_world || set == home_net || widest >= 255 && set.intersects(home_net)
    })
}
