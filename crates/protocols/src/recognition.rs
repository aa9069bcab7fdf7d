//! Trying the protocols on a flow's first bytes, and what came of it.

use std::collections::BTreeMap;

use weir_rules::Direction;

use crate::Carrier;
use crate::enabled::{Entry, Mode, Table};
use crate::parser::{Evidence, Probe, Protocol, Recognition};
use crate::protocols::{self, NamedProtocol};

/// The outcome of trying every protocol.
pub(crate) enum Lookup {
    /// With the direction in which such bytes travel.
    Found(&'static Protocol, Direction),
    Unknown,
    NeedMore,
}

impl Table {
    pub(crate) fn new(modes: &BTreeMap<String, Mode>, ports: &BTreeMap<String, Vec<u16>>, by_port: bool) -> Table {
        let entries = [(Carrier::Tcp, "tcp"), (Carrier::Udp, "udp")].map(|(carrier, suffix)| {
            let entry = |(row, protocol): (usize, &Protocol)| {
                let keys = [format!("{}/{suffix}", protocol.id.name()), protocol.id.name().into()];
                Entry {
                    id: protocol.id,
                    row,
                    mode: keys.iter().find_map(|key| modes.get(key)).copied().unwrap_or_default(),
                    ports: keys.iter().find_map(|key| ports.get(key)).map_or(protocol.ports, Vec::as_slice).into(),
                    needs_port: protocol.evidence == Evidence::Port
                        || by_port && protocol.evidence == Evidence::Structure,
                }
            };
            let carried = protocols::all().enumerate().filter(|(_, protocol)| protocol.carriers.contains(&carrier));
            carried.map(entry).filter(|entry| entry.mode != Mode::Off).collect()
        });
        Table { entries, by_port, by_server_port: false }
    }

    /// Only the protocols that [`AppProto`](weir_rules::AppProto) has.
    pub(crate) fn released() -> Table {
        let mut table = Table::new(&BTreeMap::new(), &BTreeMap::new(), false);
        for entries in &mut table.entries {
            entries.retain(|entry| entry.id.app().is_some());
        }
        table
    }

    /// Finds the first protocol that claims the bytes. Unless they are `final`, one that needs more holds up the rest.
    pub(crate) fn recognise(&self, mut probe: Probe, is_final: bool) -> Lookup {
        let mut last_resort = Lookup::Unknown;
        for entry in &self.entries[probe.carrier as usize] {
            probe.is_on_port = entry
                .ports
                .iter()
                .any(|&port| if self.by_server_port { port == probe.ports[1] } else { probe.has_port(port) });
            if entry.needs_port && !probe.is_on_port {
                continue;
            }
            let protocol = protocols::PROTOCOLS[entry.row];
            match (protocol.recognise)(&probe) {
                Recognition::Yes(direction) => return Lookup::Found(protocol, direction),
                Recognition::More if !is_final && probe.carrier == Carrier::Tcp => return Lookup::NeedMore,
                Recognition::More | Recognition::No => {}
            }
            if self.by_port && probe.is_on_port && protocol.could_be.is_some_and(|could_be| could_be(&probe)) {
                last_resort = Lookup::Found(protocol, probe.direction);
            }
        }
        last_resort
    }

    /// Finds a protocol in a datagram that follows unknown ones. Only those are tried that Suricata takes any first
    /// datagram on their ports for, since junk before them would otherwise hide them from Weir alone.
    pub(crate) fn recognise_later(&self, probe: Probe) -> Option<&'static Protocol> {
        let on_port = self.entries[Carrier::Udp as usize].iter().filter(|entry| entry.ports.contains(&probe.ports[1]));
        on_port.map(|entry| protocols::PROTOCOLS[entry.row]).find(|protocol| {
            let probe = Probe { is_on_port: true, ..probe };
            protocol.could_be.is_some() && (protocol.recognise)(&probe) == Recognition::Yes(probe.direction)
        })
    }
}

/// What the first bytes of one direction were found to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finding {
    /// There have been none, or too few.
    #[default]
    Pending,
    /// They were no protocol's.
    Failed,
    /// They were this one's.
    Found(NamedProtocol),
}

impl Finding {
    /// Its name in logs and rules.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Finding::Pending => None,
            Finding::Failed => Some("failed"),
            Finding::Found(protocol) => Some(protocol.name()),
        }
    }
}

/// What recognition has found in one flow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Findings {
    /// The flow's protocol.
    pub flow: Finding,
    /// What each direction looked like by itself.
    pub directions: [Finding; 2],
    /// The protocol that it had before the present one.
    pub original: Option<NamedProtocol>,
}
