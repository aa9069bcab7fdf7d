//! NTP (RFC 5905). Each packet is a transaction.

use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[123],
    evidence: Evidence::Port,
    log: Log::from(Source::Packet, "ntp"),
    describe,
    ..Protocol::new(Named("ntp"), UDP, recognise, || Box::new(Ntp))
};

const LENGTH: usize = 48;

fn recognise(probe: &Probe) -> Recognition {
    Recognition::when(probe.data.len() >= LENGTH && matches!(probe.data[0] >> 3 & 7, 3 | 4), probe.direction)
}

struct Ntp;

impl Parser for Ntp {
    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        let Some(header) = data.first_chunk::<LENGTH>() else { return out.malformed("ntp.malformed_data") };
        out.message(|transaction, direction| {
            transaction.note("header", &header[..16]);
            for (name, value) in
                [("ntp.version", header[0] >> 3 & 7), ("ntp.mode", header[0] & 7), ("ntp.stratum", header[1])]
            {
                transaction.named_number(name, direction, value);
            }
            transaction.named("ntp.reference_id", direction, &header[12..16]);
        });
    }
}

fn describe(transaction: &Transaction, _: &View, members: &mut Members) {
    let Some(&[first, stratum, .., a, b, c, d]) = transaction.noted("header") else { return };
    members.object("ntp", |m| {
        m.number("version", first >> 3 & 7);
        m.number("mode", first & 7);
        m.number("stratum", stratum);
        m.hex("reference_id", &[a, b, c, d], ":");
    });
}
