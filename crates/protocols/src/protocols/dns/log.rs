//! A DNS message as EVE members.

use std::net::IpAddr;

use super::message::{Message, Record};
use crate::Transaction;
use crate::json::Json;

/// The note that keeps the message.
pub(super) const NOTE: &str = "message";
/// Further records are not logged.
const MAX_RECORDS: usize = 64;

#[rustfmt::skip]
const TYPES: &[(u16, &str)] = &[
    (1, "A"), (2, "NS"), (5, "CNAME"), (6, "SOA"), (10, "NULL"), (11, "WKS"), (12, "PTR"), (13, "HINFO"), (15, "MX"),
    (16, "TXT"), (24, "SIG"), (25, "KEY"), (28, "AAAA"), (29, "LOC"), (33, "SRV"), (35, "NAPTR"), (39, "DNAME"),
    (41, "OPT"), (43, "DS"), (44, "SSHFP"), (46, "RRSIG"), (47, "NSEC"), (48, "DNSKEY"), (50, "NSEC3"),
    (51, "NSEC3PARAM"), (52, "TLSA"), (65, "HTTPS"), (99, "SPF"), (249, "TKEY"), (250, "TSIG"), (251, "IXFR"),
    (252, "AXFR"), (255, "ANY"), (256, "URI"), (257, "CAA"),
];
const RESPONSE_CODES: [&str; 11] = [
    "NOERROR", "FORMERR", "SERVFAIL", "NXDOMAIN", "NOTIMP", "REFUSED", "YXDOMAIN", "YXRRSET", "NXRRSET", "NOTAUTH",
    "NOTZONE",
];

/// The form that alerts have: the questions under `query`, or the response under `answer`.
pub(super) fn describe(transaction: &Transaction, json: &mut Json) {
    let Some(message) = transaction.noted(NOTE).and_then(Message::new) else { return };
    json.object("dns", |json| {
        if message.is_response() {
            return json.object("answer", |json| answer(message, json));
        }
        json.array("query", |json| {
            for question in message.questions() {
                json.object("", |json| query(transaction, message, Some(question), json));
            }
        });
    });
}

/// The form that `dns` records have.
pub(crate) fn describe_record(transaction: &Transaction, json: &mut Json) {
    let Some(message) = transaction.noted(NOTE).and_then(Message::new) else { return };
    json.object("dns", |json| match message.is_response() {
        true => answer(message, json),
        false => query(transaction, message, message.questions().next(), json),
    });
}

fn query(transaction: &Transaction, message: Message, question: Option<Record>, json: &mut Json) {
    json.text("type", "query");
    json.number("id", u64::from(message.id()));
    question.inspect(|question| name_and_type(message, question, json));
    json.number("tx_id", transaction.id());
    json.number("opcode", u64::from(message.opcode()));
}

fn answer(message: Message, json: &mut Json) {
    let flags = message.flags();
    json.number("version", 2);
    json.text("type", "answer");
    json.number("id", u64::from(message.id()));
    json.text("flags", format!("{flags:x}"));
    for (name, bit) in [("qr", 15), ("aa", 10), ("tc", 9), ("rd", 8), ("ra", 7), ("z", 6)] {
        json.flag(name, flags >> bit & 1 == 1);
    }
    json.number("opcode", u64::from(message.opcode()));
    message.questions().next().inspect(|question| name_and_type(message, question, json));
    let code = usize::from(flags & 15);
    json.text("rcode", RESPONSE_CODES.get(code).map_or_else(|| code.to_string(), |name| name.to_string()));
    let [_, answers, authorities, _] = message.counts();
    for (name, first, count) in [("answers", 0, answers), ("authorities", answers, authorities)] {
        if count > 0 {
            let records = message.records().skip(first).take(count.min(MAX_RECORDS));
            json.array(name, |json| records.for_each(|it| json.object("", |json| record(message, &it, json))));
        }
    }
}

fn name_and_type(message: Message, record: &Record, json: &mut Json) {
    json.text_with("rrname", |out| message.push_name(record.name, out));
    let known = TYPES.iter().find(|(kind, _)| *kind == record.kind);
    json.text("rrtype", known.map_or_else(|| record.kind.to_string(), |(_, name)| name.to_string()));
}

fn record(message: Message, record: &Record, json: &mut Json) {
    name_and_type(message, record, json);
    json.number("ttl", u64::from(record.ttl));
    let (data, start) = (record.data, record.end - record.data.len());
    let address = <[u8; 4]>::try_from(data).map(IpAddr::from).or(<[u8; 16]>::try_from(data).map(IpAddr::from));
    match record.kind {
        1 | 28 => json.maybe("rdata", address.ok().map(|address| address.to_string())),
        2 | 5 | 12 => json.text_with("rdata", |out| message.push_name(start, out)),
        15 => json.text_with("rdata", |out| message.push_name(start + 2, out)),
        16 => json.maybe("rdata", data.split_first().and_then(|(&length, text)| text.get(..length.into()))),
        _ => {}
    }
}
