//! The log record of HTTP/1 and HTTP/2.

use serde::Serialize;

use crate::Transaction;
use crate::formats::text;
use crate::log::{Member, Placement, Text, records};

records! {
    struct HttpRecord<'a> {
        hostname: Option<Text<'a>>,
        http_port: Option<u64>,
        url: Option<Text<'a>>,
        http_user_agent: Option<Text<'a>>,
        xff: Option<Text<'a>>,
        http_content_type: Option<Text<'a>>,
        http_refer: Option<Text<'a>>,
        http_method: Option<Text<'a>>,
        protocol: Option<Text<'a>>,
        status: Option<u64>,
        redirect: Option<Text<'a>>,
        length: Option<u64>,
    }
}

pub(in crate::protocols) fn record(transaction: &Transaction, _: Placement) -> impl Serialize {
    let number = |name| transaction.noted(name).and_then(|digits| text::number(digits, 10));
    let media_type = transaction.noted("http_content_type").and_then(|kind| kind.split(|&byte| byte == b';').next());
    let status = if transaction.noted("status").is_some() { "status" } else { "interim status" };
    let record = HttpRecord {
        hostname: transaction.noted_text("hostname"),
        http_port: number("http_port"),
        url: transaction.noted_text("url"),
        http_user_agent: transaction.noted_text("http_user_agent"),
        xff: transaction.noted_text("xff"),
        http_content_type: media_type.map(Text::from),
        http_refer: transaction.noted_text("http_refer"),
        http_method: transaction.noted_text("http_method"),
        protocol: transaction.noted_text("protocol"),
        status: number(status),
        redirect: transaction.noted_text("redirect"),
        length: transaction.noted(status).map(|_| transaction.response_length),
    };
    Member("http", record)
}
