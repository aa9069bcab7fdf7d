//! The files in a mail or in a multipart form (RFC 2046), line by line.

use bytesize::ByteSize;
use weir_rules::Buffer;
use weir_rules::Direction::ToServer;

use super::transfer::Transfer;
use super::{BodyWriter, parameters};
use crate::formats::headers::Headers;
use crate::formats::text::{after, chomp};
use crate::{Context, Transaction, config};

/// Longer lines are taken in pieces of this size.
pub(crate) const MAX_LINE: usize = 8192;
/// A multipart nested deeper than this is inspected as one file.
const MAX_DEPTH: usize = 16;

/// Finds the parts that have a file name, and adds each to a transaction as a name and a body.
#[derive(Default)]
pub(crate) struct Mime {
    /// The boundaries of the multiparts that are open, outermost first.
    boundaries: Vec<Vec<u8>>,
    headers: Headers,
    in_headers: bool,
    in_line: bool,
    /// Forms have no transfer encodings (RFC 7578, section 4.7).
    is_mail: bool,
    file: Option<BodyWriter>,
    transfer: Transfer,
    /// The last line's end, which belongs to the boundary if one follows.
    line_end: &'static [u8],
    decoded: Vec<u8>,
}

impl Mime {
    /// A mail, from its first header.
    pub(crate) fn mail() -> Mime {
        Mime { in_headers: true, is_mail: true, ..Mime::default() }
    }

    /// The body of a form with this boundary.
    pub(crate) fn form(boundary: &[u8]) -> Mime {
        Mime { boundaries: vec![boundary.to_vec()], ..Mime::default() }
    }

    pub(crate) fn memory(&self) -> usize {
        self.headers.memory()
            + self.decoded.capacity()
            + self.boundaries.capacity() * size_of::<Vec<u8>>()
            + self.boundaries.iter().map(Vec::capacity).sum::<usize>()
    }

    /// Ignores the rest of the file under way.
    pub(crate) fn skip_file(&mut self) {
        self.file = None;
    }

    /// Takes a line with its line end, or a piece of a long one.
    pub(crate) fn line(&mut self, transaction: &mut Transaction, cx: &mut Context, line: &[u8]) {
        let continues = std::mem::replace(&mut self.in_line, !line.ends_with(b"\n"));
        if let Some((depth, is_last)) = self.boundary(line).filter(|_| !continues) {
            self.boundaries.truncate(depth + usize::from(!is_last));
            if let Some(file) = self.file.take() {
                file.complete(transaction);
            }
            self.headers.clear();
            self.in_headers = !is_last;
        } else if self.in_headers {
            if chomp(line).is_empty() && !continues {
                self.start_part(transaction, cx);
            } else {
                self.headers.push_line(line, config::length(cx.config.header_limit));
            }
        } else if let Some(file) = self.file {
            self.decoded.clear();
            self.decoded.extend_from_slice(self.line_end);
            self.line_end = self.transfer.decode(line, &mut self.decoded);
            file.append(transaction, cx, &self.decoded);
        }
    }

    /// If the line is a boundary: of which multipart, and whether it is the closing one.
    fn boundary(&self, line: &[u8]) -> Option<(usize, bool)> {
        let line = line.strip_prefix(b"--")?;
        self.boundaries.iter().enumerate().rev().find_map(|(depth, boundary)| {
            let rest = line.strip_prefix(boundary.as_slice())?;
            (rest.starts_with(b"--") || rest.trim_ascii().is_empty()).then(|| (depth, rest.starts_with(b"--")))
        })
    }

    fn start_part(&mut self, transaction: &mut Transaction, cx: &mut Context) {
        let headers = &self.headers;
        cx.stats.oversized += u64::from(headers.overflowed());
        if self.is_mail && self.boundaries.is_empty() {
            for name in ["from", "to", "cc", "subject"] {
                if let Some(value) = headers.get(name) {
                    transaction.note(name, &value);
                }
            }
        }
        let kind = headers.get("content-type").unwrap_or_default();
        let disposition = headers.get("content-disposition").unwrap_or_default();
        let mut names = parameters::file_names(&disposition, "filename");
        if names.is_empty() && self.is_mail {
            names = parameters::file_names(&kind, "name");
        }
        let boundary = parameters::boundary(&kind);
        self.transfer = match headers.get("content-transfer-encoding") {
            Some(encoding) if self.is_mail => Transfer::named(&encoding),
            _ => Transfer::Identity,
        };
        self.line_end = b"";
        self.in_headers = false;
        for name in &names {
            transaction.keep(Buffer::FileName, ToServer, name);
        }
        match boundary {
            Some(boundary) if self.boundaries.len() < MAX_DEPTH => self.boundaries.push(boundary.to_vec()),
            None if after(&kind, b"message/rfc822").is_some() && matches!(self.transfer, Transfer::Identity) => {
                self.in_headers = true;
            }
            None if names.is_empty() => {}
            _ => {
                let limit = self.limit(cx);
                self.file = BodyWriter::open(transaction, cx, Buffer::FileData, ToServer, limit);
            }
        }
        self.headers.clear();
    }

    fn limit(&self, cx: &Context) -> ByteSize {
        if self.is_mail { cx.config.file_limit } else { cx.config.request_body_limit }
    }
}
