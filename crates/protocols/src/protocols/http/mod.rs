//! HTTP/1 (RFC 9112): where messages start and end. Requests and responses share one state machine.

mod connection;
mod events;
mod grammar;
mod head;
mod line;
mod message;
mod pipeline;

use self::connection::{Http, UNEXPECTED_BODY};
use self::message::{Expect, Message, State};
use super::http_message::fields;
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

fn recognise(probe: &Probe) -> Recognition {
    probe.starts_with(&[b"HTTP/1.", b"HTTP/0.9"], ToClient).or(|| line::recognise_request(probe.data))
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
            State::EmptyUpload | State::Interim if input.front().is_empty() => return None,
            State::Interim => self.pass_interim(out, input.front()),
            State::EmptyUpload => self.pass_declared_end(out, false, input.front()),
            State::Complete { has_body } => self.pass_declared_end(out, has_body, input.front()),
            State::Excess if line::is_excess(input.front(), out.direction) => {
                let length = memchr::memchr(b'\n', input.front()).map_or(usize::MAX, |at| at + 1);
                let data = input.some(length)?;
                message.keep(out, data);
                message.write(out, data);
            }
            State::Excess if out.direction == ToClient && input.front().is_empty() => return None,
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
            out.cx.note_ambiguity(|| true);
            self.end_headers(out, false);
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
        out.cx.note_ambiguity(|| !grammar::allows(message.state, direction, line));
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
            // What follows a gap in responses is most likely a body, or leads to one.
            State::Lost if direction == ToClient => {
                self.start_stray(out);
                self.messages[out.index()].skip(out, 0);
                self.messages[out.index()].write(out, line);
            }
            State::Stray => {
                message.write(out, line);
                // A first line that is no status line was the whole response, so this one answers nothing.
                if direction == ToClient && self.status == 0 && self.pipeline.is_empty() {
                    message.event(out, ["http.unable_to_match_response_to_request"; 2]);
                }
            }
            // A request of HTTP/0.9 has no headers, so another sensor may take the next request for some.
            State::Versionless if !line.contains(&b':') && line::starts_message(line, direction) => {
                out.cx.stats.malformed += 1;
                self.finish(out);
                self.start_message(out, chomp(line));
            }
            State::Versionless => {
                if !is_blank {
                    message.event(out, ["http.request_line_missing_protocol"; 2]);
                }
                message.state = State::Headers;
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
                    self.end_headers(out, true);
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
            State::Complete { .. } | State::Excess | State::EmptyUpload | State::Interim => {}
        }
    }
}
