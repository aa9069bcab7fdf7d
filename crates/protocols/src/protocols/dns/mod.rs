//! DNS over UDP and TCP (RFC 1035). Each message is a transaction.

mod log;
mod message;

use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Buffer};

pub(super) use self::log::record;
use self::message::Message;
use crate::Carrier;
use crate::formats::reader::big_endian;
use crate::parser::{Input, Output, Parser, Probe, Protocol, Recognition};
use crate::protocol_id::ProtocolId;

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Dns),
    carriers: &[Carrier::Udp, Carrier::Tcp],
    recognise,
    parser: || Box::new(Dns { lost: [false; 2] }),
    log_type: Some("dns"),
    counters: &[],
};

const PORT: u16 = 53;
/// NetBIOS names, multicast DNS and LLMNR share the format, but DNS rules are not written for them.
const LOOKALIKE_PORTS: [u16; 3] = [137, 5353, 5355];

fn recognise(probe: &Probe) -> Recognition {
    let (length, data) = match (probe.carrier, probe.data) {
        (Carrier::Udp, data) => (data.len(), data),
        (Carrier::Tcp, [2..=0xff, ..]) if !probe.has_port(PORT) => return Recognition::No,
        (Carrier::Tcp, [high, low, data @ ..]) => (usize::from(u16::from_be_bytes([*high, *low])), data),
        (Carrier::Tcp, _) => return Recognition::More,
    };
    let Some(message) = Message::new(&data[..data.len().min(length)]) else {
        return if length < message::HEADER { Recognition::No } else { Recognition::More };
    };
    if probe.has_port(PORT) {
        return Recognition::when(
            message.is_plausible(length),
            if message.is_response() { ToClient } else { ToServer },
        );
    }
    // Elsewhere it takes a query that is right in every detail.
    if !message.has_ordinary_query_header() || LOOKALIKE_PORTS.iter().any(|&port| probe.has_port(port)) {
        Recognition::No
    } else if data.len() < length {
        Recognition::More
    } else {
        Recognition::when(message.is_ordinary_query(), ToServer)
    }
}

struct Dns {
    /// After a gap, until bytes that could start a message.
    lost: [bool; 2],
}

impl Parser for Dns {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if self.lost[out.index()] {
            input.seek(2 + message::HEADER, |start| {
                let length = big_endian(&start[..2]) as usize;
                Message::new(&start[2..]).is_some_and(|it| {
                    it.is_plausible(length) && it.opcode() == 0 && matches!(it.counts(), [1, _, 0..32, 0..32])
                })
            })?;
            self.lost[out.index()] = false;
        }
        let length = usize::from(u16::from_be_bytes(input.peek()?));
        self.datagram(out, &input.take(2 + length)?[2..]);
        Some(())
    }

    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        let Some(message) = Message::new(data).filter(|message| message.is_plausible(data.len())) else {
            out.cx.stats.malformed += 1;
            return;
        };
        out.message(|transaction, direction| {
            transaction.note(log::NOTE, data);
            transaction.add(Buffer::DnsOpcode, direction, &u64::from(message.opcode()).to_be_bytes());
            if direction == ToServer {
                for question in message.questions() {
                    transaction.add_with(Buffer::DnsQuery, direction, |out| message.push_name(question.name, out));
                }
            }
        });
    }

    fn gap(&mut self, out: &mut Output, _missing: u64) -> bool {
        self.lost[out.index()] = true;
        true
    }
}
