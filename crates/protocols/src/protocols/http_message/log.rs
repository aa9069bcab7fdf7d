//! The record of an HTTP/1 exchange.

use super::content::content_range;
use super::fields::HEADERS;
use crate::formats::headers::Headers;
use crate::formats::text;
use crate::log::HeaderDump;
use crate::parser::prelude::*;

/// What Suricata logs as the target of a response whose request it did not see.
const NO_REQUEST: &[u8] = b"/libhtp::request_uri_not_seen";

pub(in crate::protocols) fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    let of_response = |name| transaction.noted(name).filter(|_| !view.is_request_only);
    let status = of_response("status").or(of_response("interim status"));
    members.object("http", |m| {
        m.maybe("hostname", transaction.noted("hostname"));
        m.maybe_number("http_port", transaction.noted("http_port").and_then(|digits| text::number(digits, 10)));
        m.maybe(
            "url",
            transaction
                .noted("url")
                .or_else(|| (view.is_suricata && transaction.noted("http_method").is_none()).then_some(NO_REQUEST)),
        );
        m.maybe("http_user_agent", transaction.noted("http_user_agent"));
        m.maybe("xff", transaction.noted("xff"));
        m.maybe(
            "http_content_type",
            of_response("http_content_type").and_then(|kind| kind.split(|&byte| byte == b';').next()),
        );
        if let Some(raw) = of_response("content range") {
            m.object("content_range", |m| {
                m.text("raw", raw);
                for (name, value) in ["start", "end", "size"].into_iter().zip(content_range(raw).unwrap_or_default()) {
                    m.maybe_number(name, value);
                }
            });
        }
        if view.is_extended() || view.is_embedded {
            m.maybe("http_refer", transaction.noted("http_refer"));
            m.maybe("http_method", transaction.noted("http_method"));
            m.maybe("protocol", transaction.noted("protocol"));
            m.maybe_number("status", status.and_then(|digits| text::number(digits, 10)));
            m.maybe("redirect", of_response("redirect"));
            let length = if view.is_request_only { 0 } else { transaction.response_length };
            m.maybe_number("length", (status.is_some() || view.is_suricata).then_some(length));
        }
        if !view.is_embedded {
            headers(m, transaction, view.options);
        }
    });
}

fn headers(m: &mut Members, transaction: &Transaction, options: &RecordOptions) {
    for (title, side, index) in
        [("request_headers", HeaderDump::Request, 0), ("response_headers", HeaderDump::Response, 1)]
    {
        let is_dumped = options.dump_all_headers.is_some_and(|dump| dump == side || dump == HeaderDump::Both);
        if is_dumped || !options.custom.is_empty() {
            let headers = Headers::parse(transaction.all_noted(HEADERS[index]).next_back().unwrap_or_default());
            let wanted = headers.iter().filter(|header| is_dumped || options.custom.iter().any(|name| header.is(name)));
            m.objects(title, wanted, |m, header| {
                m.text("name", header.name());
                m.text("value", header.value());
            });
        }
    }
}

impl Transaction {
    /// The value of a header of an HTTP request.
    pub fn request_header(&self, name: &str) -> Option<Vec<u8>> {
        Headers::parse(self.noted(HEADERS[ToServer as usize])?).get(name).map(|value| value.into_owned())
    }
}
