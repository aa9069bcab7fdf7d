//! Recognising the second copy that a mirror port makes.
//!
//! Two frames are the same packet if all that a switch or router leaves alone is the same, to the last byte. That
//! includes the IPv4 identification, which tells a retransmission from a copy. Where there is none, only the way that
//! the frame came can tell them apart.
//!
//! A trunk shows a routed packet on two VLANs, and which comes first depends on its direction. A sensor that keys flows
//! on VLANs would get half of the conversation on each. So once two hosts have had a copy on a second VLAN, whatever
//! they send there is given the tags of the first.

use hashbrown::HashMap;
use weir_flow::{Tick, Vlans, ticks};
use weir_packet::Packet;

use crate::config::FilterConfig;
use crate::rewrite::retag;

/// With [`WAYS`], remembers 5 ms of packets at up to about 10 Mpps.
const SETS: usize = 1 << 15;
const WAYS: usize = 4;
/// A switch mirrors a frame on its way in and out within this. No stack retransmits so soon.
const SAME_SWITCH: Tick = 50_000;
/// The most pairs of hosts whose second VLAN is remembered in each of two periods. The copies of further pairs pass.
const MAX_ALIASES: usize = 1 << 20;
/// An alias is forgotten after one or two such periods of silence.
const ALIAS_PERIOD: Tick = 600_000_000_000;

/// What a packet is to the sensors.
pub(crate) enum Novelty {
    Original,
    /// An original, to be forwarded as this frame.
    Retagged(Vec<u8>),
    Copy,
}

/// For a hash of two hosts and the VLANs of their copies, the VLANs of their originals.
#[derive(Default)]
struct Aliases {
    recent: HashMap<u64, Vlans, ahash::RandomState>,
    older: HashMap<u64, Vlans, ahash::RandomState>,
    period_end: Tick,
}

impl Aliases {
    fn get(&mut self, key: u64) -> Option<Vlans> {
        self.recent.get(&key).copied().or_else(|| {
            let vlans = *self.older.get(&key)?;
            self.insert(key, vlans);
            Some(vlans)
        })
    }

    /// Tells whether there was room.
    fn insert(&mut self, key: u64, vlans: Vlans) -> bool {
        let has_room = self.recent.len() < MAX_ALIASES;
        if has_room {
            self.recent.insert(key, vlans);
        }
        has_room
    }
}

#[derive(Clone, Copy, Default)]
struct Sighting {
    packet: u64,
    /// The link headers and TTL with which it was forwarded.
    way: u32,
    /// Whether a copy has come since.
    copied: bool,
    vlans: Vlans,
    at: Tick,
}

pub(crate) struct Dedup {
    sets: Vec<[Sighting; WAYS]>,
    window: Tick,
    hasher: ahash::RandomState,
    aliases: Aliases,
}

impl Dedup {
    /// The stage, if `config` turns it on.
    pub(crate) fn new(config: &FilterConfig) -> Option<Dedup> {
        config.dedup.then(|| Dedup {
            sets: vec![Default::default(); SETS],
            window: ticks(config.dedup_window),
            hasher: ahash::RandomState::new(),
            aliases: Aliases::default(),
        })
    }

    pub(crate) fn judge(&mut self, packet: &Packet<'_>, at: Tick) -> Novelty {
        if at >= self.aliases.period_end {
            self.aliases.older = std::mem::take(&mut self.aliases.recent);
            self.aliases.period_end = at.saturating_add(ALIAS_PERIOD);
        }
        let (own, original) = (Vlans::of(packet), self.original(packet, at));
        let shown = self.shown(packet, own);
        match original.map(|vlans| self.shown(packet, vlans)) {
            None if shown == own => Novelty::Original,
            None => retag(packet, shown).map_or(Novelty::Original, Novelty::Retagged),
            Some(first) if first == shown || !packet.is_ip() => Novelty::Copy,
            Some(first) => {
                let key = self.alias_key(packet, own);
                let is_joined = retag(packet, first).is_some() && self.aliases.insert(key, first);
                if is_joined { Novelty::Copy } else { Novelty::Original }
            }
        }
    }

    /// The VLANs on which sensors see what `packet`'s hosts send on `vlans`.
    fn shown(&mut self, packet: &Packet<'_>, vlans: Vlans) -> Vlans {
        if self.aliases.recent.is_empty() && self.aliases.older.is_empty() {
            return vlans;
        }
        self.aliases.get(self.alias_key(packet, vlans)).unwrap_or(vlans)
    }

    fn alias_key(&self, packet: &Packet<'_>, vlans: Vlans) -> u64 {
        let (source, destination) = (packet.src(), packet.dst());
        self.hasher.hash_one((source.min(destination), source.max(destination), vlans))
    }

    /// If `packet` is a copy, the VLANs of its original.
    fn original(&mut self, packet: &Packet<'_>, at: Tick) -> Option<Vlans> {
        let (hash, way) = self.fingerprint(packet);
        let set = &mut self.sets[hash as usize % SETS];
        let fresh = Sighting { packet: hash, way, copied: false, vlans: Vlans::of(packet), at };
        let Some(seen) = set.iter_mut().find(|seen| seen.packet == hash) else {
            if let Some(oldest) = set.iter_mut().min_by_key(|seen| seen.at) {
                *oldest = fresh;
            }
            return None;
        };
        let apart = at.abs_diff(seen.at);
        // A frame that came the same way can only be the second of a pair. A third is the sender's own repeat.
        let pair = !seen.copied && (packet.ip_id() != 0 || apart <= SAME_SWITCH);
        let copy = apart <= self.window && (seen.way != way || pair);
        *seen = if copy { Sighting { copied: true, ..*seen } } else { fresh };
        copy.then_some(seen.vlans)
    }

    /// Hashes of what copies share, and of what they may not.
    fn fingerprint(&self, packet: &Packet<'_>) -> (u64, u32) {
        let data = packet.frame.data;
        if !packet.is_ip() {
            let tags_end = if data.len() > 14 { 12 + 4 * packet.vlans().len() } else { 0 };
            let (link, rest) = data.split_at(tags_end.min(data.len()));
            return (self.hasher.hash_one(rest), self.hasher.hash_one(link) as u32);
        }
        // Routers rewrite the traffic class, the TTL and the header checksum.
        let ip = packet.ip_packet();
        let (fields, rest) = if packet.is_ipv6() { (&ip[4..7], &ip[8..]) } else { (&ip[2..8], &ip[12..]) };
        let link = &data[packet.ethernet_offset().unwrap_or(0)..packet.ip_offset()];
        let way = self.hasher.hash_one((link, packet.ttl()));
        (self.hasher.hash_one((fields, packet.protocol(), rest)), way as u32)
    }
}
