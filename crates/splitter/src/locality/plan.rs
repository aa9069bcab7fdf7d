//! Which buffer a flow takes.
//!
//! The choice depends on the two ports alone, never on who spoke first. So both directions, a flow's fragments, and a
//! flow that was forgotten and picked up again all find the same buffer.

use std::collections::BTreeMap;

use crate::config::{LocalityConfig, LocalityKey, LocalityPolicy, MAX_BUFFERS};
use crate::flow::{Place, UNBUFFERED};

/// The first port that is not a system port (RFC 6335 §6).
const USER_PORTS: u16 = 1024;

pub(crate) struct Plan {
    policy: LocalityPolicy,
    key: LocalityKey,
    /// By port, up to the highest that is unbuffered or belongs to a traffic type: whether it is such, and its buffer.
    named: Vec<Option<Option<u8>>>,
    /// Buffers 1 to `dedicated` belong to traffic types, and the `shared` after them are hashed into.
    dedicated: u8,
    shared: u8,
}

impl Plan {
    /// How many buffers a sensor has, apart from the unbuffered path.
    pub(super) fn buffers(config: &LocalityConfig) -> usize {
        if config.policy == LocalityPolicy::Off { 0 } else { config.buffers.clamp(1, MAX_BUFFERS) }
    }

    pub(crate) fn new(config: &LocalityConfig) -> Plan {
        let buffers = Plan::buffers(config) as u8;
        // The web comes first, in case there are too few buffers for all. One is always left to share.
        let mut types: Vec<_> = config.types.values().filter(|ports| !ports.is_empty()).collect();
        types.sort_by_key(|ports| !(ports.contains(&443) || ports.contains(&80)));
        let (mut named, mut dedicated) = (BTreeMap::new(), 0);
        for ports in types {
            let own = config.policy == LocalityPolicy::Td && dedicated + 1 < buffers;
            dedicated += u8::from(own);
            named.extend(ports.iter().map(|&port| (port, own.then_some(dedicated))));
        }
        named.extend(config.unbuffered.iter().map(|&port| (port, Some(UNBUFFERED))));
        let named = (0..=named.keys().max().copied().unwrap_or(0)).map(|port| named.get(&port).copied()).collect();
        Plan { policy: config.policy, key: config.key, named, dedicated, shared: buffers - dedicated }
    }

    #[inline]
    fn named(&self, port: u16) -> Option<Option<u8>> {
        *self.named.get(usize::from(port))?
    }

    pub(crate) fn is_off(&self) -> bool {
        self.policy == LocalityPolicy::Off
    }

    /// Whether a flow between `ports` announces others.
    pub(crate) fn is_announcing(&self, ports: [u16; 2]) -> bool {
        ports.iter().any(|&port| self.named(port) == Some(Some(UNBUFFERED)))
    }

    /// The place of a flow between `ports`, in either order.
    pub(crate) fn place(&self, ports: [u16; 2]) -> Place {
        let (low, high) = (ports[0].min(ports[1]), ports[0].max(ports[1]));
        let high_serves = low >= USER_PORTS && self.named(high).is_some() && self.named(low).is_none();
        let (service, client) = if high_serves { (high, low) } else { (low, high) };
        Place::new(service, if self.is_announcing(ports) { UNBUFFERED } else { self.buffer(service, client) })
    }

    /// Moves `place` to the buffer of a packet's destination port, if that is the key.
    #[inline]
    pub(crate) fn redirect(&self, place: &mut Place, src_port: u16, dst_port: u16) {
        if self.key == LocalityKey::Destination && place.buffer != UNBUFFERED {
            place.buffer = self.buffer(dst_port, src_port);
        }
    }

    fn buffer(&self, port: u16, other: u16) -> u8 {
        let hashed = match self.policy {
            LocalityPolicy::Off => return UNBUFFERED,
            LocalityPolicy::Sd => u32::from(other) << 16 | u32::from(port),
            LocalityPolicy::D | LocalityPolicy::Td => match self.named(port) {
                Some(Some(buffer)) => return buffer,
                _ => u32::from(port),
            },
        };
        let share = (u64::from(hashed.wrapping_mul(0x9e37_79b1)) * u64::from(self.shared)) >> 32;
        1 + self.dedicated + share as u8
    }
}
