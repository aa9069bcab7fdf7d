//! Matching a flow's packets, streams and transactions against the rules.
//!
//! Each piece of input takes the same three steps. Prefilters name the candidate rules. The candidates are checked in
//! rule order, and each match changes flowbits and other state at once, so that a later rule sees it. Last, the
//! matches are committed: `pass` rules, suppressions and thresholds decide which become alerts.

mod candidates;
mod commit;
mod content;
mod packet;
mod raw;
mod state;
mod transaction;
mod window;

use weir_packet::{Packet, Time};
use weir_rules::{Buffer, Direction};

pub(crate) use transaction::Progress;
pub(crate) use window::{CHUNK, Window};

use crate::detector::{RuleId, Signature};
use crate::dispatch::Hint;
use crate::flow::Facts;
use crate::profile::Profile;
use crate::search::Searcher;
use crate::tuple::Tuple;
use crate::{Config, Detector, Events, Shared, Stats};
use candidates::Candidates;
use commit::Match;
use packet::Reassembled;

/// A packet, and what is known of it besides its bytes.
#[derive(Clone, Copy)]
pub(crate) struct Arrival<'a> {
    pub(crate) packet: &'a Packet<'a>,
    /// Whether it was put together from fragments.
    pub(crate) reassembled: bool,
    pub(crate) verify_checksums: bool,
    /// What another worker found in its payload.
    pub(crate) hint: Option<Hint<'a>>,
}

/// What is being inspected.
#[derive(Clone, Copy)]
struct Scene<'a> {
    tuple: Tuple,
    direction: Direction,
    /// The packet, unless these are bytes that arrived earlier.
    arrival: Option<&'a Arrival<'a>>,
    /// False for a fragment, and for the outside of a tunnel.
    in_flow: bool,
}

impl<'a> Scene<'a> {
    #[inline]
    fn new(facts: &Facts, direction: Direction, arrival: Option<&'a Arrival<'a>>) -> Scene<'a> {
        Scene { tuple: facts.tuple(direction), direction, arrival, in_flow: true }
    }

    #[inline]
    fn packet(&self) -> Option<&'a Packet<'a>> {
        self.arrival.map(|arrival| arrival.packet)
    }

    #[inline]
    fn payload(&self) -> &'a [u8] {
        self.packet().map_or(&[], |packet| packet.payload())
    }

    /// The value of a buffer that is part of the packet.
    fn header(&self, buffer: Buffer) -> Option<&'a [u8]> {
        let packet = self.packet()?;
        let address = |v4: usize, v6: usize| {
            if packet.is_ipv4() { packet.ip_header().get(v4..v4 + 4) } else { packet.ip_header().get(v6..v6 + 16) }
        };
        match buffer {
            Buffer::Ipv4Header if packet.is_ipv4() => Some(packet.ip_header()),
            Buffer::Ipv6Header if packet.is_ipv6() => Some(packet.ip_header()),
            Buffer::TcpHeader if packet.is_tcp() => Some(packet.transport_header()),
            Buffer::UdpHeader if packet.is_udp() => Some(packet.transport_header()),
            Buffer::Icmpv4Header if packet.is_ipv4() => packet.icmp().and_then(|_| icmp_header(packet.ip_payload())),
            Buffer::Icmpv6Header if packet.is_ipv6() => packet.icmp().map(|_| packet.transport_header()),
            Buffer::IpSource => address(12, 8),
            Buffer::IpDestination => address(16, 24),
            _ => None,
        }
    }
}

/// The fixed fields of an ICMP message, which for some types go on past eight bytes (RFC 792, 950 and 1256).
fn icmp_header(message: &[u8]) -> Option<&[u8]> {
    let length = match *message {
        [9, _, _, _, routers, words, ..] => 8 + 4 * usize::from(routers) * usize::from(words),
        [13 | 14, ..] => 20,
        [17 | 18, ..] => 12,
        _ => 8,
    };
    message.get(..length).or(message.get(..8))
}

/// What a worker keeps from one job to the next.
pub(crate) struct Tools {
    pub(crate) parsers: weir_protocols::Context,
    pub(crate) searcher: Searcher,
    pub(crate) events: Events,
    pub(crate) stats: Stats,
    pub(crate) profile: Option<Profile>,
    /// Where transforms write.
    room: [Vec<u8>; 2],
    candidates: Candidates,
    matches: Vec<Match>,
    reassembled: Reassembled,
}

impl Tools {
    pub(crate) fn new(config: &Config) -> Tools {
        Tools {
            parsers: weir_protocols::Context::new(&config.protocols),
            searcher: Searcher::new(&config.detect),
            events: Events::default(),
            stats: Stats::default(),
            profile: None,
            room: Default::default(),
            candidates: Candidates::default(),
            matches: Vec::new(),
            reassembled: Reassembled::default(),
        }
    }

    pub(crate) fn adopt(&mut self, detector: &Detector) {
        self.parsers.set_wanted(detector.wanted);
        self.candidates = Candidates::new(detector.len());
        self.profile = None;
    }
}

/// A worker at work.
pub(crate) struct Inspector<'a> {
    pub(crate) detector: &'a Detector,
    pub(crate) config: &'a Config,
    pub(crate) shared: &'a Shared,
    pub(crate) tools: &'a mut Tools,
    pub(crate) out: &'a mut dyn FnMut(&Events),
    /// The time of the packet in hand, or of the flow's last one.
    pub(crate) now: Time,
}

impl Inspector<'_> {
    /// Whether everything that `signature` asks holds, apart from its gate and its searches.
    #[inline]
    fn applies(&self, signature: &Signature, scene: &Scene<'_>, facts: &Facts) -> bool {
        let wants = &signature.flow;
        let header_holds = |packet| self.detector.rule(signature).header_tests.iter().all(|test| test.holds(packet));
        scene.tuple.is_over(signature.transport)
            && wants.established.is_none_or(|wanted| wanted == facts.is_established())
            && wants.reassembled.is_none_or(|wanted| wanted == scene.arrival.is_some_and(|it| it.reassembled))
            && (!signature.has_header_tests || scene.packet().is_some_and(header_holds))
            && signature.conditions.iter().all(|test| self.holds(test, scene, facts))
    }

    /// Runs `check`, which is one rule's searches, and accounts for it.
    #[inline]
    fn checking<R>(&mut self, rule: RuleId, scene: &Scene<'_>, check: impl FnOnce(&mut Tools) -> R) -> R {
        self.tools.stats.checks += 1;
        self.tools.searcher.source = scene.tuple.addresses[0];
        let began = self.tools.profile.as_ref().map(|profile| (profile.clock)());
        let result = check(self.tools);
        if let (Some(profile), Some(began)) = (&mut self.tools.profile, began) {
            let took = (profile.clock)().saturating_sub(began);
            profile.cost(rule).checks += 1;
            profile.cost(rule).time += took;
        }
        result
    }

    /// Passes on what has been logged, if there is at least `least` bytes of it.
    #[inline]
    pub(crate) fn pass_on_events(&mut self, least: usize) {
        if self.tools.events.len() >= least {
            (self.out)(&self.tools.events);
            self.tools.events.clear();
        }
    }
}
