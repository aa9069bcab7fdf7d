//! Which flows must meet on one sensor, because a rule counts or remembers across them.
//!
//! A flow gets its sensor at its first packet, when little but its addresses and ports is known, and rules that track
//! different hosts may all cover it. Then the rule that is likeliest to match decides: one that this packet bears out,
//! then one that names the port. Among equals the client is followed, since one client's flows are also what a rule
//! that tracks the server most often counts.

use std::cmp::Reverse;

use hashbrown::HashSet;
use weir_packet::{Address, FlowKey, Packet, Side, protocol};

use super::classifier::Classifier;
use super::pattern::ends;
use crate::model::{self, AppProto, Direction, Endpoints, PortSet, Track, Transport};
use crate::outline::{Outline, Pattern, Tracking};

/// A rule with no more ports than this on one side names its port.
const FEW_PORTS: u32 = 32;

/// The hosts whose flows a flow must meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Affinity {
    hosts: [Address; 2],
    len: usize,
    is_evident: bool,
}

impl Affinity {
    /// One host; or two, in order; or none, for a rule that counts the matches of all hosts together.
    pub fn hosts(&self) -> &[Address] {
        &self.hosts[..self.len]
    }

    /// Whether the flow's first packet bears the rule out. If not, only the header does.
    pub fn is_evident(&self) -> bool {
        self.is_evident
    }
}

/// Whose flows are kept together, the most preferred last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Owner {
    Pair,
    Server,
    Client,
    Everyone,
}

impl Owner {
    /// That of a rule which keeps `track`, and matches packets in `direction`.
    fn of(track: Track, direction: Direction) -> Owner {
        match track {
            Track::Host(side) if (side == model::Side::Source) == (direction == Direction::ToServer) => Owner::Client,
            Track::Host(_) => Owner::Server,
            Track::Pair => Owner::Pair,
            _ => Owner::Everyone,
        }
    }
}

/// How much a rule is preferred, when a flow's first packet does not bear it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Rank {
    /// Following either host keeps a pair together too.
    is_not_pair: bool,
    names_port: bool,
    owner: Owner,
}

/// One way in which a tracking rule can match a flow.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Entry {
    rank: Rank,
    transport: Transport,
    /// The direction of the packets that match.
    direction: Direction,
    /// The rule asks for the other direction. Which end of a datagram flow a sensor takes for the client depends on
    /// who spoke first.
    is_for_datagrams: bool,
    /// What a first packet can show of a match, beyond its addresses and ports.
    evidence: Option<Box<Evidence>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Evidence {
    pattern: Pattern,
    /// A string that a datagram must have, in lower case.
    literal: Option<Vec<u8>>,
}

impl Evidence {
    fn is_in(&self, packet: &Packet) -> bool {
        self.literal.as_ref().is_none_or(|literal| contains(packet.payload(), literal)) && self.pattern.matches(packet)
    }
}

/// Whether `payload` has `literal`, which is in lower case, in any case.
fn contains(payload: &[u8], literal: &[u8]) -> bool {
    let Some(&first) = literal.first() else { return true };
    let mut starts = memchr::memchr2_iter(first, first.to_ascii_uppercase(), payload);
    starts.any(|start| payload[start..].get(..literal.len()).is_some_and(|at| at.eq_ignore_ascii_case(literal)))
}

#[derive(Clone, Debug, Default)]
pub(super) struct Affinities {
    /// Each entry is filed under its header, from the client to the server.
    for_tcp: Classifier<Entry>,
    for_others: Classifier<Entry>,
}

impl Affinities {
    pub(super) fn new<'a>(outlines: impl Iterator<Item = &'a Outline>) -> Affinities {
        let mut entries: HashSet<(Endpoints, Entry), ahash::RandomState> = HashSet::default();
        for outline in outlines {
            let Some(tracking) = &outline.tracking else { continue };
            for pattern in patterns(&outline.pattern, &tracking.apps) {
                entries.extend(entries_of(&pattern, tracking, outline.needs_payload));
            }
        }
        // Once a packet has borne one out, those behind it need no trying.
        let mut entries = Vec::from_iter(entries);
        entries.sort_by_key(|(_, entry)| Reverse(entry.rank));
        let those = |fits: fn(&Entry) -> bool| Classifier::new(entries.iter().filter(|it| fits(&it.1)).cloned());
        Affinities {
            for_tcp: those(|entry| {
                !entry.is_for_datagrams && !matches!(entry.transport, Transport::Udp | Transport::Icmp)
            }),
            for_others: those(|entry| entry.transport != Transport::Tcp),
        }
    }

    pub(super) fn of(&self, flow: &FlowKey, client: Side, packet: &Packet) -> Option<Affinity> {
        let [from, to] = ends(flow, client);
        let is_from_client = from == (packet.src().0, packet.src_port());
        let direction = if is_from_client { Direction::ToServer } else { Direction::ToClient };
        let entries = if flow.protocol == protocol::TCP { &self.for_tcp } else { &self.for_others };
        let mut best = None;
        entries.for_each_match([from, to], |entry| {
            if entry.transport.carries(flow.protocol, flow.ipv6) {
                let could_decide = || entry.direction == direction && Some((true, entry.rank)) > best;
                let is_evident = entry.evidence.as_ref().is_some_and(|it| could_decide() && it.is_in(packet));
                best = best.max(Some((is_evident, entry.rank)));
            }
        });
        let (is_evident, Rank { owner, .. }) = best?;
        let (hosts, len) = match owner {
            Owner::Pair => (flow.addresses, 2),
            Owner::Server => ([Address(to.0); 2], 1),
            Owner::Client => ([Address(from.0); 2], 1),
            Owner::Everyone => (Default::default(), 0),
        };
        Some(Affinity { hosts, len, is_evident })
    }
}

/// The entries of a rule, for one of its patterns.
fn entries_of(pattern: &Pattern, tracking: &Tracking, needs_payload: bool) -> Vec<(Endpoints, Entry)> {
    let literal = tracking.literal.as_ref().filter(|_| pattern.transport != Transport::Tcp);
    let is_telling = if needs_payload { literal.is_some() } else { !pattern.tests.is_empty() };
    let evidence = is_telling.then(|| {
        Box::new(Evidence { pattern: pattern.clone(), literal: literal.map(|it| it.bytes.to_ascii_lowercase()) })
    });
    let ends = &pattern.endpoints;
    let names_port = is_few(&ends.source_ports) || is_few(&ends.destination_ports);
    let onward = Endpoints { either_way: false, ..ends.clone() };
    let back = Endpoints {
        source: ends.destination.clone(),
        source_ports: ends.destination_ports.clone(),
        destination: ends.source.clone(),
        destination_ports: ends.source_ports.clone(),
        either_way: false,
    };
    let mut ways = vec![(Direction::ToServer, &onward), (Direction::ToClient, &back)];
    if ends.either_way {
        ways.extend([(Direction::ToServer, &back), (Direction::ToClient, &onward)]);
    }
    let mut entries = Vec::new();
    for (direction, endpoints) in ways {
        let is_for_datagrams = tracking.direction == Some(direction.opposite());
        if is_for_datagrams && pattern.transport == Transport::Tcp {
            continue;
        }
        entries.extend(tracking.tracks.iter().map(|&track| {
            let entry = Entry {
                rank: Rank { is_not_pair: track != Track::Pair, names_port, owner: Owner::of(track, direction) },
                transport: pattern.transport,
                direction,
                is_for_datagrams,
                evidence: evidence.clone(),
            };
            (endpoints.clone(), entry)
        }));
    }
    entries
}

fn is_few(ports: &PortSet) -> bool {
    ports.ranges().iter().map(|&(first, last)| u32::from(last - first) + 1).sum::<u32>() <= FEW_PORTS
}

/// The transport that a protocol must run over, if only one will do, and its usual ports.
fn habitat(app: AppProto) -> (Transport, &'static [u16]) {
    match app {
        AppProto::Http | AppProto::Http2 => (Transport::Tcp, &[80, 3128, 8000, 8080]),
        AppProto::Tls => (Transport::Tcp, &[443, 8443]),
        AppProto::Ssh => (Transport::Tcp, &[22]),
        AppProto::Smtp => (Transport::Tcp, &[25, 587]),
        AppProto::Ftp => (Transport::Tcp, &[21]),
        AppProto::Smb => (Transport::Tcp, &[139, 445]),
        AppProto::Quic => (Transport::Udp, &[443]),
        AppProto::Dns => (Transport::Any, &[53]),
        AppProto::Sip => (Transport::Any, &[5060]),
        _ => (Transport::Any, &[]),
    }
}

/// A rule's pattern and, if that leaves the ports of its `apps` open, one for their usual ports at each end.
fn patterns(pattern: &Pattern, apps: &[AppProto]) -> Vec<Pattern> {
    let mut patterns = Vec::from_iter(apps.is_empty().then(|| pattern.clone()));
    for (transport, ports) in apps.iter().copied().map(habitat) {
        let mut anywhere = pattern.clone();
        if transport != Transport::Any {
            anywhere.transport = transport;
        }
        if pattern.endpoints.source_ports.is_any() && pattern.endpoints.destination_ports.is_any() {
            let usual: PortSet = ports.iter().map(|&port| (port, port)).collect();
            let (mut to, mut from) = (anywhere.clone(), anywhere.clone());
            to.endpoints.destination_ports = usual.clone();
            from.endpoints.source_ports = usual;
            patterns.extend([to, from]);
        }
        patterns.push(anywhere);
    }
    patterns
}
