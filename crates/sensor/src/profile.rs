//! What each rule costs.

use std::time::Duration;

use crate::detector::{Detector, RuleId};

/// The work that one rule caused.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuleCost {
    /// The rule's index in its rule set.
    pub rule: usize,
    /// The literal that triggers it. A rule without one is checked against everything that its header covers.
    pub literal: Option<Vec<u8>>,
    /// Whether that literal is so short or plain that ordinary traffic is expected to contain it.
    pub literal_is_common: bool,
    /// Blocks of bytes that triggered it.
    pub hits: u64,
    /// Times that its options were run.
    pub checks: u64,
    /// Alerts that it raised.
    pub alerts: u64,
    /// The time that the checks took.
    pub time: Duration,
}

pub(crate) struct Profile {
    pub(crate) clock: Box<dyn Fn() -> Duration + Send>,
    pub(crate) costs: Vec<RuleCost>,
}

impl Profile {
    pub(crate) fn new(detector: &Detector, clock: Box<dyn Fn() -> Duration + Send>) -> Profile {
        let costs = detector.signatures.iter().zip(detector.triggers()).map(|(signature, trigger)| RuleCost {
            rule: signature.index,
            literal_is_common: trigger.as_ref().is_some_and(|trigger| trigger.1),
            literal: trigger.map(|trigger| trigger.0),
            ..RuleCost::default()
        });
        Profile { clock, costs: costs.collect() }
    }

    pub(crate) fn cost(&mut self, rule: RuleId) -> &mut RuleCost {
        &mut self.costs[rule as usize]
    }
}
