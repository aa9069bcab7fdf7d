//! The rules that a packet without payload can match, in the form that the splitter's filter needs.

use crate::{AddressSet, Endpoints, HeaderTest, PortSet, Rule, RuleSet, Transport};
use std::collections::HashMap;
use std::sync::Arc;
use weir_packet::{Packet, TcpFlags, protocol};

/// What a header-only rule asks that needs no state. The rest (flow, flowbits, unknown options) is taken to hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Outline {
    transport: Transport,
    endpoints: Endpoints,
    tests: Vec<HeaderTest>,
}

impl Outline {
    /// `None` if the rule needs payload. It may be a rule that was only partly understood.
    pub(crate) fn of(rule: &Rule) -> Option<Outline> {
        let wants_bytes = |test: &HeaderTest| matches!(test, HeaderTest::PayloadSize(size) if !size.holds(0));
        if rule.needs_payload() || rule.header_tests.iter().any(wants_bytes) {
            return None;
        }
        let mut outline =
            Outline { transport: rule.transport, endpoints: rule.endpoints.clone(), tests: rule.header_tests.clone() };
        outline.tests.retain(|test| !matches!(test, HeaderTest::PayloadSize(_)));
        if !rule.services.is_empty() {
            outline.endpoints.source_ports = PortSet::any();
            outline.endpoints.destination_ports = PortSet::any();
        }
        Some(outline)
    }

    #[inline]
    fn matches(&self, packet: &Packet) -> bool {
        self.tests.iter().all(|test| test.holds(packet))
            && self.transport.matches(packet)
            && self.endpoints.matches(packet)
    }

    /// Whether the protocol and the flags allow a TCP segment that has ACK alone set.
    fn allows_plain_ack(&self) -> bool {
        use crate::HeaderField::{IcmpCode, IcmpId, IcmpSeq, IcmpType, Icmpv6Mtu, Protocol};
        let allows = |test: &HeaderTest| match test {
            HeaderTest::TcpFlags(flags) => flags.holds(TcpFlags::ACK.0),
            HeaderTest::Field(Protocol, number) => number.holds(protocol::TCP.into()),
            HeaderTest::Field(IcmpType | IcmpCode | IcmpId | IcmpSeq | Icmpv6Mtu, _) => false,
            _ => true,
        };
        !matches!(self.transport, Transport::Udp | Transport::Icmp | Transport::Other(_))
            && self.tests.iter().all(allows)
    }
}

/// Answers whether a packet without payload could match a rule. When in doubt it says yes: it knows no flow state,
/// and it includes the rules that were refused here, because another sensor may run them.
#[derive(Clone, Debug, Default)]
pub struct HeaderRules {
    count: usize,
    all: Arc<[Outline]>,
    /// Those of `all` that are left to test on the packet that the filter asks about most.
    for_plain_ack: Arc<[Outline]>,
}

impl HeaderRules {
    pub fn new(set: &RuleSet) -> Self {
        let refused = set.refusals().iter().filter_map(|refusal| refusal.outline.as_deref().cloned());
        let outlines: Vec<Outline> = set.rules().iter().filter_map(Outline::of).chain(refused).collect();
        let count = outlines.len();
        let all = unite(unite(outlines, |ends| &mut ends.source), |ends| &mut ends.destination);
        let for_plain_ack = all.iter().filter(|outline| outline.allows_plain_ack()).cloned().collect();
        HeaderRules { count, all: all.into(), for_plain_ack }
    }

    /// How many rules need no payload.
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Whether `packet`, which has no payload, could match a rule.
    #[inline]
    pub fn could_match(&self, packet: &Packet) -> bool {
        let plain_ack = packet.tcp().is_some_and(|tcp| tcp.flags() == TcpFlags::ACK);
        let outlines = if plain_ack { &self.for_plain_ack } else { &self.all };
        outlines.iter().any(|outline| outline.matches(packet))
    }
}

/// Joins outlines that differ only in one side's addresses, so that a block list of many rules is one binary search.
fn unite(outlines: Vec<Outline>, side: fn(&mut Endpoints) -> &mut AddressSet) -> Vec<Outline> {
    let mut groups: HashMap<Outline, Vec<(u128, u128)>> = HashMap::new();
    for mut outline in outlines {
        let addresses = std::mem::take(side(&mut outline.endpoints));
        groups.entry(outline).or_default().extend(addresses.ranges());
    }
    let join = |(mut outline, ranges): (Outline, Vec<_>)| {
        *side(&mut outline.endpoints) = ranges.into_iter().collect();
        outline
    };
    groups.into_iter().map(join).collect()
}
