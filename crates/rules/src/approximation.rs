//! Rules that match at least wherever another does, for triage.
//!
//! Triage keeps a flow from the fleet only if no rule can match it there. Where the bundled sensor cannot say that of
//! a rule, because it cannot run it or because the answer depends on what the fleet remembers, it runs a looser one.
//! It also runs a rule for Snort as Suricata would read it.

use std::collections::BTreeSet;

use crate::{Action, Check, Condition, Content, Rule, RuleSet, SetCommand, Step};

/// The protocols of which the sensor never raises some events, and that are rare enough to be released whole. With the
/// others, only a flow that the sensor finds odd is released.
const RELEASED_FOR_EVENTS: [&str; 4] = ["dnp3", "http2", "mqtt", "smtp"];

impl Rule {
    /// Whether it stands for another rule with its sid, which could match wherever it does. It raises no alert.
    pub fn is_approximation(&self) -> bool {
        self.extension().is_some_and(|extension| extension.is_approximation)
    }

    /// The same tests, with no alert and no effect.
    fn into_approximation(mut self) -> Rule {
        self.action = Action::Alert;
        self.no_alert = true;
        self.effects.clear();
        self.conditions.retain(|condition| !matches!(condition, Condition::HostBit { .. } | Condition::FlowAge(_)));
        let extension = self.origin.extension.get_or_insert_default();
        extension.is_approximation = true;
        extension.bypass = false;
        extension.store = None;
        extension.stores_certificates = false;
        for search in &mut extension.searches {
            search.checks.clear();
        }
        self
    }

    /// An approximation that asks of each buffer only that it has the rule's literals, anywhere and in any case.
    pub(crate) fn into_literals(mut self) -> Rule {
        let literal = |step: Step| match step {
            Step::Content(Content { bytes, negated: false, fast_pattern, .. }) => Some(Step::Content(Content {
                bytes,
                nocase: true,
                negated: false,
                relative: false,
                start: None,
                span: None,
                ends_with: false,
                fast_pattern,
            })),
            _ => None,
        };
        for search in &mut self.searches {
            search.steps = std::mem::take(&mut search.steps).into_iter().filter_map(literal).collect();
        }
        self.into_approximation()
    }

    /// An approximation that waits for no parser's event, nor for a count of them.
    fn without_events(&self) -> Rule {
        let mut rule = self.clone();
        for index in (0..self.searches.len()).rev().filter(|&index| self.is_event(index)) {
            rule.searches.remove(index);
            if let Some(extension) = rule.origin.extension.as_mut().filter(|extension| !extension.searches.is_empty()) {
                extension.searches.remove(index);
            }
        }
        rule.conditions.retain(|condition| !matches!(condition, Condition::Flowint { .. }));
        rule.into_approximation()
    }

    fn checks(&self) -> impl Iterator<Item = &Check> {
        self.extension().into_iter().flat_map(|extension| &extension.searches).flat_map(|search| &search.checks)
    }
}

impl RuleSet {
    /// These rules and the approximations that triage needs. `failed` are the sids that the sensor cannot compile.
    pub fn with_approximations(&self, failed: &[u32]) -> RuleSet {
        let changed_sets = self.rules.iter().flat_map(Rule::checks).filter_map(|check| match check {
            Check::Dataset { set, command: SetCommand::Add | SetCommand::Remove, .. } => Some(set.name()),
            _ => None,
        });
        let changed_sets: BTreeSet<_> = changed_sets.collect();
        let approximate = |rule: &Rule| {
            let has = |test: fn(&Condition) -> bool| rule.conditions.iter().any(test);
            let is_changed =
                |check: &Check| matches!(check, Check::Dataset { set, .. } if changed_sets.contains(set.name()));
            let events = (0..rule.searches.len()).filter(|&index| rule.is_event(index)).count();
            let unraised = rule.extension().and_then(|extension| extension.unraised_event?.split_once('.'));
            if has(|condition| matches!(condition, Condition::FlowAge(_))) {
                // A flow that is released late seems younger than it is, so the fleet needs it from its start.
                let Rule { transport, endpoints, info, mut origin, .. } = rule.clone();
                origin.extension = None;
                Some(Rule { transport, endpoints, info, origin, ..Rule::default() }.into_approximation())
            } else if unraised.is_some_and(|(protocol, _)| RELEASED_FOR_EVENTS.contains(&protocol)) {
                Some(rule.without_events())
            } else if failed.contains(&rule.info.sid) {
                Some(rule.clone().into_literals())
            } else if (1..rule.searches.len()).contains(&events) {
                // Sensors differ on events, and the rest of the rule is narrow enough.
                Some(rule.without_events())
            } else if has(|condition| matches!(condition, Condition::HostBit { .. })) || rule.checks().any(is_changed) {
                Some(rule.clone().into_approximation())
            } else {
                None
            }
        };
        let mut set = self.clone();
        set.rules.extend(self.rules.iter().filter(|rule| rule.action != Action::Pass).filter_map(approximate));
        let in_suricata = self.read_by_suricata().filter(|rule| rule.action != Action::Pass);
        set.rules
            .extend(in_suricata.map(|rule| approximate(rule).unwrap_or_else(|| rule.clone().into_approximation())));
        set.rules.extend(self.refusals.iter().filter_map(|refusal| refusal.approximation.as_deref().cloned()));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Buffer;

    /// The literals of the approximation of a rule with these options, by buffer.
    fn literals(options: &str) -> Vec<(Buffer, String)> {
        let set = RuleSet::from_text(format!("alert http any any -> any any ({options} sid:7;)"));
        assert_eq!(set.refusals().len(), 1);
        let set = set.with_approximations(&[]);
        let [rule] = set.rules() else { panic!("one approximation was expected") };
        assert!(rule.is_approximation() && rule.info.sid == 7);
        let steps = rule.searches.iter().flat_map(|search| search.steps.iter().map(|step| (search.buffer, step)));
        let text = |(buffer, step): (Buffer, &Step)| match step {
            Step::Content(content) => (buffer, String::from_utf8_lossy(&content.bytes).into()),
            other => panic!("{other:?} is no literal"),
        };
        steps.map(text).collect()
    }

    #[test]
    fn a_refused_rule_keeps_only_the_literals_whose_buffer_is_certain() {
        let uri = |text: &str| (Buffer::HttpUri, text.to_owned());
        assert_eq!(
            literals(r#"http.uri; content:"/a"; lua:x.lua; content:"/b"; content:!"/c";"#),
            [uri("/a"), uri("/b")]
        );
        assert_eq!(literals(r#"http.uri; content:"/a"; http.novel; content:"b";"#), [uri("/a")]);
        assert_eq!(literals(r#"http.host; luaxform:x.lua; content:"a"; http.uri; content:"/b";"#), [uri("/b")]);
        assert_eq!(literals(r#"content:"/a"; http_uri; content:"b"; http_novel;"#), [uri("/a")]);
    }
}
