//! What a rule asks of the flow that a packet belongs to.

use super::keyword::{Family, Kind::*, keyword};
use crate::Dialect::{Snort3, Suricata};
use crate::Direction::{ToClient, ToServer};
use crate::StreamSide::{self, Both, Client, Either, Server};
use crate::draft::Draft;
use crate::syntax::names::{NAMED_APPS, apps_named, unknown_protocol};
use crate::syntax::value::{Arguments, Ends, choice, compare, comparison, name, negation, none_of, number};
use crate::syntax::{Fault, Result};
use crate::{AppProto, Cause, Condition, NumberTest, ProtocolView, Scope, Test};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Flows", apps: &[], keywords: &[
    keyword(&["flow"], Value(flow), "`to_server`, `to_client`, `from_server`, `from_client`, `established`, \
        `not_established`, `stateless`, `only_stream`, `no_stream`, `only_frag`, `no_frag`."),
    keyword(&["flow.age"], Value(age), "A comparison of the flow's age in seconds."),
    keyword(&["stream_size"], Value(stream_size), "`server|client|both|either, operator, N`: bytes sent so far."),
    keyword(&["service"], Value(service), "On a flow of one of these protocols, ports are not tested.").only(&[Snort3]),
    keyword(&["flow.pkts"], Value(|d, text| count(d, text, None, Test::Packets)), "`toserver|toclient|either|both, COMPARISON`: packets so far."),
    keyword(&["flow.pkts_toserver"], Value(|d, text| count(d, text, Some(Client), Test::Packets)), "The client's."),
    keyword(&["flow.pkts_toclient"], Value(|d, text| count(d, text, Some(Server), Test::Packets)), "The server's."),
    keyword(&["flow.bytes"], Value(|d, text| count(d, text, None, Test::Bytes)), "The same for their bytes."),
    keyword(&["flow.bytes_toserver"], Value(|d, text| count(d, text, Some(Client), Test::Bytes)), "The client's."),
    keyword(&["flow.bytes_toclient"], Value(|d, text| count(d, text, Some(Server), Test::Bytes)), "The server's."),
    keyword(&["tcp.session"], Value(session), "A list of `setup`, `established` and `closing`: the connection's phase."),
    keyword(&["app-layer-protocol"], Value(app_protocol), "`[!]name[, direction|to_server|to_client|either|final|original]`: \
        the flow's protocol, or `failed`. A negated name also holds for `failed`.").only(&[Suricata]),
    keyword(&["bypass"], Flag(bypass), "After a match, the rest of the flow is not inspected.").only(&[Suricata]),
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
        let (service, services) = (name(word)?, &mut draft.rule.services);
        for app in apps_named(service).unwrap_or_default() {
            if !services.contains(app) {
                services.push(*app);
            }
        }
        draft.extension.services.extend(NAMED_APPS.iter().find(|app| app.eq_ignore_ascii_case(service)));
    }
    Ok(())
}

fn count(draft: &mut Draft, text: &str, side: Option<StreamSide>, test: fn(StreamSide, NumberTest) -> Test) -> Result {
    let sides = [("toserver", Client), ("toclient", Server), ("either", Either), ("both", Both)];
    let mut arguments = Arguments::new(text);
    let side = side.map_or_else(|| choice(arguments.require("a direction")?, &sides), Ok)?;
    draft.extension.tests.push(test(side, comparison(arguments.require("a number")?, u64::MAX, Ends::Excluded)?));
    arguments.finish()
}

fn session(draft: &mut Draft, text: &str) -> Result {
    let mut phases = [false; 3];
    for word in Arguments::new(text) {
        phases[choice(word, &[("setup", 0), ("established", 1), ("closing", 2)])?] = true;
    }
    draft.extension.tests.push(Test::Session(phases));
    Ok(())
}

fn bypass(draft: &mut Draft) -> Result {
    draft.extension.bypass = true;
    Ok(())
}

fn app_protocol(draft: &mut Draft, text: &str) -> Result {
    use ProtocolView::*;
    let views = [
        ("direction", Directional),
        ("to_server", Toward(ToServer)),
        ("to_client", Toward(ToClient)),
        ("either", ProtocolView::Either),
        ("final", Final),
        ("original", Original),
    ];
    let mut arguments = Arguments::new(text);
    let (negated, word) = negation(arguments.require("a protocol")?);
    let view = arguments.next().map(|word| choice(word, &views)).transpose()?;
    let apps = if word == "dcerpc" { Some(&[AppProto::Dcerpc][..]) } else { apps_named(word) };
    match (apps, view) {
        (Some(apps), None) if negated => draft.rule.conditions.extend(apps.iter().copied().map(Condition::NotApp)),
        (Some(apps), None) => draft.require_apps(apps)?,
        _ => {
            let outcome = ["failed", "unknown"].into_iter().find(|&outcome| outcome == word);
            let name = apps.map(|apps| apps[0].name()).or(outcome).or_else(|| draft.keywords.named_protocol(word));
            let name = name.ok_or_else(|| unknown_protocol(word))?;
            draft.extension.tests.push(Test::Protocol { name, negated, view: view.unwrap_or(Directional) });
        }
    }
    arguments.finish()
}
