//! One buffer, and the grouping of its packets by flow.
//!
//! A flow carries its group's number in its own entry, which is in cache when its packet is pushed. That makes grouping
//! a counting sort with no table to look in. Groups leave in the order that they began, so even a flow that lost its
//! entry and began a second group stays in order.

use prefetch_index::prefetch_index;
use weir_packet::{Burst, Packet};

use super::{Place, UNBUFFERED};
use crate::Runs;
use crate::clock::{NEVER, Tick};

/// A group's number must fit 16 bits.
const MAX_PACKETS: usize = u16::MAX as usize;

#[derive(Clone, Copy)]
struct Member {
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
    members: Vec<Member>,
}

impl Default for Buffer {
    fn default() -> Self {
        Buffer { burst: Burst::default(), serial: 0, oldest: NEVER, members: Vec::new() }
    }
}

impl Buffer {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.members.len()
    }

    /// Whether a burst is under way, with room for `packet`.
    #[inline]
    pub(super) fn takes(&self, packet: &Packet<'_>, size: usize) -> bool {
        (1..MAX_PACKETS).contains(&self.len()) && self.burst.bytes() + packet.frame.data.len() <= size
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
        (place.burst, place.group) = (self.serial, group);
        self.members.push(Member { group, service: place.service });
        prefetch_index(&self.members, self.len() + 64 / size_of::<Member>());
        self.burst.push(packet);
    }

    /// Takes the burst, grouped by flow, and counts its `runs`, which go on from a packet of the service `last`.
    pub(super) fn take(&mut self, sorter: &mut Sorter, runs: &mut Runs, last: &mut Option<u16>) -> Burst {
        let Sorter { next, order } = sorter;
        next.clear();
        next.resize(self.len(), 0);
        self.members.iter().for_each(|member| next[usize::from(member.group)] += 1);
        let mut start = 0;
        next.iter_mut().for_each(|packets| (*packets, start) = (start, start + *packets));
        order.resize(self.len(), 0);
        for (index, member) in (0..).zip(&self.members) {
            let place = &mut next[usize::from(member.group)];
            order[usize::from(*place)] = index;
            *place += 1;
        }
        order.iter().for_each(|&index| runs.count(last, self.members[index as usize].service));
        self.burst.reorder(order);
        self.members.clear();
        self.oldest = NEVER;
        std::mem::take(&mut self.burst)
    }
}
