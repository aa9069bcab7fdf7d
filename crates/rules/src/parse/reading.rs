//! Applying all of a rule's options, as one dialect means them.

use super::options::{RuleOption, apply};
use crate::context::{Context, DEFAULT_PRIORITY, Header};
use crate::draft::Draft;
use crate::syntax::statements::Statement;
use crate::syntax::{Fault, Result};
use crate::{Buffer, Cause, FlowTest, Info, Origin, Rule, keywords};

/// A rule as far as it could be read.
pub(super) struct Reading {
    pub(super) rule: Rule,
    /// Its first fault.
    pub(super) result: Result,
    /// A `requires` that is not met. A rule for another version may have anything in it, so this outranks other faults.
    pub(super) unmet: Option<Box<Fault>>,
    /// The indexes of the options that have faults.
    pub(super) failed: Vec<usize>,
}

impl Reading {
    /// Reads the rule in the dialect of its `origin`.
    pub(super) fn new<'a>(
        header: Header,
        origin: Origin,
        statement: &'a Statement,
        options: &[RuleOption<'a>],
        context: &'a mut Context,
    ) -> Reading {
        let text = &*statement.text;
        let (in_files, named_protocol, is_transactional) =
            (header.file, header.named_protocol, header.is_transactional);
        let mut draft = Draft::new(blank_rule(header, origin), context, &keywords::Table, statement.latin1);
        draft.is_transactional = is_transactional;
        let mut requirements = options.iter().filter(|option| option.name == "requires");
        let unmet = requirements
            .find_map(|option| apply(&mut draft, option).err().filter(|fault| fault.cause == Cause::Unsupported));
        let mut result = named_protocol.map_or(Ok(()), |protocol| draft.require_protocol(protocol));
        if in_files {
            result = result.and(draft.select(Buffer::FileData));
        }
        let mut failed = Vec::new();
        for (index, option) in options.iter().enumerate() {
            let applied = apply(&mut draft, option);
            failed.extend(applied.is_err().then_some(index));
            result = result.and(applied);
        }
        result = result.and(draft.finish(text)).and_then(|()| check(&draft.rule, text, options));
        Reading { rule: draft.rule, result, unmet, failed }
    }
}

pub(super) fn blank_rule(header: Header, origin: Origin) -> Rule {
    Rule {
        action: header.action,
        transport: header.transport,
        apps: header.apps.to_vec(),
        services: Vec::new(),
        endpoints: header.endpoints,
        flow: FlowTest { scope: header.scope, ..FlowTest::default() },
        header_tests: Vec::new(),
        searches: Vec::new(),
        variables: 0,
        conditions: Vec::new(),
        effects: Vec::new(),
        thresholds: Vec::new(),
        suppressions: Vec::new(),
        no_alert: false,
        info: Info { gid: 1, priority: DEFAULT_PRIORITY, ..Info::default() },
        origin,
    }
}

/// What can be judged only of the whole rule.
fn check(rule: &Rule, text: &str, options: &[RuleOption]) -> Result {
    if rule.info.sid == 0 {
        return Err(Fault::new(Cause::Syntax, &text[text.len() - 1..], "the rule has no `sid`"));
    }
    keywords::check_contents(rule).map_err(|reason| {
        let host = options.iter().find(|option| option.name.ends_with("host"));
        Fault::new(Cause::Conflict, host.map_or(text, |option| option.name), reason)
    })
}
