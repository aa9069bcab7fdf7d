//! The rules that wait for an oddity, so that healthy traffic never meets them.

use weir_rules::{Condition, Effect, FlowintTest, HeaderTest, Rule};

use super::ids::{Map, RuleId};

/// Stands for any wrong checksum.
pub(crate) const BAD_CHECKSUM: &str = "bad checksum";

#[derive(Default)]
pub(crate) struct EventIndex {
    by_event: Map<&'static str, Vec<RuleId>>,
    /// The rules that compare a flowint which only the others count in, and so need a flow that has one.
    pub(crate) counting: Vec<RuleId>,
    pub(crate) of_decoder: bool,
    pub(crate) of_stream: bool,
    pub(crate) of_checksums: bool,
    /// Whether any waits for an event of recognising a protocol.
    pub(crate) of_recognition: bool,
    /// The protocols for whose own events rules wait. Those rules are about transactions.
    pub(crate) of_protocols: Vec<&'static str>,
}

fn event_of(rule: &Rule) -> Option<&'static str> {
    let is_invalid = rule.header_tests.iter().any(|test| matches!(test, HeaderTest::Checksum { valid: false, .. }));
    rule.extension()
        .and_then(|it| it.events.first().copied())
        .or((is_invalid && rule.searches.is_empty()).then_some(BAD_CHECKSUM))
}

impl EventIndex {
    /// Takes a rule if it is one of these. `all` are the rules of its set.
    pub(super) fn add(&mut self, id: RuleId, rule: &Rule, all: &[Rule]) -> bool {
        if let Some(event) = event_of(rule) {
            self.of_checksums |= event == BAD_CHECKSUM;
            for event in rule.extension().map_or(&[][..], |it| &it.events) {
                self.of_stream |= event.starts_with("stream.");
                self.of_recognition |= event.starts_with("applayer_");
                self.of_decoder |= !event.starts_with("stream.") && !event.starts_with("applayer_");
            }
            self.by_event.entry(event).or_default().push(id);
            return true;
        }
        let counts_events = |condition: &Condition| {
            let Condition::Flowint { name, test: FlowintTest::Compare { .. } } = condition else { return false };
            let writes = |rule: &&Rule| {
                rule.effects.iter().any(|it| matches!(it, Effect::Flowint { name: written, .. } if written == name))
            };
            all.iter().filter(writes).all(|writer| event_of(writer).is_some())
        };
        let is_counting = rule.searches.is_empty() && rule.conditions.iter().any(counts_events);
        self.counting.extend(is_counting.then_some(id));
        is_counting
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_event.is_empty()
    }

    pub(crate) fn rules(&self, event: &str) -> &[RuleId] {
        self.by_event.get(event).map_or(&[], Vec::as_slice)
    }
}
