//! SIP (RFC 3261) over UDP and TCP. Each message is a transaction.

use super::sdp;
use crate::formats::text::{self, chomp, split_once, word};
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    log: Log::from(Source::Packet, "sip"),
    describe,
    frames: Some(frames),
    ..Protocol::new(App(AppProto::Sip), TCP_AND_UDP, recognise, || Box::<Sip>::default())
};

/// As much as a datagram can hold. Over TCP, the rest of a longer message is skipped.
const MAX_MESSAGE: usize = 64 << 10;
const VERSION: &[u8] = b"SIP/2.0";

/// Either side may send requests, so the direction is taken as it is.
fn recognise(probe: &Probe) -> Recognition {
    // A target may have any scheme (RFC 3261, section 19.1.6). Only in a datagram is the line sure to be whole.
    let has_version = || {
        let line = probe.data.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        Recognition::when(probe.carrier == Carrier::Udp && line.ends_with(b" SIP/2.0"), ToServer)
    };
    probe.starts_with(&[b"SIP/2.0 "], ToClient).or(|| {
        let method = probe.data.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
        match &probe.data[method..] {
            [] => Recognition::More,
            [b' ', rest @ ..] if method > 0 => {
                Probe { data: rest, ..*probe }.starts_with(&[b"sip:", b"sips:", b"tel:"], ToServer).or(has_version)
            }
            _ => Recognition::No,
        }
    })
}

/// RFC 3261, section 7: lines are UTF-8 and end in CRLF.
fn is_text_line(line: &[u8]) -> bool {
    line.strip_suffix(b"\r\n").is_some_and(text::is_printable_utf8)
}

/// Over TCP, the message under way in each direction, and the length of its body once its headers are complete.
#[derive(Default)]
struct Sip([(Vec<u8>, Option<u64>); 2]);

impl Parser for Sip {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let (message, body) = &mut self.0[out.index()];
        let room = MAX_MESSAGE.saturating_sub(message.len());
        if let Some(length) = *body {
            let kept = length.min(room as u64);
            message.extend_from_slice(input.take(kept as usize)?);
            input.skip(length - kept);
            let (message, _) = std::mem::take(&mut self.0[out.index()]);
            self.datagram(out, &message);
            return Some(());
        }
        let line = input.line(MAX_MESSAGE)?;
        let is_blank = chomp(line).is_empty();
        if is_blank && message.is_empty() {
            return Some(());
        }
        if is_blank || line.len() <= room {
            message.extend_from_slice(line);
        } else {
            out.cx.stats.oversized += 1;
        }
        if is_blank {
            *body = Some(content_length(message).unwrap_or(0));
        }
        Some(())
    }

    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        let Some((line, rest)) = split_once(data, b'\n') else { return };
        let line = chomp(line);
        let (first, tail) = word(line);
        let (second, third) = word(tail);
        let parts = if first == VERSION {
            [
                (Buffer::SipResponseLine, line),
                (Buffer::SipProtocol, first),
                (Buffer::SipStatusCode, second),
                (Buffer::SipStatusMessage, third),
            ]
        } else if third == VERSION {
            [
                (Buffer::SipRequestLine, line),
                (Buffer::SipMethod, first),
                (Buffer::SipUri, second),
                (Buffer::SipProtocol, third),
            ]
        } else {
            if !line.is_empty() {
                out.malformed("sip.invalid_data");
            }
            return;
        };
        let (headers, body) = rest.split_at(headers_length(rest));
        let head = &data[..data.len() - body.len()];
        out.cx.note_ambiguity(|| !head.split_inclusive(|&byte| byte == b'\n').all(is_text_line));
        out.message(|transaction, direction| {
            let span = transaction.store(line);
            for (buffer, part) in parts {
                transaction.keep_span(buffer, direction, span.locate(line, part));
            }
            transaction.add(Buffer::SipHeader, direction, headers);
            transaction.event_if(headers.len() > MAX_MESSAGE / 2, direction, "sip.headers_too_long");
            let body = split_once(body, b'\n').map_or(&[][..], |(_, body)| body);
            transaction.note("body", if sdp::is_description(body) { body } else { b"" });
            if !body.is_empty() {
                transaction.add(Buffer::SipBody, direction, body);
            }
            if transaction.wants_named || transaction.wants(Buffer::Event) {
                for (buffer, value) in known_headers(headers) {
                    transaction.named(buffer, direction, value);
                    transaction.event_if(
                        buffer == "sip.content_length" && text::number(value, 10).is_none(),
                        direction,
                        "sip.invalid_header_value",
                    );
                }
                sdp::add(transaction, direction, body);
            }
        });
    }

    fn gap(&mut self, out: &mut Output, _missing: u64) -> bool {
        self.0[out.index()] = Default::default();
        true
    }

    fn memory(&self) -> usize {
        self.0.iter().map(|(message, _)| message.capacity()).sum()
    }
}

/// Each header that has a buffer, with its short name (section 7.3.3).
#[rustfmt::skip]
const HEADERS: [(&str, &str, &str); 6] = [
    ("from", "f", "sip.from"), ("to", "t", "sip.to"), ("via", "v", "sip.via"), ("user-agent", "user-agent", "sip.user_agent"),
    ("content-type", "c", "sip.content_type"), ("content-length", "l", "sip.content_length"),
];

/// The buffer and the value of each of those headers.
fn known_headers(headers: &[u8]) -> impl Iterator<Item = (&'static str, &[u8])> {
    headers.split(|&byte| byte == b'\n').filter_map(|line| {
        let (name, value) = split_once(line, b':')?;
        let is = |known: &str| name.trim_ascii().eq_ignore_ascii_case(known.as_bytes());
        HEADERS.iter().find(|header| is(header.0) || is(header.1)).map(|header| (header.2, value.trim_ascii()))
    })
}

fn content_length(headers: &[u8]) -> Option<u64> {
    text::number(known_headers(headers).find(|header| header.0 == "sip.content_length")?.1, 10)
}

/// The length of the lines before the first blank one.
fn headers_length(text: &[u8]) -> usize {
    text.split_inclusive(|&byte| byte == b'\n').take_while(|line| !chomp(line).is_empty()).map(<[u8]>::len).sum()
}

const REQUEST_FRAMES: [&str; 3] = ["sip.request.line", "sip.request.headers", "sip.request.body"];
const RESPONSE_FRAMES: [&str; 3] = ["sip.response.line", "sip.response.headers", "sip.response.body"];

fn frames(data: &[u8], cut: &mut Cut) -> Option<usize> {
    let (line, headers_end) = (split_once(data, b'\n')?.0, headers_length(data));
    let body = headers_end + split_once(&data[headers_end..], b'\n')?.0.len() + 1;
    let end = match cut.carrier {
        Carrier::Udp => data.len(),
        Carrier::Tcp => body.checked_add(usize::try_from(content_length(&data[..headers_end]).unwrap_or(0)).ok()?)?,
    };
    if headers_end > 0 {
        cut.emit("sip.pdu", 0..end);
        let names = if line.starts_with(VERSION) { RESPONSE_FRAMES } else { REQUEST_FRAMES };
        for (name, range) in names.into_iter().zip([0..line.len() + 1, line.len() + 1..headers_end, body..end]) {
            cut.emit(name, range);
        }
    }
    Some(end)
}

fn describe(transaction: &Transaction, _: &View, members: &mut Members) {
    use Buffer::*;
    let fields = [
        ("method", SipMethod),
        ("uri", SipUri),
        ("version", SipProtocol),
        ("request_line", SipRequestLine),
        ("code", SipStatusCode),
        ("reason", SipStatusMessage),
        ("response_line", SipResponseLine),
    ];
    members.section("sip", |m| {
        for (name, buffer) in fields {
            m.maybe(name, transaction.first(buffer));
        }
        sdp::describe(m, transaction.noted("body").unwrap_or_default());
    });
}
