//! What a flow keeps back until its bytes are acknowledged.

use std::sync::Arc;

use weir_protocols::Transaction;
use weir_rules::{Direction, RuleSet};

use crate::finding::Match;

/// The end of the bytes that must be acknowledged.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub(crate) direction: Direction,
    pub(crate) sequence: u32,
}

impl Mark {
    #[inline]
    pub(crate) fn is_acknowledged(self, monitor: &weir_stream::Monitor) -> bool {
        monitor.is_acknowledged(self.direction as usize, self.sequence)
    }
}

pub(crate) struct HeldAlert {
    pub(crate) mark: Mark,
    /// The rules may be reloaded meanwhile.
    pub(crate) rules: Arc<RuleSet>,
    pub(crate) index: usize,
    pub(crate) found: Match,
    pub(crate) stream: Option<Vec<u8>>,
}

#[derive(Default)]
pub(crate) struct Held {
    pub(crate) alerts: Vec<HeldAlert>,
    /// One without a mark has been logged, and stays for an alert.
    pub(crate) transactions: Vec<(Option<Mark>, Transaction)>,
    /// A transaction that is logged before it is done.
    pub(crate) told: Option<(Mark, u64)>,
}

impl Held {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.alerts.is_empty() && self.transactions.is_empty() && self.told.is_none()
    }

    #[inline]
    pub(crate) fn memory(&self) -> usize {
        let alerts = self
            .alerts
            .iter()
            .map(|alert| size_of::<HeldAlert>() + alert.stream.as_ref().map_or(0, Vec::len) + alert.found.memory());
        alerts.chain(self.transactions.iter().map(|held| size_of_val(held) + held.1.memory())).sum()
    }
}
