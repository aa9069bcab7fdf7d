//! PostgreSQL, which is only recognised, and followed into TLS.

use serde::Serialize;
use weir_rules::AppProto;
use weir_rules::Direction::{ToClient, ToServer};

use super::tls::HANDSHAKE;
use crate::log::{NO_RECORD, Placement};
use crate::parser::{Input, Next, Output, Parser, Probe, Protocol, Recognition};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Pgsql),
    carriers: &[Carrier::Tcp],
    recognise,
    parser: || Box::new(Pgsql),
    log_type: None,
    counters: &[],
};

const GSS_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x30];
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
/// How much a client may send before the answer to its request for TLS is no longer awaited.
const MAX_EARLY_DATA: usize = 16 << 10;

fn recognise(probe: &Probe) -> Recognition {
    match probe.data {
        // A request for TLS or GSS, or a start-up message of version 3 with its first parameter.
        [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f | 0x30, ..] | [0, 0, 0..4, _, 0, 3, 0, 0..=2, b'a'..=b'z', ..] => {
            Recognition::Yes(ToServer)
        }
        [0] | [0, 0, ..] if probe.data.len() < 9 => Recognition::More,
        _ => Recognition::No,
    }
}

struct Pgsql;

impl Parser for Pgsql {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        match out.direction {
            // A client that is refused one kind of encryption may ask for the other.
            ToServer if matches!(input.peek()?, SSL_REQUEST | GSS_REQUEST) => input.skip(8),
            // A hello that comes before the answer waits for it.
            ToServer if input.peek()? == [HANDSHAKE] && input.defer() <= MAX_EARLY_DATA => return None,
            ToServer => out.next = Next::Opaque,
            ToClient => match input.take(1)? {
                b"S" => out.next = Next::Recognise,
                b"N" => {}
                _ => out.next = Next::Opaque,
            },
        }
        Some(())
    }
}

pub(super) fn record(_: &Transaction, _: Placement) -> impl Serialize {
    NO_RECORD
}
