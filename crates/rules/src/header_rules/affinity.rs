//! Which flows must meet on one sensor, because a rule counts or remembers across them.
//!
//! A flow gets its sensor at its first packet, when little but its addresses and ports is known, and rules that track
//! different hosts may all cover it. Then the rule that is likeliest to match decides: one that this packet bears out,
//! then one that names the port. Among equals the client is followed, since one client's flows are also what a rule
//! that tracks the server most often counts.

use hashbrown::HashSet;
use weir_packet::{Address, FlowKey, Packet, Side, protocol};

use super::index::Index;
use super::pattern::{carries, ends};
use crate::model::{self, AppProto, Direction, PortSet, Track, Transport};
use crate::outline::{Outline, Pattern};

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
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Pair,
    Server,
    Client,
    Everyone,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Entry {
    pattern: Pattern,
    direction: Option<Direction>,
    /// The tracked end of a matching packet. Without one, `is_pair` tells a pair from the rule as a whole.
    host: Option<model::Side>,
    is_pair: bool,
    needs_payload: bool,
    /// A string that a datagram must have, in lower case.
    literal: Option<Vec<u8>>,
    names_port: bool,
}

impl Entry {
    /// Whose flows it keeps together, if it matches packets in `direction`.
    fn owner(&self, direction: Direction) -> Owner {
        match self.host {
            Some(side) if (side == model::Side::Source) == (direction == Direction::ToServer) => Owner::Client,
            Some(_) => Owner::Server,
            None if self.is_pair => Owner::Pair,
            None => Owner::Everyone,
        }
    }

    /// Whether a flow's first packet can show more of a match than its addresses and ports do.
    fn is_telling(&self) -> bool {
        if self.needs_payload { self.literal.is_some() } else { !self.pattern.tests.is_empty() }
    }

    fn is_borne_out_by(&self, packet: &Packet) -> bool {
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
pub(super) struct Affinities(Index<Entry>);

impl Affinities {
    pub(super) fn new<'a>(outlines: impl Iterator<Item = &'a Outline>) -> Affinities {
        let mut entries: HashSet<Entry, ahash::RandomState> = HashSet::default();
        for outline in outlines {
            let Some(tracking) = &outline.tracking else { continue };
            for pattern in patterns(&outline.pattern, &tracking.apps) {
                let (ends, is_stream) = (&pattern.endpoints, pattern.transport == Transport::Tcp);
                let literal = tracking.literal.as_ref().filter(|_| !is_stream);
                entries.extend(tracking.tracks.iter().map(|track| Entry {
                    direction: tracking.direction,
                    host: if let Track::Host(side) = *track { Some(side) } else { None },
                    is_pair: *track == Track::Pair,
                    needs_payload: outline.needs_payload,
                    literal: literal.map(|content| content.bytes.to_ascii_lowercase()),
                    names_port: is_few(&ends.source_ports) || is_few(&ends.destination_ports),
                    pattern: pattern.clone(),
                }));
            }
        }
        Affinities(Index::new(entries.into_iter().collect(), |entry| &entry.pattern.endpoints))
    }

    pub(super) fn of(&self, flow: &FlowKey, client: Side, packet: &Packet) -> Option<Affinity> {
        let [from, to] = ends(flow, client);
        let sender = (packet.src().0, packet.src_port());
        let entries = self.0.candidates([from, to]).filter(|entry| carries(entry.pattern.transport, flow));
        let best = entries.fold(None, |mut best, entry| {
            for (direction, source, destination) in [(Direction::ToServer, from, to), (Direction::ToClient, to, from)] {
                // Which end of a datagram flow a sensor takes for the client depends on who spoke first.
                if flow.protocol == protocol::TCP && entry.direction == Some(direction.opposite()) {
                    continue;
                }
                let owner = entry.owner(direction);
                // Following either host keeps a pair together too.
                let rank = |is_evident| Some((is_evident, owner != Owner::Pair, entry.names_port, owner));
                let could_be_evident = entry.is_telling() && source == sender;
                if rank(could_be_evident) > best && entry.pattern.endpoints.matches_ends(source, destination) {
                    best = best.max(rank(could_be_evident && entry.is_borne_out_by(packet)));
                }
            }
            best
        });
        let (is_evident, .., owner) = best?;
        let (hosts, len) = match owner {
            Owner::Pair => (flow.addresses, 2),
            Owner::Server => ([Address(to.0); 2], 1),
            Owner::Client => ([Address(from.0); 2], 1),
            Owner::Everyone => (Default::default(), 0),
        };
        Some(Affinity { hosts, len, is_evident })
    }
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
