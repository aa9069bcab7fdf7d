//! A DNS message as EVE members.

use std::net::IpAddr;

use serde::Serialize;

use super::message::{Message, Record};
use crate::Transaction;
use crate::log::{Member, Placement, Text, records};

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

/// A record of its own has the message's members directly under `dns`. An alert nests them one level deeper.
#[derive(Serialize)]
#[serde(untagged)]
enum DnsRecord<'a> {
    Query(Query),
    Answer(Answer<'a>),
    QueryInAlert { query: Vec<Query> },
    AnswerInAlert { answer: Answer<'a> },
}

records! {
    struct Query {
        r#type: &'static str,
        id: u64,
        #[serde(flatten)]
        question: Option<Question>,
        tx_id: u64,
        opcode: u64,
    }

    struct Answer<'a> {
        version: u64,
        r#type: &'static str,
        id: u64,
        flags: String,
        qr: bool,
        aa: bool,
        tc: bool,
        rd: bool,
        ra: bool,
        z: bool,
        opcode: u64,
        #[serde(flatten)]
        question: Option<Question>,
        rcode: String,
        answers: Option<Vec<Resource<'a>>>,
        authorities: Option<Vec<Resource<'a>>>,
    }

    struct Question {
        rrname: Text<'static>,
        rrtype: String,
    }

    struct Resource<'a> {
        #[serde(flatten)]
        question: Question,
        ttl: u64,
        rdata: Option<Text<'a>>,
    }
}

pub(in crate::protocols) fn record(transaction: &Transaction, placement: Placement) -> impl Serialize {
    let record = transaction.noted(NOTE).and_then(Message::new).map(|message| {
        let query = |asked: Option<Record>| Query {
            r#type: "query",
            id: message.id().into(),
            question: asked.map(|asked| question(message, &asked)),
            tx_id: transaction.id(),
            opcode: message.opcode().into(),
        };
        match (message.is_response(), placement) {
            (false, Placement::Standalone) => DnsRecord::Query(query(message.questions().next())),
            (true, Placement::Standalone) => DnsRecord::Answer(answer(message)),
            (false, Placement::InAlert) => {
                DnsRecord::QueryInAlert { query: message.questions().map(Some).map(query).collect() }
            }
            (true, Placement::InAlert) => DnsRecord::AnswerInAlert { answer: answer(message) },
        }
    });
    Member("dns", record)
}

fn answer(message: Message<'_>) -> Answer<'_> {
    let flags = message.flags();
    let flag = |bit: u8| flags >> bit & 1 == 1;
    let code = usize::from(flags & 15);
    let [_, answers, authorities, _] = message.counts();
    let section = |first, count: usize| {
        let records = message.records().skip(first).take(count.min(MAX_RECORDS));
        (count > 0).then(|| records.map(|record| resource(message, &record)).collect())
    };
    Answer {
        version: 2,
        r#type: "answer",
        id: message.id().into(),
        flags: format!("{flags:x}"),
        qr: flag(15),
        aa: flag(10),
        tc: flag(9),
        rd: flag(8),
        ra: flag(7),
        z: flag(6),
        opcode: message.opcode().into(),
        question: message.questions().next().map(|asked| question(message, &asked)),
        rcode: RESPONSE_CODES.get(code).map_or_else(|| code.to_string(), |name| name.to_string()),
        answers: section(0, answers),
        authorities: section(answers, authorities),
    }
}

fn question(message: Message, record: &Record) -> Question {
    let known = TYPES.iter().find(|(kind, _)| *kind == record.kind);
    Question {
        rrname: Text::written(|out| message.push_name(record.name, out)),
        rrtype: known.map_or_else(|| record.kind.to_string(), |(_, name)| name.to_string()),
    }
}

fn resource<'a>(message: Message, record: &Record<'a>) -> Resource<'a> {
    let (data, start) = (record.data, record.end - record.data.len());
    let address = <[u8; 4]>::try_from(data).map(IpAddr::from).or(<[u8; 16]>::try_from(data).map(IpAddr::from));
    let rdata = match record.kind {
        1 | 28 => address.ok().map(|address| address.to_string().into()),
        2 | 5 | 12 => Some(Text::written(|out| message.push_name(start, out))),
        15 => Some(Text::written(|out| message.push_name(start + 2, out))),
        16 => data.split_first().and_then(|(&length, text)| text.get(..length.into())).map(Text::from),
        _ => None,
    };
    Resource { question: question(message, record), ttl: record.ttl.into(), rdata }
}
