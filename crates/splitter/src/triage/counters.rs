//! What triage has kept from the fleet, and why it released the rest.

use std::collections::BTreeMap;

use super::screen::Cause;

/// The flows that were released for one cause, with all that was forwarded of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Released {
    /// How many flows.
    pub flows: u64,
    /// Their packets.
    pub packets: u64,
    /// The captured bytes of those.
    pub bytes: u64,
}

/// The accounts of a splitter's triage.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TriageCounters {
    /// Packets that no sensor will get. They count as filtered, besides those of [`Counters`](crate::Counters).
    pub filtered: u64,
    /// The released flows, by cause.
    pub released: BTreeMap<Cause, Released>,
    /// The flows that have a history now.
    pub undecided_flows: u64,
    /// The memory that the history takes now.
    pub history_bytes: u64,
    /// Closed connections whose history made way for others before they timed out.
    pub closed_early: u64,
}

impl TriageCounters {
    /// Adds the counters of another splitter.
    pub fn merge(&mut self, other: &TriageCounters) {
        self.filtered += other.filtered;
        self.undecided_flows += other.undecided_flows;
        self.history_bytes += other.history_bytes;
        self.closed_early += other.closed_early;
        for (cause, more) in &other.released {
            let sum = self.released.entry(*cause).or_default();
            sum.flows += more.flows;
            sum.packets += more.packets;
            sum.bytes += more.bytes;
        }
    }
}

/// Numbers the causes, so that a flow can remember its own. There are no more of them than rules.
#[derive(Default)]
pub(super) struct Causes {
    numbers: BTreeMap<Cause, u32>,
    released: Vec<Released>,
}

impl Causes {
    /// Counts a flow, and returns the number of its cause.
    pub(super) fn count_flow(&mut self, cause: Cause) -> u32 {
        let number = *self.numbers.entry(cause).or_insert_with(|| {
            self.released.push(Released::default());
            self.released.len() as u32 - 1
        });
        self.released[number as usize].flows += 1;
        number
    }

    #[inline]
    pub(super) fn count_packets(&mut self, number: u32, packets: u64, bytes: u64) {
        let released = &mut self.released[number as usize];
        released.packets += packets;
        released.bytes += bytes;
    }

    pub(super) fn list(&self) -> BTreeMap<Cause, Released> {
        self.numbers.iter().map(|(cause, number)| (*cause, self.released[*number as usize])).collect()
    }
}
