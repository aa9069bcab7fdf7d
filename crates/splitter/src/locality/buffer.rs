//! One buffer, and the grouping of its packets by flow.
//!
//! A flow carries its group's number in its own entry, which is in cache when its packet is pushed. That makes grouping
//! a counting sort with no table to look in. Groups leave in the order that they began, so even a flow that lost its
//! entry and began a second group stays in order.

use weir_packet::{Burst, Packet};

use super::{Place, UNBUFFERED};
use crate::clock::{NEVER, Tick};

/// A group's number must fit 16 bits.
const MAX_PACKETS: usize = u16::MAX as usize;

#[derive(Clone, Copy)]
struct Group {
    /// Its packets; while sorting, where its next packet goes.
    packets: u16,
    service: u16,
}

pub(super) struct Buffer {
    burst: Burst,
    serial: u32,
    /// When its oldest packet reached the splitter.
    pub(super) oldest: Tick,
    groups: Vec<Group>,
    /// Each packet's group.
    members: Vec<u16>,
    order: Vec<u32>,
}

impl Default for Buffer {
    fn default() -> Self {
        let (groups, members, order) = Default::default();
        Buffer { burst: Burst::default(), serial: 0, oldest: NEVER, groups, members, order }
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

    #[inline]
    pub(super) fn push(&mut self, place: &mut Place, packet: &Packet<'_>) {
        let known = place.burst == self.serial && place.buffer != UNBUFFERED;
        match self.groups.get_mut(usize::from(place.group)) {
            Some(group) if known => group.packets += 1,
            _ => {
                (place.burst, place.group) = (self.serial, self.groups.len() as u16);
                self.groups.push(Group { packets: 1, service: place.service });
            }
        }
        self.members.push(place.group);
        self.burst.push(packet);
    }

    /// Takes the burst, grouped by flow, and tells `run` the service and size of each group in turn.
    pub(super) fn take(&mut self, mut run: impl FnMut(u16, u64)) -> Burst {
        let mut start = 0;
        for group in &mut self.groups {
            run(group.service, group.packets.into());
            (group.packets, start) = (start, start + group.packets);
        }
        if self.groups.len() < self.members.len() {
            self.order.resize(self.members.len(), 0);
            for (index, &group) in (0..).zip(&self.members) {
                let next = &mut self.groups[usize::from(group)].packets;
                self.order[usize::from(*next)] = index;
                *next += 1;
            }
            self.burst.reorder(&self.order);
        }
        self.groups.clear();
        self.members.clear();
        self.oldest = NEVER;
        std::mem::take(&mut self.burst)
    }
}
