//! Shedding on purpose while a sensor is falling behind.
//!
//! A sensor that loses packets at random loses alerts from every flow. Most alerts come early in a flow, and most packets
//! late in a few. So the [`Shedder`] turns the pressure that it is told of into a share of packets to keep, and that
//! share into a length at which flows are cut, from a histogram of where in their flows recent packets fell. If the heads
//! of all flows are still too much, it refuses some new flows altogether.

use crate::Dropped;

/// Histogram classes: two for each doubling of a flow's length.
const CLASSES: usize = 96;
/// How far below the rate that a sensor was seen to manage to aim, so that its backlog drains.
const BACK_OFF: f64 = 0.9;
/// How much more to offer after each report without pressure.
const PROBE: f64 = 1.01;
/// The least share kept, so that there is traffic by which to see a recovery.
const MIN_SHARE: f64 = 0.02;
/// The weight of the latest period in the histogram.
const SMOOTHING: f64 = 0.25;

/// How a sensor has fared since the last report.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pressure {
    /// Whether it is falling behind: its queue is filling, or it has lost packets.
    pub behind: bool,
    /// The share of the packets sent to it that it lost, from 0 to 1.
    pub lost: f64,
}

/// Whether a flow is being shed. It stays so until its sensor recovers: a flow with holes is of no use to a sensor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shed {
    No,
    Tail,
    Whole,
}

pub(crate) struct Shedder {
    /// Packets offered in this period and, smoothed, in earlier ones, by the length of their flow so far.
    offered: [u32; CLASSES],
    history: [f64; CLASSES],
    /// The share of packets to keep.
    share: f64,
    /// Reports since the last with pressure.
    calm: u32,
    /// Flows are cut at this length.
    cut: u64,
    /// The share of new flows to refuse, and the part of a flow that is owed.
    refuse: f64,
    owed: f64,
}

impl Default for Shedder {
    fn default() -> Self {
        let (offered, history) = ([0; CLASSES], [0.0; CLASSES]);
        Shedder { offered, history, share: 1.0, calm: 0, cut: u64::MAX, refuse: 0.0, owed: 0.0 }
    }
}

#[inline]
fn class(bytes: u64) -> usize {
    let doublings = (bytes | 2).ilog2();
    (2 * doublings as usize + (bytes >> (doublings - 1) & 1) as usize).min(CLASSES - 1)
}

/// The least length in `class`.
fn class_start(class: usize) -> u64 {
    (2 + class as u64 % 2) << (class / 2) >> 1
}

impl Shedder {
    /// The share of packets that it aims to drop.
    pub(crate) fn shedding(&self) -> f64 {
        1.0 - self.share
    }

    /// Decides on a new flow.
    pub(crate) fn admit(&mut self) -> Shed {
        self.owed += self.refuse;
        if self.owed < 1.0 {
            return Shed::No;
        }
        self.owed -= 1.0;
        Shed::Whole
    }

    /// Decides on a packet that follows `bytes` of its flow.
    #[inline]
    pub(crate) fn judge(&mut self, shed: &mut Shed, bytes: u64) -> Option<Dropped> {
        let offered = &mut self.offered[class(bytes)];
        *offered = offered.saturating_add(1);
        match *shed {
            _ if self.share >= 1.0 => *shed = Shed::No,
            Shed::No if bytes >= self.cut => *shed = Shed::Tail,
            _ => {}
        }
        match *shed {
            Shed::No => None,
            Shed::Tail => Some(Dropped::ShedTail),
            Shed::Whole => Some(Dropped::ShedFlow),
        }
    }

    /// Ends a period. The first `head` bytes of a flow are never cut off.
    pub(crate) fn report(&mut self, pressure: Pressure, head: u64) {
        for (history, offered) in self.history.iter_mut().zip(&mut self.offered) {
            *history += (f64::from(std::mem::take(offered)) - *history) * SMOOTHING;
        }
        if pressure.behind {
            let lost = if pressure.lost.is_finite() { pressure.lost.clamp(0.0, 0.75) } else { 0.0 };
            (self.share, self.calm) = ((self.share * (1.0 - lost) * BACK_OFF).max(MIN_SHARE), 0);
        } else {
            // Carefully at first, near the rate that was too much; then faster, since the load must have fallen.
            self.calm = self.calm.saturating_add(1);
            self.share = (self.share * PROBE.powf(1.0 + f64::from(self.calm / 20))).min(1.0);
        }
        (self.cut, self.refuse) = self.plan(head);
    }

    /// The cut and the share of flows to refuse that keep `share` of the packets.
    fn plan(&self, head: u64) -> (u64, f64) {
        let budget = self.share * self.history.iter().sum::<f64>();
        let mut kept = 0.0;
        for (class, &packets) in self.history.iter().enumerate().filter(|_| self.share < 1.0) {
            let (start, end) = (class_start(class), class_start(class + 1));
            let up_to = |bytes: u64| kept + packets * (bytes - start) as f64 / (end - start) as f64;
            if (start..end).contains(&head) && up_to(head) > budget {
                return (head, 1.0 - budget / up_to(head));
            }
            if end > head && kept + packets > budget {
                return (start + ((end - start) as f64 * (budget - kept) / packets) as u64, 0.0);
            }
            kept += packets;
        }
        (u64::MAX, 0.0)
    }
}
