//! The record of a mail and its envelope.

use md5::{Digest, Md5};

use crate::formats::headers::Headers;
use crate::parser::prelude::*;

/// The headers that `extended` adds, and those that only `custom` can name.
const EXTENDED: [&str; 6] = ["bcc", "message-id", "subject", "x-mailer", "user-agent", "date"];
#[rustfmt::skip]
const OTHERS: [&str; 10] = [
    "reply-to", "received", "x-originating-ip", "in-reply-to", "references", "importance", "priority", "sensitivity",
    "organization", "content-md5",
];

/// The addresses in a header. A comma in quotes separates none.
fn addresses(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut is_quoted = false;
    let parts = list.split(move |&byte| {
        is_quoted ^= byte == b'"';
        byte == b',' && !is_quoted
    });
    parts.map(<[u8]>::trim_ascii).filter(|address| !address.is_empty())
}

pub(super) fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    members.object("smtp", |m| {
        m.maybe("helo", transaction.noted("helo"));
        m.maybe("mail_from", transaction.noted("mail_from"));
        m.texts("rcpt_to", transaction.all_noted("rcpt_to"));
    });
    let raw = transaction.noted("mail headers").or(transaction.noted("data").filter(|_| view.is_suricata));
    if raw.is_none() && view.is_suricata {
        return;
    }
    let (headers, options) = (Headers::parse(raw.unwrap_or_default()), view.options);
    members.object("email", |m| {
        m.maybe("from", headers.get("from"));
        for name in ["to", "cc"] {
            let value = headers.get(name).unwrap_or_default();
            m.texts(name, addresses(&value[..value.len().min(options.header_limit.unwrap_or(usize::MAX))]));
        }
        m.maybe("status", raw.map(|_| "PARSE_DONE"));
        m.texts("attachment", transaction.all_noted("attachment"));
        if view.is_suricata {
            m.texts("url", transaction.all_noted("url").rev())
        } else {
            m.texts("url", transaction.all_noted("url"))
        }
        for header in EXTENDED.into_iter().chain(OTHERS) {
            let member = header.replace('-', "_");
            let is_custom =
                RecordOptions::lists(&options.custom, &member) || RecordOptions::lists(&options.custom, header);
            let is_extended = options.extended && options.custom.is_empty() && EXTENDED.contains(&header);
            let Some(value) =
                headers.get(header).filter(|_| is_custom || is_extended || header == "subject" && !view.is_suricata)
            else {
                continue;
            };
            match header {
                "received" => {
                    let values = headers.lines().filter(|line| line.0.eq_ignore_ascii_case(b"received"));
                    m.list(header, values, |m, (_, value)| {
                        m.written("", |out| out.extend(value.iter().filter(|byte| !b"\r\n".contains(byte))))
                    });
                }
                "bcc" => m.texts(header, addresses(&value)),
                _ => m.named(member).text("", value),
            }
        }
        if let Some(subject) = headers.get("subject").filter(|_| RecordOptions::lists(&options.md5, "subject")) {
            m.hex("subject_md5", &Md5::digest(subject), "");
        }
        if let Some(digest) = transaction.noted("body digest").filter(|_| RecordOptions::lists(&options.md5, "body")) {
            m.hex("body_md5", digest, "");
        }
    });
}
