//! What a rule set reads of the parsers, besides the buffers that `Buffer` has.

use std::collections::BTreeSet;

use weir_protocols::Interest;
use weir_rules::{Buffer, Condition, Rule, Test};

/// Whether a rule asks what a direction's first bytes were found to be, or not to be.
pub(super) fn asks_about_recognition(rule: &Rule) -> bool {
    rule.conditions.iter().any(|condition| matches!(condition, Condition::NotApp(_)))
        || rule.extension().is_some_and(|it| it.tests.iter().any(|test| matches!(test, Test::Protocol { .. })))
}

pub(super) fn of(rules: &[Rule]) -> Interest {
    let mut interest = Interest::default();
    interest.both_directions = rules.iter().any(asks_about_recognition);
    for (rule, extension) in rules.iter().filter_map(|rule| Some((rule, rule.extension()?))) {
        interest.both_directions |= extension.events.iter().any(|event| event.starts_with("applayer_"));
        interest.files.is_tracked |= extension.store.is_some();
        for (name, is_frame) in extension.searches.iter().filter_map(|search| Some((search.name?, search.is_frame))) {
            match name.split_once('.') {
                Some((protocol, _)) if is_frame => interest.frames.push(protocol),
                Some(("file", part)) => {
                    interest.files.is_tracked = true;
                    for (wanted, digest) in interest.files.digests.iter_mut().zip(["md5", "sha1", "sha256"]) {
                        *wanted |= part == digest;
                    }
                    if part == "magic" {
                        interest.files.magic = Some(weir_matcher::file_type);
                    }
                }
                _ => interest.named_buffers.extend(protocols(rule)),
            }
        }
    }
    let reads_events = |rule: &&Rule| rule.searches.iter().any(|search| search.buffer == Buffer::Event);
    interest.events = rules.iter().filter(reads_events).flat_map(protocols).collect();
    for list in [&mut interest.events, &mut interest.frames, &mut interest.named_buffers] {
        list.sort_unstable();
        list.dedup();
    }
    interest
}

/// The protocols for which some rule waits for an event alone. A rule that asks for more has an approximation.
pub(super) fn protocols_with_events(rules: &[Rule]) -> Vec<&'static str> {
    let waiting = rules
        .iter()
        .filter(|rule| !rule.searches.is_empty() && (0..rule.searches.len()).all(|index| rule.is_event(index)));
    BTreeSet::from_iter(waiting.flat_map(protocols)).into_iter().collect()
}

/// The protocols that a rule applies to.
fn protocols(rule: &Rule) -> impl Iterator<Item = &'static str> {
    weir_protocols::protocol_names().filter(|&name| {
        !rule.names_a_protocol()
            || rule.extension().is_some_and(|it| it.protocol == Some(name))
            || rule.apps.iter().any(|app| app.name() == name)
    })
}
