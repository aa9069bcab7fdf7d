//! The table of shunted flows, as it lies in the memory that the filter and this process share.
//!
//! A flow's hash chooses a [`Bucket`] and gives a tag. The tag's position in the bucket is that of the flow's
//! [`Entry`]. So a packet of a flow that is not shunted costs one cache line.

use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

use weir_packet::kernel_shunt::FlowTuple;
use weir_packet::{Endpoint, Side};

use crate::ebpf::map::Shared;

/// The flows in a bucket.
pub(super) const WAYS: u32 = 8;
pub(super) const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// In [`Entry::ended`].
pub(super) const ENDED: u32 = 1;
pub(super) const ENDED_BY_PLAIN_TEXT: u32 = 2;

/// In [`Sender::check`]: segments are dropped whatever their windows and timestamps.
pub(super) const UNCHECKED: u16 = 0;
/// They are checked, but the side has sent none since the offer, so there is nothing to check them against.
pub(super) const UNHEARD: u16 = 1;
pub(super) const HEARD: u16 = 2;

/// Where a key's last four bytes hold the second VLAN id, the protocol, and whether the flow is IPv6.
pub(super) const VLAN_BITS: i32 = 12;
pub(super) const PROTOCOL_SHIFT: i32 = 24;
pub(super) const IPV6_SHIFT: i32 = 31;

pub(super) const KEY_WORDS: usize = 5;

/// Times are by the monotonic clock.
#[repr(C, align(64))]
pub(super) struct Bucket {
    /// Zero where there is no flow.
    pub(super) tags: [AtomicU32; WAYS as usize],
    /// When a packet last came that would end any shunt of its flow. The flow need not be in the table: an offer may
    /// be on its way, made before the owner had read that packet.
    pub(super) last_control: AtomicU64,
    /// The same for a packet that would end a shunt of ciphertext.
    pub(super) last_plain: AtomicU64,
}

#[repr(C)]
pub(super) struct Entry {
    /// Zero while the kernel may drop packets.
    pub(super) ended: AtomicU32,
    pub(super) only_ciphertext: AtomicU16,
    /// Set once the filter has compared `seen` with the bucket's times.
    pub(super) confirmed: AtomicU16,
    /// When the newest packet came that the owner had read.
    pub(super) seen: AtomicU64,
    /// When the newest dropped packet came.
    pub(super) last: AtomicU64,
    pub(super) senders: [Sender; 2],
}

/// Whether the filter looks at packets.
#[repr(C)]
pub(super) struct Switch {
    /// Zero if it does.
    pub(super) resting: AtomicU64,
}

/// One direction of a flow.
#[repr(C)]
pub(super) struct Sender {
    pub(super) key: [AtomicU64; KEY_WORDS],
    pub(super) packets: AtomicU64,
    pub(super) bytes: AtomicU64,
    pub(super) next_seq: AtomicU32,
    pub(super) ack: AtomicU32,
    /// The end of the furthest window that it has offered.
    pub(super) edge: AtomicU32,
    /// Its newest timestamp, and that of its newest segment without data.
    pub(super) timestamp: AtomicU32,
    pub(super) bare_timestamp: AtomicU32,
    pub(super) window: AtomicU16,
    pub(super) window_scale: AtomicU16,
    /// [`UNCHECKED`], [`UNHEARD`] or [`HEARD`].
    pub(super) check: AtomicU16,
}

// SAFETY: it holds only atomic integers, and is aligned to more than 8.
unsafe impl Shared for Bucket {}
// SAFETY: it holds only atomic integers, some of 8 bytes.
unsafe impl Shared for Entry {}
// SAFETY: it is one atomic integer of 8 bytes.
unsafe impl Shared for Switch {}

/// What the filter reads from a packet that `side` sends: two addresses of 16 bytes and two ports, all as on the wire,
/// and then the VLAN ids, the protocol and the IP version.
pub(super) fn key(flow: &FlowTuple, side: Side) -> [u64; KEY_WORDS] {
    let (source, destination) = (flow.key.end(side), flow.key.end(side.other()));
    let [outer, inner] = flow.vlans[side.index()].map(u32::from);
    let kind = u32::from(flow.key.protocol) << PROTOCOL_SHIFT | u32::from(flow.key.ipv6) << IPV6_SHIFT;
    let mut bytes = [0; 8 * KEY_WORDS];
    bytes[..16].copy_from_slice(&address(source, flow.key.ipv6));
    bytes[16..32].copy_from_slice(&address(destination, flow.key.ipv6));
    bytes[32..34].copy_from_slice(&source.port.to_be_bytes());
    bytes[34..36].copy_from_slice(&destination.port.to_be_bytes());
    bytes[36..].copy_from_slice(&(outer | inner << VLAN_BITS | kind).to_ne_bytes());
    std::array::from_fn(|word| u64::from_ne_bytes(bytes.as_chunks().0[word]))
}

fn address(end: Endpoint, ipv6: bool) -> [u8; 16] {
    if ipv6 { end.address.0 } else { end.address.0 << 96 }.to_be_bytes()
}

/// The hash that the filter computes. It is the same for both directions and on any VLAN.
pub(super) fn hash(secret: u64, flow: &FlowTuple) -> u64 {
    let mix = |state: u64, word: u64| {
        let product = (state ^ word).wrapping_mul(HASH_MULTIPLIER);
        product ^ product >> 32
    };
    let [low, high] = [Side::Low, Side::High].map(|side| {
        let [first, second, ..] = key(flow, side);
        [first, second, flow.key.end(side).port.into()].into_iter().fold(secret, mix)
    });
    mix(low.wrapping_add(high), flow.key.protocol.into())
}
