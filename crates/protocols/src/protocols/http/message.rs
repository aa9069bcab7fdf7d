//! The message under way in one direction.

use weir_rules::Direction::{self, ToClient, ToServer};

use crate::body::encoding::Expansion;
use crate::formats::headers::Headers;
use crate::formats::text;
use crate::frames::MAX_MESSAGE;
use crate::parser::Output;
use crate::protocols::http_message::content::{self, Content};
use crate::{Transaction, config};

const MAX_POOLED_HEADERS: usize = 16 << 10;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum State {
    /// Between messages.
    #[default]
    Idle,
    /// After a gap, until a line that starts a message. Among responses, any other line makes it `Stray`.
    Lost,
    /// After a request line without a version: headers may follow or not.
    Versionless,
    Headers,
    /// After the headers of an interim response, which are kept until the next bytes show that it has no body.
    Interim,
    /// In a body, with this much left.
    Body(u64),
    BodyUntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    LastChunk,
    Trailers,
    /// At its declared end. Bytes that follow at once and start no message are more of its body, as in Suricata.
    Complete {
        has_body: bool,
    },
    /// In those bytes: in a request until the piece in hand ends, and in a response until the next one starts.
    Excess,
    /// After an upload that declared no bytes, until it is answered. They may come all the same.
    EmptyUpload,
    /// In bytes that belong to no message, which are inspected as a body.
    Stray,
    /// After a CONNECT request, until it is answered.
    Connecting,
}

/// Whether a request's body is withheld until the server agrees to it (RFC 9110, section 10.1.1).
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Expect {
    #[default]
    Nothing,
    /// The request has `Expect: 100-continue`, and none of its body has come.
    Continue,
    /// The server gave its final answer instead. The client may send the body anyway, or its next request.
    Refused,
}

/// The message under way in one direction.
#[derive(Default)]
pub(super) struct Message {
    pub(super) state: State,
    pub(super) transaction: Option<u64>,
    pub(super) headers: Headers,
    pub(super) content: Content,
    pub(super) expansion: Expansion,
    /// The last line was cut at `MAX_LINE`, and its rest is still to come.
    pub(super) in_long_line: bool,
    pub(super) expect: Expect,
    /// Its bytes so far, if frames are read.
    pub(super) frame: Vec<u8>,
}

const FRAMES: [&str; 2] = ["http1.request", "http1.response"];

impl Message {
    pub(super) fn write(&mut self, out: &mut Output, data: &[u8]) {
        if let Some(transaction) = self.transaction.and_then(|id| out.transactions.get(id, out.direction)) {
            count(transaction, out.direction, data.len() as u64);
            self.content.write(transaction, out.cx, data, &mut self.expansion);
        }
    }

    #[inline]
    pub(super) fn keep(&mut self, out: &Output, data: &[u8]) {
        if out.wants_frames() {
            self.frame.extend_from_slice(&data[..data.len().min(MAX_MESSAGE - self.frame.len())]);
        }
    }

    #[inline]
    pub(super) fn end_frame(&mut self, out: &mut Output) {
        if !self.frame.is_empty() {
            out.frame(FRAMES[out.index()], &std::mem::take(&mut self.frame));
        }
    }

    /// Records an oddity, by its name in a request and in a response.
    pub(super) fn event(&self, out: &mut Output, names: [&str; 2]) {
        let direction = out.direction;
        if let Some(transaction) = out.find(self.transaction) {
            transaction.event(direction, names[direction as usize]);
        }
    }

    /// Notes missing bytes of the body.
    pub(super) fn skip(&mut self, out: &mut Output, missing: u64) {
        if let Some(transaction) = self.transaction.and_then(|id| out.transactions.get(id, out.direction)) {
            count(transaction, out.direction, missing);
            self.content.gap(transaction, out.cx, &mut self.expansion, missing);
        }
    }

    /// Notes a line around a chunk, which counts towards the body's length as it does in Suricata.
    pub(super) fn count_framing(&self, out: &mut Output, line: &[u8]) {
        if let Some(transaction) = self.transaction.and_then(|id| out.transactions.get(id, out.direction)) {
            count(transaction, out.direction, line.len() as u64);
        }
    }

    /// Decodes the bytes of the body that wait for more.
    pub(super) fn catch_up(&mut self, out: &mut Output) {
        if let Some(transaction) = self.transaction.and_then(|id| out.transactions.get(id, out.direction)) {
            self.content.catch_up(transaction, out.cx, &mut self.expansion);
        }
    }

    /// Decodes what the body holds back. Further bytes of it are ignored.
    pub(super) fn finish_content(&mut self, out: &mut Output, is_whole: bool) {
        let mut content = std::mem::take(&mut self.content);
        if let Some(transaction) = self.transaction.and_then(|id| out.transactions.get(id, out.direction)) {
            content.finish(transaction, out.cx, &mut self.expansion, is_whole);
        }
    }

    /// As in Suricata, a CR by itself also ends a line of a response's headers.
    pub(super) fn add_header_line(&mut self, out: &mut Output, mut line: &[u8]) {
        let limit = config::length(out.cx.config.header_limit);
        if out.direction == ToClient {
            // Suricata takes this for a header, and RFC 9112, section 5.2 for more of the one before.
            out.cx.stats.malformed += u64::from(matches!(line, [b' ' | b'\t', ..]) && line.contains(&b':'));
            while let Some(at) = memchr::memchr(b'\r', line.trim_ascii_end()) {
                let (first, rest) = line.split_at(at + 1);
                self.headers.push_line(first, limit);
                line = rest;
            }
        }
        self.headers.push_line(line, limit);
    }

    pub(super) fn release_headers(&mut self, out: &mut Output) {
        let mut headers = std::mem::take(&mut self.headers);
        out.cx.stats.oversized += u64::from(headers.overflowed());
        if (1..=MAX_POOLED_HEADERS).contains(&headers.memory()) {
            headers.clear();
            out.cx.headers.give(headers);
        }
    }
}

fn count(transaction: &mut Transaction, direction: Direction, length: u64) {
    if direction == ToClient {
        transaction.response_length = transaction.response_length.saturating_add(length);
    }
}

fn is_chunked(headers: &Headers) -> bool {
    headers.get("transfer-encoding").is_some_and(|encoding| text::contains(&encoding, b"chunked"))
}

fn declared_length(headers: &Headers) -> Option<u64> {
    let value = headers.get("content-length")?;
    let digits = value.iter().position(u8::is_ascii_digit)?;
    text::number(&value[digits..], 10)
}

/// How `headers` delimit a body, if they declare one.
pub(super) fn declared_framing(headers: &Headers) -> Option<State> {
    if is_chunked(headers) {
        return Some(State::ChunkSize);
    }
    declared_length(headers).filter(|&length| length > 0).map(State::Body)
}

/// How the body of a request or of a final response is delimited, if it has one (RFC 9112, section 6.3).
pub(super) fn framing(
    transaction: &mut Transaction,
    direction: Direction,
    headers: &Headers,
    status: u64,
) -> Option<State> {
    if is_chunked(headers) {
        return Some(State::ChunkSize);
    }
    let is_encoded = direction == ToServer && headers.get("transfer-encoding").is_some();
    transaction.event_if(is_encoded, direction, "http.invalid_transfer_encoding_value_in_request");
    match declared_length(headers) {
        _ if direction == ToClient && matches!(status, 204 | 304) => None,
        Some(0) => None,
        Some(length) => Some(State::Body(length)),
        None if direction == ToClient => Some(State::BodyUntilClose),
        None => content::is_upload(transaction).then_some(State::Stray),
    }
}
