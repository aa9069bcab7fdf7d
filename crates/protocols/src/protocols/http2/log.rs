//! The record of an HTTP/2 stream, or of a frame about the whole connection.

use crate::formats::text::number;
use crate::parser::prelude::*;
use crate::protocols::http_message;

pub(in crate::protocols) const STREAM: &str = "stream";
/// The names of the notes, by direction. A header is its name and then its value.
pub(super) const NAME: [&str; 2] = ["request name", "response name"];
pub(super) const VALUE: [&str; 2] = ["request value", "response value"];
pub(super) const TABLE_SIZE: [&str; 2] = ["request table", "response table"];
pub(super) const SETTING: [&str; 2] = ["request setting", "response setting"];
pub(super) const PRIORITY: [&str; 2] = ["request priority", "response priority"];
pub(super) const ERROR: [&str; 2] = ["request error", "response error"];

#[rustfmt::skip]
const SETTINGS: Names = &[
    ("SETTINGSHEADERTABLESIZE", 1), ("SETTINGSENABLEPUSH", 2), ("SETTINGSMAXCONCURRENTSTREAMS", 3),
    ("SETTINGSINITIALWINDOWSIZE", 4), ("SETTINGSMAXFRAMESIZE", 5), ("SETTINGSMAXHEADERLISTSIZE", 6),
    ("SETTINGSENABLECONNECTPROTOCOL", 8), ("SETTINGSNORFC7540PRIORITIES", 9),
];

#[rustfmt::skip]
const ERRORS: Names = &[
    ("NOERROR", 0), ("PROTOCOLERROR", 1), ("INTERNALERROR", 2), ("FLOWCONTROLERROR", 3), ("SETTINGSTIMEOUT", 4),
    ("STREAMCLOSED", 5), ("FRAMESIZEERROR", 6), ("REFUSEDSTREAM", 7), ("CANCEL", 8), ("COMPRESSIONERROR", 9),
    ("CONNECTERROR", 10), ("ENHANCEYOURCALM", 11), ("INADEQUATESECURITY", 12), ("HTTP11REQUIRED", 13),
];

fn header<'a>(transaction: &'a Transaction, direction: Direction, name: &str) -> Option<&'a [u8]> {
    let mut headers =
        transaction.all_noted(NAME[direction as usize]).zip(transaction.all_noted(VALUE[direction as usize]));
    headers.find(|header| header.0.eq_ignore_ascii_case(name.as_bytes())).map(|header| header.1)
}

pub(in crate::protocols) fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    if !view.is_suricata {
        if view.is_embedded
            || ["http_method", "status", "interim status"].iter().any(|name| transaction.noted(name).is_some())
        {
            http_message::log::describe(transaction, view, members);
        }
        return;
    }
    let is_bare = transaction.notes().all(|note| note.0 == STREAM);
    // The records of its DNS messages stand for a stream of those.
    let is_dns = transaction.app() == Some(AppProto::Http2) && transaction.noted("dns").is_some();
    if !view.is_embedded && (is_bare || is_dns) {
        return;
    }
    members.object("http", |m| {
        m.text("version", "2");
        for (title, index) in [("request_headers", 0), ("response_headers", 1)] {
            let mut name = &[][..];
            m.list(title, transaction.notes(), |m, (note, value)| match note {
                _ if note == NAME[index] => name = value,
                _ if note == VALUE[index] => m.object("", |m| {
                    m.text("name", name);
                    m.text("value", value);
                }),
                _ if note == TABLE_SIZE[index] => m.object("", |m| m.number("table_size_update", big_endian(value))),
                _ => {}
            });
        }
        let header = |direction, name| header(transaction, direction, name);
        m.maybe("hostname", header(ToServer, ":authority").or(header(ToServer, "host")));
        m.maybe("http_method", header(ToServer, ":method"));
        m.maybe("url", header(ToServer, ":path"));
        m.maybe("http_user_agent", header(ToServer, "user-agent"));
        m.maybe_number("status", header(ToClient, ":status").and_then(|digits| number(digits, 10)));
        m.maybe_number("length", header(ToClient, "content-length").and_then(|digits| number(digits, 10)));
        m.object("http2", |m| {
            m.maybe_number("stream_id", transaction.noted_number(STREAM));
            for (title, index) in [("request", 0), ("response", 1)] {
                m.section(title, |m| {
                    m.objects("settings", transaction.all_noted(SETTING[index]), |m, setting| {
                        let id = big_endian(&setting[..2]);
                        m.text(
                            "settings_id",
                            name_of(SETTINGS, id).map_or_else(|| format!("UNKNOWN({id})"), String::from),
                        );
                        m.number("settings_value", big_endian(&setting[2..]));
                    });
                    if let Some(code) = transaction.noted_number(ERROR[index]) {
                        m.label("error_code", ERRORS, code);
                    }
                    m.maybe_number("priority", transaction.noted(PRIORITY[index]).map(big_endian));
                });
            }
        });
    });
}
