//! TFTP's requests to read and to write (RFC 1350). The data travels between other ports.

use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[69],
    evidence: Evidence::Port,
    log: Log::from(Source::Packet, "tftp"),
    describe,
    ..Protocol::new(
        Named("tftp"),
        UDP,
        |probe| Recognition::when(probe.data.len() >= 4 && probe.data[0] == 0, probe.direction),
        || Box::new(Tftp),
    )
};

struct Tftp;

impl Parser for Tftp {
    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        let mut reader = Reader(data);
        let (Some(code @ (1 | 2)), Some(file), Some(mode)) = (reader.be16(), reader.terminated(), reader.terminated())
        else {
            return;
        };
        out.message(|transaction, _| {
            transaction.note("packet", if code == 1 { b"read" } else { b"write" });
            transaction.note("file", file);
            transaction.note("mode", &mode.to_ascii_lowercase());
        });
    }
}

fn describe(transaction: &Transaction, _: &View, members: &mut Members) {
    members.section("tftp", |m| m.noted_texts(transaction, &["packet", "file", "mode"]));
}
