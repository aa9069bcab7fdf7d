//! How much one sensor can take, and which flows to cut so that it gets no more.
//!
//! A sensor that loses packets at random loses alerts from every flow. Most alerts come early in a flow, and most packets
//! late in a few. So the [`Shedder`] turns the pressure that it is told of into a budget of packets, and that
//! budget into a length at which flows are cut, from a histogram of where in their flows recent packets fell. If the heads
//! of all flows are still too much, it refuses some new flows altogether.
//!
//! Cutting tails costs few alerts, so that is done readily. Refusing flows costs as many as it saves packets, so that
//! waits for proof.

use crate::counters::Dropped;
use crate::flow::Shed;

/// Histogram classes: two for each doubling of a flow's length.
const CLASSES: usize = 96;
/// How far below the rate that a sensor was seen to manage to aim, so that its backlog drains.
const BACK_OFF: f64 = 0.95;
/// The least that a report of pressure takes off the budget.
const LEAST_BACK_OFF: f64 = 0.98;
/// How much the budget grows with a report without pressure, and after how many such reports that doubles. Near the rate
/// that was too much it grows slowly.
const PROBE: (f64, f64) = (0.004, 20.0);
/// The same for a sensor whose first sign of trouble is loss, so that each probe which goes too far damages flows.
const WARY_PROBE: (f64, f64) = (0.0004, 60.0);
/// A flow stays cut, so less is kept than the budget allows. Until this share of what the sensor managed is kept, the budget
/// grows by [`CATCH_UP`] at least.
const WELL_USED: f64 = 0.88;
const CATCH_UP: f64 = 0.012;
/// For this many reports after a loss, tails are cut further, so that the sensor's full ring empties.
const DRAIN: u32 = 20;
/// A budget this close to the heads of all flows has no tails left to cut.
const NO_TAILS: f64 = 1.15;
/// The most that one report takes off, since the first reading of a counter can overstate the loss.
const MAX_LOSS: f64 = 0.5;
/// The least share kept, so that there is traffic by which to see a recovery.
const MIN_SHARE: f64 = 0.02;
/// About a second of reports: the time over which a sensor counts its losses, and after which shed flows resume.
const SECOND: u32 = 10;
/// The weight of the latest period in the histogram.
const SMOOTHING: f64 = 0.25;

/// How a sensor has fared since the last report.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pressure {
    /// Whether it is falling behind: its queue is filling, or it has lost packets.
    pub behind: bool,
    /// Whether it seems to have a backlog of unknown size. That is reason to cut tails, but not to refuse flows.
    pub busy: bool,
    /// The share of the packets sent to it that it lost, from 0 to 1.
    pub lost: f64,
}

pub(super) struct Shedder {
    /// Packets offered in this period and, smoothed, in earlier ones, by the length of their flow so far.
    offered: [u32; CLASSES],
    history: [f64; CLASSES],
    /// Packets kept in this period, and per period since the last report with pressure.
    kept: u32,
    rate: f64,
    /// The packets per period that the sensor is believed to manage.
    budget: f64,
    /// Reports since the last with pressure.
    calm: u32,
    /// What that one said was lost, and the packets per period that the sensor managed then.
    lost: f64,
    managed: f64,
    /// Whether the next report of pressure, if it comes soon, may tell of losses from before the cut.
    echo_due: bool,
    /// Whether the sensor has been behind with no tails left to cut.
    may_refuse: bool,
    /// Reports until the flows that are being shed resume; 0 if there are none.
    resume_in: u32,
    /// Flows are cut at this length.
    cut: u64,
    /// The share of new flows to refuse, and the part of a flow that is owed.
    refuse: f64,
    owed: f64,
}

impl Default for Shedder {
    fn default() -> Self {
        let (offered, history) = ([0; CLASSES], [0.0; CLASSES]);
        Shedder {
            offered,
            history,
            kept: 0,
            rate: 0.0,
            budget: f64::INFINITY,
            calm: 0,
            lost: 0.0,
            managed: 0.0,
            echo_due: false,
            may_refuse: false,
            resume_in: 0,
            cut: u64::MAX,
            refuse: 0.0,
            owed: 0.0,
        }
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
    pub(super) fn shedding(&self) -> f64 {
        (1.0 - self.budget / self.history.iter().sum::<f64>()).max(0.0)
    }

    /// Decides on a new flow.
    pub(super) fn admit(&mut self) -> Shed {
        self.owed += self.refuse;
        if self.owed < 1.0 {
            return Shed::No;
        }
        self.owed -= 1.0;
        Shed::Whole
    }

    /// Decides on a packet that follows `bytes` of its flow.
    #[inline]
    pub(super) fn judge(&mut self, shed: &mut Shed, bytes: u64) -> Option<Dropped> {
        let offered = &mut self.offered[class(bytes)];
        *offered = offered.saturating_add(1);
        match *shed {
            _ if self.resume_in == 0 => *shed = Shed::No,
            Shed::No if bytes >= self.cut => *shed = Shed::Tail,
            _ => {}
        }
        match *shed {
            Shed::No => {
                self.kept = self.kept.saturating_add(1);
                None
            }
            Shed::Tail => Some(Dropped::ShedTail),
            Shed::Whole => Some(Dropped::ShedFlow),
        }
    }

    /// Ends a period. The first `head` bytes of a flow are never cut off.
    pub(super) fn report(&mut self, pressure: Pressure, head: u64) {
        let weight = if self.history.iter().sum::<f64>() < 1.0 { 1.0 } else { SMOOTHING };
        for (history, offered) in self.history.iter_mut().zip(&mut self.offered) {
            *history += (f64::from(std::mem::take(offered)) - *history) * weight;
        }
        let offered: f64 = self.history.iter().sum();
        self.calm = self.calm.saturating_add(1);
        self.rate += (f64::from(std::mem::take(&mut self.kept)) - self.rate) / f64::from(self.calm.min(SECOND));
        let heads = self.heads(head);
        // A sensor that is behind while it is sent nothing tells nothing about what it can take.
        let is_behind = pressure.behind && self.rate >= 1.0;
        if is_behind && std::mem::take(&mut self.echo_due) && self.calm < DRAIN && pressure.lost < self.lost {
            self.calm = 0;
        } else if is_behind {
            self.may_refuse |= self.budget.min(offered) <= heads * NO_TAILS;
            self.lost = pressure.lost.clamp(0.0, MAX_LOSS);
            self.calm = 0;
            self.echo_due = pressure.lost > 0.0;
            // Flows that were admitted earlier keep the rate above the budget for a while. That is no reason to cut again.
            self.managed = self.rate.max(self.budget.min(offered)) * (1.0 - self.lost);
            self.budget = (self.managed * BACK_OFF).min(self.budget * LEAST_BACK_OFF).max(offered * MIN_SHARE).max(1.0);
        } else if pressure.busy && self.rate >= 1.0 {
            self.calm = self.calm.min(DRAIN);
            self.budget = self.budget.min(heads.max(self.budget.min(offered) * BACK_OFF));
        } else {
            let (growth, doubling) = if self.lost > 0.0 { WARY_PROBE } else { PROBE };
            let is_underused = self.lost > 0.0 && self.calm > DRAIN && self.rate < self.managed * WELL_USED;
            let least = if is_underused && self.cut != u64::MAX { CATCH_UP } else { 0.0 };
            self.budget *= 1.0 + (growth * (f64::from(self.calm) / doubling).exp2()).max(least);
            self.may_refuse &= self.calm <= DRAIN || self.budget <= heads * NO_TAILS;
        }
        if !self.may_refuse {
            self.budget = self.budget.max(heads);
        }
        let draining = if self.calm < DRAIN { self.budget * (1.0 - self.lost) } else { self.budget };
        let is_refusing = self.budget < heads;
        self.cut = if is_refusing { head } else { self.cut_for(draining).max(head) };
        self.refuse = if is_refusing { 1.0 - self.budget / heads } else { 0.0 };
        self.resume_in = if self.cut == u64::MAX { self.resume_in.saturating_sub(1) } else { SECOND };
    }

    /// The packets per period that lie in the first `head` bytes of their flow.
    fn heads(&self, head: u64) -> f64 {
        let share = |class| {
            let (start, end) = (class_start(class), class_start(class + 1));
            (head.clamp(start, end) - start) as f64 / (end - start).max(1) as f64
        };
        (0..CLASSES).map(|class| self.history[class] * share(class)).sum()
    }

    /// The length at which flows must be cut to keep within `budget`.
    fn cut_for(&self, budget: f64) -> u64 {
        let mut kept = 0.0;
        for (class, &packets) in self.history.iter().enumerate() {
            if kept + packets > budget {
                let (start, end) = (class_start(class), class_start(class + 1));
                return start + ((end - start) as f64 * (budget - kept) / packets) as u64;
            }
            kept += packets;
        }
        u64::MAX
    }
}
