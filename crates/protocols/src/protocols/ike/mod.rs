//! IKE versions 1 and 2 (RFC 2408 and RFC 7296), until it is encrypted. Each message is a transaction.

mod log;
mod message;

use self::message::{Message, V1, algorithm, attributes};
use crate::formats::text::push_hex;
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[500],
    evidence: Evidence::Structure,
    log: Log::from(Source::Packet, "ike"),
    describe: log::describe,
    ..Protocol::new(App(AppProto::Ike), UDP, recognise, || Box::<Ike>::default())
};

/// Logs repeat no longer message.
const MAX_REMEMBERED: usize = 4096;

fn recognise(probe: &Probe) -> Recognition {
    Message::new(probe.data)
        .map_or(Recognition::No, |it| Recognition::Yes(if it.0[8..16] == [0; 8] { ToServer } else { probe.direction }))
}

/// The messages that later records repeat parts of: the responder's choice, and each side's key exchange.
#[derive(Default)]
struct Ike([Vec<u8>; 3]);

impl Parser for Ike {
    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        let Some(message) = Message::new(data) else { return out.malformed("ike.malformed_data") };
        out.message(|transaction, direction| {
            transaction.note(log::MESSAGE, data);
            add(transaction, direction, message);
            if transaction.wants(Buffer::Event) {
                add_events(transaction, direction, message);
            }
            if !transaction.is_logged {
                return;
            }
            let is_news = [
                direction == ToClient && message.proposals().next().is_some(),
                message.payloads().any(|payload| payload.0 == 4),
            ];
            for (index, is_news) in [0, 1 + direction as usize].into_iter().zip(is_news) {
                if is_news && data.len() <= MAX_REMEMBERED {
                    self.0[index] = data.to_vec();
                }
            }
            for (name, earlier) in log::EARLIER.into_iter().zip(&self.0) {
                transaction.note(name, earlier);
            }
        });
    }

    fn memory(&self) -> usize {
        self.0.iter().map(Vec::capacity).sum()
    }
}

fn add(transaction: &mut Transaction, direction: Direction, message: Message) {
    use Buffer::*;
    let (buffer, spi) = [(IkeInitiatorSpi, &message.0[..8]), (IkeResponderSpi, &message.0[8..16])][direction as usize];
    transaction.add_with(buffer, direction, |out| push_hex(out, spi, b""));
    transaction.number(IkeExchangeType, direction, message.0[18]);
    for (kind, content) in message.payloads() {
        let (buffer, length, value) = match kind {
            4 => (IkeKeyExchange, IkeKeyExchangeLength, content),
            34 => (IkeKeyExchange, IkeKeyExchangeLength, content.get(4..).unwrap_or_default()),
            10 | 40 => (IkeNonce, IkeNonceLength, content),
            13 | 43 => {
                if direction == ToServer {
                    transaction.add_with(IkeVendor, direction, |out| push_hex(out, content, b""));
                }
                continue;
            }
            _ => continue,
        };
        transaction.add(buffer, direction, value);
        transaction.number(length, direction, value.len() as u64);
    }
    // The first proposal of a response is the chosen one.
    let Some((_, mut transforms)) = message.proposals().next().filter(|_| direction == ToClient) else { return };
    let mut choose = |kind: u16, value: u64| {
        transaction.number(IkeChosenAttribute, ToClient, u64::from(kind) << 32 | value & 0xffff_ffff)
    };
    if message.version() == V1 {
        for (kind, value) in attributes(transforms.next().unwrap_or_default()) {
            choose(kind, value);
        }
    } else {
        for (kind, id) in transforms.filter_map(algorithm) {
            // Version 1's numbers for the cipher, the PRF, the authentication and the group.
            if let Some(&kind) = [1, 13, 3, 4].get(usize::from(kind).wrapping_sub(1)) {
                choose(kind, id.into());
            }
        }
    }
}

/// The algorithms that RFC 8247 forbids or discourages are weak.
fn add_events(transaction: &mut Transaction, direction: Direction, message: Message) {
    const AH: u8 = 2;
    let mut event = |has_happened, name| transaction.event_if(has_happened, direction, name);
    if message.version() == V1 {
        return event(
            direction == ToClient && message.proposals().flat_map(|it| it.1).nth(1).is_some(),
            "ike.multiple_server_proposal",
        );
    }
    for (protocol, transforms) in message.proposals() {
        let (mut has_group, mut has_integrity) = (false, false);
        for (kind, id) in transforms.filter_map(algorithm) {
            has_group |= kind == 4;
            has_integrity |= kind == 3 && id != 0 || kind == 1 && matches!(id, 14..=16 | 18..=20 | 25..=28);
            event(kind == 1 && matches!(id, 1..=9 | 11), "ike.weak_crypto_enc");
            event(kind == 2 && matches!(id, 1 | 2), "ike.weak_crypto_prf");
            event(kind == 3 && matches!(id, 1..=7), "ike.weak_crypto_auth");
            event(kind == 4 && matches!(id, 1 | 2 | 5 | 22), "ike.weak_crypto_dh");
            event(matches!(kind, 2 | 4) && id == 0, "ike.invalid_proposal");
            event(!(1..=12).contains(&kind), "ike.unknown_proposal");
        }
        event(!has_group, "ike.weak_crypto_no_dh");
        event(!has_integrity, "ike.weak_crypto_no_auth");
        event(protocol == AH, "ike.no_encryption");
    }
}
