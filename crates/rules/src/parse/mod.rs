//! One rule's text to a [`Rule`].

mod approximation;
mod options;
mod reading;

use crate::context::{Context, Header};
use crate::draft::{Draft, KeywordTable};
use crate::outline::Outline;
use crate::syntax::statements::Statement;
use crate::syntax::{Fault, Result, names, value};
use crate::{Action, Cause, Content, Dialect, Origin, Rule, Search, Step, keywords};
use approximation::approximation;
use options::{Evidence, RuleOption};
use reading::{Reading, blank_rule};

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
    let (header, result) = read_header(head, context);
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

    let reading = Reading::new(header, origin, statement, &options, context);
    let Reading { mut rule, unmet, failed, .. } = reading;
    let is_skipped = unmet.is_some();
    match unmet.map_or(result, Err).and(reading.result) {
        Ok(()) => {
            if rule.origin.dialect != Dialect::Suricata && evidence.may_run_in_suricata() {
                match in_suricata(&rule, head, statement, &options, context) {
                    Some(other) if context.prefers_suricata => return Ok(other),
                    Some(other) if !includes(&rule, &other) => rule.origin.in_suricata = Some(Box::new(other)),
                    _ => {}
                }
            }
            Ok(rule)
        }
        Err(fault) => {
            let sid = Some(rule.info.sid).filter(|&sid| sid != 0);
            let reads = crate::prune::reads(&rule).into_iter().map(String::from).collect();
            let header = read_header(head, context).0;
            let approximation = (sid.is_some() && header.action != Action::Pass).then(|| {
                let (in_files, named_protocol) = (header.file, header.named_protocol);
                let blank = blank_rule(header, Origin { extension: None, ..rule.origin.clone() });
                let draft = Draft::new(blank, context, &keywords::Table, statement.latin1);
                Box::new(approximation(draft, in_files, named_protocol, &options, &failed))
            });
            let outline = Some(Box::new(outline(rule, &options)));
            Err(Failure { fault, sid, reads, is_skipped, outline, approximation })
        }
    }
}

fn read_header(head: &str, context: &mut Context) -> (Header, Result) {
    context.header(head, |name| keywords::Table.named_protocol(name))
}

/// What Suricata makes of a rule that was written for Snort, if it can load it.
fn in_suricata(
    rule: &Rule,
    head: &str,
    statement: &Statement,
    options: &[RuleOption],
    context: &mut Context,
) -> Option<Rule> {
    let header = read_header(head, context).0;
    let origin = Origin { dialect: Dialect::Suricata, extension: None, ..rule.origin.clone() };
    let warnings = context.warnings.len();
    let reading = Reading::new(header, origin, statement, options, context);
    context.warnings.truncate(warnings);
    reading.result.ok().map(|()| reading.rule)
}

/// Whether `rule` plainly matches wherever `other` does: their tests are the same, except that `rule` may ignore case.
fn includes(rule: &Rule, other: &Rule) -> bool {
    let step_includes = |(step, other): (&Step, &Step)| match (step, other) {
        (Step::Content(content), Step::Content(other)) if content.nocase && !content.negated => {
            *content == Content { nocase: true, ..other.clone() }
        }
        _ => step == other,
    };
    let search_includes = |(search, other): (&Search, &Search)| {
        (search.buffer, search.steps.len()) == (other.buffer, other.steps.len())
            && search.steps.iter().zip(&other.steps).all(step_includes)
    };
    (&rule.header_tests, rule.searches.len()) == (&other.header_tests, other.searches.len())
        && rule.searches.iter().zip(&other.searches).all(search_includes)
}

/// The header, and what is between the parentheses.
fn parts(text: &str) -> Result<(&str, &str)> {
    let Some((head, rest)) = text.split_once('(') else {
        return Err(Fault::new(Cause::Syntax, text, "not a rule: it has no options in parentheses"));
    };
    let unclosed = || Fault::new(Cause::Syntax, value::end_of(text), "the rule does not end with `)`");
    Ok((head.trim_ascii_end(), rest.strip_suffix(')').ok_or_else(unclosed)?))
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
