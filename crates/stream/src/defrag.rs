//! IP reassembly (RFC 791, RFC 8200 section 4.5).

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use weir_flow::DatagramKey;
use weir_packet::{Fragment, Packet, Time};

use crate::overlap::HostOs;
use crate::pieces::Pieces;

/// What an unfinished datagram costs beyond its pieces: its header, table entries and first tree node.
const OVERHEAD: usize = 800;
const IPV6_HEADER: usize = 40;

/// The limits of a [`Defragmenter`].
#[derive(Clone, Copy, Debug)]
pub struct DefragLimits {
    /// The memory for unfinished datagrams. Past it the oldest is dropped.
    pub memory: usize,
    /// How long a datagram waits for its last piece.
    pub timeout: Duration,
}

/// What became of the datagrams that came in pieces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DefragStats {
    /// Fragments seen.
    pub fragments: u64,
    /// Datagrams completed.
    pub reassembled: u64,
    /// Datagrams that stayed unfinished for too long.
    pub expired: u64,
    /// Datagrams dropped to stay under the memory cap.
    pub evicted: u64,
    /// Fragments that reach past 65,535 bytes or past their datagram's end.
    pub invalid: u64,
    /// The memory in use now.
    pub memory: usize,
}

struct Datagram {
    serial: u64,
    began: Time,
    /// The first fragment's IP header.
    header: Vec<u8>,
    len: Option<u64>,
    pieces: Pieces,
}

impl Datagram {
    fn memory(&self) -> usize {
        OVERHEAD + self.header.len() + self.pieces.memory()
    }
}

/// Unfinished datagrams.
pub struct Defragmenter {
    limits: DefragLimits,
    datagrams: hashbrown::HashMap<DatagramKey, Datagram, ahash::RandomState>,
    /// Their keys, oldest first.
    by_age: BTreeMap<u64, DatagramKey>,
    stats: DefragStats,
    oddity: Option<&'static str>,
}

impl Defragmenter {
    /// A defragmenter that holds no datagram.
    pub fn new(limits: DefragLimits) -> Defragmenter {
        Defragmenter {
            limits,
            datagrams: Default::default(),
            by_age: BTreeMap::new(),
            stats: DefragStats::default(),
            oddity: None,
        }
    }

    /// The defragmenter's counters.
    pub fn stats(&self) -> DefragStats {
        self.stats
    }

    /// What was odd about the last fragment, by its name in `decode-event`.
    pub fn take_oddity(&mut self) -> Option<&'static str> {
        self.oddity.take()
    }

    /// Takes in `packet`'s fragment. If that completes a datagram, returns it from its IP header on.
    pub fn handle_fragment(&mut self, packet: &Packet<'_>, receiver: HostOs, now: Time) -> Option<Vec<u8>> {
        let fragment = packet.fragment()?;
        self.stats.fragments += 1;
        self.handle_timeout(now);
        let extent = u64::from(fragment.offset)..u64::from(fragment.offset) + fragment.data.len() as u64;
        let key = DatagramKey::new(packet, &fragment);
        let known_len = self.datagrams.get(&key).and_then(|datagram| datagram.len);
        let of_version = |v4, v6| Some(if packet.is_ipv6() { v6 } else { v4 });
        let header = if packet.is_ipv6() { 0 } else { fragment.header.len() as u64 };
        if header + extent.end > u16::MAX.into() {
            self.oddity = of_version("ipv4.frag_pkt_too_large", "ipv6.frag_pkt_too_large");
        }
        if extent.end > known_len.unwrap_or(u16::MAX.into()) {
            if known_len.is_some_and(|len| extent.start < len) {
                self.oddity = self.oddity.or(of_version("ipv4.frag_overlap", "ipv6.frag_overlap"));
            }

            self.stats.invalid += 1;
            return None;
        }
        let datagram = self.datagrams.entry(key).or_insert_with(|| {
            let serial = self.stats.fragments;
            self.by_age.insert(serial, key);
            self.stats.memory += OVERHEAD;
            Datagram { serial, began: now, header: Vec::new(), len: None, pieces: Pieces::default() }
        });
        self.stats.memory -= datagram.memory();
        if fragment.offset == 0 && datagram.header.is_empty() {
            datagram.header = first_header(&fragment);
        }
        if !fragment.more && extent.end >= datagram.pieces.end() {
            datagram.len = Some(extent.end);
        }
        let before = datagram.pieces.bytes();
        datagram.pieces.insert(extent.start, fragment.data, &extent, receiver.fragment_policy());
        if datagram.pieces.bytes() < before + fragment.data.len() {
            self.oddity = of_version("ipv4.frag_overlap", "ipv6.frag_overlap");
        }
        self.stats.memory += datagram.memory();
        if datagram.len == Some(datagram.pieces.bytes() as u64) && !datagram.header.is_empty() {
            self.stats.reassembled += 1;
            return self.remove(key).map(|datagram| join(datagram, packet.is_ipv6()));
        }
        while self.stats.memory > self.limits.memory
            && let Some((_, &oldest)) = self.by_age.first_key_value()
        {
            self.remove(oldest);
            self.stats.evicted += 1;
        }
        None
    }

    /// Drops the datagrams that have waited too long.
    pub fn handle_timeout(&mut self, now: Time) {
        while let Some((_, &oldest)) = self.by_age.first_key_value()
            && now - self.datagrams[&oldest].began > self.limits.timeout
        {
            self.remove(oldest);
            self.stats.expired += 1;
        }
    }

    fn remove(&mut self, key: DatagramKey) -> Option<Datagram> {
        let datagram = self.datagrams.remove(&key)?;
        self.by_age.remove(&datagram.serial);
        self.stats.memory -= datagram.memory();
        Some(datagram)
    }
}

fn first_header(fragment: &Fragment<'_>) -> Vec<u8> {
    let mut header = fragment.header.to_vec();
    header[fragment.protocol_at] = fragment.protocol;
    header
}

fn join(Datagram { header: mut bytes, mut pieces, .. }: Datagram, ipv6: bool) -> Vec<u8> {
    let header_len = bytes.len();
    while let Some(piece) = pieces.take_at((bytes.len() - header_len) as u64) {
        bytes.extend_from_slice(&piece);
    }
    let length = |len: usize| u16::try_from(len).unwrap_or(u16::MAX).to_be_bytes();
    if ipv6 {
        let len = length(bytes.len() - IPV6_HEADER);
        bytes[4..6].copy_from_slice(&len);
    } else {
        let len = length(bytes.len());
        bytes[2..4].copy_from_slice(&len);
        bytes[6] &= 0x40; // keep only "don't fragment"
        bytes[7] = 0;
        bytes[10..12].fill(0);
        let checksum = weir_packet::checksum::of(&[&bytes[..header_len]]);
        bytes[10..12].copy_from_slice(&checksum.to_be_bytes());
    }
    bytes
}
