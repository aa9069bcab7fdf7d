//! HTTP/1 (RFC 9112): where messages start and end. Requests and responses share one state machine.

mod events;
mod line;
mod message;
mod pipeline;

use self::message::{Expect, Message, State, framing};
use self::pipeline::{Pipeline, Request};
use super::http_message::content::{self, Content};
use super::http_message::fields;

use super::http2::Http2;
use super::websocket;
use crate::formats::headers::Headers;
use crate::formats::text::{self, chomp};
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    evidence: Evidence::BothSides,
    log: Log::numbered("http"),
    describe: super::http_message::log::describe,
    ..Protocol::new(App(AppProto::Http), TCP, recognise, || Box::<Http>::default())
};

/// What is past this much of a line is left out.
const MAX_LINE: usize = 64 << 10;
/// How much a client may send into a tunnel before the proxy's answer is no longer awaited.
const MAX_EARLY_TUNNEL_DATA: usize = 16 << 10;
const UNEXPECTED_BODY: [&str; 2] = ["http.request_body_unexpected", "http.response_body_unexpected"];

fn recognise(probe: &Probe) -> Recognition {
    probe.starts_with(&[b"HTTP/1.", b"HTTP/0.9"], ToClient).or(|| line::recognise_request(probe.data))
}

#[derive(Default)]
struct Http {
    messages: [Message; 2],
    pipeline: Pipeline,
    has_request: bool,
    has_response: bool,
    /// The status of the response under way, and whether it answers a HEAD request.
    status: u64,
    answers_head: bool,
    /// The headers of a request to go on in HTTP/2.
    upgrade: Option<Box<Headers>>,
}

impl Parser for Http {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if self.messages[out.index()].expect != Expect::Nothing {
            self.settle_expectation(out, input)?;
        }
        let message = &mut self.messages[out.index()];
        match message.state {
            State::Body(left) | State::Chunk(left) => {
                let data = input.some(usize::try_from(left).unwrap_or(usize::MAX))?;
                message.keep(out, data);
                message.write(out, data);
                self.advance(out, data.len() as u64);
            }
            State::BodyUntilClose => {
                let data = input.some(usize::MAX)?;
                message.keep(out, data);
                message.write(out, data);
            }
            State::EmptyUpload if input.front().is_empty() => return None,
            State::EmptyUpload => self.pass_declared_end(out, false, input.front()),
            State::Complete { has_body } => self.pass_declared_end(out, has_body, input.front()),
            State::Excess if line::is_excess(input.front(), out.direction) => {
                let length = memchr::memchr(b'\n', input.front()).map_or(usize::MAX, |at| at + 1);
                let data = input.some(length)?;
                message.keep(out, data);
                message.write(out, data);
            }
            State::Excess => self.finish(out),
            // A stray line end is no part of the tunnel.
            State::Connecting if matches!(input.peek()?, [b'\r' | b'\n']) => input.skip(1),
            State::Connecting if input.defer() > MAX_EARLY_TUNNEL_DATA => out.next = Next::Recognise,
            State::Connecting => return None,
            _ => {
                let line = input.line(MAX_LINE)?;
                message.keep(out, line);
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
        message.expect = Expect::Nothing;
        match message.state {
            State::Body(left) | State::Chunk(left) if missing <= left => {
                let is_plain = message.state == State::Body(left) && message.content.is_plain();
                out.cx.plain_gaps += u64::from(is_plain && !out.cx.files.is_tracked && !out.wants_frames());
                message.skip(out, missing);
                self.advance(out, missing);
                self.finish_if_complete(out);
            }
            State::EmptyUpload => {
                self.finish(out);
                self.messages[out.index()].state = State::Lost;
            }
            State::BodyUntilClose | State::Stray => message.skip(out, missing),
            State::Connecting => {}
            _ => {
                out.is_whole = false;
                self.end(out, &[]);
                self.messages[out.index()].state = State::Lost;
            }
        }
        true
    }

    fn end(&mut self, out: &mut Output, rest: &[u8]) {
        let message = &mut self.messages[out.index()];
        match message.state {
            _ if rest.is_empty() => {}
            State::Connecting => {}
            // These were held to see whether they start a request.
            State::Body(_) => message.write(out, rest),
            _ => self.line(out, rest),
        }
        if self.messages[out.index()].state == State::Headers {
            self.end_headers(out);
        }
        let message = &mut self.messages[out.index()];
        message.finish_content(out, out.is_whole && matches!(message.state, State::BodyUntilClose | State::Stray));
        self.finish(out);
    }

    fn pause(&mut self, out: &mut Output) {
        self.messages[out.index()].catch_up(out);
    }

    fn shed(&mut self, out: &mut Output) {
        self.messages[out.index()].finish_content(out, false);
    }

    fn memory(&self) -> usize {
        let upgrade = self.upgrade.as_ref().map_or(0, |headers| size_of::<Headers>() + headers.memory());
        self.pipeline.memory()
            + upgrade
            + self
                .messages
                .iter()
                .map(|message| message.headers.memory() + message.content.memory() + message.frame.capacity())
                .sum::<usize>()
    }
}

fn chunk_size(out: &mut Output, message: &Message, line: &[u8]) -> Option<u64> {
    if line.contains(&b';') {
        message.event(out, ["http.request_chunk_extension", "http.response_chunk_extension"]);
    }
    text::number(text::skip_space(line), 16)
}

impl Http {
    /// Looks at the first bytes after a request that withheld its body. If they start a request, there was no body.
    fn settle_expectation(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let mut length = 1;
        input.look(length)?;
        while self.messages[out.index()].expect == Expect::Refused {
            match line::recognise_next_request(input.look(length)?) {
                Recognition::Yes(_) => self.finish(out),
                Recognition::No => break,
                Recognition::More => length += 1,
            }
        }
        self.messages[out.index()].expect = Expect::Nothing;
        Some(())
    }

    fn line(&mut self, out: &mut Output, line: &[u8]) {
        let direction = out.direction;
        let state = self.messages[out.index()].state;
        // A server may announce chunks in a 204 or a 304, and then send none.
        if state == State::ChunkSize && direction == ToClient && line::starts_message(line, direction) {
            self.finish(out);
        }
        let message = &mut self.messages[out.index()];
        let is_blank = chomp(line).is_empty();
        if matches!(message.state, State::ChunkSize | State::ChunkEnd) {
            message.count_framing(out, line);
        }
        match message.state {
            State::Idle if line.trim_ascii().is_empty() => {}
            State::Idle | State::Lost | State::Stray if line::starts_message(line, direction) => {
                // Without a known method, another sensor may take it for more of the body.
                let is_unclear = state == State::Stray && direction == ToServer && !line::has_known_method(line);
                out.cx.stats.malformed += u64::from(is_unclear);
                self.start_message(out, chomp(line));
            }
            State::Idle if direction == ToServer && self.pipeline.is_empty() => {
                out.cx.stats.malformed += u64::from(self.has_request);
                self.start_message(out, chomp(line));
            }
            State::Idle => {
                if direction == ToClient && !self.has_response {
                    self.start_response(out);
                } else {
                    out.cx.stats.malformed += 1;
                }
                self.start_stray(out);
                self.messages[out.index()].event(out, UNEXPECTED_BODY);
                self.messages[out.index()].write(out, line);
            }
            State::Stray => {
                message.write(out, line);
                // A first line that is no status line was the whole response, so this one answers nothing.
                if direction == ToClient && self.status == 0 && self.pipeline.is_empty() {
                    message.event(out, ["http.unable_to_match_response_to_request"; 2]);
                }
            }
            State::Versionless => {
                if line.contains(&b':') || is_blank {
                    if !is_blank {
                        message.event(out, ["http.request_line_missing_protocol"; 2]);
                    }
                    message.state = State::Headers;
                } else {
                    out.cx.stats.malformed += 1;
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
                message.add_header_line(out, line);
                if is_blank && message.state == State::Headers {
                    self.end_headers(out);
                } else if is_blank {
                    fields::add_trailers(out.current(&mut message.transaction), direction, &message.headers);
                    self.finish(out);
                }
            }
            State::ChunkSize if is_blank => {}
            State::ChunkSize => match chunk_size(out, message, line) {
                Some(0) => message.state = State::LastChunk,
                Some(size) => message.state = State::Chunk(size),
                None => {
                    message.event(out, ["http.invalid_request_chunk_len", "http.invalid_response_chunk_len"]);
                    out.cx.stats.malformed += 1;
                    message.state = State::Stray;
                    message.write(out, line);
                }
            },
            State::ChunkEnd => message.state = State::ChunkSize,
            State::Lost | State::Body(_) | State::BodyUntilClose | State::Chunk(_) | State::Connecting => {}
            State::Complete { .. } | State::Excess | State::EmptyUpload => {}
        }
    }

    /// Pairs a response with the oldest unanswered request. If there is none, or if that request's transaction has been
    /// closed, the response gets a transaction of its own.
    fn start_response(&mut self, out: &mut Output) {
        out.in_direction(ToServer, |out| self.finish_if_complete(out));
        let request = self.pipeline.pop();
        let open =
            request.map(|request| request.transaction).filter(|&id| out.transactions.get(id, ToClient).is_some());
        let id = open.unwrap_or_else(|| {
            let transaction = out.transactions.append(out.cx, out.protocol);
            transaction.event_if(request.is_none(), ToClient, "http.unable_to_match_response_to_request");
            transaction.finish(ToServer);
            transaction.id()
        });
        self.messages[ToClient as usize].transaction = Some(id);
        self.answers_head = request.is_some_and(|request| request.is_head);
        self.has_response = true;
    }

    fn start_stray(&mut self, out: &mut Output) {
        let direction = out.direction;
        let message = &mut self.messages[out.index()];
        let is_new = message.transaction.is_none();
        let (transaction, cx) = out.current_with_context(&mut message.transaction);
        if is_new {
            transaction.finish(direction.opposite());
        }
        message.content = Content::new(transaction, cx, direction, &Headers::default(), &message.expansion);
        message.state = State::Stray;
    }

    fn start_message(&mut self, out: &mut Output, line: &[u8]) {
        if self.messages[out.index()].state == State::Stray {
            self.finish(out);
        }
        // One request too many closes the transaction of the response under way.
        if out.direction == ToServer {
            out.in_direction(ToClient, |out| self.pause(out));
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
            let transaction = out.current(&mut message.transaction);
            if self.status == line::CONTINUE {
                transaction.event_if(
                    text::word(text::word(line).1).0 == b"100",
                    ToClient,
                    "http.100_continue_already_seen",
                );
                transaction.supersede_response();
            }
            self.status = line::add_response(transaction, line);
            return;
        }
        let transaction = out.current(&mut message.transaction);
        if !line::add_request(transaction, line) {
            message.state = State::Versionless;
        }
        let request = Request { transaction: transaction.id(), is_head: text::word(line).0 == b"HEAD" };
        out.cx.stats.entries_evicted += u64::from(!self.pipeline.push(request));
    }

    fn end_headers(&mut self, out: &mut Output) {
        let direction = out.direction;
        let is_interim = direction == ToClient && line::is_interim(self.status);
        if out.cx.wanted.contains(Buffer::Event)
            && (is_interim || events::is_unusual(&self.messages[out.index()].headers))
        {
            out.unsure();
        }
        if direction == ToClient && !is_interim {
            let [request, response] = &mut self.messages;
            if request.expect == Expect::Continue && request.transaction == response.transaction {
                request.expect = Expect::Refused;
            }
            if self.status >= 300 && request.state == State::Connecting {
                request.state = State::Idle;
                out.next = Next::Resume;
            }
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
        let port = out.port;
        let (transaction, cx) = out.current_with_context(&mut message.transaction);
        fields::add_headers(transaction, direction, &message.headers);
        if transaction.wants(Buffer::Event) {
            events::headers(transaction, direction, &message.headers, port);
        }
        let is_connect = transaction.noted("http_method") == Some(b"CONNECT");
        let upgrade = message.headers.get("upgrade").unwrap_or_default();
        let (to_http2, to_tls) = (*upgrade == *b"h2c", text::after(&upgrade, b"TLS/").is_some());
        let to_websocket = upgrade.eq_ignore_ascii_case(b"websocket");
        let is_tunnel = is_connect && (direction == ToServer || (200..300).contains(&self.status));
        let may_switch =
            if direction == ToServer { !upgrade.is_empty() } else { self.status == line::SWITCHING_PROTOCOLS };
        let is_upload = direction == ToServer && content::is_upload(transaction);
        let has_body = !is_tunnel && (direction == ToServer || !self.answers_head);
        let body = framing(transaction, direction, &message.headers, self.status).filter(|_| has_body);
        if direction == ToServer && to_http2 {
            self.upgrade = Some(Box::new(Http2::translate(transaction, &message.headers)));
        }
        if let Some(state) = body {
            message.content = Content::new(transaction, cx, direction, &message.headers, &message.expansion);
            message.state = state;
            if direction == ToServer
                && message.headers.get("expect").is_some_and(|it| text::contains(&it, b"100-continue"))
            {
                message.expect = Expect::Continue;
            }
            // Suricata raises an event for some of the bytes of an upload without a length.
            if state == State::Stray {
                out.unsure();
            }
            // Trailers join the headers.
            if state != State::ChunkSize {
                message.release_headers(out);
            }
            return;
        }
        // RFC 9110, section 8.6 forbids it, and Suricata then reads a body instead of switching.
        let has_length = || message.headers.get("content-length").is_some_and(|length| *length != *b"0");
        out.cx.stats.malformed += u64::from(direction == ToClient && may_switch && has_length());
        if !is_tunnel && !may_switch {
            message.state = if is_upload { State::EmptyUpload } else { State::Complete { has_body: false } };
            return;
        }
        self.finish(out);
        match direction {
            ToServer if is_tunnel => self.messages[ToServer as usize].state = State::Connecting,
            ToServer => {}
            ToClient if is_tunnel => out.next = Next::Recognise,
            ToClient if self.status == line::SWITCHING_PROTOCOLS && to_http2 && out.parses(App(AppProto::Http2)) => {
                out.next = Next::Switch(App(AppProto::Http2), Box::new(Http2::upgraded(self.upgrade.take())));
            }
            ToClient
                if self.status == line::SWITCHING_PROTOCOLS && to_websocket && out.parses(websocket::PROTOCOL.id) =>
            {
                out.next = Next::Switch(websocket::PROTOCOL.id, (websocket::PROTOCOL.parser)())
            }
            // RFC 2817.
            ToClient if self.status == line::SWITCHING_PROTOCOLS && to_tls => out.next = Next::Recognise,
            ToClient if self.status == line::SWITCHING_PROTOCOLS => out.next = Next::Opaque,
            ToClient => {}
        }
    }

    /// Counts bytes of a body or chunk as passed.
    fn advance(&mut self, out: &mut Output, passed: u64) {
        let message = &mut self.messages[out.index()];
        message.state = match message.state {
            State::Body(left) if left == passed => State::Complete { has_body: true },
            State::Chunk(left) if left == passed => State::ChunkEnd,
            State::Body(left) => State::Body(left - passed),
            State::Chunk(left) => State::Chunk(left - passed),
            other => other,
        };
    }

    /// Ends a message that is complete, unless the `next` bytes are more of its body.
    fn pass_declared_end(&mut self, out: &mut Output, has_body: bool, next: &[u8]) {
        let message = &mut self.messages[out.index()];
        if !line::is_excess(next, out.direction) || has_body && !message.content.takes_excess() {
            return self.finish(out);
        }
        out.cx.stats.malformed += 1;
        message.event(out, UNEXPECTED_BODY);
        if !has_body {
            self.start_stray(out);
        } else if let Some(transaction) = out.find(message.transaction) {
            message.content.keep_declared(transaction);
        }
        self.messages[out.index()].state = State::Excess;
    }

    fn finish_if_complete(&mut self, out: &mut Output) {
        if matches!(self.messages[out.index()].state, State::Complete { .. } | State::EmptyUpload) {
            self.finish(out);
        }
    }

    /// Ends the message under way.
    fn finish(&mut self, out: &mut Output) {
        let message = &mut self.messages[out.index()];
        message.finish_content(out, true);
        message.end_frame(out);
        message.release_headers(out);
        message.state = State::Idle;
        message.expect = Expect::Nothing;
        if let Some(transaction) = message.transaction.take().and_then(|id| out.transactions.get(id, out.direction)) {
            transaction.finish(out.direction);
        }
    }
}
