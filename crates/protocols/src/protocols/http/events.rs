//! The oddities of HTTP/1 messages. They are looked for only if a rule or a log reads events.

use crate::formats::headers::Headers;
use crate::formats::text::{self, chomp, is_token, split_once};
use crate::parser::prelude::*;
use crate::protocols::http_message::content::content_range;
use crate::protocols::http_message::uri::{self, is_host};

const VERSIONS: [&[u8]; 3] = [b"HTTP/1.1", b"HTTP/1.0", b"HTTP/0.9"];

/// Servers commonly refuse a longer line.
const LONG_LINE: usize = 18_000;

pub(super) fn request_line(
    transaction: &mut Transaction,
    line: &[u8],
    [method, target, version]: [&[u8]; 3],
    is_known: bool,
) {
    let mut event = |has_happened, name| transaction.event_if(has_happened, ToServer, name);
    let is_odd = !version.is_empty() && !VERSIONS.contains(&version) && !is_known;
    event(line.first().is_some_and(|&byte| text::is_space(byte)), "http.request_line_leading_whitespace");
    let gap = &text::skip_space(line)[method.len()..];
    event(
        gap.iter().take_while(|&&byte| text::is_space(byte)).any(|&byte| byte != b' '),
        "http.method_delim_non_compliant",
    );
    let before_version = &line[..line.len() - version.len()];
    let gap = &before_version[text::trim_end(before_version).len()..];
    let has_odd_space = gap.iter().chain(target).any(|&byte| byte != b' ' && text::is_space(byte));
    event(!version.is_empty() && has_odd_space, "http.uri_delim_non_compliant");
    event(target.is_empty() && !is_known, "http.request_line_unknown_method");
    event(!target.is_empty() && version.is_empty() && !is_known, "http.request_line_unknown_method_no_protocol");
    event(is_odd, "http.request_line_unknown_method_invalid_protocol");
    event(line.len() > LONG_LINE, "http.request_field_too_long");
}

pub(super) fn status_line(transaction: &mut Transaction, version: &[u8], status: u64) {
    let is_known = VERSIONS.iter().any(|known| known.eq_ignore_ascii_case(version));
    transaction.event_if(!is_known, ToClient, "http.response_invalid_protocol");
    transaction.event_if(!(100..1000).contains(&status), ToClient, "http.response_invalid_status");
}

pub(super) fn header_lines(transaction: &mut Transaction, direction: Direction, headers: &Headers) {
    let mut event =
        |has_happened, names: [&str; 2]| transaction.event_if(has_happened, direction, names[direction as usize]);
    event(headers.overflowed(), ["http.request_too_many_headers", "http.response_too_many_headers"]);
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', headers.raw()) {
        let line = chomp(&headers.raw()[start..end]);
        event(line.len() > LONG_LINE, ["http.request_field_too_long", "http.response_field_too_long"]);
        match (line.first(), split_once(line, b':')) {
            (None, _) => {}
            (Some(b' ' | b'\t'), _) => {
                event(start == 0, ["http.invalid_request_field_folding", "http.invalid_response_field_folding"])
            }
            (_, None) => event(true, ["http.request_field_missing_colon", "http.response_field_missing_colon"]),
            (_, Some((name, _))) => {
                event(!is_token(name), ["http.request_header_invalid", "http.response_header_invalid"])
            }
        }
        start = end + 1;
    }
    event(headers.repeats() > 0, ["http.request_header_repetition", "http.response_header_repetition"]);
    let has_two_lengths = headers.repeated().any(|header| header.is("content-length"));
    event(
        has_two_lengths,
        ["http.duplicate_content_length_field_in_request", "http.duplicate_content_length_field_in_response"],
    );
}

/// These need the whole head: in one that is cut short, a header may be missing, or lack the end of its value.
pub(super) fn header_values(transaction: &mut Transaction, direction: Direction, headers: &Headers, port: u16) {
    let mut event =
        |has_happened, names: [&str; 2]| transaction.event_if(has_happened, direction, names[direction as usize]);
    for header in headers.iter() {
        if header.is("content-length") {
            let is_number = header.value().iter().any(u8::is_ascii_digit);
            event(
                !is_number,
                ["http.invalid_content_length_field_in_request", "http.invalid_content_length_field_in_response"],
            );
        } else if header.is("content-encoding") {
            let value = header.value();
            let mut encodings = value.split(|byte| b", ".contains(byte)).filter(|name| !name.is_empty());
            event(encodings.clone().count() > 2, ["http.too_many_encoding_layers"; 2]);
            let is_odd = |name: &[u8]| {
                ["gzip", "deflate"].iter().any(|it| text::contains(name, it.as_bytes()) && name.len() > it.len() + 2)
            };
            event(encodings.any(is_odd), ["http.abnormal_ce_header"; 2]);
        }
    }
    match direction {
        ToServer => host(transaction, headers.get("host").as_deref(), port),
        ToClient => response(transaction, headers),
    }
}

fn response(transaction: &mut Transaction, headers: &Headers) {
    let is_old = transaction.noted("status line").is_some_and(|line| line.starts_with(b"HTTP/1.0"));
    let mut event = |has_happened, name| transaction.event_if(has_happened, ToClient, name);
    if let Some(value) = headers.get("transfer-encoding") {
        let is_chunked = text::contains(&value, b"chunked");
        event(is_chunked && !value.eq_ignore_ascii_case(b"chunked"), "http.response_abnormal_transfer_encoding");
        event(is_chunked && is_old, "http.response_chunked_old_proto");
        event(
            !is_chunked && !value.eq_ignore_ascii_case(b"identity"),
            "http.invalid_transfer_encoding_value_in_response",
        );
    }
    if let Some(value) = headers.get("content-range") {
        let is_valid = matches!(content_range(&value), Some([Some(start), Some(end), size]) if start <= end && size.is_none_or(|size| end < size));
        event(!is_valid, "http.range_invalid");
    }
    let has_ranges =
        headers.get("content-type").is_some_and(|kind| text::after(&kind, b"multipart/byteranges").is_some());
    event(has_ranges && headers.get("content-length").is_none(), "http.response_multipart_byteranges");
}

fn host(transaction: &mut Transaction, header: Option<&[u8]>, server_port: u16) {
    let number = |port: &[u8]| str::from_utf8(port).ok()?.trim().parse::<u16>().ok().filter(|&port| port != 0);
    let in_header = header.map(uri::split_port);
    let is_connect = transaction.noted("http_method") == Some(b"CONNECT");
    let in_target = uri::split_authority(transaction.noted("url").unwrap_or_default())
        .0
        .filter(|_| !is_connect)
        .map(uri::split_port);
    let differ = in_header
        .zip(in_target)
        .is_some_and(|(a, b)| !a.0.eq_ignore_ascii_case(b.0) || a.1.zip(b.1).is_some_and(|(a, b)| a != b));
    let is_bad_port = |port: Option<&[u8]>| port.is_some_and(|port| number(port).is_none());
    let events = [
        (header.is_none() && transaction.noted("protocol") == Some(b"HTTP/1.1"), "http.missing_host_header"),
        (differ, "http.host_header_ambiguous"),
        (in_header.is_some_and(|(host, port)| !is_host(host) || is_bad_port(port)), "http.request_header_host_invalid"),
        (in_target.is_some_and(|(host, _)| !is_host(host)), "http.request_uri_host_invalid"),
        (in_target.is_some_and(|(_, port)| is_bad_port(port)), "http.invalid_authority_port"),
        (
            in_target.and_then(|(_, port)| number(port?)).is_some_and(|port| port != server_port) && differ,
            "http.request_server_port_tcp_port_mismatch",
        ),
    ];
    for (has_happened, name) in events {
        transaction.event_if(has_happened, ToServer, name);
    }
}

/// Whether a message's body is framed or encoded in a way that parsers find different faults in.
pub(super) fn is_unusual(headers: &Headers) -> bool {
    let is_among = |value: &[u8], usual: &[&str]| usual.iter().any(|it| value.eq_ignore_ascii_case(it.as_bytes()));
    headers.iter().any(|header| {
        header.is("content-encoding") && !is_among(&header.value(), &["gzip", "deflate", "br", "identity"])
            || header.is("transfer-encoding") && !is_among(&header.value(), &["chunked"])
            || header.is("content-type") && text::after(&header.value(), b"multipart/").is_some()
    })
}
