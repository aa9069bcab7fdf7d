//! What rules and logs read of a mail besides its files: its headers, the URLs in its text, and its digest.

use md5::{Digest, Md5};
use memchr::memmem;
use weir_rules::Direction::ToServer;

use crate::Transaction;
use crate::formats::headers::Headers;

/// Further URLs of one mail are left out.
const MAX_URLS: usize = 256;
/// Twice the line length that RFC 5322 allows, in section 2.1.1.
const MAX_HEADER_VALUE: usize = 2000;

#[rustfmt::skip]
const BUFFERS: [(&str, &str); 8] = [
    ("from", "email.from"), ("to", "email.to"), ("cc", "email.cc"), ("subject", "email.subject"), ("date", "email.date"),
    ("message-id", "email.message_id"), ("x-mailer", "email.x_mailer"), ("received", "email.received"),
];

/// Which URLs are taken out of a mail, and how they are written.
#[derive(Clone, Default)]
pub(crate) struct UrlSettings {
    pub(crate) schemes: Vec<String>,
    pub(crate) keeps_scheme: bool,
}

#[derive(Default)]
pub(super) struct Mail {
    urls: UrlSettings,
    url_count: usize,
    /// Text that awaits the end of its line.
    line: Vec<u8>,
    digest: Option<Md5>,
    pub(super) is_in_body: bool,
}

impl Mail {
    pub(super) fn new(urls: UrlSettings, wants_digest: bool) -> Mail {
        Mail { urls, digest: wants_digest.then(Md5::new), ..Mail::default() }
    }

    pub(super) fn memory(&self) -> usize {
        let schemes = &self.urls.schemes;
        self.line.capacity()
            + schemes.capacity() * size_of::<String>()
            + schemes.iter().map(String::capacity).sum::<usize>()
    }

    pub(super) fn headers(&mut self, transaction: &mut Transaction, headers: &Headers) {
        self.is_in_body = true;
        transaction.note("mail headers", headers.raw());
        transaction.event_if(headers.overflowed(), ToServer, "smtp.mime_max_headers");
        for (name, value) in headers.lines() {
            transaction.event_if(value.len() > MAX_HEADER_VALUE, ToServer, "smtp.mime_long_header_value");
            transaction.event_if(name.len() > 75, ToServer, "smtp.mime_long_header_name");
            if let Some((_, buffer)) = BUFFERS.iter().find(|entry| name.eq_ignore_ascii_case(entry.0.as_bytes())) {
                transaction.named_with(buffer, ToServer, |out| {
                    out.extend(value.iter().filter(|byte| !b"\r\n".contains(byte)))
                });
            }
        }
    }

    /// Takes a line of the body as it was sent.
    pub(super) fn raw_line(&mut self, line: &[u8]) {
        if let Some(digest) = self.digest.as_mut().filter(|_| self.is_in_body) {
            digest.update(line);
        }
    }

    pub(super) fn reads_text(&self) -> bool {
        !self.urls.schemes.is_empty() && self.url_count < MAX_URLS
    }

    /// Takes decoded text of a part that is no file.
    pub(super) fn text(&mut self, transaction: &mut Transaction, text: &[u8]) {
        for piece in text.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece.iter().map(u8::to_ascii_lowercase));
            if piece.ends_with(b"\n") || self.line.len() >= MAX_LINE {
                self.end_line(transaction);
            }
        }
    }

    pub(super) fn end_line(&mut self, transaction: &mut Transaction) {
        let line = &self.line;
        for at in memmem::find_iter(line, b"://").take(MAX_URLS) {
            let Some(scheme) = self.urls.schemes.iter().find(|scheme| line[..at].ends_with(scheme.as_bytes())) else {
                continue;
            };
            let length = line[at + 3..].iter().take_while(|byte| !b" \"'<>]\t\r\n".contains(byte)).count();
            let url = &line[if self.urls.keeps_scheme { at - scheme.len() } else { at + 3 }..at + 3 + length];
            if length > 0 && self.url_count < MAX_URLS && !transaction.all_noted("url").any(|known| known == url) {
                self.url_count += 1;
                transaction.note("url", url);
                transaction.named("email.url", ToServer, url);
                transaction.event_if(self.url_count == MAX_URLS, ToServer, "smtp.mime_max_urls");
            }
        }
        self.line.clear();
    }

    pub(super) fn finish(&mut self, transaction: &mut Transaction) {
        self.end_line(transaction);
        if let Some(digest) = self.digest.take() {
            transaction.note("body digest", &digest.finalize());
        }
    }
}

/// Longer lines are taken in pieces of this size.
pub(crate) const MAX_LINE: usize = 8192;
