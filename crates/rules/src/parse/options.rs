//! Splits a rule's body into options, and tells the dialect from them.

use crate::Dialect;
use crate::draft::Draft;
use crate::keywords::{self, Keyword, Kind};
use crate::syntax::Result;
use crate::syntax::value::{closing_quote, negation};

/// One `name:value;`.
#[derive(Clone, Copy)]
pub(crate) struct RuleOption<'a> {
    pub(crate) name: &'a str,
    pub(crate) value: Option<&'a str>,
    pub(crate) keyword: Option<&'static Keyword>,
}

pub(super) fn split(mut body: &str) -> Vec<RuleOption<'_>> {
    let mut options = Vec::with_capacity(32);
    loop {
        body = body.trim_ascii_start();
        let name_end = body.bytes().position(|byte| byte == b':' || byte == b';').unwrap_or(body.len());
        let (name, rest) = (body[..name_end].trim_ascii_end(), &body[name_end..]);
        let (value, rest) = match rest.strip_prefix(':').map(str::trim_ascii_start) {
            Some(rest) => {
                let (value, rest) = rest.split_at(value_end(rest));
                (Some(value.trim_ascii_end()), rest)
            }
            None => (None, rest),
        };
        if !name.is_empty() || value.is_some() {
            options.push(RuleOption { name, value, keyword: keywords::find(name) });
        }
        match rest.strip_prefix(';') {
            Some(rest) => body = rest,
            None => return options,
        }
    }
}

/// A value ends at the first `;` that is not escaped, unless that lies in a well-formed string, as Snort 3 allows.
fn value_end(text: &str) -> usize {
    let bytes = text.as_bytes();
    let semicolon = |from: usize| {
        let mut found = memchr::memchr_iter(b';', &bytes[from..]).map(|at| from + at);
        found.find(|&at| at == 0 || bytes[at - 1] != b'\\').unwrap_or(bytes.len())
    };
    let end = semicolon(0);
    let string = negation(text).1;
    if !string.starts_with('"') || (bytes[end - 1] == b'"' && bytes.get(end.wrapping_sub(2)) != Some(&b'\\')) {
        return end;
    }
    match closing_quote(string).map(|close| text.len() - string.len() + close) {
        Some(close) if close > end && text[close + 1..].trim_ascii_start().starts_with([';', ',']) => semicolon(close),
        _ => end,
    }
}

/// What a rule's spelling says of its dialect.
#[derive(Default)]
pub(super) struct Evidence {
    /// Something that only Snort 3 has.
    pub(super) snort3: bool,
    /// Something that only Suricata has.
    pub(super) suricata: bool,
    /// A space after the opening parenthesis, which is how Snort 3's rule sets are written.
    pub(super) padded: bool,
    /// Something that Snort 3 spells otherwise.
    older: bool,
    /// Something that Snort has and Suricata lacks.
    snort: bool,
    /// The metadata of Snort's rule sets.
    snort_metadata: bool,
    /// A word such as `http_uri` between two matches, where it could belong to either.
    between: bool,
}

impl Evidence {
    pub(super) fn gather(&mut self, options: &[RuleOption]) {
        let (mut free_content, mut awaits_match) = (false, false);
        for option in options {
            let Some(keyword) = option.keyword else { continue };
            let value = option.value.unwrap_or_default();
            self.snort3 |= keyword.dialects == [Dialect::Snort3];
            self.suricata |= keyword.dialects == [Dialect::Suricata] || option.name.contains('.');
            self.older |= !keyword.dialects.contains(&Dialect::Snort3);
            self.snort |= !keyword.dialects.contains(&Dialect::Suricata);
            if matches!(keyword.kind, Kind::Modifier(_)) {
                self.snort3 |= !free_content || option.value.is_some();
                free_content = false;
                awaits_match = true;
                continue;
            }
            match keyword.names[0] {
                "content" | "pcre" | "isdataat" | "byte_test" | "byte_jump" | "byte_extract" => {
                    self.between |= std::mem::take(&mut awaits_match);
                }
                "dcerpc.iface" => self.snort3 |= value.starts_with("uuid "),
                "metadata" => self.snort_metadata |= has_snort_key(value),
                _ => {}
            }
            match keyword.names[0] {
                "content" => {
                    free_content = true;
                    self.snort3 |= !value.ends_with('"') && has_modifiers(negation(value).1);
                }
                "pcre" => self.older |= keywords::pcre_names_buffer(value),
                _ => {}
            }
        }
        self.older |= awaits_match;
    }

    pub(super) fn dialect(&self) -> Dialect {
        match self {
            Evidence { snort3: true, .. } => Dialect::Snort3,
            Evidence { suricata: true, .. } | Evidence { snort: false, snort_metadata: false, .. } => Dialect::Suricata,
            Evidence { padded: true, older: false, .. } => Dialect::Snort3,
            _ => Dialect::Snort2,
        }
    }

    /// Whether it has nothing that Suricata lacks.
    pub(super) fn may_run_in_suricata(&self) -> bool {
        !self.snort3 && !self.snort
    }

    /// Whether Snort 3 would accept the rule too, and read it otherwise.
    pub(super) fn is_ambiguous(&self) -> bool {
        self.between && !self.older && !self.suricata && self.dialect() != Dialect::Snort3
    }
}

fn has_modifiers(content: &str) -> bool {
    content.starts_with('"')
        && closing_quote(content).is_some_and(|close| content[close + 1..].trim_ascii_start().starts_with(','))
}

fn has_snort_key(metadata: &str) -> bool {
    let starts = std::iter::once(0).chain(memchr::memchr_iter(b',', metadata.as_bytes()).map(|comma| comma + 1));
    starts
        .map(|at| metadata[at..].trim_ascii_start())
        .any(|entry| entry.starts_with("ruleset ") || entry.starts_with("policy ") || entry.starts_with("service "))
}

pub(super) fn apply<'a>(draft: &mut Draft<'a>, option: &RuleOption<'a>) -> Result {
    let keyword = option.keyword.ok_or_else(|| keywords::unknown(draft, option.name))?;
    draft.option = option.name;
    keywords::apply(keyword, draft, option.value).map_err(|mut fault| {
        fault.reason = format!("{}: {}", option.name, fault.reason);
        fault
    })
}
