//! Recognising the second copy that a mirror port makes.
//!
//! Two frames are the same packet if all that a switch or router leaves alone is the same, to the last byte. That
//! includes the IPv4 identification, which tells a retransmission from a copy. Where there is none, only the way that
//! the frame came can tell them apart.

use weir_packet::Packet;

use crate::clock::Tick;

/// With [`WAYS`], remembers 5 ms of packets at up to about 10 Mpps.
const SETS: usize = 1 << 15;
const WAYS: usize = 4;
/// A switch mirrors a frame on its way in and out within this. No stack retransmits so soon.
const SAME_SWITCH: Tick = 50_000;

#[derive(Clone, Copy, Default)]
struct Sighting {
    packet: u64,
    /// The link headers and TTL with which it was forwarded.
    way: u32,
    /// Whether a copy has come since.
    copied: bool,
    at: Tick,
}

pub(crate) struct Dedup {
    sets: Vec<[Sighting; WAYS]>,
    window: Tick,
    hasher: ahash::RandomState,
}

impl Dedup {
    pub(crate) fn new(window: Tick) -> Dedup {
        Dedup { sets: vec![Default::default(); SETS], window, hasher: ahash::RandomState::new() }
    }

    pub(crate) fn is_copy(&mut self, packet: &Packet<'_>, at: Tick) -> bool {
        let (hash, way) = self.fingerprint(packet);
        let set = &mut self.sets[hash as usize % SETS];
        let fresh = Sighting { packet: hash, way, copied: false, at };
        let Some(seen) = set.iter_mut().find(|seen| seen.packet == hash) else {
            if let Some(oldest) = set.iter_mut().min_by_key(|seen| seen.at) {
                *oldest = fresh;
            }
            return false;
        };
        let apart = at.abs_diff(seen.at);
        // A frame that came the same way can only be the second of a pair. A third is the sender's own repeat.
        let pair = !seen.copied && (packet.ip_id() != 0 || apart <= SAME_SWITCH);
        let copy = apart <= self.window && (seen.way != way || pair);
        *seen = if copy { Sighting { copied: true, ..*seen } } else { fresh };
        copy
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
