//! Multicast DNS (RFC 6762). Each message is a transaction.

use weir_rules::vocabulary::DNS_TYPES;

use super::dns::buffers::{self, Spelling};
use super::dns::grammar;
use super::dns::log::{self, MAX_RECORDS, NOTE};
use super::dns::message::{Message, Record, Section};
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[5353],
    evidence: Evidence::Port,
    log: Log::from(Source::Packet, "mdns"),
    describe,
    ..Protocol::new(
        Named("mdns"),
        UDP,
        |probe| Recognition::when(parse(probe.data).is_some(), probe.direction),
        || Box::new(Mdns),
    )
};

const SPELLING: Spelling = Spelling {
    buffers: [
        "mdns.queries.rrname",
        "mdns.answers.rrname",
        "mdns.authorities.rrname",
        "mdns.additionals.rrname",
        "mdns.response.rrname",
    ],
    // Queries and responses alike go to the group.
    wrong_kind: None,
    z_flag: "mdns.z_flag_set",
    opcode: "mdns.invalid_opcode",
    names: ["mdns.name_too_long", "mdns.infinite_loop", "mdns.too_many_labels"],
    sections: ["mdns.malformed_data", "mdns.invalid_authorities", "mdns.invalid_additionals"],
};

fn parse(data: &[u8]) -> Option<Message<'_>> {
    Message::new(data).filter(|message| message.is_readable())
}

struct Mdns;

impl Parser for Mdns {
    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        let Some(message) = parse(data) else { return out.malformed("mdns.malformed_data") };
        out.cx.note_ambiguity(|| !grammar::allows(message));
        out.message(|transaction, direction| {
            transaction.note(NOTE, data);
            buffers::add(transaction, direction, message, &SPELLING);
        });
    }
}

fn describe(transaction: &Transaction, _: &View, members: &mut Members) {
    let Some(message) = transaction.noted(NOTE).and_then(Message::new) else { return };
    let name = |m: &mut Members, record: &Record| m.written("rrname", |out| message.push_name(record.name, out));
    let kind = |record: &Record| {
        name_of(DNS_TYPES, record.kind).map_or_else(|| record.kind.to_string(), str::to_ascii_lowercase)
    };
    members.object("mdns", |m| {
        m.text("type", if message.is_response() { "response" } else { "request" });
        m.number("id", message.id());
        let flags = [("aa", 10), ("tc", 9), ("rd", 8), ("ra", 7), ("z", 6), ("ad", 5), ("cd", 4)];
        m.texts("flags", flags.into_iter().filter(|flag| message.flags() >> flag.1 & 1 == 1).map(|flag| flag.0));
        m.number("opcode", message.opcode());
        m.number("rcode", message.flags() & 15);
        m.objects("queries", message.questions(), |m, asked| {
            name(m, &asked);
            m.text("rrtype", kind(&asked));
        });
        for (title, section) in [
            ("answers", Section::Answers),
            ("authorities", Section::Authorities),
            ("additionals", Section::Additionals),
        ] {
            m.objects(title, message.section(section).take(MAX_RECORDS), |m, record| {
                name(m, &record);
                match (
                    record.kind,
                    name_of(&[("a", 1), ("ns", 2), ("cname", 5), ("ptr", 12), ("mx", 15), ("aaaa", 28)], record.kind),
                ) {
                    (16, _) => m.texts("txt", log::strings(record)),
                    (6 | 33 | 41 | 44, title) | (_, title @ Some(_)) => {
                        log::data(m, title.unwrap_or_default(), message, &record, true)
                    }
                    _ => m.named(kind(&record)).text("", record.data),
                }
            });
        }
    });
}
