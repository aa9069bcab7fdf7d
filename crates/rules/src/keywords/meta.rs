//! Options that name and describe a rule.

use super::keyword::{Family, Kind::*, keyword};
use crate::Dialect::{Snort3, Suricata};
use crate::context::DEFAULT_PRIORITY;
use crate::draft::Draft;
use crate::syntax::value::{choice, name, number, positive, quoted, unquoted};
use crate::syntax::{Fault, Result, shorten};
use crate::{Action, Cause, Side};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Description", apps: &[], keywords: &[
    keyword(&["msg"], Value(msg), "The alert's text."),
    keyword(&["sid"], Value(sid), "The rule's number. Required."),
    keyword(&["gid"], Value(|d, text| number(text).map(|gid| d.rule.info.gid = gid)), "Its group; 1 by default."),
    keyword(&["rev"], Value(|d, text| number(text).map(|rev| d.rule.info.rev = rev)), "Its revision."),
    keyword(&["classtype"], Value(classtype), "The alert's category and default severity."),
    keyword(&["priority"], Value(priority), "The alert's severity, from 1 (highest) to 255."),
    keyword(&["metadata"], Value(metadata), "`key value` pairs, copied into the alert."),
    keyword(&["target"], Value(target), "`src_ip` or `dest_ip`: the side that is attacked."),
    keyword(&["reference"], Value(reference), "`system,id`: a note for the rule's reader."),
    keyword(&["rem"], Value(|_, text| quoted(text).map(drop)), "A note for the rule's reader.").only(&[Snort3]),
    keyword(&["requires"], Value(super::requires::check),
        "`version`, `keyword` and `feature` conditions, judged as by Suricata 8.0.9.").only(&[Suricata]),
    keyword(&["noalert"], Flag(no_alert), "A match has its effects, and raises no alert."),
    keyword(&["alert"], Flag(alert), "A match raises an alert, even in a `pass` rule.").only(&[Suricata]),
    keyword(&["prefilter"], Flag(|_| Ok(())),
        "A hint on speed. The sensor chooses its own prefilter.").only(&[Suricata]),
]};

fn msg(draft: &mut Draft, text: &str) -> Result {
    let text = quoted(text)?;
    let msg = &mut draft.rule.info.msg;
    *msg = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, escaped)) = rest.split_once('\\') {
        msg.push_str(before);
        rest = escaped.strip_prefix([':', ';', '\\', '"']).unwrap_or(escaped);
        msg.push_str(if rest.len() < escaped.len() { &escaped[..1] } else { "\\" });
    }
    msg.push_str(rest);
    Ok(())
}

fn sid(draft: &mut Draft, text: &str) -> Result {
    if draft.rule.info.sid != 0 {
        return Err(draft.conflict("is given twice; are two rules on one line?"));
    }
    positive(unquoted(text)).map(|sid| draft.rule.info.sid = sid)
}

/// An unknown classtype is its own description, and draws one warning.
fn classtype(draft: &mut Draft, text: &str) -> Result {
    let context = &mut *draft.context;
    let class = match context.classes.get(text) {
        Some(class) => class.clone(),
        None => {
            let reason = format!("unknown classtype `{}`: it gets priority {DEFAULT_PRIORITY}", shorten(name(text)?));
            let mut fault = Fault::new(Cause::BadValue, text, reason);
            if context.may_suggest() {
                fault = fault.suggest(text, context.classes.names().take(200));
            }
            context.warnings.push(*fault);
            context.classes.insert(text, text, DEFAULT_PRIORITY)
        }
    };
    let info = &mut draft.rule.info;
    info.classtype = class.name;
    info.category = class.description;
    if !draft.has_priority {
        info.priority = class.priority;
    }
    Ok(())
}

fn priority(draft: &mut Draft, text: &str) -> Result {
    draft.rule.info.priority = number(text)?;
    draft.has_priority = true;
    Ok(())
}

fn metadata(draft: &mut Draft, text: &str) -> Result {
    draft.rule.info.metadata.push(text);
    Ok(())
}

fn target(draft: &mut Draft, text: &str) -> Result {
    let sides = [("src_ip", Side::Source), ("dest_ip", Side::Destination), ("dst_ip", Side::Destination)];
    choice(text, &sides).map(|side| draft.rule.info.target = Some(side))
}

fn reference(_: &mut Draft, text: &str) -> Result {
    if text.contains(',') { Ok(()) } else { Err(Fault::expected("`system,id`", text)) }
}

pub(super) fn no_alert(draft: &mut Draft) -> Result {
    draft.rule.no_alert = true;
    Ok(())
}

fn alert(draft: &mut Draft) -> Result {
    draft.rule.no_alert = false;
    if draft.rule.action == Action::Pass {
        draft.rule.action = Action::AlertAndPass;
    }
    Ok(())
}
