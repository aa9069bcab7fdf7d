//! IKE versions 1 and 2 (RFC 2408 and RFC 7296), until it is encrypted. Each message is a transaction.

use serde::Serialize;
use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Buffer, Direction};

use crate::formats::reader::{Reader, big_endian};
use crate::formats::text::push_hex;
use crate::log::{Member, Placement, Text, records};
use crate::parser::{Output, Parser, Protocol, Recognition};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Ike),
    carriers: &[Carrier::Udp],
    recognise: |probe| {
        header(probe.data).map_or(Recognition::No, |it| {
            Recognition::Yes(if it[8..16] == [0; 8] { ToServer } else { probe.direction })
        })
    },
    parser: || Box::new(Ike),
    log_type: None,
    counters: &[],
};

const HEADER: usize = 28;
const V1: u8 = 0x10;
const V2: u8 = 0x20;

/// The header of a message that fills its datagram.
fn header(data: &[u8]) -> Option<&[u8; HEADER]> {
    let header: &[u8; HEADER] = data.first_chunk()?;
    let is_known = matches!((header[17], header[18]), (V1, 1..=6 | 32 | 33) | (V2, 34..=37));
    (is_known && big_endian(&header[24..]) == data.len() as u64).then_some(header)
}

/// A chain of payloads, each as its type and its content.
fn payloads(mut kind: u8, data: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let mut reader = Reader(data);
    std::iter::from_fn(move || {
        let ([next, _], length) = (reader.array().filter(|_| kind != 0)?, reader.be16()?);
        Some((std::mem::replace(&mut kind, next), reader.take(usize::from(length).checked_sub(4)?)?))
    })
}

struct Ike;

impl Parser for Ike {
    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        let Some(header) = header(data) else { return };
        let [first, version, exchange, flags] = [16, 17, 18, 19].map(|at| header[at]);
        out.message(|transaction, direction| {
            for (buffer, spi) in [(Buffer::IkeInitiatorSpi, &header[..8]), (Buffer::IkeResponderSpi, &header[8..16])] {
                let span = transaction.store_with(|out| push_hex(out, spi, b""));
                transaction.keep_span(buffer, direction, span);
            }
            transaction.number(Buffer::IkeExchangeType, direction, exchange);
            let is_encrypted = version == V1 && flags & 1 != 0;
            for (kind, content) in payloads(first, &data[HEADER..]).filter(|_| !is_encrypted) {
                payload(transaction, direction, kind, content);
            }
        });
    }
}

/// The two versions number their payloads apart: from 1, and from 33.
fn payload(transaction: &mut Transaction, direction: Direction, kind: u8, content: &[u8]) -> Option<()> {
    let mut add = |buffer, length, value: &[u8]| {
        transaction.add(buffer, direction, value);
        transaction.number(length, direction, value.len() as u64);
    };
    match kind {
        4 => add(Buffer::IkeKeyExchange, Buffer::IkeKeyExchangeLength, content),
        34 => add(Buffer::IkeKeyExchange, Buffer::IkeKeyExchangeLength, content.get(4..)?),
        10 | 40 => add(Buffer::IkeNonce, Buffer::IkeNonceLength, content),
        13 | 43 => transaction.add_with(Buffer::IkeVendor, direction, |out| push_hex(out, content, b"")),
        1 if direction == ToClient => {
            let mut attributes = Reader::at(transforms(content.get(8..)?)?.next()?, 4)?;
            while let Some(kind) = attributes.be16() {
                let value = if kind >= 0x8000 { attributes.take(2)? } else { attributes.prefixed(2)? };
                add_attribute(transaction, kind & 0x7fff, value);
            }
        }
        33 if direction == ToClient => {
            for transform in transforms(content)? {
                // Version 1's numbers for the cipher, the PRF, the authentication and the group.
                let kind = [1, 13, 3, 4].get(usize::from(*transform.first()?).wrapping_sub(1));
                if let Some((&kind, value)) = kind.zip(transform.get(2..4)) {
                    add_attribute(transaction, kind, value);
                }
            }
        }
        _ => {}
    }
    Some(())
}

/// The transforms of the first proposal, which in a response is the chosen one.
fn transforms(proposals: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let (_, proposal) = payloads(2, proposals).next()?;
    let spi = usize::from(*proposal.get(2)?);
    Some(payloads(3, proposal.get(4 + spi..)?).map(|(_, transform)| transform))
}

fn add_attribute(transaction: &mut Transaction, kind: u16, value: &[u8]) {
    transaction.number(
        Buffer::IkeChosenAttribute,
        ToClient,
        u64::from(kind) << 32 | u64::from(big_endian(value) as u32),
    );
}

records! {
    struct IkeRecord<'a> {
        init_spi: Option<Text<'a>>,
        resp_spi: Option<Text<'a>>,
        exchange_type: Option<u64>,
    }
}

pub(super) fn record(transaction: &Transaction, _: Placement) -> impl Serialize {
    let record = IkeRecord {
        init_spi: transaction.first_text(Buffer::IkeInitiatorSpi),
        resp_spi: transaction.first_text(Buffer::IkeResponderSpi),
        exchange_type: transaction.first_number(Buffer::IkeExchangeType),
    };
    Member("ike", record)
}
