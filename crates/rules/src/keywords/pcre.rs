//! Regular expressions. They are compiled by the sensor, not here.

use super::content::split_string;
use super::keyword::{Family, Kind::*, keyword};
use crate::Dialect::{Snort2, Snort3, Suricata};
use crate::draft::Draft;
use crate::syntax::value::{Arguments, choice, name, negation, unquoted};
use crate::syntax::{Fault, Result};
use crate::{Buffer, Cause, Check, Keeper, Regex, Step};
use std::sync::Arc;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Regular expressions", apps: &[], keywords: &[
    keyword(&["pcre"], Value(pcre), "`[!]\"/pattern/flags\"`: `ismxAEG`, `R` for relative, and the buffers \
        `UIPQHDMCSYVWZ`. The payload is always raw and the match limit always the configured one, as `B` and `O` ask. \
        After the flags, `, flow:name`, `pkt:name` or `alert:name` keep its groups."),
    keyword(&["regex"], Value(regex), "The same, then `,relative`, `,nocase` and so on.").only(&[Snort3]),
]};

fn flag_buffer(flag: char) -> Option<Buffer> {
    Some(match flag {
        'U' => Buffer::HttpUri,
        'I' => Buffer::HttpUriRaw,
        'P' => Buffer::HttpRequestBody,
        'Q' => Buffer::FileData,
        'H' => Buffer::HttpHeader,
        'D' => Buffer::HttpHeaderRaw,
        'M' => Buffer::HttpMethod,
        'C' | 'K' => Buffer::HttpCookie,
        'S' => Buffer::HttpStatusCode,
        'Y' => Buffer::HttpStatusMessage,
        'V' => Buffer::HttpUserAgent,
        'W' => Buffer::HttpHost,
        'Z' => Buffer::HttpHostRaw,
        _ => return None,
    })
}

/// Whether the value of a `pcre` has a flag that names a buffer, which Snort 3 does not allow.
pub(crate) fn names_buffer(text: &str) -> bool {
    text.rsplit_once('/')
        .is_some_and(|(_, flags)| flags.chars().take_while(|&flag| flag != ',').any(|flag| flag_buffer(flag).is_some()))
}

#[derive(Default)]
struct Flags {
    inline: String,
    anchored: bool,
    dollar_end_only: bool,
    relative: bool,
    buffer: Option<Buffer>,
    /// Where its groups are kept.
    targets: Vec<(Keeper, Arc<str>)>,
}

/// Reads `flow:name`, `pkt:name` or `alert:name`.
fn target(text: &str) -> Result<(Keeper, Arc<str>)> {
    let (keeper, variable) =
        text.split_once(':').ok_or_else(|| Fault::expected("`flow:name`, `pkt:name` or `alert:name`", text))?;
    Ok((
        choice(keeper, &[("flow", Keeper::Flow), ("pkt", Keeper::Packet), ("alert", Keeper::Alert)])?,
        name(variable.trim_ascii())?.into(),
    ))
}

/// The targets of groups that are named like `(?P<flow_name>...)`, if all groups are.
fn named_targets(pattern: &str) -> Vec<(Keeper, Arc<str>)> {
    let names = pattern.split("(?P<").skip(1).map(|rest| rest.split('>').next().unwrap_or_default());
    names.map_while(|group| target(&group.replacen('_', ":", 1)).ok()).collect()
}

impl Flags {
    fn read(text: &str) -> Result<Flags> {
        let mut flags = Flags::default();
        for (at, flag) in text.char_indices() {
            let fault = |cause, reason: &str| Err(Fault::new(cause, &text[at..], reason));
            match (flag, flag_buffer(flag)) {
                ('i' | 's' | 'm' | 'x', _) if flags.inline.contains(flag) => {}
                ('i' | 's' | 'm' | 'x', _) => flags.inline.push(flag),
                ('G', _) => flags.inline.push('U'),
                ('A', _) => flags.anchored = true,
                ('E', _) => flags.dollar_end_only = true,
                ('R', _) => flags.relative = true,
                ('B' | 'O', _) => {}
                (_, Some(buffer)) if flags.buffer.is_none_or(|earlier| earlier == buffer) => {
                    flags.buffer = Some(buffer)
                }
                (_, Some(_)) => return fault(Cause::Conflict, "the flags name two buffers"),
                (',' | ' ', _) => {
                    flags.targets =
                        Arguments::new(text[at..].trim_start_matches([',', ' '])).map(target).collect::<Result<_>>()?;
                    break;
                }
                _ => return fault(Cause::BadValue, &format!("unknown flag `{flag}`")),
            }
        }
        Ok(flags)
    }
}

/// The pattern and flags of `"/pattern/flags"`, or of Snort's `"m#pattern#flags"`.
fn parts(text: &str) -> Result<(&str, Flags)> {
    let inner = unquoted(text);
    let mut characters = inner.strip_prefix('m').unwrap_or(inner).chars();
    let delimiter = characters.next().filter(|&c| c == '/' || (inner.starts_with('m') && c.is_ascii_punctuation()));
    let parts = delimiter.and_then(|delimiter| characters.as_str().rsplit_once(delimiter));
    let (pattern, flags) = parts.ok_or_else(|| Fault::expected("`\"/pattern/flags\"`", text))?;
    Ok((pattern, Flags::read(flags)?))
}

fn build(draft: &Draft, pattern: &str, flags: &Flags) -> Regex {
    let mut bytes = Vec::with_capacity(pattern.len() + 6);
    // Settings such as (*UTF) are recognised only at the very start.
    let settings = pattern.split_inclusive(')').take_while(|part| part.starts_with("(*")).map(str::len).sum();
    draft.encode(&pattern[..settings], &mut bytes);
    if !flags.inline.is_empty() {
        bytes.extend(b"(?".iter().chain(flags.inline.as_bytes()).chain(b")"));
    }
    draft.encode(&pattern[settings..], &mut bytes);
    Regex { pattern: bytes, anchored: flags.anchored, dollar_end_only: flags.dollar_end_only }
}

/// Writes `{,9}` as `{0,9}`. PCRE2 reads it so from version 10.43 on, and before that as plain text.
fn with_least_counts(pattern: &str) -> String {
    let (mut written, mut is_escaped, mut in_class) = (String::with_capacity(pattern.len()), false, false);
    for (at, c) in pattern.char_indices() {
        written.push(c);
        let most = || pattern[at..].strip_prefix("{,")?.split_once('}')?.0.parse::<u16>().ok();
        match c {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            '[' | ']' => in_class = c == '[',
            '{' if !in_class && most().is_some() => written.push('0'),
            _ => {}
        }
    }
    written
}

/// A pattern without delimiters or flags.
pub(super) fn plain(draft: &Draft, pattern: &str) -> Regex {
    build(draft, pattern, &Flags::default())
}

fn pcre(draft: &mut Draft, text: &str) -> Result {
    let (negated, text) = negation(text);
    let (pattern, flags) = parts(text)?;
    let counted = (draft.dialect() == Suricata && pattern.contains("{,")).then(|| with_least_counts(pattern));
    let regex = build(draft, counted.as_deref().unwrap_or(pattern), &flags);
    let targets = if flags.targets.is_empty() { named_targets(pattern) } else { flags.targets };
    let capture = (!targets.is_empty() && !negated).then(|| Check::Capture { regex: regex.clone(), targets });
    add_step(draft, Step::Pcre { regex, relative: flags.relative, negated }, flags.buffer)?;
    if let Some(capture) = capture {
        draft.check_after_step(capture);
    }
    Ok(())
}

fn add_step(draft: &mut Draft, step: Step, buffer: Option<Buffer>) -> Result {
    if buffer == Some(Buffer::FileData) {
        draft.require_http_response()?;
    }
    // A flag that only repeats the selected buffer does not keep the rule to HTTP/1.
    let Some(buffer) = buffer.filter(|&buffer| draft.selected() != Some(buffer)) else {
        draft.push(step);
        return Ok(());
    };
    if draft.selected().is_some() && draft.dialect() != Snort2 {
        return Err(draft.conflict("its flags name one buffer while another is selected; put `pkt_data` before it"));
    }
    draft.push_to(buffer, step)
}

fn regex(draft: &mut Draft, text: &str) -> Result {
    let (string, modifiers) = split_string(draft, text);
    let (negated, string) = negation(string);
    let (pattern, mut flags) =
        if string.starts_with("\"/") { parts(string)? } else { (unquoted(string), Flags::default()) };
    for modifier in Arguments::new(modifiers) {
        let inline = [("nocase", "i"), ("dotall", "s"), ("multiline", "m"), ("relative", ""), ("fast_pattern", "")];
        flags.inline.push_str(choice(modifier, &inline)?);
        flags.relative |= modifier == "relative";
    }
    if flags.buffer.is_some() {
        return Err(Fault::new(Cause::BadValue, string, "its flags cannot name a buffer"));
    }
    draft.push(Step::Pcre { regex: build(draft, pattern, &flags), relative: flags.relative, negated });
    Ok(())
}
