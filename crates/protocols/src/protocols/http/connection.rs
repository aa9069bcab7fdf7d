//! The two messages under way on a connection: pairing them, and ending them.

use super::line;
use super::message::{Expect, Message, State, declared_framing};
use super::pipeline::Pipeline;
use crate::formats::headers::Headers;
use crate::parser::prelude::*;
use crate::protocols::http_message::content::Content;
use crate::protocols::http_message::fields;

pub(super) const UNEXPECTED_BODY: [&str; 2] = ["http.request_body_unexpected", "http.response_body_unexpected"];

#[derive(Default)]
pub(super) struct Http {
    pub(super) messages: [Message; 2],
    pub(super) pipeline: Pipeline,
    pub(super) has_request: bool,
    pub(super) has_response: bool,
    /// The status of the response under way, and whether it answers a HEAD request.
    pub(super) status: u64,
    pub(super) answers_head: bool,
    /// The headers of a request to go on in HTTP/2.
    pub(super) upgrade: Option<Box<Headers>>,
}

impl Http {
    /// Pairs a response with the oldest unanswered request. If there is none, or if that request's transaction has been
    /// closed, the response gets a transaction of its own.
    pub(super) fn start_response(&mut self, out: &mut Output) {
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
        let latest = &self.messages[ToServer as usize];
        out.cx.note_ambiguity(|| latest.state == State::Headers && latest.transaction == Some(id));
        self.messages[ToClient as usize].transaction = Some(id);
        self.answers_head = request.is_some_and(|request| request.is_head);
        self.has_response = true;
    }

    /// Takes bytes that no message has declared for a body. Any headers just before them still name and decode it.
    pub(super) fn start_stray(&mut self, out: &mut Output) {
        let direction = out.direction;
        let message = &mut self.messages[out.index()];
        let is_new = message.transaction.is_none();
        let (transaction, cx) = out.current_with_context(&mut message.transaction);
        if is_new {
            transaction.finish(direction.opposite());
        }
        message.content = Content::new(transaction, cx, direction, &message.headers, &message.expansion);
        message.state = State::Stray;
    }

    /// Counts bytes of a body or chunk as passed.
    pub(super) fn advance(&mut self, out: &mut Output, passed: u64) {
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
    pub(super) fn pass_declared_end(&mut self, out: &mut Output, has_body: bool, next: &[u8]) {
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

    /// Awaits the next response, unless the `next` bytes start none. Some clients then take an interim one for final.
    pub(super) fn pass_interim(&mut self, out: &mut Output, next: &[u8]) {
        let message = &mut self.messages[out.index()];
        if !line::is_excess(next, ToClient) {
            message.release_headers(out);
            message.state = State::Idle;
            return;
        }
        out.cx.stats.malformed += 1;
        message.event(out, UNEXPECTED_BODY);
        if self.status == line::CONTINUE {
            fields::add_trailers(out.current(&mut message.transaction), ToClient, &message.headers);
        }
        let state = declared_framing(&message.headers).unwrap_or(State::Stray);
        self.start_stray(out);
        self.messages[out.index()].state = state;
    }

    pub(super) fn finish_if_complete(&mut self, out: &mut Output) {
        if matches!(self.messages[out.index()].state, State::Complete { .. } | State::EmptyUpload) {
            self.finish(out);
        }
    }

    /// Ends the message under way.
    pub(super) fn finish(&mut self, out: &mut Output) {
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
