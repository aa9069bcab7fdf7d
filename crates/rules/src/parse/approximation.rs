//! Reading a refused rule again, without the options that cannot be trusted.

use super::options::{RuleOption, apply};
use crate::draft::Draft;
use crate::keywords::Kind;
use crate::{Buffer, Rule};

/// Options that are a test or an action by themselves, and so say nothing about the matches round them.
const SELF_CONTAINED: [&str; 10] =
    ["lua", "luajit", "dataset", "datarep", "pcre", "requires", "config", "replace", "nfq_set_mark", "threshold"];

/// The rule's header, and the literals whose buffer is certain. The options at the indexes in `failed` have faults.
///
/// Such an option may select a buffer or a transform, so no content counts from there until a known buffer is
/// selected. One without a value may also move the content before it, as `http_uri` does.
pub(super) fn approximation<'a>(
    mut draft: Draft<'a>,
    in_files: bool,
    protocol: Option<&'static str>,
    options: &[RuleOption<'a>],
    failed: &[usize],
) -> Rule {
    let is_content = |option: &RuleOption| matches!(option.name, "content" | "uricontent");
    let is_unknown = |index: usize| failed.contains(&index) && !SELF_CONTAINED.contains(&options[index].name);
    let warnings = draft.context.warnings.len();
    // A fault leaves out a test, which only makes the rule looser.
    _ = protocol.map(|protocol| draft.require_protocol(protocol));
    _ = in_files.then(|| draft.select(Buffer::FileData));
    let (mut is_lost, mut has_content) = (false, false);
    for (index, option) in options.iter().enumerate() {
        let kind = option.keyword.map(|keyword| &keyword.kind).filter(|_| !failed.contains(&index));
        let selects = matches!(kind, Some(Kind::Sticky(_) | Kind::Named(..)));
        is_lost = is_unknown(index) || is_lost && !selects;
        if is_content(option) {
            let mut modifiers = (index + 1..options.len()).take_while(|&next| !is_content(&options[next]));
            let may_move = modifiers.any(|next| is_unknown(next) && options[next].value.is_none());
            has_content = !is_lost && (draft.selected().is_some() || !may_move);
        }
        let is_wanted = match kind {
            None => false,
            Some(Kind::Modifier(_)) => has_content && !is_lost,
            Some(Kind::Sticky(_) | Kind::Named(..) | Kind::Transform(_)) => !is_lost,
            _ if is_content(option) => has_content,
            _ => !is_lost || matches!(option.name, "sid" | "gid" | "msg" | "flow"),
        };
        // Selecting a buffer fails once if the one before it has been left without a match.
        if is_wanted && apply(&mut draft, option).is_err() && selects {
            is_lost = apply(&mut draft, option).is_err();
        }
    }
    _ = draft.finish("");
    draft.context.warnings.truncate(warnings);
    draft.rule.into_literals()
}
