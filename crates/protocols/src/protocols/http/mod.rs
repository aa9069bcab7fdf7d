//! HTTP/1 (RFC 9112): where messages start and end. Requests and responses share one state machine.

mod line;

use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Direction};

use super::http_message::content::{self, Content};
use super::http_message::fields;
pub(super) use super::http_message::log::record;
use super::http2::Http2;
use crate::body::encoding::Expansion;
use crate::formats::headers::Headers;
use crate::formats::text::{self, chomp};
use crate::parser::{Input, Next, Output, Parser, Probe, Protocol, Recognition};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction, config};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Http),
    carriers: &[Carrier::Tcp],
    recognise,
    parser: || Box::<Http>::default(),
    log_type: Some("http"),
};

/// What is past this much of a line is left out.
const MAX_LINE: usize = 64 << 10;
/// How much a client may send into a tunnel before the proxy's answer is no longer awaited.
const MAX_EARLY_TUNNEL_DATA: usize = 16 << 10;
const MAX_POOLED_HEADERS: usize = 16 << 10;

fn recognise(probe: &Probe) -> Recognition {
    probe.starts_with(&[b"HTTP/1.", b"HTTP/0.9"], ToClient).or(|| line::recognise_request(probe.data))
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    /// Between messages.
    #[default]
    Idle,
    /// After a gap, until a line that starts a message.
    Lost,
    /// After a request line without a version: headers may follow or not.
    Versionless,
    Headers,
    /// In a body, with this much left.
    Body(u64),
    BodyUntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    LastChunk,
    Trailers,
    /// In bytes that belong to no message, which are inspected as a body.
    Stray,
    /// After a CONNECT request, until it is answered.
    Connecting,
}

/// The message under way in one direction.
#[derive(Default)]
struct Message {
    state: State,
    transaction: Option<u64>,
    headers: Headers,
    content: Content,
    expansion: Expansion,
    /// The last line was cut at `MAX_LINE`, and its rest is still to come.
    in_long_line: bool,
}

#[derive(Default)]
struct Http {
    messages: [Message; 2],
    /// Transactions before this one have had their response.
    answered: u64,
    has_request: bool,
    status: u64,
    /// The headers of a request to go on in HTTP/2.
    upgrade: Option<Box<Headers>>,
}

impl Parser for Http {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let message = &mut self.messages[out.index()];
        match message.state {
            State::Body(left) | State::Chunk(left) => {
                let data = input.some(usize::try_from(left).unwrap_or(usize::MAX))?;
                message.write(out, data);
                self.advance(out, data.len() as u64);
            }
            State::BodyUntilClose => message.write(out, input.some(usize::MAX)?),
            State::Connecting if input.defer() > MAX_EARLY_TUNNEL_DATA => out.next = Next::Recognise,
            State::Connecting => return None,
            _ => {
                let line = input.line(MAX_LINE)?;
                let is_cut = !line.ends_with(b"\n");
                if !std::mem::replace(&mut message.in_long_line, is_cut) {
                    out.cx.stats.oversized += u64::from(is_cut);
                    self.line(out, line);
                } else if message.state == State::Stray {
                    message.write(out, line);
                }
            }
        }
        Some(())
    }

    fn gap(&mut self, out: &mut Output, missing: u64) -> bool {
        let message = &mut self.messages[out.index()];
        message.in_long_line = false;
        match message.state {
            State::Body(left) | State::Chunk(left) if missing <= left => {
                message.content.gap();
                self.advance(out, missing);
            }
            State::BodyUntilClose | State::Stray => message.content.gap(),
            State::Connecting => {}
            _ => {
                self.end(out, &[]);
                self.messages[out.index()].state = State::Lost;
            }
        }
        true
    }

    fn end(&mut self, out: &mut Output, rest: &[u8]) {
        if !rest.is_empty() && self.messages[out.index()].state != State::Connecting {
            self.line(out, rest);
        }
        if self.messages[out.index()].state == State::Headers {
            self.end_headers(out);
        }
        self.finish(out);
    }

    fn shed(&mut self, out: &mut Output) {
        self.messages[out.index()].finish_content(out);
    }

    fn memory(&self) -> usize {
        let upgrade = self.upgrade.as_ref().map_or(0, |headers| headers.memory());
        upgrade + self.messages.iter().map(|message| message.headers.memory() + message.content.memory()).sum::<usize>()
    }
}

impl Message {
    fn write(&mut self, out: &mut Output, data: &[u8]) {
        if let Some(transaction) = self.transaction.and_then(|id| out.transactions.get(id, out.direction)) {
            self.content.write(transaction, out.cx, data, &mut self.expansion);
        }
    }

    /// Decodes what the body holds back. Further bytes of it are ignored.
    fn finish_content(&mut self, out: &mut Output) {
        let mut content = std::mem::take(&mut self.content);
        if let Some(transaction) = self.transaction.and_then(|id| out.transactions.get(id, out.direction)) {
            content.finish(transaction, out.cx, &mut self.expansion);
        }
    }

    fn release_headers(&mut self, out: &mut Output) {
        let mut headers = std::mem::take(&mut self.headers);
        out.cx.stats.oversized += u64::from(headers.overflowed());
        if (1..=MAX_POOLED_HEADERS).contains(&headers.memory()) {
            headers.clear();
            out.cx.headers.give(headers);
        }
    }
}

impl Http {
    fn line(&mut self, out: &mut Output, line: &[u8]) {
        let direction = out.direction;
        let message = &mut self.messages[out.index()];
        let is_blank = chomp(line).is_empty();
        match message.state {
            State::Idle if line.trim_ascii().is_empty() => {}
            State::Idle | State::Lost | State::Stray if line::starts_message(line, direction) => {
                self.start_message(out, chomp(line));
            }
            State::Idle if direction == ToServer && !self.has_request => self.start_message(out, chomp(line)),
            State::Idle => {
                if direction == ToClient && self.answered == 0 {
                    self.start_response(out);
                }
                self.start_stray(out);
                self.messages[out.index()].write(out, line);
            }
            State::Stray => message.write(out, line),
            State::Versionless => {
                if line.contains(&b':') || is_blank {
                    message.state = State::Headers;
                } else {
                    self.finish(out);
                    self.start_stray(out);
                }
                self.line(out, line);
            }
            State::LastChunk if is_blank => self.finish(out),
            State::LastChunk => {
                message.state = State::Trailers;
                self.line(out, line);
            }
            State::Headers | State::Trailers => {
                message.headers.push_line(line, config::length(out.cx.config.header_limit));
                if is_blank && message.state == State::Headers {
                    self.end_headers(out);
                } else if is_blank {
                    fields::add_trailers(out.current(&mut message.transaction), direction, &message.headers);
                    self.finish(out);
                }
            }
            State::ChunkSize if is_blank => {}
            State::ChunkSize => match text::number(text::skip_space(line), 16) {
                Some(0) => message.state = State::LastChunk,
                Some(size) => message.state = State::Chunk(size),
                None => {
                    out.cx.stats.malformed += 1;
                    message.state = State::Stray;
                    message.write(out, line);
                }
            },
            State::ChunkEnd => message.state = State::ChunkSize,
            State::Lost | State::Body(_) | State::BodyUntilClose | State::Chunk(_) | State::Connecting => {}
        }
    }

    /// Pairs a response with the oldest unanswered request, or gives it a transaction of its own.
    fn start_response(&mut self, out: &mut Output) {
        let id = out.transactions.unanswered(self.answered).unwrap_or_else(|| {
            let transaction = out.open();
            transaction.finish(ToServer);
            transaction.id()
        });
        self.messages[ToClient as usize].transaction = Some(id);
        self.answered = id + 1;
    }

    fn start_stray(&mut self, out: &mut Output) {
        let direction = out.direction;
        let message = &mut self.messages[out.index()];
        let is_new = message.transaction.is_none();
        let (transaction, cx) = out.current_with_context(&mut message.transaction);
        if is_new {
            transaction.finish(direction.opposite());
        }
        message.content = Content::new(transaction, cx, direction, &Headers::default(), &mut message.expansion);
        message.state = State::Stray;
    }

    fn start_message(&mut self, out: &mut Output, line: &[u8]) {
        if self.messages[out.index()].state == State::Stray {
            self.finish(out);
        }
        // After an interim response, the final one goes into the same transaction.
        if out.direction == ToClient && self.messages[ToClient as usize].transaction.is_none() {
            self.start_response(out);
        }
        let message = &mut self.messages[out.index()];
        message.headers = out.cx.headers.take().unwrap_or_default();
        message.state = State::Headers;
        self.has_request |= out.direction == ToServer;
        if out.direction == ToClient {
            self.status = line::add_response(out.current(&mut message.transaction), line);
        } else if !line::add_request(out.current(&mut message.transaction), line) {
            message.state = State::Versionless;
        }
    }

    fn end_headers(&mut self, out: &mut Output) {
        let direction = out.direction;
        if direction == ToClient && self.status >= 300 && self.messages[ToServer as usize].state == State::Connecting {
            self.messages[ToServer as usize].state = State::Idle;
            out.next = Next::Resume;
        }
        let message = &mut self.messages[out.index()];
        if direction == ToClient && line::is_interim(self.status) {
            if self.status != line::CONTINUE {
                fields::add_trailers(out.current(&mut message.transaction), direction, &message.headers);
            }
            message.release_headers(out);
            message.state = State::Idle;
            return;
        }
        let (transaction, cx) = out.current_with_context(&mut message.transaction);
        fields::add_headers(transaction, direction, &message.headers);
        let is_connect = transaction.noted("http_method") == Some(b"CONNECT");
        let to_http2 = message.headers.get("upgrade").is_some_and(|upgrade| *upgrade == *b"h2c");
        let is_tunnel = is_connect && (direction == ToServer || (200..300).contains(&self.status));
        let body = framing(transaction, direction, &message.headers, self.status).filter(|_| !is_tunnel);
        if direction == ToServer && to_http2 {
            self.upgrade = Some(Box::new(Http2::translate(transaction, &message.headers)));
        }
        if let Some(state) = body {
            message.content = Content::new(transaction, cx, direction, &message.headers, &mut message.expansion);
            message.state = state;
            // Trailers join the headers.
            if state != State::ChunkSize {
                message.release_headers(out);
            }
            return;
        }
        self.finish(out);
        match direction {
            ToServer if is_tunnel => self.messages[ToServer as usize].state = State::Connecting,
            ToServer => {}
            ToClient if is_tunnel => out.next = Next::Recognise,
            ToClient if self.status == 101 && to_http2 => {
                out.next =
                    Next::Switch(ProtocolId::App(AppProto::Http2), Box::new(Http2::upgraded(self.upgrade.take())));
            }
            ToClient if self.status == 101 => out.next = Next::Opaque,
            ToClient => {}
        }
    }

    /// Counts bytes of a body or chunk as passed.
    fn advance(&mut self, out: &mut Output, passed: u64) {
        let message = &mut self.messages[out.index()];
        message.state = match message.state {
            State::Body(left) if left == passed => return self.finish(out),
            State::Chunk(left) if left == passed => State::ChunkEnd,
            State::Body(left) => State::Body(left - passed),
            State::Chunk(left) => State::Chunk(left - passed),
            other => other,
        };
    }

    /// Ends the message under way.
    fn finish(&mut self, out: &mut Output) {
        let message = &mut self.messages[out.index()];
        message.finish_content(out);
        message.release_headers(out);
        message.state = State::Idle;
        if let Some(transaction) = message.transaction.take().and_then(|id| out.transactions.get(id, out.direction)) {
            transaction.finish(out.direction);
        }
    }
}

/// How a message's body is delimited, if it has one (RFC 9112, section 6.3).
fn framing(transaction: &mut Transaction, direction: Direction, headers: &Headers, status: u64) -> Option<State> {
    if direction == ToClient && transaction.noted("http_method") == Some(b"HEAD") {
        return None;
    }
    match headers.get("transfer-encoding") {
        Some(encoding) if text::contains(&encoding, b"chunked") => return Some(State::ChunkSize),
        Some(_) if direction == ToServer => {
            transaction.event(direction, "http.invalid_transfer_encoding_value_in_request");
        }
        _ => {}
    }
    let length = headers.get("content-length").and_then(|value| {
        let digits = value.iter().position(u8::is_ascii_digit)?;
        text::number(&value[digits..], 10)
    });
    match length {
        _ if direction == ToClient && matches!(status, 100..200 | 204 | 304) => None,
        Some(0) => None,
        Some(length) => Some(State::Body(length)),
        None if direction == ToClient => Some(State::BodyUntilClose),
        None => content::is_upload(transaction).then_some(State::Stray),
    }
}
