//! Literal matches, and tests of length.

use super::keyword::{Family, Kind::*, keyword};
use crate::Dialect::{Snort2, Snort3, Suricata};
use crate::draft::Draft;
use crate::syntax::value::{
    Arguments, Ends, choice, closing_quote, comparison, first_word, negation, none_of, number, quoted,
};
use crate::syntax::{Fault, Result};
use crate::{Absence, Buffer, Cause, Content, Operand, Regex, Step};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Content", apps: &[], keywords: &[
    keyword(&["content"], Value(content), "`[!]\"text|hex|\"`. In Snort 3 its modifiers follow after commas."),
    keyword(&["uricontent"], Value(uricontent), "A content in the normalised URI.").not_snort3(),
    keyword(&["nocase"], Flag(nocase), "The content matches in any ASCII case.").not_snort3(),
    keyword(&["offset"], Value(offset), "The content starts this far into the buffer, or later.").not_snort3(),
    keyword(&["depth"], Value(depth), "It ends within this many bytes of its `offset`.").not_snort3(),
    keyword(&["distance"], Value(distance), "It starts this far after the last match, or later.").not_snort3(),
    keyword(&["within"], Value(within), "It ends within this many bytes of its `distance`.").not_snort3(),
    keyword(&["startswith"], Flag(starts_with), "It is at the start of the buffer.").only(&[Suricata]),
    keyword(&["endswith"], Flag(ends_with), "It is at the end of the buffer.").only(&[Suricata]),
    keyword(&["fast_pattern"], Optional(fast_pattern),
        "A hint: the prefilter should prefer this content.").not_snort3(),
    keyword(&["rawbytes"], Flag(raw_bytes), "The content is in the payload as sent.").not_snort3(),
    keyword(&["pkt_data"], Sticky(Buffer::Payload), "The packet's payload or the TCP stream, which is the default."),
    keyword(&["raw_data"], Sticky(Buffer::Payload),
        "The same: the sensor never normalises the payload.").only(&[Snort3]),
    keyword(&["isdataat"], Value(is_data_at), "`[!]N[,relative]`: the buffer reaches that far. In Suricata's dialect, `!1,relative` after a content is `endswith`."),
    keyword(&["bsize"], Value(buffer_size), "A comparison of the buffer's length.").only(&[Suricata]),
    keyword(&["bufferlen"], Value(buffer_size), "The same; with `,relative`, of what is left.").only(&[Snort3]),
    keyword(&["absent"], Optional(absent), "The buffer is absent. With `or_else`, it is absent or the matches that follow hold.").only(&[Suricata]),
    keyword(&["entropy"], Value(super::entropy::read), "`[bytes N,] [offset N,] value COMPARISON`: Shannon entropy, from 0 to 8.").only(&[Suricata]),
    keyword(&["urilen"], Value(uri_length), "A comparison of the URI's length, then `,norm` or `,raw`.").not_snort3(),
    keyword(&["base64_decode"], Optional(base64), "`bytes N, offset N, relative`: decodes part of the buffer."),
    keyword(&["base64_data"], Flag(|d| d.select_base64()), "The matches that follow look at what was decoded."),
]};

fn content(draft: &mut Draft, text: &str) -> Result {
    let (string, modifiers) = split_string(draft, text);
    let step = Step::Content(literal(draft, string)?);
    draft.push(step);
    Arguments::new(modifiers).try_for_each(|modifier| match first_word(modifier) {
        ("nocase", "") => nocase(draft),
        ("fast_pattern", "") => fast_pattern(draft, ""),
        ("fast_pattern_offset" | "fast_pattern_length", value) => number::<u16>(value).map(drop),
        ("offset", value) => offset(draft, value),
        ("depth", value) => depth(draft, value),
        ("distance", value) => distance(draft, value),
        ("within", value) => within(draft, value),
        _ => Err(none_of(modifier, &["nocase", "fast_pattern", "offset N", "depth N", "distance N", "within N"])),
    })
}

/// Separates a string from the modifiers that Snort 3 puts after it.
pub(super) fn split_string<'a>(draft: &Draft, text: &'a str) -> (&'a str, &'a str) {
    let string = negation(text).1;
    let close = if draft.dialect() == Snort3 && string.starts_with('"') { closing_quote(string) } else { None };
    let (string, rest) = text.split_at(close.map_or(text.len(), |close| text.len() - string.len() + close + 1));
    rest.trim_ascii_start().strip_prefix(',').map_or((text, ""), |modifiers| (string, modifiers))
}

fn uricontent(draft: &mut Draft, text: &str) -> Result {
    let step = Step::Content(literal(draft, text)?);
    draft.push_to(Buffer::HttpUri, step)
}

/// Reads `[!]"text|hex|text"`.
pub(super) fn literal(draft: &Draft, text: &str) -> Result<Content> {
    let (negated, string) = negation(text);
    let mut rest = quoted(string)?;
    let mut bytes = Vec::with_capacity(rest.len());
    while let Some(at) = rest.bytes().position(|byte| matches!(byte, b'|' | b'\\' | b'"')) {
        draft.encode(&rest[..at], &mut bytes);
        let (mark, after) = rest[at..].split_at(1);
        rest = match (mark, after.as_bytes().first()) {
            ("|", _) => hex_run(mark, after, &mut bytes)?,
            ("\\", Some(&escaped @ (b':' | b';' | b'\\' | b'"' | b'|'))) => {
                bytes.push(escaped);
                &after[1..]
            }
            ("\\", _) => return Err(Fault::new(Cause::BadValue, mark, "write a backslash as `\\\\` or `|5c|`")),
            _ => return Err(Fault::new(Cause::Syntax, mark, "a quote inside the string; is a `;` missing?")),
        };
    }
    draft.encode(rest, &mut bytes);
    if bytes.is_empty() {
        return Err(Fault::new(Cause::BadValue, string, "the string is empty"));
    }
    Ok(Content { bytes, negated, ..Content::default() })
}

/// Reads hex digits up to a `|`, and returns what follows it.
fn hex_run<'a>(opening: &str, text: &'a str, bytes: &mut Vec<u8>) -> Result<&'a str> {
    let mut high = None;
    for (at, c) in text.char_indices() {
        match (c, c.to_digit(16), high) {
            (_, Some(digit), None) => high = Some(digit),
            (_, Some(digit), Some(first)) => {
                bytes.push((first << 4 | digit) as u8);
                high = None;
            }
            (' ' | '\t' | ',', ..) => {}
            ('|', _, None) if text[..at].trim_ascii().is_empty() => {
                return Err(Fault::new(
                    Cause::BadValue,
                    opening,
                    "no hex digits between the bars; write a bar as `|7c|`",
                ));
            }
            ('|', _, None) => return Ok(&text[at + 1..]),
            _ => return Err(Fault::expected("a hex digit", &text[at..at + c.len_utf8()])),
        }
    }
    Err(Fault::new(Cause::BadValue, opening, "the `|` that ends the hex digits is missing"))
}

/// A step that holds if the whole value is one of `words`, in any case.
pub(super) fn one_of(words: &[&str], negated: bool) -> Step {
    if let [word] = words {
        let span = Some(Operand::Literal(word.len() as i64));
        let content =
            Content { bytes: word.as_bytes().into(), nocase: true, span, ends_with: true, ..Content::default() };
        if !negated {
            return Step::Content(content);
        }
    }
    let words: Vec<String> = words.iter().map(|word| format!("\\Q{}\\E", word.replace('\\', "\\E\\\\\\Q"))).collect();
    let pattern = format!("(?i)(?:{})$", words.join("|")).into_bytes();
    Step::Pcre { regex: Regex { pattern, anchored: true, dollar_end_only: true }, relative: false, negated }
}

fn nocase(draft: &mut Draft) -> Result {
    draft.content().map(|content| content.nocase = true)
}

fn offset(draft: &mut Draft, text: &str) -> Result {
    let operand = if draft.dialect() == Suricata { draft.operand::<u32>(text)? } else { draft.operand::<i32>(text)? };
    place(draft, text, false, operand, |content| &mut content.start)
}

fn distance(draft: &mut Draft, text: &str) -> Result {
    place(draft, text, true, draft.operand::<i32>(text)?, |content| &mut content.start)
}

fn depth(draft: &mut Draft, text: &str) -> Result {
    place(draft, text, false, draft.operand::<u32>(text)?, |content| &mut content.span)
}

fn within(draft: &mut Draft, text: &str) -> Result {
    place(draft, text, true, draft.operand::<u32>(text)?, |content| &mut content.span)
}

fn starts_with(draft: &mut Draft) -> Result {
    let length = Operand::Literal(draft.content()?.bytes.len() as i64);
    place(draft, draft.option, false, length, |content| &mut content.span)
}

fn place(
    draft: &mut Draft,
    text: &str,
    relative: bool,
    operand: Operand,
    slot: fn(&mut Content) -> &mut Option<Operand>,
) -> Result {
    let content = draft.content()?;
    if content.relative != relative && content.start.or(content.span).is_some() {
        return Err(draft.conflict("a content cannot have both an absolute and a relative position"));
    }
    content.relative = relative;
    if slot(content).replace(operand).is_some() {
        return Err(draft.conflict("the content already has this limit"));
    }
    match (content.span, content.bytes.len()) {
        (Some(Operand::Literal(span)), length) if span < length as i64 => {
            Err(Fault::new(Cause::Conflict, text, format!("the content's {length} bytes do not fit in {span}")))
        }
        _ => Ok(()),
    }
}

fn ends_with(draft: &mut Draft) -> Result {
    draft.content().map(|content| content.ends_with = true)
}

/// With `only`, Snort 2 leaves the match to its prefilter, which ignores case.
fn fast_pattern(draft: &mut Draft, text: &str) -> Result {
    let is_snort2 = draft.dialect() == Snort2;
    let content = draft.content()?;
    content.fast_pattern = true;
    match text.split_once(',') {
        None if text.is_empty() => {}
        None => content.nocase |= choice(text, &[("only", is_snort2)])?,
        Some((offset, length)) => {
            let end =
                usize::from(number::<u16>(offset.trim_ascii())?) + usize::from(number::<u16>(length.trim_ascii())?);
            if end > content.bytes.len() {
                return Err(Fault::new(Cause::Conflict, text, "the part lies outside the content"));
            }
        }
    }
    Ok(())
}

/// The sensor never normalises the payload, so all that is left is to check that the content is in it.
fn raw_bytes(draft: &mut Draft) -> Result {
    match draft.selected() {
        None | Some(Buffer::Payload) => draft.content().map(drop),
        Some(_) => draft.move_content(Buffer::Payload),
    }
}

fn is_data_at(draft: &mut Draft, text: &str) -> Result {
    let (negated, text) = negation(text);
    let mut arguments = Arguments::new(text);
    let offset = draft.operand::<u32>(arguments.require("an offset")?)?;
    let mut relative = false;
    for argument in arguments {
        relative |= choice(argument, &[("relative", true), ("rawbytes", false)])?;
    }
    // Suricata reads this as `endswith`, which also qualifies a negated content, and moves with its content to a buffer.
    if (draft.dialect(), negated, relative, offset) == (Suricata, true, true, Operand::Literal(1))
        && let Some(content) = draft.content_before_cursor()
    {
        content.ends_with = true;
        return Ok(());
    }
    let extra = u8::from(relative && draft.dialect() != Suricata);
    draft.push_following(Step::DataAt { offset, extra, relative, negated }, relative);
    Ok(())
}

fn absent(draft: &mut Draft, text: &str) -> Result {
    draft.allow_absence(if text.is_empty() {
        Absence::Required
    } else {
        choice(text, &[("or_else", Absence::Matches)])?
    })
}

fn buffer_size(draft: &mut Draft, text: &str) -> Result {
    if draft.selected().is_none() && draft.dialect() != Snort3 {
        return Err(draft.conflict("needs a sticky buffer before it; the payload's length is `dsize`"));
    }
    let mut arguments = Arguments::new(text);
    let test = comparison(arguments.require("a length")?, u64::MAX, Ends::Excluded)?;
    let relative = arguments.next().map_or(Ok(false), |word| choice(word, &[("relative", true)]))?;
    draft.push(Step::Length { test, relative });
    arguments.finish()
}

/// Suricata measures the normalised URI by default; Snort 2 measures the raw one, and its ranges include their ends.
fn uri_length(draft: &mut Draft, text: &str) -> Result {
    let (default, ends) = match draft.dialect() {
        Snort2 => (Buffer::HttpUriRaw, Ends::Included),
        _ => (Buffer::HttpUri, Ends::Excluded),
    };
    let mut arguments = Arguments::new(text);
    let test = comparison(arguments.require("a length")?, u64::MAX, ends)?;
    let forms = [("norm", Buffer::HttpUri), ("raw", Buffer::HttpUriRaw)];
    let buffer = arguments.next().map_or(Ok(default), |word| choice(word, &forms))?;
    draft.test(buffer, Step::Length { test, relative: false })?;
    arguments.finish()
}

fn base64(draft: &mut Draft, text: &str) -> Result {
    let (mut length, mut offset, mut relative) = (0, 0, false);
    for argument in Arguments::new(text) {
        match first_word(argument) {
            ("bytes", value) => length = number(value)?,
            ("offset", value) => offset = number(value)?,
            ("relative", "") => relative = true,
            _ => return Err(none_of(argument, &["bytes N", "offset N", "relative"])),
        }
    }
    draft.push_base64(Step::Base64 { length, offset, relative, steps: Vec::new() })
}
