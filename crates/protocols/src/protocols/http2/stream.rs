//! One stream of an HTTP/2 connection.

use super::doh;
use super::log;
use crate::body::encoding::Expansion;
use crate::formats::headers::Headers;
use crate::formats::text::push_all;
use crate::parser::prelude::*;
use crate::protocols::doh2;
use crate::protocols::http_message::content::{Content, content_range};
use crate::protocols::http_message::{fields, uri};

#[derive(Default)]
pub(super) struct Stream {
    pub(super) id: u32,
    pub(super) transaction: Option<u64>,
    /// The headers, until a body starts.
    pub(super) headers: [Headers; 2],
    pub(super) content: [Option<Content>; 2],
    /// The types of the frames seen, as bits.
    pub(super) kinds: [u32; 2],
    /// The DNS message under way, if the body is one.
    pub(super) dns: [Option<Vec<u8>>; 2],
}

/// The state of a stream, which is new unless its transaction is still open in the current direction.
pub(super) fn find_stream<'a>(streams: &'a mut Vec<Stream>, out: &mut Output, id: u32) -> &'a mut Stream {
    let mut is_open =
        |stream: &Stream, direction| stream.transaction.is_some_and(|id| out.transactions.get(id, direction).is_some());
    let index = streams.iter().rposition(|stream| stream.id == id).filter(|&at| is_open(&streams[at], out.direction));
    let index = index.unwrap_or_else(|| {
        streams.retain(|stream| Direction::BOTH.into_iter().any(|direction| is_open(stream, direction)));
        streams.push(Stream { id, ..Stream::default() });
        streams.len() - 1
    });
    &mut streams[index]
}

impl Stream {
    /// Records a frame's type, the first time that it is seen.
    pub(super) fn add_kind(&mut self, out: &mut Output, kind: u8) {
        let direction = out.direction;
        let transaction = out.current(&mut self.transaction);
        if self.kinds == [0; 2] {
            transaction.note_number(log::STREAM, self.id);
        }
        if self.kinds[direction as usize] & 1 << kind == 0 {
            self.kinds[direction as usize] |= 1 << kind;
            transaction.number(Buffer::Http2FrameType, direction, kind);
        }
    }

    /// Looks at whether the message with these headers is one of DNS.
    pub(super) fn expect_dns(&mut self, out: &mut Output, headers: &Headers) {
        let names_dns = |name| headers.get(name).is_some_and(|value| *value == *doh::MEDIA_TYPE);
        let message =
            match headers.get(":path").filter(|_| names_dns("accept")).and_then(|target| doh::in_target(&target)) {
                None if names_dns("content-type") => Some(Vec::new()),
                in_target => in_target,
            };
        if message.is_some() && out.parses(doh2::PROTOCOL.id) {
            self.dns[out.index()] = message;
            out.current(&mut self.transaction).note("dns", b"");
            out.next = Next::Rename(doh2::PROTOCOL.id);
        }
    }

    /// Decodes what the body holds back. Further bytes of it are ignored.
    pub(super) fn finish_content(&mut self, out: &mut Output, expansion: &mut Expansion, is_whole: bool) {
        let Some(mut content) = self.content[out.index()].as_mut().map(std::mem::take) else { return };
        if let Some(transaction) = self.transaction.and_then(|id| out.transactions.get(id, out.direction)) {
            content.finish(transaction, out.cx, expansion, is_whole);
        }
    }

    pub(super) fn finish(&mut self, out: &mut Output, expansion: &mut Expansion, is_whole: bool) {
        self.finish_content(out, expansion, is_whole);
        if let Some(message) = self.dns[out.index()].take().filter(|message| !message.is_empty()) {
            doh::add(out, self.transaction, &message);
        }
        self.headers[out.index()] = Headers::default();
        if let Some(transaction) = self.transaction.and_then(|id| out.transactions.get(id, out.direction)) {
            transaction.finish(out.direction);
        }
    }
}

/// Adds the buffers of a header block, with those that HTTP/1 takes from a message's first line.
pub(super) fn add_message(transaction: &mut Transaction, direction: Direction, headers: &Headers) {
    const VERSION: &[u8] = b"HTTP/2";
    let line = [":method", ":path"].map(|name| headers.get(name).filter(|_| direction == ToServer));
    if line.iter().any(Option::is_some) {
        let [method, path] = line.map(Option::unwrap_or_default);
        transaction.add(Buffer::HttpMethod, direction, &method);
        transaction.add(Buffer::HttpUri, direction, &path);
        transaction.add(Buffer::HttpUriRaw, direction, &path);
        transaction.add(Buffer::HttpProtocol, direction, VERSION);
        transaction
            .add_with(Buffer::HttpRequestLine, direction, |out| push_all(out, &[&method, b" ", &path, b" HTTP/2\r\n"]));
        transaction.note("http_method", &method);
        transaction.note("url", &path);
        transaction.note("protocol", VERSION);
    }
    if let (ToClient, Some(status)) = (direction, headers.get(":status")) {
        transaction.add(Buffer::HttpStatusCode, direction, &status);
        transaction.add(Buffer::HttpStatusMessage, direction, b"");
        transaction.add(Buffer::HttpProtocol, direction, VERSION);
        transaction.add_with(Buffer::HttpResponseLine, direction, |out| push_all(out, &[b"HTTP/2 ", &status, b"\r\n"]));
        transaction.note(if status.starts_with(b"1") { "interim status" } else { "status" }, &status);
    }
    for (name, value) in headers.lines() {
        transaction.add(Buffer::Http2HeaderName, direction, name);
        transaction.note(log::NAME[direction as usize], name);
        transaction.note(log::VALUE[direction as usize], value);
    }
    if let Some(authority) = headers.get(":authority") {
        let differs = headers
            .get("host")
            .is_some_and(|host| !uri::split_port(&host).0.eq_ignore_ascii_case(uri::split_port(&authority).0));
        transaction.event_if(differs, direction, "http2.authority_host_mismatch");
        transaction.event_if(authority.contains(&b'@'), direction, "http2.userinfo_in_uri");
    }
    let is_bad_range = headers.get("content-range").is_some_and(|range| content_range(&range).is_none());
    transaction.event_if(is_bad_range, direction, "http2.invalid_range");
    transaction.event_if(headers.overflowed(), direction, "http2.too_many_headers");
    fields::add_headers(transaction, direction, headers);
}
