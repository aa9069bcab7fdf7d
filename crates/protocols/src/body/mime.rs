//! The files in a mail or in a multipart form (RFC 2046), line by line.

use std::borrow::Cow;

use bytesize::ByteSize;
use weir_rules::Buffer;
use weir_rules::Direction::ToServer;

use super::mail::Mail;
pub(crate) use super::transfer::MAX_LINE;
use super::transfer::Transfer;
use super::urls::UrlSettings;
use super::{FileWriter, parameters};
use crate::formats::headers::{self, Headers};
use crate::formats::text::{after, chomp, is_printable};
use crate::{Context, Transaction, config};

/// A multipart nested deeper than this is inspected as one file.
const MAX_DEPTH: usize = 16;
/// Logs give this much of a name.
const MAX_NAME: usize = 255;

/// Finds the parts that have a file name, and adds each to a transaction as a name and a body.
#[derive(Default)]
pub(crate) struct Mime {
    /// The boundaries of the multiparts that are open, outermost first.
    boundaries: Vec<Vec<u8>>,
    headers: Headers,
    in_headers: bool,
    in_line: bool,
    /// Forms have no transfer encodings (RFC 7578, section 4.7).
    mail: Option<Box<Mail>>,
    file: Option<FileWriter>,
    transfer: Transfer,
    /// The last line's end, which belongs to the boundary if one follows.
    line_end: &'static [u8],
    decoded: Vec<u8>,
}

impl Mime {
    /// A mail, from its first header.
    pub(crate) fn mail(urls: UrlSettings, wants_digest: bool) -> Mime {
        Mime { in_headers: true, mail: Some(Box::new(Mail::new(urls, wants_digest))), ..Mime::default() }
    }

    /// The body of a form with this boundary.
    pub(crate) fn form(boundary: &[u8]) -> Mime {
        Mime { boundaries: vec![boundary.to_vec()], ..Mime::default() }
    }

    pub(crate) fn memory(&self) -> usize {
        self.headers.memory()
            + self.decoded.capacity()
            + self.mail.as_ref().map_or(0, |mail| size_of::<Mail>() + mail.urls.memory())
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
        let boundary = self.boundary(line).filter(|_| !continues);
        if let Some(mail) = &mut self.mail {
            mail.raw_line(line);
            match boundary {
                Some(_) => mail.urls.end_texts(transaction),
                None => mail.urls.line(transaction, line),
            }
        }
        cx.note_ambiguity(|| !continues && self.is_ambiguous(line));
        if let Some((depth, is_last)) = boundary {
            self.boundaries.truncate(depth + usize::from(!is_last));
            if let Some(file) = self.file.take() {
                file.close(transaction);
            }
            self.headers.clear();
            self.in_headers = !is_last;
        } else if self.in_headers {
            if chomp(line).is_empty() && !continues {
                self.start_part(transaction, cx);
            } else {
                self.headers.push_line(line, config::length(cx.config.header_limit));
            }
        } else if self.file.is_none() && !continues && self.starts_with_delimiter(line) {
            // RFC 2046, section 5.1.1 lets a receiver take this for a boundary, and many do not. So it ends no file, no
            // text and no multipart.
            self.in_headers = true;
        } else if let Some(file) = self.file {
            cx.note_ambiguity(|| !self.transfer.is_well_formed(line));
            self.decoded.clear();
            self.decoded.extend_from_slice(self.line_end);
            self.line_end = self.transfer.decode(line, &mut self.decoded);
            file.append(transaction, cx, &self.decoded);
        }
    }

    /// Takes the last bytes, which have no line end. A mail that `is_whole` ends its last part.
    pub(crate) fn finish(&mut self, transaction: &mut Transaction, cx: &mut Context, rest: &[u8], is_whole: bool) {
        if !rest.is_empty() || self.in_headers && !self.headers.is_empty() {
            self.line(transaction, cx, rest);
        }
        if let Some(file) = self.file.take().filter(|_| is_whole) {
            file.close(transaction);
        }
        if let Some(mail) = &mut self.mail {
            mail.finish(transaction);
        }
    }

    /// Whether parsers could differ on what a line is: a boundary, a header, or neither.
    fn is_ambiguous(&self, line: &[u8]) -> bool {
        let text = line.strip_suffix(b"\r\n");
        let is_exactly = |boundary: &[u8]| {
            let rest = text.unwrap_or(line).strip_prefix(b"--").and_then(|rest| rest.strip_prefix(boundary));
            matches!(rest, Some(b"" | b"--"))
        };
        let is_folded = |text: &[u8]| self.mail.is_some() && matches!(text, [b' ' | b'\t', ..]) && is_printable(text);
        if self.in_headers {
            let is_in_quotes = memchr::memchr_iter(b'"', line).count() % 2 == 1;
            is_in_quotes || !text.is_some_and(|text| text.is_empty() || headers::is_field(text) || is_folded(text))
        } else {
            self.boundaries.iter().any(|boundary| has_delimiter(line, boundary))
                && !self.boundaries.iter().any(|boundary| is_exactly(boundary))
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

    fn starts_with_delimiter(&self, line: &[u8]) -> bool {
        line.strip_prefix(b"--").is_some_and(|rest| self.boundaries.iter().any(|boundary| rest.starts_with(boundary)))
    }

    fn start_part(&mut self, transaction: &mut Transaction, cx: &mut Context) {
        let headers = &self.headers;
        cx.stats.oversized += u64::from(headers.overflowed());
        let is_mail = self.mail.is_some();
        if let Some(mail) = self.mail.as_mut().filter(|mail| !mail.is_in_body) {
            mail.headers(transaction, headers);
        }
        let kind = headers.get("content-type").unwrap_or_default();
        let disposition = headers.get("content-disposition").unwrap_or_default();
        let mut names = parameters::file_names(&disposition, "filename");
        if names.is_empty() && is_mail {
            names = parameters::file_names(&kind, "name");
        }
        let is_multipart = parameters::is_multipart(&kind);
        // A boundary in another type must not cut a file short.
        let boundary = parameters::boundary(&kind).filter(|_| is_multipart || names.is_empty());
        cx.note_ambiguity(|| {
            !parameters::is_plain_type(&kind) || !disposition.is_empty() && !parameters::is_plain(&disposition)
        });
        self.transfer = match headers.get("content-transfer-encoding") {
            Some(encoding) if is_mail => Transfer::named(&encoding),
            _ => Transfer::Identity,
        };
        self.line_end = b"";
        self.in_headers = false;
        for name in &names {
            transaction.keep(Buffer::FileName, ToServer, name);
        }
        // Of the spellings of a name, the last is the most decoded.
        let name = names.last().map_or(&[][..], |name| &name[..name.len().min(MAX_NAME)]);
        if is_mail && !names.is_empty() {
            transaction.note("attachment", name);
            transaction.event_if(names.iter().any(|name| name.len() > MAX_NAME), ToServer, "smtp.mime_long_filename");
        }
        transaction.event_if(
            is_mail && boundary.as_ref().is_some_and(|it| it.len() > 254),
            ToServer,
            "smtp.mime_long_boundary",
        );
        transaction.event_if(
            is_mail && boundary.is_some() && self.boundaries.len() >= MAX_DEPTH,
            ToServer,
            "smtp.mime_max_boundaries",
        );
        let has_parts = is_multipart && boundary.is_some();
        let is_too_deep = self.boundaries.len() >= MAX_DEPTH;
        cx.stats.oversized += u64::from(has_parts && is_too_deep);
        let is_file = if has_parts { is_too_deep } else { !names.is_empty() };
        self.boundaries.extend(boundary.filter(|_| !is_too_deep).map(Cow::into_owned));
        if after(&kind, b"message/rfc822").is_some() && matches!(self.transfer, Transfer::Identity) {
            self.in_headers = true;
        } else if is_file {
            let limit = self.limit(cx);
            self.file = Some(FileWriter::open(transaction, cx, ToServer, name, limit)).filter(|file| file.is_wanted());
        } else if !has_parts && let Some(mail) = &mut self.mail {
            mail.urls.start_text(transaction, std::mem::take(&mut self.transfer));
        }
        self.headers.clear();
    }

    fn limit(&self, cx: &Context) -> ByteSize {
        if self.mail.is_some() { cx.config.file_limit } else { cx.config.request_body_limit }
    }
}

/// Whether two hyphens and `boundary` are anywhere in `line`.
fn has_delimiter(line: &[u8], boundary: &[u8]) -> bool {
    memchr::memchr_iter(b'-', line)
        .any(|at| line[at..].strip_prefix(b"--").is_some_and(|rest| rest.starts_with(boundary)))
}
