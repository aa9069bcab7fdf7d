//! The strict grammar of HTTP/1 (RFC 9112), within which all sensors read a message alike.
//!
//! Outside it each sensor is lenient in its own way. One odd byte could then hide a header from this parser and not from
//! the fleet's, so such a message counts as an [ambiguity](crate::Context::count_ambiguities).

use weir_rules::Direction::{self, ToClient, ToServer};

use super::message::State;
use crate::body::parameters;
use crate::formats::headers::{self, Headers};
use crate::formats::text::{self, is_printable, is_token, split_once};
use crate::protocols::http_message::uri;

const ENCODINGS: [&str; 5] = ["gzip", "deflate", "br", "zstd", "identity"];

/// Whether `line`, with its line end, may come in this `state`.
pub(super) fn allows(state: State, direction: Direction, line: &[u8]) -> bool {
    let Some(line) = line.strip_suffix(b"\r\n") else { return state == State::Lost };
    match state {
        State::Lost => true,
        State::Idle if direction == ToServer => line.is_empty() || is_request_line(line),
        State::Idle => line.is_empty() || is_status_line(line),
        State::Headers => line.is_empty() || headers::is_field(line),
        State::ChunkSize => (1..=16).contains(&line.len()) && line.iter().all(u8::is_ascii_hexdigit),
        State::ChunkEnd | State::LastChunk => line.is_empty(),
        _ => false,
    }
}

fn is_version(word: &[u8]) -> bool {
    matches!(word, b"HTTP/1.1" | b"HTTP/1.0")
}

fn is_request_line(line: &[u8]) -> bool {
    let Some((method, rest)) = split_once(line, b' ') else { return false };
    let Some((target, version)) = split_once(rest, b' ') else { return false };
    let has_form = match target {
        _ if method.eq_ignore_ascii_case(b"CONNECT") => method == b"CONNECT" && is_authority(target),
        [b'/', ..] | b"*" => true,
        _ => target
            .strip_prefix(b"http://")
            .or(target.strip_prefix(b"https://"))
            .is_some_and(|rest| is_authority(split_once(rest, b'/').map_or(rest, |(authority, _)| authority))),
    };
    is_token(method) && has_form && is_printable(target) && !target.contains(&b'\t') && is_version(version)
}

fn is_status_line(line: &[u8]) -> bool {
    let Some((version, rest)) = split_once(line, b' ') else { return false };
    let (status, reason) = split_once(rest, b' ').unwrap_or((rest, b""));
    is_version(version) && matches!(status, [b'1'..=b'9', b'0'..=b'9', b'0'..=b'9']) && is_printable(reason)
}

fn is_number(text: &[u8]) -> bool {
    (1..=18).contains(&text.len()) && text.iter().all(u8::is_ascii_digit)
}

fn is_authority(text: &[u8]) -> bool {
    let (host, port) = uri::split_port(text);
    uri::is_host(host) && port.is_none_or(is_number)
}

/// Whether a header may have this value, among these headers and in this direction.
type IsPlain = fn(&[u8], &Headers, Direction) -> bool;

/// The headers that parsers interpret.
const INTERPRETED: [(&str, IsPlain); 6] = [
    ("host", |value, _, direction| direction == ToClient || is_authority(value)),
    ("content-length", |value, _, _| is_number(value)),
    ("transfer-encoding", |value, headers, _| value == b"chunked" && headers.get("content-length").is_none()),
    ("content-encoding", |value, _, _| ENCODINGS.iter().any(|it| it.as_bytes() == value)),
    ("content-type", |value, _, direction| direction == ToClient || parameters::is_plain_type(value)),
    ("content-disposition", |value, _, _| parameters::is_plain(value)),
];

/// Whether the headers that parsers interpret are well formed, come once each, and agree on where the body ends.
pub(super) fn has_plain_values(headers: &Headers, direction: Direction) -> bool {
    let interpreted = |name: &[u8]| INTERPRETED.iter().find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes()));
    headers
        .lines()
        .all(|(name, value)| interpreted(name).is_none_or(|(_, is_plain)| is_plain(value, headers, direction)))
        && (headers.repeats() == 0 || headers.repeated().all(|header| interpreted(header.name()).is_none()))
}

pub(super) fn announces_body(headers: &Headers) -> bool {
    headers.get("transfer-encoding").is_some()
        || headers.get("content-length").is_some_and(|length| text::number(&length, 10) != Some(0))
}
