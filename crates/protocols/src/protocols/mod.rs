//! The protocols, one module each.

use weir_rules::{AppProto, Direction};

use crate::Carrier;
use crate::parser::{Probe, Protocol, Verdict};

/// In the order in which they are tried.
static PROTOCOLS: &[&Protocol] = &[];

pub(crate) fn find(proto: AppProto) -> Option<&'static Protocol> {
    PROTOCOLS.iter().copied().find(|protocol| protocol.proto == proto)
}

/// The outcome of trying every protocol.
pub(crate) enum Recognition {
    /// With the direction in which such bytes travel.
    Found(&'static Protocol, Direction),
    Unknown,
    NeedMore,
}

/// Finds the first protocol that claims the bytes. Unless they are `final`, one that needs more holds up the rest.
pub(crate) fn recognise(probe: &Probe, is_final: bool) -> Recognition {
    for protocol in PROTOCOLS.iter().filter(|protocol| protocol.carriers.contains(&probe.carrier)) {
        match (protocol.recognise)(probe) {
            Verdict::Yes(direction) => return Recognition::Found(protocol, direction),
            Verdict::More if !is_final && probe.carrier == Carrier::Tcp => return Recognition::NeedMore,
            Verdict::More | Verdict::No => {}
        }
    }
    Recognition::Unknown
}
