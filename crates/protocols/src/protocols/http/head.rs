//! A message's head, from its first line to what its headers say of the bytes that follow.

use super::connection::Http;
use super::message::{Expect, State, framing};
use super::pipeline::Request;
use super::{events, grammar, line};
use crate::formats::text;
use crate::parser::prelude::*;
use crate::protocols::http_message::content::{self, Content};
use crate::protocols::http_message::fields;
use crate::protocols::http2::Http2;
use crate::protocols::websocket;

impl Http {
    pub(super) fn start_message(&mut self, out: &mut Output, line: &[u8]) {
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

    /// Takes a message's headers. Unless they are `complete`, a gap or the stream's end has cut them short.
    pub(super) fn end_headers(&mut self, out: &mut Output, complete: bool) {
        let direction = out.direction;
        let is_interim = direction == ToClient && line::is_interim(self.status);
        if out.cx.wanted.contains(Buffer::Event)
            && (is_interim || events::is_unusual(&self.messages[out.index()].headers))
        {
            out.unsure();
        }
        out.cx.note_ambiguity(|| !grammar::has_plain_values(&self.messages[direction as usize].headers, direction));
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
        if is_interim {
            out.cx.note_ambiguity(|| grammar::announces_body(&message.headers));
            if self.status != line::CONTINUE {
                fields::add_trailers(out.current(&mut message.transaction), direction, &message.headers);
            }
            message.state = State::Interim;
            return;
        }
        let port = out.port;
        let (transaction, cx) = out.current_with_context(&mut message.transaction);
        fields::add_headers(transaction, direction, &message.headers);
        if transaction.wants(Buffer::Event) {
            events::header_lines(transaction, direction, &message.headers);
            if complete {
                events::header_values(transaction, direction, &message.headers, port);
            }
        }
        let is_connect = transaction.noted("http_method") == Some(b"CONNECT");
        let upgrade = message.headers.get("upgrade").unwrap_or_default();
        let (to_http2, to_tls) = (*upgrade == *b"h2c", text::after(&upgrade, b"TLS/").is_some());
        let to_websocket = upgrade.eq_ignore_ascii_case(b"websocket");
        let is_tunnel = is_connect && (direction == ToServer || (200..300).contains(&self.status));
        let claims_switch = direction == ToClient && self.status == line::SWITCHING_PROTOCOLS;
        // A 101 that names no protocol switches to none (RFC 9110, section 15.2.2).
        let may_switch = !upgrade.is_empty() && (direction == ToServer || claims_switch);
        cx.note_ambiguity(|| (is_tunnel || may_switch) && grammar::announces_body(&message.headers));
        cx.note_ambiguity(|| claims_switch && !may_switch);
        let has_body = !is_tunnel && (direction == ToServer || !self.answers_head && !may_switch);
        let body = framing(transaction, direction, &message.headers, self.status).filter(|_| has_body);
        if direction == ToServer && to_http2 {
            self.upgrade = Some(Box::new(Http2::translate(transaction, &message.headers)));
        }
        if let Some(state) = body {
            message.content = Content::new(transaction, cx, direction, &message.headers, &message.expansion);
            message.state = state;
            // Suricata reads on for headers if there are none, and the body starts with a space.
            cx.note_ambiguity(|| message.headers.is_empty());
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
        // RFC 9110, section 8.6 forbids it, and Suricata then goes on with HTTP instead of switching.
        let has_length = direction == ToClient && may_switch && message.headers.get("content-length").is_some();
        cx.stats.malformed += u64::from(has_length);
        if !is_tunnel && !may_switch {
            let is_upload = direction == ToServer && content::is_upload(transaction);
            message.state = if is_upload { State::EmptyUpload } else { State::Complete { has_body: false } };
            return;
        }
        self.finish(out);
        match direction {
            ToServer if is_tunnel => self.messages[ToServer as usize].state = State::Connecting,
            ToServer => {}
            ToClient if is_tunnel => out.next = Next::Recognise,
            ToClient if to_http2 && out.parses(App(AppProto::Http2)) => {
                out.next = Next::Switch(App(AppProto::Http2), Box::new(Http2::upgraded(self.upgrade.take())));
            }
            ToClient if to_websocket && out.parses(websocket::PROTOCOL.id) => {
                out.next = Next::Switch(websocket::PROTOCOL.id, (websocket::PROTOCOL.parser)())
            }
            // The first is RFC 2817.
            ToClient if to_tls || has_length => out.next = Next::Recognise,
            ToClient => out.next = Next::Opaque,
        }
    }
}
