//! EtherNet/IP. A request with its response is a transaction.

mod cip;
mod encapsulation;
mod log;

use std::ops::Range;

use self::cip::Cip;
use self::encapsulation::{HEADER, IDENTITY, IDENTITY_FIELDS, REGISTER_SESSION, SERVICE, cip_in, items, little_endian};
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[44818],
    evidence: Evidence::Port,
    log: Log::from(Source::Client, "enip"),
    describe: log::describe,
    frames: Some(frames),
    ..Protocol::new(Named("enip"), TCP_AND_UDP, recognise, || Box::<Enip>::default())
};

const MAX_UNANSWERED: usize = 256;

fn recognise(probe: &Probe) -> Recognition {
    match probe.data {
        data if data.len() < HEADER => {
            if probe.carrier == Carrier::Tcp {
                Recognition::More
            } else {
                Recognition::No
            }
        }
        data => {
            Recognition::when(matches!(data, [0 | 4 | 0x63..=0x66 | 0x6f | 0x70 | 0x72 | 0x73, 0, ..]), probe.direction)
        }
    }
}

fn frames(data: &[u8], cut: &mut Cut) -> Option<usize> {
    let length = cut.message(
        ["enip.pdu", "enip.hdr", "enip.data"],
        data,
        HEADER,
        HEADER + little_endian(data.get(2..4)?) as usize,
    )?;
    for item in items(&data[..length]) {
        cut.emit("enip.enip.item", item.1.start - 4..item.1.end);
        if let Some(range) = cip_in(item) {
            cut.emit("enip.cip", range.clone());
            for packed in Cip::parse(&data[range]).into_iter().flat_map(Cip::packed_messages) {
                let at = packed.as_ptr().addr() - data.as_ptr().addr();
                cut.emit("enip.cip", at..at + packed.len());
            }
        }
    }
    Some(length)
}

#[derive(Default)]
struct Enip {
    /// The command and the transaction of each request that awaits its response.
    unanswered: Vec<(u16, u64)>,
}

impl Parser for Enip {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let length = HEADER + little_endian(&input.look(4)?[2..]) as usize;
        self.datagram(out, input.take(length)?);
        Some(())
    }

    fn datagram(&mut self, out: &mut Output, message: &[u8]) {
        if message.len() < HEADER {
            return out.malformed("enip.invalid_pdu");
        }
        let (direction, command) = (out.direction, little_endian(&message[..2]) as u16);
        let evicted = out.make_room(&mut self.unanswered, MAX_UNANSWERED + out.index());
        evicted.and_then(|oldest| out.transactions.any(oldest.1)).map(Transaction::close);
        let index = self.unanswered.iter().position(|request| direction == ToClient && request.0 == command);
        let transaction = out.current(&mut index.map(|index| self.unanswered.remove(index).1));
        transaction.event_if(evicted.is_some(), direction, "enip.too_many_transactions");
        transaction.note(["request", "response"][direction as usize], message);
        transaction.named_number("enip_command", direction, command);
        transaction.named_number("enip.status", direction, little_endian(&message[8..12]));
        if let Some(version) = message.get(HEADER..HEADER + 2).filter(|_| command == REGISTER_SESSION) {
            transaction.named_number("enip.protocol_version", direction, little_endian(version));
        }
        for item in items(message) {
            add_item(transaction, direction, message, item);
        }
        if direction == ToClient {
            return transaction.close();
        }
        transaction.finish(ToServer);
        self.unanswered.push((command, transaction.id()));
    }

    fn memory(&self) -> usize {
        self.unanswered.capacity() * size_of::<(u16, u64)>()
    }
}

fn add_item(
    transaction: &mut Transaction,
    direction: Direction,
    message: &[u8],
    item: (u16, Range<usize>),
) -> Option<()> {
    let data = &message[item.1.clone()];
    match item.0 {
        IDENTITY => {
            for (keyword, _, range) in IDENTITY_FIELDS {
                transaction.named_number(keyword, direction, little_endian(data.get(range)?));
            }
            transaction.named_number("enip.revision", direction, big_endian(&data[24..26]));
            let mut rest = Reader::at(data, 32)?;
            transaction.named("enip.product_name", direction, rest.prefixed(1)?);
            transaction.named_number("enip.state", direction, rest.u8()?);
        }
        SERVICE => {
            transaction.named_number("enip.protocol_version", direction, little_endian(data.get(..2)?));
            transaction.named_number("enip.capabilities", direction, little_endian(data.get(2..4)?));
            transaction.named("enip.service_name", direction, &data[4..]);
        }
        _ => {
            let cip = Cip::parse(&message[cip_in(item)?])?;
            for cip in std::iter::once(cip).chain(cip.packed()) {
                cip.add(transaction, direction);
            }
        }
    }
    Some(())
}
