//! How much of a transaction has been inspected.

use weir_rules::Direction;

use super::gaps::BodyGaps;
use crate::detector::{RuleId, RuleKey};

#[derive(Default)]
pub(crate) struct Progress {
    /// The transaction's id.
    pub(crate) id: u64,
    /// The transaction's revision when it was last inspected.
    pub(crate) revision: Option<u32>,
    /// How many of its fields have been scanned.
    pub(crate) fields: usize,
    /// How many values of its named buffers have.
    pub(crate) named: usize,
    /// The scanned length of each body, or [`WHOLE`](Self::WHOLE).
    pub(crate) bodies: Vec<usize>,
    /// By direction, the rules that have been triggered and are not yet decided.
    pub(crate) pending: [Vec<RuleId>; 2],
    /// The directions that were done when it was last inspected.
    pub(crate) closed: [bool; 2],
    /// The rules that have matched it, each for one direction or for both.
    pub(crate) fired: Vec<(RuleKey, Option<Direction>)>,
    pub(crate) gaps: BodyGaps,
}

impl Progress {
    /// The scanned length of a body that was complete when it was scanned.
    pub(crate) const WHOLE: usize = usize::MAX;

    pub(crate) fn new(id: u64) -> Progress {
        Progress { id, ..Progress::default() }
    }

    /// Has the whole transaction inspected again, under other rules.
    pub(super) fn restart(&mut self) {
        let Progress { fired, gaps, .. } = std::mem::replace(self, Progress::new(self.id));
        self.fired = fired;
        self.gaps = gaps;
    }

    #[inline]
    pub(super) fn memory(&self) -> usize {
        let pending = self.pending[0].capacity() + self.pending[1].capacity();
        pending * size_of::<RuleId>()
            + (self.bodies.capacity() + 2 * self.fired.capacity()) * size_of::<u64>()
            + self.gaps.memory()
    }
}
