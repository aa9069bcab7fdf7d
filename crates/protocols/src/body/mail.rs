//! What rules and logs read of a mail besides its files: its headers, the URLs in its text, and its digest.

use md5::{Digest, Md5};
use weir_rules::Direction::ToServer;

use super::urls::{UrlSettings, Urls};
use crate::Transaction;
use crate::formats::headers::Headers;

/// Twice the line length that RFC 5322 allows, in section 2.1.1.
const MAX_HEADER_VALUE: usize = 2000;

#[rustfmt::skip]
const BUFFERS: [(&str, &str); 8] = [
    ("from", "email.from"), ("to", "email.to"), ("cc", "email.cc"), ("subject", "email.subject"), ("date", "email.date"),
    ("message-id", "email.message_id"), ("x-mailer", "email.x_mailer"), ("received", "email.received"),
];

pub(super) struct Mail {
    pub(super) urls: Urls,
    digest: Option<Md5>,
    pub(super) is_in_body: bool,
}

impl Mail {
    pub(super) fn new(urls: UrlSettings, wants_digest: bool) -> Mail {
        Mail { urls: Urls::new(urls), digest: wants_digest.then(Md5::new), is_in_body: false }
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

    pub(super) fn finish(&mut self, transaction: &mut Transaction) {
        self.urls.end_texts(transaction);
        if let Some(digest) = self.digest.take() {
            transaction.note("body digest", &digest.finalize());
        }
    }
}
