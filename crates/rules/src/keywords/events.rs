//! Oddities that the decoder, TCP's state machine and the parsers report, and the frames that parsers cut.

use super::content::one_of;
use super::keyword::{Family, Kind::*, keyword};
use crate::Dialect::Suricata;
use crate::draft::Draft;
use crate::model::{FRAMES, PACKET_EVENTS, UNRAISED_EVENTS};
use crate::syntax::value::unquoted;
use crate::syntax::{Fault, Result, shorten};
use crate::{Buffer, Cause, EVENTS};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Events and frames", apps: &[], keywords: &[
    keyword(&["decode-event", "engine-event"], Value(decoder_event), "A header is malformed or rare.").only(&[Suricata]),
    keyword(&["stream-event"], Value(|d, text| packet_event(d, text, &format!("stream.{}", unquoted(text)))),
        "A segment does not fit its connection.").only(&[Suricata]),
    keyword(&["app-layer-event"], Value(parser_event), "A parser met something odd.").only(&[Suricata]),
    keyword(&["frame"], Value(frame), "`[protocol.]name`: the buffer of each such part of the stream.").only(&[Suricata]),
]};

/// Names that earlier releases of Suricata had.
const RENAMED: &[(&str, &str)] =
    &[("dns.not_a_request", "dns.not_request"), ("dns.not_a_response", "dns.not_response")];

/// The table's own spelling of an event. One that is never raised is noted, so that the user is told.
fn find(draft: &mut Draft, at: &str, name: &str, raised: &[&'static str]) -> Result<&'static str> {
    let among = |names: &[&'static str]| names.iter().copied().find(|known| known.eq_ignore_ascii_case(name));
    if let Some(unraised) = among(UNRAISED_EVENTS) {
        draft.context.unraised_events.entry(unraised).or_insert_with(|| draft.rule.location());
        draft.extension.unraised_event = Some(unraised);
        return Ok(unraised);
    }
    among(raised).ok_or_else(|| {
        let fault = Fault::new(Cause::Unsupported, at, format!("the event `{}` is not supported", shorten(name)));
        fault.suggest(name, raised.iter().copied())
    })
}

fn packet_event(draft: &mut Draft, at: &str, name: &str) -> Result {
    let event = find(draft, at, name, PACKET_EVENTS)?;
    draft.extension.events.push(event);
    Ok(())
}

fn decoder_event(draft: &mut Draft, text: &str) -> Result {
    let name = unquoted(text);
    packet_event(draft, text, name.strip_prefix("decoder.").unwrap_or(name))
}

/// An event without a protocol is about recognising one, and so belongs to no transaction.
fn parser_event(draft: &mut Draft, text: &str) -> Result {
    let Some((protocol, rest)) = unquoted(text).split_once('.') else {
        return packet_event(draft, text, unquoted(text));
    };
    let name = match protocol {
        "http1" => format!("http.{rest}"),
        "ikev2" => format!("ike.{rest}"),
        _ => format!("{protocol}.{rest}"),
    };
    let name = RENAMED.iter().find(|entry| entry.0 == name).map_or(&*name, |entry| entry.1);
    let event = find(draft, text, name, EVENTS)?;
    draft.test_apart(Buffer::Event, vec![one_of(&[event], false)])?;
    draft.require_protocol(event.split_once('.').map_or(event, |(protocol, _)| protocol))
}

fn frame(draft: &mut Draft, text: &str) -> Result {
    let name = unquoted(text);
    let own = draft.rule.apps.iter().map(|app| if app.name() == "http" { "http1" } else { app.name() });
    let mut spellings =
        own.chain(draft.extension.protocol).map(|protocol| format!("{protocol}.{name}")).chain([name.to_owned()]);
    let found =
        spellings.find_map(|spelling| FRAMES.iter().copied().find(|known| *known == spelling)).ok_or_else(|| {
            let fault = Fault::new(Cause::Unsupported, text, format!("the frame `{}` is not supported", shorten(name)));
            fault.suggest(name, FRAMES.iter().copied())
        })?;
    draft.select_frame(found)?;
    draft.require_protocol(found.split_once('.').map_or(found, |(protocol, _)| protocol))
}
