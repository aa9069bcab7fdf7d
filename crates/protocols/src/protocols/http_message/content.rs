//! A message's body: decoded, then split into what rules search.

use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Buffer, Direction};

use super::uri;
use crate::body::encoding::{Decoder, Expansion};
use crate::body::mime::{self, Mime};
use crate::body::{BodyWriter, FileWriter, parameters};
use crate::formats::headers::Headers;
use crate::formats::text::{self, split_once};
use crate::parser::Pending;
use crate::{Context, Transaction, config};

/// No file system takes a longer name.
const MAX_FILE_NAME: usize = 4096;

/// A gzip body is inflated in pieces of this size, which takes a quarter less time than packet by packet.
const BATCH: usize = 32 << 10;

/// The body of one message. The default one ignores everything.
#[derive(Default)]
pub(in crate::protocols) struct Content {
    decoder: Decoder,
    target: Target,
    is_request: bool,
    /// Whether it may wait for a whole batch, and the encoded bytes that do.
    may_wait: bool,
    waiting: Vec<u8>,
}

/// Where decoded bytes go.
#[derive(Default)]
struct Target {
    /// How many more are wanted, and how many have come.
    room: usize,
    taken: usize,
    request_body: Option<BodyWriter>,
    file: FileWriter,
    form: Option<Box<(Mime, Pending)>>,
}

/// The first byte, the last byte and the whole size in `bytes 0-9/20`, as far as they are given.
pub(in crate::protocols) fn content_range(value: &[u8]) -> Option<[Option<u64>; 3]> {
    let (range, size) = split_once(text::word(value).1, b'/')?;
    let (start, end) = if range == b"*" { (range, range) } else { split_once(range, b'-')? };
    Some([start, end, size].map(|digits| text::number(digits, 10)))
}

/// Of an event's names in HTTP/1 and in HTTP/2, the one that fits.
fn for_version<'a>(transaction: &Transaction, names: [&'a str; 2]) -> &'a str {
    names[usize::from(transaction.app() == Some(AppProto::Http2))]
}

impl Content {
    pub(in crate::protocols) fn new(
        transaction: &mut Transaction,
        cx: &mut Context,
        direction: Direction,
        headers: &Headers,
        expansion: &Expansion,
    ) -> Content {
        let limit = [cx.config.request_body_limit, cx.config.response_body_limit][direction as usize];
        let wants_names = transaction.wants(Buffer::FileName) || cx.files.is_tracked;
        let mut target = Target::default();
        let mut is_form = false;
        if direction == ToServer {
            target.request_body = BodyWriter::open(transaction, cx, Buffer::HttpRequestBody, direction, limit);
            if transaction.wants(Buffer::FileData) || wants_names {
                let kind = headers.get("content-type").unwrap_or_default();
                let boundary = parameters::boundary(&kind);
                target.form = boundary.map(|boundary| Box::new((Mime::form(&boundary), Pending::default())));
                is_form = target.form.is_some() && parameters::is_multipart(&kind);
            }
        }
        // In HTTP/2, Suricata takes any body for a file, a whole form too.
        let is_http2 = transaction.app() == Some(AppProto::Http2);
        if direction == ToClient || is_http2 || !is_form && is_upload(transaction) {
            let name = if wants_names { add_file_name(transaction, direction, headers) } else { Vec::new() };
            target.file = FileWriter::open(transaction, cx, direction, &name, limit);
            cx.note_ambiguity(|| direction == ToClient && target.file.is_wanted() && may_be_joined(headers, limit.0));
            if cx.files.is_tracked
                && direction == ToClient
                && let Some([Some(start), Some(end), _]) = transaction.noted("content range").and_then(content_range)
            {
                target.file.set_range(transaction, [start, end]);
            }
        }
        if target.request_body.is_none() && !target.file.is_wanted() && target.form.is_none() {
            return Content::default();
        }
        // As in Suricata, the limit on bodies ends a file only in HTTP/1.
        let is_followed = cx.files.is_tracked && is_http2;
        target.room = config::length(if is_followed { bytesize::ByteSize(u64::MAX) } else { limit }).max(cx.files.kept);
        let [content, transfer] =
            ["content-encoding", "transfer-encoding"].map(|it| headers.get(it).unwrap_or_default());
        let refused = cx.stats.decompression_refused;
        let decoder = Decoder::new(cx, [&content, &transfer], target.room, expansion);
        let event = for_version(transaction, ["http.compression_bomb", "http2.compression_bomb"]);
        transaction.event_if(cx.stats.decompression_refused != refused, direction, event);
        let may_wait = cx.batches_bodies && direction == ToClient && transaction.app() == Some(AppProto::Http);
        Content { decoder, target, is_request: direction == ToServer, may_wait, waiting: Vec::new() }
    }

    /// How many bytes the body has cost to decode.
    fn decoded(&self) -> usize {
        self.target.taken + self.decoder.overhead()
    }

    pub(in crate::protocols) fn write(
        &mut self,
        transaction: &mut Transaction,
        cx: &mut Context,
        data: &[u8],
        expansion: &mut Expansion,
    ) {
        self.may_wait &= !self.waiting.is_empty() || self.target.taken > 0 || self.decoder.inflates(data);
        if !self.may_wait {
            return self.decode(transaction, cx, data, expansion);
        }
        self.waiting.extend_from_slice(data);
        if self.waiting.len() >= BATCH {
            self.catch_up(transaction, cx, expansion);
        }
    }

    /// Decodes the bytes that wait for a whole batch.
    pub(in crate::protocols) fn catch_up(
        &mut self,
        transaction: &mut Transaction,
        cx: &mut Context,
        expansion: &mut Expansion,
    ) {
        let waiting = std::mem::take(&mut self.waiting);
        if !waiting.is_empty() {
            self.decode(transaction, cx, &waiting, expansion);
        }
    }

    fn decode(&mut self, transaction: &mut Transaction, cx: &mut Context, data: &[u8], expansion: &mut Expansion) {
        let (before, failures) = (self.decoded(), cx.stats.decompression_failed);
        let is_over = self.target.room > 0
            && !self.decoder.feed(cx, data, &mut |cx, data| self.target.write(transaction, cx, data));
        expansion.count(data.len(), self.decoded() - before);
        if is_over {
            let has_failed = cx.stats.decompression_failed != failures;
            let event = for_version(transaction, ["http.gzip_decompression_failed", "http2.failed_decompression"]);
            transaction.event_if(has_failed, if self.is_request { ToServer } else { ToClient }, event);
            self.finish(transaction, cx, expansion, self.target.room > 0 && !has_failed);
        }
    }

    /// Whether its bytes are searched as they come.
    pub(in crate::protocols) fn is_plain(&self) -> bool {
        self.decoder.is_identity() && self.target.form.is_none()
    }

    /// Whether bytes past its declared end would be kept.
    pub(in crate::protocols) fn takes_excess(&self) -> bool {
        self.decoder.is_identity() && self.target.room > 0
    }

    /// Keeps the body as it was declared, so that bytes past its end cannot hide it from a rule about that end.
    pub(in crate::protocols) fn keep_declared(&self, transaction: &mut Transaction) {
        for body in [self.target.request_body, self.target.file.body()].into_iter().flatten() {
            body.keep_copy(transaction);
        }
    }

    /// Notes missing bytes. A plain body goes on after them; a compressed one cannot.
    pub(in crate::protocols) fn gap(
        &mut self,
        transaction: &mut Transaction,
        cx: &mut Context,
        expansion: &mut Expansion,
        missing: u64,
    ) {
        self.catch_up(transaction, cx, expansion);
        self.target.file.gap(transaction, missing);
        if !self.decoder.is_identity() {
            self.finish(transaction, cx, expansion, false);
        }
    }

    /// Ends the body, which was seen to its end if it `is_whole`.
    pub(in crate::protocols) fn finish(
        &mut self,
        transaction: &mut Transaction,
        cx: &mut Context,
        expansion: &mut Expansion,
        is_whole: bool,
    ) {
        self.catch_up(transaction, cx, expansion);
        let before = self.decoded();
        self.decoder.finish(cx, &mut |cx, data| self.target.write(transaction, cx, data));
        expansion.count(0, self.decoded() - before);
        let mut target = std::mem::take(self).target;
        if let Some((mime, pending)) = target.form.as_deref_mut() {
            mime.finish(transaction, cx, pending.held(), false);
        }
        if is_whole {
            target.file.close(transaction);
        }
    }

    pub(in crate::protocols) fn memory(&self) -> usize {
        self.decoder.memory()
            + self.waiting.capacity()
            + self.target.form.as_ref().map_or(0, |form| size_of_val(&**form) + form.0.memory() + form.1.memory())
    }
}

impl Target {
    /// Returns whether there is room for more.
    fn write(&mut self, transaction: &mut Transaction, cx: &mut Context, data: &[u8]) -> bool {
        let data = &data[..data.len().min(self.room)];
        self.room -= data.len();
        self.taken += data.len();
        if let Some(body) = self.request_body {
            body.append(transaction, cx, data);
        }
        self.file.append(transaction, cx, data);
        if let Some((mime, pending)) = self.form.as_deref_mut() {
            let mut input = pending.feed(data);
            while let Some(line) = input.line(mime::MAX_LINE) {
                mime.line(transaction, cx, line);
            }
        }
        self.room > 0
    }
}

/// Whether the request's body counts as a file.
pub(in crate::protocols) fn is_upload(transaction: &Transaction) -> bool {
    matches!(transaction.noted("http_method"), Some(b"POST" | b"PUT"))
}

/// Whether a response has a part of a file that Suricata may join to others, also from other flows, and search as one.
/// A part that reaches `limit` ends the joining, so it counts only if it starts early in the file.
fn may_be_joined(headers: &Headers, limit: u64) -> bool {
    let Some([Some(first), Some(last), size]) = headers.get("content-range").and_then(|value| content_range(&value))
    else {
        return false;
    };
    let is_whole = first == 0 && size == Some(last.saturating_add(1));
    !is_whole && (last.saturating_sub(first) < limit || (1..limit).contains(&first))
}

/// Adds the names that a response gives its body, and returns the one for logs. Unless every client can read a
/// `filename`, the request's path is one.
fn add_file_name(transaction: &mut Transaction, direction: Direction, headers: &Headers) -> Vec<u8> {
    let disposition = headers.get("content-disposition").filter(|_| direction == ToClient).unwrap_or_default();
    for name in parameters::file_names(&disposition, "filename") {
        transaction.add(Buffer::FileName, direction, &name);
    }
    let given = parameters::plain(&disposition, "filename").filter(|name| !name.is_empty());
    let mut path = Vec::new();
    if let Some(target) = transaction.noted("url").filter(|_| given.is_none() || !parameters::is_plain(&disposition)) {
        uri::normalise_path(target, &mut path);
        transaction.add(Buffer::FileName, direction, &path);
    }
    let mut name = given.map_or(path, <[u8]>::to_vec);
    transaction.event_if(name.len() > MAX_FILE_NAME, direction, "http.file_name_too_long");
    name.truncate(MAX_FILE_NAME);
    name
}
