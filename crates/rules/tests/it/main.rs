//! The crate through its public interface.

mod dialects;
mod files;
mod headers;
mod options;
mod prune;
mod refusals;

use weir_rules::{Buffer, Refusal, Rule, RuleSet, Step};

/// The only rule of `text`, which must load.
#[track_caller]
fn whole(text: &str) -> Rule {
    let set = RuleSet::from_text(text);
    assert!(set.refusals().is_empty(), "{text}: {}", set.refusals()[0]);
    let [rule] = set.rules() else { panic!("{text}: not one rule") };
    rule.clone()
}

fn with_options(options: &str) -> String {
    format!("alert ip any any -> any any ({options} sid:1;)")
}

#[track_caller]
fn rule(options: &str) -> Rule {
    whole(&with_options(options))
}

#[track_caller]
fn refusal(text: &str) -> Refusal {
    let set = RuleSet::from_text(text);
    let ([], [refusal]) = (set.rules(), set.refusals()) else { panic!("{text}: {set:?}") };
    refusal.clone()
}

/// Each search's buffer with its steps: a content as its text, and any other as its kind.
fn layout(rule: &Rule) -> Vec<(Buffer, String)> {
    let name = |step: &Step| match step {
        Step::Content(content) => content.bytes.escape_ascii().to_string(),
        other => format!("{other:?}").chars().take_while(char::is_ascii_alphanumeric).collect(),
    };
    rule.searches
        .iter()
        .map(|search| (search.buffer, Vec::from_iter(search.steps.iter().map(name)).join(" ")))
        .collect()
}

#[track_caller]
fn assert_layout(options: &str, expected: &[(Buffer, &str)]) {
    let expected: Vec<_> = expected.iter().map(|&(buffer, steps)| (buffer, steps.to_owned())).collect();
    assert_eq!(layout(&rule(options)), expected, "{options}");
}

fn sids(set: &RuleSet) -> Vec<u32> {
    set.rules().iter().map(|rule| rule.info.sid).collect()
}

#[test]
fn the_keyword_page_is_current() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/keywords.md")).unwrap();
    assert!(page == weir_rules::keyword_table(), "run `weir rules keywords > docs/keywords.md`");
}
