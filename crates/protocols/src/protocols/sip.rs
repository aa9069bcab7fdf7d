//! SIP (RFC 3261) over UDP and TCP. Each message is a transaction.

use serde::Serialize;
use weir_rules::{AppProto, Buffer};

use crate::formats::text::{self, chomp, split_once, word};
use crate::log::{Member, Placement, Text, records};
use crate::parser::{Input, Output, Parser, Probe, Protocol, Recognition};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Sip),
    carriers: &[Carrier::Udp, Carrier::Tcp],
    recognise,
    parser: || Box::<Sip>::default(),
    log_type: None,
    counters: &[],
};

/// As much as a datagram can hold. Over TCP, the rest of a longer message is skipped.
const MAX_MESSAGE: usize = 64 << 10;
const VERSION: &[u8] = b"SIP/2.0";

/// Either side may send requests, so the direction is taken as it is.
fn recognise(probe: &Probe) -> Recognition {
    probe.starts_with(&[b"SIP/2.0 "], probe.direction).or(|| {
        let method = probe.data.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
        match &probe.data[method..] {
            [] => Recognition::More,
            [b' ', rest @ ..] if method > 0 => {
                Probe { data: rest, ..*probe }.starts_with(&[b"sip:", b"sips:", b"tel:"], probe.direction)
            }
            _ => Recognition::No,
        }
    })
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
            let mut headers = message.split(|&byte| byte == b'\n').filter_map(|line| split_once(line, b':'));
            let is_length =
                |name: &[u8]| name.eq_ignore_ascii_case(b"content-length") || name.eq_ignore_ascii_case(b"l");
            let length = headers.find(|(name, _)| is_length(name.trim_ascii()));
            *body = Some(length.and_then(|(_, value)| text::number(value.trim_ascii(), 10)).unwrap_or(0));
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
            out.cx.stats.malformed += u64::from(!line.is_empty());
            return;
        };
        let lines = rest.split_inclusive(|&byte| byte == b'\n');
        let (headers, body) = rest.split_at(lines.take_while(|line| !chomp(line).is_empty()).map(<[u8]>::len).sum());
        out.message(|transaction, direction| {
            let span = transaction.store(line);
            for (buffer, part) in parts {
                transaction.keep_span(buffer, direction, span.locate(line, part));
            }
            transaction.add(Buffer::SipHeader, direction, headers);
            if let Some((_, body @ [_, ..])) = split_once(body, b'\n') {
                transaction.add(Buffer::SipBody, direction, body);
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

records! {
    struct SipRecord<'a> {
        method: Option<Text<'a>>,
        uri: Option<Text<'a>>,
        version: Option<Text<'a>>,
        request_line: Option<Text<'a>>,
        code: Option<Text<'a>>,
        reason: Option<Text<'a>>,
        response_line: Option<Text<'a>>,
    }
}

pub(super) fn record(transaction: &Transaction, _: Placement) -> impl Serialize {
    let record = SipRecord {
        method: transaction.first_text(Buffer::SipMethod),
        uri: transaction.first_text(Buffer::SipUri),
        version: transaction.first_text(Buffer::SipProtocol),
        request_line: transaction.first_text(Buffer::SipRequestLine),
        code: transaction.first_text(Buffer::SipStatusCode),
        reason: transaction.first_text(Buffer::SipStatusMessage),
        response_line: transaction.first_text(Buffer::SipResponseLine),
    };
    Member("sip", record)
}
