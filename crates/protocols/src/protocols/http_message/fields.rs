//! The buffers and log members that come from headers, in HTTP/1 and HTTP/2 alike.

use std::borrow::Cow;

use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Buffer, Direction};

use super::uri;
use crate::Transaction;
use crate::formats::headers::Headers;
use crate::formats::text::{self, push_all};

/// A header that has a buffer of its own, and its name in logs if it has one.
type Known = (&'static str, Buffer, Option<&'static str>);

const REQUEST_HEADERS: &[Known] = &[
    ("user-agent", Buffer::HttpUserAgent, Some("http_user_agent")),
    ("referer", Buffer::HttpReferer, Some("http_refer")),
    ("accept", Buffer::HttpAccept, None),
    ("accept-encoding", Buffer::HttpAcceptEncoding, None),
    ("accept-language", Buffer::HttpAcceptLanguage, None),
    ("cookie", Buffer::HttpCookie, None),
    ("connection", Buffer::HttpConnection, None),
    ("content-type", Buffer::HttpContentType, None),
    ("content-length", Buffer::HttpContentLength, None),
];

const RESPONSE_HEADERS: &[Known] = &[
    ("server", Buffer::HttpServer, None),
    ("location", Buffer::HttpLocation, Some("redirect")),
    ("set-cookie", Buffer::HttpCookie, None),
    ("connection", Buffer::HttpConnection, None),
    ("content-type", Buffer::HttpContentType, Some("http_content_type")),
    ("content-length", Buffer::HttpContentLength, None),
];

/// The name of the note that holds a message's first line.
pub(in crate::protocols) fn start_line(direction: Direction) -> &'static str {
    ["request line", "status line"][direction as usize]
}

/// The names of the notes that hold each side's headers.
pub(in crate::protocols) const HEADERS: [&str; 2] = ["request headers", "response headers"];

/// Adds every buffer that comes from a message's headers.
pub(in crate::protocols) fn add_headers(transaction: &mut Transaction, direction: Direction, headers: &Headers) {
    add_trailers(transaction, direction, headers);
    if let Some(line) = transaction.span_of(start_line(direction)) {
        transaction.add_with(Buffer::HttpStart, direction, |out| {
            out.extend_from_within(line.range());
            out.extend_from_slice(b"\r\n");
            for header in headers.iter() {
                push_all(out, &[header.name(), b": ", &header.value(), b"\r\n"]);
            }
            out.extend_from_slice(if headers.is_empty() { b"" } else { b"\r\n" });
        });
    }
    if direction == ToServer {
        add_host(transaction, headers);
        if let Some(value) = headers.get("x-forwarded-for") {
            transaction.note("xff", &value);
        }
        let is_known =
            |value: &[u8]| ["basic", "digest", "bearer"].iter().any(|it| text::after(value, it.as_bytes()).is_some());
        if headers.get("authorization").is_some_and(|value| !is_known(&value)) {
            transaction.event(direction, "http.request_auth_unrecognized");
        }
    }
}

/// Adds the buffers that trailers change.
pub(in crate::protocols) fn add_trailers(transaction: &mut Transaction, direction: Direction, headers: &Headers) {
    let (known, single, cookie) = match direction {
        ToServer => (REQUEST_HEADERS, Buffer::HttpRequestHeader, "cookie"),
        ToClient => (RESPONSE_HEADERS, Buffer::HttpResponseHeader, "set-cookie"),
    };
    let raw = transaction.store(headers.raw());
    transaction.add_span(Buffer::HttpHeaderRaw, direction, raw);
    transaction.note_span(HEADERS[direction as usize], raw);
    for header in headers.iter() {
        if let Some(&(_, buffer, log_name)) = known.iter().find(|(name, ..)| header.is(name)) {
            let span = match header.value() {
                Cow::Borrowed(value) => raw.locate(headers.raw(), value),
                Cow::Owned(value) => transaction.store(&value),
            };
            transaction.add_span(buffer, direction, span);
            if let Some(name) = log_name {
                transaction.note_span(name, span);
            }
        } else if direction == ToClient && header.is("content-range") {
            transaction.note("content range", &header.value());
        }
    }
    // HTTP/2 sends each cookie as a header of its own, so repeats stay apart there.
    let are_apart = transaction.proto() == AppProto::Http2;
    if transaction.wants(single) {
        for_each_field(headers, are_apart, |name, value| {
            transaction.add_with(single, direction, |out| push_all(out, &[name, b": ", value]));
        });
    }
    transaction.add_with(Buffer::HttpHeader, direction, |out| {
        for_each_field(headers, are_apart, |name, value| {
            if !name.eq_ignore_ascii_case(cookie.as_bytes()) {
                push_all(out, &[name, b": ", value, b"\r\n"]);
            }
        });
    });
    transaction.add_with(Buffer::HttpHeaderNames, direction, |out| {
        for header in headers.iter() {
            push_all(out, &[b"\r\n", header.name()]);
        }
        out.extend_from_slice(if headers.is_empty() { b"" } else { b"\r\n\r\n" });
    });
}

/// Calls `each` with every name and value. The values of a repeated name are joined, unless they `are_apart`.
fn for_each_field(headers: &Headers, are_apart: bool, mut each: impl FnMut(&[u8], &[u8])) {
    if are_apart {
        for (name, value) in headers.lines() {
            each(name, value);
        }
    } else {
        for header in headers.iter() {
            each(header.name(), &header.value());
        }
    }
}

/// The host of `:authority`, or else of the request's target, or else of the `Host` header.
fn add_host(transaction: &mut Transaction, headers: &Headers) {
    let target = transaction.noted("url").unwrap_or_default();
    let in_target = match transaction.noted("http_method") {
        Some(b"CONNECT") if !target.starts_with(b"/") => Some(target),
        _ => uri::split_authority(target).0,
    };
    let in_target = in_target.filter(|_| headers.get(":authority").is_none()).map(<[u8]>::to_ascii_lowercase);
    let in_header = || headers.get(":authority").or_else(|| headers.get("host"));
    let is_in_target = in_target.is_some();
    let Some(authority) = in_target.map(Cow::Owned).or_else(in_header) else { return };
    let (host, port) = uri::split_port(&authority);
    transaction.add(Buffer::HttpHostRaw, ToServer, if is_in_target { host } else { &authority });
    if !host.is_empty() {
        let span = transaction.store_with(|out| {
            let start = out.len();
            if is_in_target {
                uri::normalise_host(host, out)
            } else {
                out.extend_from_slice(host)
            }
            out[start..].make_ascii_lowercase();
        });
        transaction.add_span(Buffer::HttpHost, ToServer, span);
        transaction.note_span("hostname", span);
    }
    if let Some(port) = port {
        transaction.note("http_port", port);
    }
}
