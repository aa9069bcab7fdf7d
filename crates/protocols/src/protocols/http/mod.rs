//! HTTP/1 (RFC 9112): where messages start and end. Requests and responses share one state machine.

pub(super) mod content;
pub(super) mod fields;
mod line;
mod log;
pub(super) mod uri;

use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Direction};

use self::content::Content;
pub(super) use self::log::record;
use super::http2::Http2;
use crate::formats::encoding::Expansion;
use crate::formats::headers::Headers;
use crate::formats::text::{self, chomp};
use crate::parser::{Input, Next, Output, Parser, Probe, Protocol, Verdict};
use crate::{Carrier, Transaction, config};

pub(super) static PROTOCOL: Protocol =
    Protocol { proto: AppProto::Http, carriers: &[Carrier::Tcp], recognise, parser: || Box::<Http>::default() };

/// What is past this much of a line is left out.
const MAX_LINE: usize = 64 << 10;
/// How much a client may send into a tunnel before the proxy's answer is no longer awaited.
const MAX_EARLY_TUNNEL_DATA: usize = 16 << 10;
const MAX_POOLED_HEADERS: usize = 16 << 10;

fn recognise(probe: &Probe) -> Verdict {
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
struct Side {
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
    sides: [Side; 2],
    /// Transactions before this one have had their response.
    answered: u64,
    has_request: bool,
    status: u64,
    /// The headers of a request to go on in HTTP/2.
    upgrade: Option<Box<Headers>>,
}

impl Parser for Http {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let side = &mut self.sides[out.side()];
        match side.state {
            State::Body(left) | State::Chunk(left) => {
                let data = input.some(usize::try_from(left).unwrap_or(usize::MAX))?;
                side.write(out, data);
                self.advance(out, data.len() as u64);
            }
            State::BodyUntilClose => side.write(out, input.some(usize::MAX)?),
            State::Connecting if input.defer() > MAX_EARLY_TUNNEL_DATA => out.next = Next::Recognise,
            State::Connecting => return None,
            _ => {
                let line = input.line(MAX_LINE)?;
                let is_cut = !line.ends_with(b"\n");
                if !std::mem::replace(&mut side.in_long_line, is_cut) {
                    out.cx.stats.oversized += u64::from(is_cut);
                    self.line(out, line);
                } else if side.state == State::Stray {
                    side.write(out, line);
                }
            }
        }
        Some(())
    }

    fn gap(&mut self, out: &mut Output, missing: u64) -> bool {
        let side = &mut self.sides[out.side()];
        side.in_long_line = false;
        match side.state {
            State::Body(left) | State::Chunk(left) if missing <= left => {
                side.content.gap();
                self.advance(out, missing);
            }
            State::BodyUntilClose | State::Stray => side.content.gap(),
            State::Connecting => {}
            _ => {
                self.end(out, &[]);
                self.sides[out.side()].state = State::Lost;
            }
        }
        true
    }

    fn end(&mut self, out: &mut Output, rest: &[u8]) {
        if !rest.is_empty() && self.sides[out.side()].state != State::Connecting {
            self.line(out, rest);
        }
        if self.sides[out.side()].state == State::Headers {
            self.end_headers(out);
        }
        self.finish(out);
    }

    fn shed(&mut self, out: &mut Output) {
        self.sides[out.side()].finish_content(out);
    }

    fn memory(&self) -> usize {
        let upgrade = self.upgrade.as_ref().map_or(0, |headers| headers.memory());
        upgrade + self.sides.iter().map(|side| side.headers.memory() + side.content.memory()).sum::<usize>()
    }
}

impl Side {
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
        let side = &mut self.sides[out.side()];
        let is_blank = chomp(line).is_empty();
        match side.state {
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
                self.sides[out.side()].write(out, line);
            }
            State::Stray => side.write(out, line),
            State::Versionless => {
                if line.contains(&b':') || is_blank {
                    side.state = State::Headers;
                } else {
                    self.finish(out);
                    self.start_stray(out);
                }
                self.line(out, line);
            }
            State::LastChunk if is_blank => self.finish(out),
            State::LastChunk => {
                side.state = State::Trailers;
                self.line(out, line);
            }
            State::Headers | State::Trailers => {
                side.headers.push_line(line, config::length(out.cx.config.header_limit));
                if is_blank && side.state == State::Headers {
                    self.end_headers(out);
                } else if is_blank {
                    fields::add_trailers(out.current(&mut side.transaction), direction, &side.headers);
                    self.finish(out);
                }
            }
            State::ChunkSize if is_blank => {}
            State::ChunkSize => match text::number(text::skip_space(line), 16) {
                Some(0) => side.state = State::LastChunk,
                Some(size) => side.state = State::Chunk(size),
                None => {
                    out.cx.stats.malformed += 1;
                    side.state = State::Stray;
                    side.write(out, line);
                }
            },
            State::ChunkEnd => side.state = State::ChunkSize,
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
        self.sides[ToClient as usize].transaction = Some(id);
        self.answered = id + 1;
    }

    fn start_stray(&mut self, out: &mut Output) {
        let direction = out.direction;
        let side = &mut self.sides[out.side()];
        let is_new = side.transaction.is_none();
        let (transaction, cx) = out.current_with_context(&mut side.transaction);
        if is_new {
            transaction.finish(direction.opposite());
        }
        side.content = Content::new(transaction, cx, direction, &Headers::default(), &mut side.expansion);
        side.state = State::Stray;
    }

    fn start_message(&mut self, out: &mut Output, line: &[u8]) {
        if self.sides[out.side()].state == State::Stray {
            self.finish(out);
        }
        // After an interim response, the final one goes into the same transaction.
        if out.direction == ToClient && self.sides[ToClient as usize].transaction.is_none() {
            self.start_response(out);
        }
        let side = &mut self.sides[out.side()];
        side.headers = out.cx.headers.take().unwrap_or_default();
        side.state = State::Headers;
        self.has_request |= out.direction == ToServer;
        if out.direction == ToClient {
            self.status = line::add_response(out.current(&mut side.transaction), line);
        } else if !line::add_request(out.current(&mut side.transaction), line) {
            side.state = State::Versionless;
        }
    }

    fn end_headers(&mut self, out: &mut Output) {
        let direction = out.direction;
        if direction == ToClient && self.status >= 300 && self.sides[ToServer as usize].state == State::Connecting {
            self.sides[ToServer as usize].state = State::Idle;
            out.next = Next::Resume;
        }
        let side = &mut self.sides[out.side()];
        if direction == ToClient && line::is_interim(self.status) {
            if self.status != line::CONTINUE {
                fields::add_trailers(out.current(&mut side.transaction), direction, &side.headers);
            }
            side.release_headers(out);
            side.state = State::Idle;
            return;
        }
        let (transaction, cx) = out.current_with_context(&mut side.transaction);
        fields::add_headers(transaction, direction, &side.headers);
        let is_connect = transaction.noted("http_method") == Some(b"CONNECT");
        let to_http2 = side.headers.get("upgrade").is_some_and(|upgrade| *upgrade == *b"h2c");
        let is_tunnel = is_connect && (direction == ToServer || (200..300).contains(&self.status));
        let body = framing(transaction, direction, &side.headers, self.status).filter(|_| !is_tunnel);
        if direction == ToServer && to_http2 {
            self.upgrade = Some(Box::new(Http2::translate(transaction, &side.headers)));
        }
        if let Some(state) = body {
            side.content = Content::new(transaction, cx, direction, &side.headers, &mut side.expansion);
            side.state = state;
            // Trailers join the headers.
            if state != State::ChunkSize {
                side.release_headers(out);
            }
            return;
        }
        self.finish(out);
        match direction {
            ToServer if is_tunnel => self.sides[ToServer as usize].state = State::Connecting,
            ToServer => {}
            ToClient if is_tunnel => out.next = Next::Recognise,
            ToClient if self.status == 101 && to_http2 => {
                out.next = Next::Switch(AppProto::Http2, Box::new(Http2::upgraded(self.upgrade.take())));
            }
            ToClient if self.status == 101 => out.next = Next::Opaque,
            ToClient => {}
        }
    }

    /// Counts bytes of a body or chunk as passed.
    fn advance(&mut self, out: &mut Output, passed: u64) {
        let side = &mut self.sides[out.side()];
        side.state = match side.state {
            State::Body(left) if left == passed => return self.finish(out),
            State::Chunk(left) if left == passed => State::ChunkEnd,
            State::Body(left) => State::Body(left - passed),
            State::Chunk(left) => State::Chunk(left - passed),
            other => other,
        };
    }

    /// Ends the message under way.
    fn finish(&mut self, out: &mut Output) {
        let side = &mut self.sides[out.side()];
        side.finish_content(out);
        side.release_headers(out);
        side.state = State::Idle;
        if let Some(transaction) = side.transaction.take().and_then(|id| out.transactions.get(id, out.direction)) {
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
