//! What a rule asks of the flow that a packet belongs to.

use super::content::one_of;
use super::keyword::{Family, Kind::*, keyword};
use crate::Dialect::{Snort3, Suricata};
use crate::Direction::{ToClient, ToServer};
use crate::draft::Draft;
use crate::syntax::names::{apps_named, unknown_protocol};
use crate::syntax::value::{Arguments, Ends, choice, compare, comparison, name, negation, none_of, number};
use crate::syntax::{Fault, Result, shorten};
use crate::{AppProto, Buffer, Cause, Condition, EVENTS, Scope, StreamSide};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Flows", apps: &[], keywords: &[
    keyword(&["flow"], Value(flow), "`to_server`, `to_client`, `from_server`, `from_client`, `established`, \
        `not_established`, `stateless`, `only_stream`, `no_stream`, `only_frag`, `no_frag`."),
    keyword(&["flow.age"], Value(age), "A comparison of the flow's age in seconds."),
    keyword(&["stream_size"], Value(stream_size), "`server|client|both|either, operator, N`: bytes sent so far."),
    keyword(&["service"], Value(service), "On a flow of one of these protocols, ports are not tested.").only(&[Snort3]),
    keyword(&["app-layer-protocol"], Value(app_protocol), "`[!]name`: the flow's protocol.").only(&[Suricata]),
    keyword(&["app-layer-event"], Value(app_event), "A parser saw one of the events below.").only(&[Suricata]),
]};

#[rustfmt::skip]
const FLOW_WORDS: &[&str] = &[
    "to_server", "to_client", "from_server", "from_client", "established", "not_established", "stateless",
    "only_stream", "no_stream", "only_frag", "no_frag",
];

fn flow(draft: &mut Draft, text: &str) -> Result {
    for word in Arguments::new(text) {
        let flow = &mut draft.rule.flow;
        let differs = |slot: &mut Option<bool>, value| slot.replace(value) == Some(!value);
        let lowered = word.bytes().any(|byte| byte.is_ascii_uppercase()).then(|| word.to_ascii_lowercase());
        let contradicts = match lowered.as_deref().unwrap_or(word) {
            "to_server" | "from_client" => flow.direction.replace(ToServer) == Some(ToClient),
            "to_client" | "from_server" => flow.direction.replace(ToClient) == Some(ToServer),
            "established" => differs(&mut flow.established, true),
            "not_established" => differs(&mut flow.established, false),
            "stateless" => {
                flow.stateless = true;
                flow.established.is_some()
            }
            "only_stream" => std::mem::replace(&mut flow.scope, Scope::Stream) == Scope::Packet,
            "no_stream" => std::mem::replace(&mut flow.scope, Scope::Packet) == Scope::Stream,
            "only_frag" => differs(&mut flow.reassembled, true),
            "no_frag" => differs(&mut flow.reassembled, false),
            _ => return Err(none_of(word, FLOW_WORDS)),
        };
        if contradicts {
            return Err(Fault::new(Cause::Conflict, word, format!("`{word}` contradicts what comes before it")));
        }
    }
    Ok(())
}

fn age(draft: &mut Draft, text: &str) -> Result {
    draft.rule.conditions.push(Condition::FlowAge(comparison(text, u64::MAX, Ends::Excluded)?));
    Ok(())
}

/// Snort 3 writes the comparison first, and names a direction.
fn stream_size(draft: &mut Draft, text: &str) -> Result {
    use StreamSide::*;
    let sides = [
        ("client", Client),
        ("server", Server),
        ("both", Both),
        ("either", Either),
        ("to_server", Client),
        ("to_client", Server),
    ];
    let mut arguments = Arguments::new(text);
    let first = arguments.require("a side")?;
    let (of, test) = if first.starts_with(|c: char| c.is_ascii_alphabetic()) {
        (choice(first, &sides)?, compare(arguments.require("an operator")?, number(arguments.require("a size")?)?)?)
    } else {
        (
            arguments.next().map_or(Ok(Either), |side| choice(side, &sides))?,
            comparison(first, u64::MAX, Ends::Excluded)?,
        )
    };
    draft.rule.conditions.push(Condition::StreamSize { of, test });
    arguments.finish()
}

/// No flow is ever known to be of a service that the sensor does not recognise, so there the ports decide.
fn service(draft: &mut Draft, text: &str) -> Result {
    for word in Arguments::new(text) {
        let services = &mut draft.rule.services;
        for app in apps_named(name(word)?).unwrap_or_default() {
            if !services.contains(app) {
                services.push(*app);
            }
        }
    }
    Ok(())
}

fn app_protocol(draft: &mut Draft, text: &str) -> Result {
    let (negated, word) = negation(text);
    if matches!(word, "failed" | "unknown") {
        return Err(Fault::new(Cause::Unsupported, word, format!("`{word}` is not supported")));
    }
    if let (false, None, Some(protocol)) = (negated, apps_named(word), draft.keywords.named_protocol(word)) {
        return draft.require_protocol(protocol);
    }
    let apps: &[AppProto] = match word {
        "dcerpc" => &[AppProto::Dcerpc],
        _ => apps_named(word).ok_or_else(|| unknown_protocol(word))?,
    };
    if negated {
        draft.rule.conditions.extend(apps.iter().copied().map(Condition::NotApp));
        return Ok(());
    }
    draft.require_apps(apps)
}

/// A rule for an event that no parser raises could never fire, so it is refused.
fn app_event(draft: &mut Draft, text: &str) -> Result {
    if !EVENTS.iter().any(|event| event.eq_ignore_ascii_case(text)) {
        let fault = Fault::new(Cause::Unsupported, text, format!("the event `{}` is not supported", shorten(text)));
        return Err(fault.suggest(text, EVENTS.iter().copied()));
    }
    draft.test_apart(Buffer::Event, vec![one_of(&[text], false)])?;
    draft.require_apps(text.split('.').next().and_then(apps_named).unwrap_or_default())
}
