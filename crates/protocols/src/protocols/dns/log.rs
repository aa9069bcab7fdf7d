//! A DNS message as the members of a record, in versions 2 and 3.

use std::net::IpAddr;

use weir_rules::vocabulary::{DNS_RESPONSE_CODES, DNS_TYPES};

use super::message::{Message, Record, Section};
use crate::formats::text::push_address;
use crate::parser::prelude::*;

/// The note that keeps the message.
pub(in crate::protocols) const NOTE: &str = "message";
/// Further records of a section are not logged. A few bytes of each can stand for a long name.
pub(in crate::protocols) const MAX_RECORDS: usize = 256;
const FLAGS: [(&str, u8); 6] = [("qr", 15), ("aa", 10), ("tc", 9), ("rd", 8), ("ra", 7), ("z", 6)];
const TXT: u16 = 16;

pub(super) fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    let Some(message) = transaction.noted(NOTE).and_then(Message::new) else { return };
    if !view.is_embedded && !is_wanted(message, view.options) {
        return;
    }
    let version = view.options.version.unwrap_or(if view.is_suricata { 3 } else { 2 });
    members.object("dns", |m| match (version, message.is_response(), view.is_embedded) {
        (2, false, false) => query(m, transaction, message, message.questions().next(), view),
        (2, false, true) => {
            m.objects("query", message.questions(), |m, asked| query(m, transaction, message, Some(asked), view))
        }
        (2, true, false) => answer(m, message, view),
        (2, true, true) => m.object("answer", |m| answer(m, message, view)),
        _ => {
            m.number("version", 3u8);
            m.text("type", if message.is_response() { "response" } else { "request" });
            m.number("tx_id", transaction.id());
            header(m, message);
            m.label("rcode", DNS_RESPONSE_CODES, message.flags() & 15);
            m.objects("queries", message.questions(), |m, asked| question(m, message, &asked));
            sections(m, message, view);
        }
    });
}

fn is_wanted(message: Message, options: &RecordOptions) -> bool {
    let is_listed =
        |asked: Record| name_of(DNS_TYPES, asked.kind).is_some_and(|name| RecordOptions::lists(&options.types, name));
    let side = if message.is_response() { options.responses } else { options.requests };
    side != Some(false) && (options.types.is_empty() || message.questions().any(is_listed))
}

fn header(m: &mut Members, message: Message) {
    m.number("id", message.id());
    m.display("flags", format_args!("{:x}", message.flags()));
    for (name, bit) in FLAGS {
        m.flag(name, message.flags() >> bit & 1 == 1);
    }
    m.number("opcode", message.opcode());
}

fn question(m: &mut Members, message: Message, record: &Record) {
    m.written("rrname", |out| message.push_name(record.name, out));
    m.label("rrtype", DNS_TYPES, record.kind);
}

fn query(m: &mut Members, transaction: &Transaction, message: Message, asked: Option<Record>, view: &View) {
    m.maybe_number("version", view.is_suricata.then_some(2u8));
    m.text("type", "query");
    m.number("id", message.id());
    if let Some(asked) = asked {
        question(m, message, &asked);
    }
    m.number("tx_id", transaction.id());
    m.flag("z", message.flags() & 0x40 != 0);
    m.number("opcode", message.opcode());
}

fn answer(m: &mut Members, message: Message, view: &View) {
    m.number("version", 2u8);
    m.text("type", "answer");
    header(m, message);
    if let Some(asked) = message.questions().next() {
        question(m, message, &asked);
    }
    m.label("rcode", DNS_RESPONSE_CODES, message.flags() & 15);
    sections(m, message, view);
}

fn sections(m: &mut Members, message: Message, view: &View) {
    let formats = &view.options.formats;
    let section = |section| message.section(section).take(MAX_RECORDS);
    let detailed = |m: &mut Members, name, records| {
        // Suricata leaves out an OPT record that has no option.
        m.list(
            name,
            section(records).filter(|it| !view.is_suricata || it.kind != 41 || !it.data.is_empty()),
            |m, record| {
                for part in parts(&record, view) {
                    m.object("", |m| {
                        question(m, message, &record);
                        m.number("ttl", record.ttl);
                        data(m, "rdata", message, &part, view.is_suricata);
                    });
                }
            },
        );
    };
    if formats.is_empty() || RecordOptions::lists(formats, "detailed") {
        detailed(m, "answers", Section::Answers);
    }
    let is_grouped = if formats.is_empty() { view.is_suricata } else { RecordOptions::lists(formats, "grouped") };
    if is_grouped && section(Section::Answers).next().is_some() {
        let kinds =
            section(Section::Answers).fold(0u64, |kinds, record| kinds | 1u64.unbounded_shl(record.kind.into()));
        m.object("grouped", |m| {
            for kind in [1, 2, 5, 6, 10, 12, 15, TXT, 28, 33, 44].into_iter().filter(|kind| kinds >> kind & 1 != 0) {
                let of_kind = section(Section::Answers)
                    .filter(|record| record.kind == kind)
                    .flat_map(|record| parts(&record, view));
                m.list(name_of(DNS_TYPES, kind).unwrap_or_default(), of_kind, |m, part| {
                    data(m, "", message, &part, true)
                });
            }
        });
    }
    detailed(m, "authorities", Section::Authorities);
    detailed(m, "additionals", Section::Additionals);
}

/// A record, or for TXT one for each of its strings. Weir's own shape has only the first of those.
fn parts<'a>(record: &Record<'a>, view: &View) -> impl Iterator<Item = Record<'a>> + use<'a> {
    let (record, is_text) = (*record, record.kind == TXT && !record.data.is_empty());
    let most = if view.is_suricata { MAX_RECORDS } else { 1 };
    let texts = strings(record).take(if is_text { most } else { 0 });
    texts.map(move |data| Record { data, ..record }).chain((!is_text).then_some(record))
}

pub(in crate::protocols) fn strings(record: Record<'_>) -> impl Iterator<Item = &[u8]> {
    let mut reader = Reader(record.data);
    std::iter::from_fn(move || reader.prefixed(1))
}

/// A record's data: a text under `name`, or an object under the name of its type.
pub(in crate::protocols) fn data(
    m: &mut Members,
    name: &'static str,
    message: Message,
    record: &Record,
    is_in_full: bool,
) {
    let (start, mut reader) = (record.end - record.data.len(), Reader(record.data));
    let push_name = |m: &mut Members, name, at| m.written(name, |out| message.push_name(at, out));
    match (record.kind, record.data.len()) {
        (_, 0) if record.kind != TXT => {}
        (28, 16) if !is_in_full => m.maybe(name, reader.array::<16>().map(|address| IpAddr::from(address).to_string())),
        (1, 4) | (28, 16) => m.written(name, |out| push_address(out, record.data)),
        (2 | 5 | 12, _) => push_name(m, name, start),
        (15, 3..) => push_name(m, name, start + 2),
        (10 | TXT, _) => m.text(name, record.data),
        (6, 22..) => m.object("soa", |m| {
            push_name(m, "mname", start);
            push_name(m, "rname", message.name_end(start).unwrap_or(record.end));
            reader.take(record.data.len() - 20);
            for name in ["serial", "refresh", "retry", "expire", "minimum"] {
                m.maybe_number(name, reader.be32());
            }
        }),
        (33, 7..) => m.object("srv", |m| {
            for name in ["priority", "weight", "port"] {
                m.maybe_number(name, reader.be16());
            }
            push_name(m, "name", start + 6);
        }),
        (44, 2..) => m.object("sshfp", |m| {
            m.hex("fingerprint", &record.data[2..], ":");
            m.number("algo", record.data[0]);
            m.number("type", record.data[1]);
        }),
        (41, _) => m.objects("opt", std::iter::from_fn(|| reader.be16().zip(reader.prefixed(2))), |m, (code, data)| {
            m.number("code", code);
            m.hex("data", data, "");
        }),
        _ => {}
    }
}
