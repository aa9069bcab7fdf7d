//! Request and status lines.

use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{Buffer, Direction};

use super::events;
use crate::Transaction;
use crate::formats::text::{self, is_space, skip_space, trim_end, word};
use crate::parser::Recognition;
use crate::protocols::http_message::{fields, uri};

#[rustfmt::skip]
const METHODS: &[&str] = &[
    "GET", "POST", "PUT", "HEAD", "OPTIONS", "CONNECT", "DELETE", "TRACE", "PATCH", "PROPFIND", "PROPPATCH", "MKCOL",
    "COPY", "MOVE", "LOCK", "UNLOCK", "CHECKOUT", "UNCHECKOUT", "CHECKIN", "UPDATE", "LABEL", "REPORT", "MKWORKSPACE",
    "MKACTIVITY", "MERGE", "INVALID", "VERSION-CONTROL", "BASELINE-CONTROL",
];
pub(super) const CONTINUE: u64 = 100;
pub(super) const SWITCHING_PROTOCOLS: u64 = 101;
const LONGEST_METHOD: usize = 16;

fn is_method(word: &[u8]) -> bool {
    METHODS.iter().any(|method| method.as_bytes().eq_ignore_ascii_case(word))
}

/// Whether the data starts with a known method. A flow with another method is recognised by its response.
pub(super) fn recognise_request(data: &[u8]) -> Recognition {
    let length = data.iter().take(LONGEST_METHOD + 1).take_while(|&&b| b.is_ascii_alphabetic() || b == b'-').count();
    match data.get(length) {
        None => Recognition::More,
        Some(b' ' | b'\t') => Recognition::when(is_method(&data[..length]), ToServer),
        Some(_) => Recognition::No,
    }
}

/// Like [`recognise_request`], in a flow that is known to be HTTP: an empty line may come first (RFC 9112, section 2.2),
/// and any method in capitals will do before a path.
pub(super) fn recognise_next_request(data: &[u8]) -> Recognition {
    let data = match data {
        b"\r" => return Recognition::More,
        [b'\r', b'\n', rest @ ..] | rest => rest,
    };
    recognise_request(data).or(|| {
        let length = data.iter().take(LONGEST_METHOD).take_while(|&&b| b.is_ascii_uppercase() || b == b'-').count();
        match data[length..] {
            _ if length == 0 => Recognition::No,
            [b' '] => Recognition::More,
            [b' ', b'/', ..] => Recognition::Yes(ToServer),
            _ => Recognition::No,
        }
    })
}

pub(super) fn has_known_method(line: &[u8]) -> bool {
    recognise_request(skip_space(line)) == Recognition::Yes(ToServer)
}

/// Whether a line is surely the first of a message.
pub(super) fn starts_message(line: &[u8], direction: Direction) -> bool {
    match direction {
        ToServer => {
            let has_version = || matches!(text::chomp(line), [.., b' ', b'H', b'T', b'T', b'P', b'/', _, b'.', _]);
            has_known_method(line) || has_version()
        }
        ToClient => text::after(skip_space(line), b"HTTP").is_some(),
    }
}

/// Whether the bytes after a message are sure not to start the next.
pub(super) fn is_excess(data: &[u8], direction: Direction) -> bool {
    let data = data.trim_ascii_start();
    let may_start = |word: &str| data.iter().zip(word.as_bytes()).all(|(byte, it)| byte.eq_ignore_ascii_case(it));
    match direction {
        ToServer => match recognise_next_request(data) {
            Recognition::More => data.iter().any(u8::is_ascii_lowercase) && !METHODS.iter().any(|it| may_start(it)),
            recognition => recognition == Recognition::No,
        },
        ToClient => !may_start("HTTP"),
    }
}

/// Whether another response to the same request follows one with this status.
pub(super) fn is_interim(status: u64) -> bool {
    (100..200).contains(&status) && status != SWITCHING_PROTOCOLS
}

/// Adds the buffers of a request line, and returns whether it names a version.
pub(super) fn add_request(transaction: &mut Transaction, line: &[u8]) -> bool {
    let (method, rest) = word(line);
    // A target may hold spaces, so the version is the last word.
    let word_start = |text: &[u8]| text.iter().rposition(|&byte| is_space(byte)).map(|at| at + 1);
    let (target, version) = rest.split_at(word_start(trim_end(rest)).unwrap_or(rest.len()));
    let target = trim_end(target);

    let span = transaction.store(line);
    transaction.note_span(fields::start_line(ToServer), span);
    transaction.add_span(Buffer::HttpRequestLine, ToServer, span);
    for (buffer, name, part) in [
        (Buffer::HttpMethod, "http_method", method),
        (Buffer::HttpUriRaw, "url", target),
        (Buffer::HttpProtocol, "protocol", version),
    ] {
        if !part.is_empty() {
            transaction.add_span(buffer, ToServer, span.locate(line, part));
            transaction.note_span(name, span.locate(line, part));
        }
    }
    if !target.is_empty() && method != b"CONNECT" {
        transaction.add_with(Buffer::HttpUri, ToServer, |out| uri::normalise(target, out));
    }
    if transaction.wants(Buffer::Event) {
        events::request_line(transaction, line, [method, target, version], is_method(method));
    }
    !version.is_empty()
}

/// Adds the buffers of a status line, and returns the status.
pub(super) fn add_response(transaction: &mut Transaction, line: &[u8]) -> u64 {
    let (version, rest) = word(line);
    let (code, message) = word(rest);
    let status = text::number(code, 10).unwrap_or(0);
    if transaction.wants(Buffer::Event) {
        events::status_line(transaction, version, status);
    }
    let span = transaction.store(line);
    if is_interim(status) {
        transaction.note_span("interim status", span.locate(line, code));
    } else {
        transaction.note_span(fields::start_line(ToClient), span);
        transaction.note_span("status", span.locate(line, code));
    }
    transaction.add_span(Buffer::HttpResponseLine, ToClient, span);
    for (buffer, part) in
        [(Buffer::HttpProtocol, version), (Buffer::HttpStatusCode, code), (Buffer::HttpStatusMessage, message)]
    {
        if !part.is_empty() {
            transaction.add_span(buffer, ToClient, span.locate(line, part));
        }
    }
    status
}
