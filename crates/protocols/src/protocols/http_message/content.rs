//! A message's body: decoded, then split into what rules search.

use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{Buffer, Direction};

use super::uri;
use crate::body::encoding::{Decoder, Expansion};
use crate::body::mime::{self, Mime};
use crate::body::{BodyWriter, parameters};
use crate::formats::headers::Headers;
use crate::parser::Pending;
use crate::{Context, Transaction, config};

/// The body of one message. The default one ignores everything.
#[derive(Default)]
pub(in crate::protocols) struct Content {
    decoder: Decoder,
    target: Target,
}

/// Where decoded bytes go.
#[derive(Default)]
struct Target {
    /// How many more are wanted, and how many have come.
    room: usize,
    taken: usize,
    request_body: Option<BodyWriter>,
    file: Option<BodyWriter>,
    form: Option<Box<(Mime, Pending)>>,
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
        let mut target = Target::default();
        if direction == ToServer {
            target.request_body = BodyWriter::open(transaction, cx, Buffer::HttpRequestBody, direction, limit);
            if transaction.wants(Buffer::FileData) || transaction.wants(Buffer::FileName) {
                let kind = headers.get("content-type").unwrap_or_default();
                let boundary = parameters::boundary(&kind);
                target.form = boundary.map(|boundary| Box::new((Mime::form(&boundary), Pending::default())));
            }
        }
        if target.form.is_none() && (direction == ToClient || is_upload(transaction)) {
            add_file_name(transaction, direction, headers);
            target.file = BodyWriter::open(transaction, cx, Buffer::FileData, direction, limit);
        }
        if target.request_body.is_none() && target.file.is_none() && target.form.is_none() {
            return Content::default();
        }
        target.room = config::length(limit);
        let [content, transfer] =
            ["content-encoding", "transfer-encoding"].map(|it| headers.get(it).unwrap_or_default());
        Content { decoder: Decoder::new(cx, [&content, &transfer], target.room, expansion), target }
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
        let before = self.decoded();
        let is_over = self.target.room > 0
            && !self.decoder.feed(cx, data, &mut |cx, data| self.target.write(transaction, cx, data));
        expansion.count(data.len(), self.decoded() - before);
        if is_over {
            self.finish(transaction, cx, expansion);
        }
    }

    /// Notes missing bytes. A plain body goes on after them; a compressed one cannot.
    pub(in crate::protocols) fn gap(
        &mut self,
        transaction: &mut Transaction,
        cx: &mut Context,
        expansion: &mut Expansion,
    ) {
        if !self.decoder.is_identity() {
            self.finish(transaction, cx, expansion);
        }
    }

    pub(in crate::protocols) fn finish(
        &mut self,
        transaction: &mut Transaction,
        cx: &mut Context,
        expansion: &mut Expansion,
    ) {
        let before = self.decoded();
        self.decoder.finish(cx, &mut |cx, data| self.target.write(transaction, cx, data));
        expansion.count(0, self.decoded() - before);
        if let Some((mime, pending)) = std::mem::take(self).target.form.as_deref_mut() {
            mime.line(transaction, cx, pending.held());
        }
    }

    pub(in crate::protocols) fn memory(&self) -> usize {
        self.decoder.memory()
            + self.target.form.as_ref().map_or(0, |form| size_of_val(&**form) + form.0.memory() + form.1.memory())
    }
}

impl Target {
    /// Returns whether there is room for more.
    fn write(&mut self, transaction: &mut Transaction, cx: &mut Context, data: &[u8]) -> bool {
        let data = &data[..data.len().min(self.room)];
        self.room -= data.len();
        self.taken += data.len();
        for body in [self.request_body, self.file].into_iter().flatten() {
            body.append(transaction, cx, data);
        }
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

/// The names that a response gives its body. Without a plain `filename`, the request's path is one.
fn add_file_name(transaction: &mut Transaction, direction: Direction, headers: &Headers) {
    if !transaction.wants(Buffer::FileName) {
        return;
    }
    let disposition = headers.get("content-disposition").filter(|_| direction == ToClient).unwrap_or_default();
    for name in parameters::file_names(&disposition, "filename") {
        transaction.add(Buffer::FileName, direction, &name);
    }
    if parameters::plain(&disposition, "filename").is_none()
        && let Some(target) = transaction.noted("url").map(<[u8]>::to_vec)
    {
        transaction.add_with(Buffer::FileName, direction, |out| uri::normalise_path(&target, out));
    }
}
