//! One buffer, and the grouping of its packets by flow.
//!
//! A flow carries its group's number in its own entry, which is in cache when its packet is pushed. That makes grouping
//! a counting sort with no table to look in. Groups leave in the order that they began, so even a flow that lost its
//! entry and began a second group stays in order.

use prefetch_index::prefetch_index;
use weir_flow::{NEVER, Tick};
use weir_packet::{Burst, Packet};

use crate::counters::Runs;
use crate::flow::{Place, UNBUFFERED};

/// A burst has at most a packet for every so many bytes of its size, so that small packets do not overrun a sensor's
/// ring, which has a slot for each.
const BYTES_PER_PACKET: usize = 256;
/// The bounds on that. A group's number must fit 16 bits.
const MAX_PACKETS: (usize, usize) = (4096, u16::MAX as usize);

/// When a buffer is full.
#[derive(Clone, Copy, Default)]
pub(super) struct Capacity {
    bytes: usize,
    packets: usize,
}

impl Capacity {
    pub(super) fn new(size: u64) -> Capacity {
        let bytes = usize::try_from(size).unwrap_or(usize::MAX);
        Capacity { bytes, packets: (bytes / BYTES_PER_PACKET).clamp(MAX_PACKETS.0, MAX_PACKETS.1) }
    }
}

#[derive(Clone, Copy)]
struct Entry {
    /// The index of the first packet of its flow.
    group: u16,
    service: u16,
}

/// Room for sorting, shared by all buffers so that it stays in cache.
#[derive(Default)]
pub(super) struct Sorter {
    /// By group: how many packets it has, and then where its next one goes.
    next: Vec<u16>,
    order: Vec<u32>,
}

pub(super) struct Buffer {
    burst: Burst,
    serial: u32,
    /// When its oldest packet reached the splitter.
    pub(super) oldest: Tick,
    entries: Vec<Entry>,
}

impl Default for Buffer {
    fn default() -> Self {
        Buffer { burst: Burst::default(), serial: 0, oldest: NEVER, entries: Vec::new() }
    }
}

impl Buffer {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether a burst is under way, with room for `packet`.
    #[inline]
    pub(super) fn takes(&self, packet: &Packet<'_>, capacity: Capacity) -> bool {
        (1..capacity.packets).contains(&self.len()) && self.burst.bytes() + packet.frame.data.len() <= capacity.bytes
    }

    /// Whether the flow at `place` has packets here.
    pub(super) fn has(&self, place: &Place) -> bool {
        self.len() > 0 && place.burst == self.serial
    }

    pub(super) fn begin(&mut self, burst: Burst, serial: u32) {
        self.burst = burst;
        self.serial = serial;
    }

    #[inline(always)]
    pub(super) fn push(&mut self, place: &mut Place, packet: &Packet<'_>) {
        let known =
            (place.burst == self.serial) & (place.buffer != UNBUFFERED) & (usize::from(place.group) < self.len());
        let group = if known { place.group } else { self.len() as u16 };
        place.burst = self.serial;
        place.group = group;
        self.entries.push(Entry { group, service: place.service });
        prefetch_index(&self.entries, self.len() + 64 / size_of::<Entry>());
        self.burst.push(packet);
    }

    /// Takes the burst, grouped by flow, and counts its `runs`, which go on from a packet of the service `last`.
    pub(super) fn take(&mut self, sorter: &mut Sorter, runs: &mut Runs, last: &mut Option<u16>) -> Burst {
        let Sorter { next, order } = sorter;
        next.clear();
        next.resize(self.len(), 0);
        for entry in &self.entries {
            next[usize::from(entry.group)] += 1;
        }
        let mut start = 0;
        let mut groups = 0;
        for (packets, first) in next.iter_mut().zip(&self.entries) {
            let (has_packets, service) = (*packets > 0, Some(first.service));
            groups += usize::from(has_packets);
            runs.runs += u64::from(has_packets & (*last != service));
            *last = if has_packets { service } else { *last };
            start += std::mem::replace(packets, start);
        }
        runs.packets += self.len() as u64;
        if groups < self.len() {
            order.resize(self.len(), 0);
            for (index, entry) in (0..).zip(&self.entries) {
                let place = &mut next[usize::from(entry.group)];
                order[usize::from(*place)] = index;
                *place += 1;
            }
            self.burst.reorder(order);
        }
        self.entries.clear();
        self.oldest = NEVER;
        std::mem::take(&mut self.burst)
    }
}
