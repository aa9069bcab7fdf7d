//! One rule's text to a [`Rule`].

mod approximation;
mod options;

use crate::context::{Context, DEFAULT_PRIORITY, Header};
use crate::draft::{Draft, KeywordTable};
use crate::outline::Outline;
use crate::syntax::statements::Statement;
use crate::syntax::{Fault, Result, names, value};
use crate::{Action, Buffer, Cause, Dialect, FlowTest, Info, Origin, Rule, keywords};
use approximation::approximation;
use options::{Evidence, RuleOption, apply};

/// A refused rule's first fault, and what could be made of the rest.
pub(crate) struct Failure {
    pub(crate) fault: Box<Fault>,
    pub(crate) sid: Option<u32>,
    pub(crate) outline: Option<Box<Outline>>,
    pub(crate) approximation: Option<Box<Rule>>,
    pub(crate) reads: Vec<String>,
    pub(crate) is_skipped: bool,
}

impl From<Box<Fault>> for Failure {
    fn from(fault: Box<Fault>) -> Self {
        Failure { fault, sid: None, outline: None, approximation: None, reads: Vec::new(), is_skipped: false }
    }
}

/// Reads on after a fault, because the splitter needs to know whether a refused rule needs payload.
pub(crate) fn rule(
    statement: &Statement,
    mut origin: Origin,
    context: &mut Context,
) -> std::result::Result<Rule, Failure> {
    let text = &*statement.text;
    let (head, body) = parts(text)?;
    let (header, mut result) = context.header(head, |name| keywords::Table.named_protocol(name));
    let options = options::split(body);

    let mut evidence = Evidence::default();
    evidence.snort3 = header.short;
    evidence.suricata = !header.apps.is_empty() || header.named_protocol.is_some();
    evidence.padded = body.starts_with(' ');
    evidence.gather(&options);
    origin.dialect = evidence.dialect();
    context.file_has_snort3 |= origin.dialect == Dialect::Snort3;
    if context.file_has_snort3 && evidence.is_ambiguous() {
        let reason =
            "`http_*` is read as a modifier of the content before it; if this is a Snort 3 rule, add `service:http;`";
        context.warnings.push(*Fault::new(Cause::Conflict, text, reason));
    }

    let mut patterns = options.iter().filter(|option| matches!(option.name, "pcre" | "regex" | "pcrexform"));
    if let (Some(only), None) = (patterns.next(), patterns.next()) {
        origin.pattern = Some(statement.position(only.name.as_ptr().addr() - text.as_ptr().addr()));
    }

    let (in_files, named_protocol, is_transactional) = (header.file, header.named_protocol, header.is_transactional);
    let mut draft = Draft::new(blank_rule(header, origin), context, &keywords::Table, statement.latin1);
    draft.is_transactional = is_transactional;
    // A rule for another version may have anything in it, so an unmet `requires` outranks every other fault.
    let mut requirements = options.iter().filter(|option| option.name == "requires");
    let unmet = requirements
        .find_map(|option| apply(&mut draft, option).err().filter(|fault| fault.cause == Cause::Unsupported));
    let is_skipped = unmet.is_some();
    result = unmet.map_or(result, Err);
    if let Some(protocol) = named_protocol {
        result = result.and(draft.require_protocol(protocol));
    }
    if in_files {
        result = result.and(draft.select(Buffer::FileData));
    }
    let mut failed = Vec::new();
    for (index, option) in options.iter().enumerate() {
        let applied = apply(&mut draft, option);
        failed.extend(applied.is_err().then_some(index));
        result = result.and(applied);
    }
    result = result.and(draft.finish(text)).and_then(|()| check(&draft.rule, text, &options));
    match result {
        Ok(()) => Ok(draft.rule),
        Err(fault) => {
            let sid = Some(draft.rule.info.sid).filter(|&sid| sid != 0);
            let reads = crate::prune::reads(&draft.rule).into_iter().map(String::from).collect();
            let refused = draft.rule;
            let header = context.header(head, |name| keywords::Table.named_protocol(name)).0;
            let approximation = (sid.is_some() && header.action != Action::Pass).then(|| {
                let blank = blank_rule(header, Origin { extension: None, ..refused.origin.clone() });
                let draft = Draft::new(blank, context, &keywords::Table, statement.latin1);
                Box::new(approximation(draft, in_files, named_protocol, &options, &failed))
            });
            let outline = Some(Box::new(outline(refused, &options)));
            Err(Failure { fault, sid, reads, is_skipped, outline, approximation })
        }
    }
}

/// The header, and what is between the parentheses.
fn parts(text: &str) -> Result<(&str, &str)> {
    let Some((head, rest)) = text.split_once('(') else {
        return Err(Fault::new(Cause::Syntax, text, "not a rule: it has no options in parentheses"));
    };
    let unclosed = || Fault::new(Cause::Syntax, value::end_of(text), "the rule does not end with `)`");
    Ok((head.trim_ascii_end(), rest.strip_suffix(')').ok_or_else(unclosed)?))
}

fn blank_rule(header: Header, origin: Origin) -> Rule {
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

/// What the splitter needs to know of a refused rule. An unknown option is taken to hold, unless its name shows that
/// it tests an application message. After an unknown `*.hdr` buffer, a content is no sign of payload.
fn outline(mut rule: Rule, options: &[RuleOption]) -> Outline {
    let mut tests_message = false;
    for option in options.iter().filter(|option| option.keyword.is_none()) {
        let family = option.name.split(['.', '_']).next().unwrap_or_default();
        if option.name.ends_with(".hdr") {
            rule.searches.clear();
        } else {
            tests_message |= names::is_app(family) || family.starts_with("file") || family == "frame";
        }
    }
    let mut outline = Outline::whole(&rule);
    outline.needs_payload |= tests_message;
    for option in options {
        outline.read_option(option.name, option.value.unwrap_or_default());
    }
    outline
}
