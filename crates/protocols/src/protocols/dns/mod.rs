//! DNS over UDP and TCP (RFC 1035). Each message is a transaction.

pub(super) mod buffers;
pub(super) mod grammar;
pub(super) mod log;
pub(super) mod message;

use self::buffers::Spelling;
use self::message::{Message, Section};
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[53],
    evidence: Evidence::Structure,
    log: Log::from(Source::Sender, "dns"),
    describe: log::describe,
    frames: Some(frames),
    ..Protocol::new(App(AppProto::Dns), TCP_AND_UDP, recognise, || Box::new(Dns { lost: [false; 2] }))
};

const SPELLING: Spelling = Spelling {
    buffers: [
        "dns.queries.rrname",
        "dns.answers.rrname",
        "dns.authorities.rrname",
        "dns.additionals.rrname",
        "dns.response.rrname",
    ],
    wrong_kind: Some(["dns.not_request", "dns.not_response"]),
    z_flag: "dns.z_flag_set",
    opcode: "dns.invalid_opcode",
    names: ["dns.name_too_long", "dns.infinite_loop", "dns.too_many_labels"],
    sections: ["dns.malformed_data", "dns.invalid_authorities", "dns.invalid_additionals"],
};

/// NetBIOS names, multicast DNS and LLMNR share the format, but DNS rules are not written for them.
const LOOKALIKE_PORTS: [u16; 3] = [137, 5353, 5355];

fn recognise(probe: &Probe) -> Recognition {
    let (length, data) = match (probe.carrier, probe.data) {
        (Carrier::Udp, data) => (data.len(), data),
        (Carrier::Tcp, [2..=0xff, ..]) if !probe.is_on_port => return Recognition::No,
        (Carrier::Tcp, [high, low, data @ ..]) => (usize::from(u16::from_be_bytes([*high, *low])), data),
        (Carrier::Tcp, _) => return Recognition::More,
    };
    let Some(message) = Message::new(&data[..data.len().min(length)]) else {
        return if length < message::HEADER { Recognition::No } else { Recognition::More };
    };
    if probe.is_on_port {
        let claimed = if message.is_response() { ToClient } else { ToServer };
        // Otherwise one bit of any junk could swap client and server, and hide it from the rules about its direction.
        let is_believed = claimed == probe.direction || probe.carrier == Carrier::Tcp || message.is_whole();
        let is_dns = if probe.carrier == Carrier::Udp { message.is_readable() } else { message.is_plausible(length) };
        return Recognition::when(is_dns, if is_believed { claimed } else { probe.direction });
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
        add(out, data);
    }

    fn gap(&mut self, out: &mut Output, _missing: u64) -> bool {
        self.lost[out.index()] = true;
        true
    }
}

/// Makes a transaction of a message.
pub(super) fn add(out: &mut Output, data: &[u8]) {
    let Some(message) = Message::new(data).filter(|message| message.is_readable()) else {
        return out.malformed("dns.malformed_data");
    };
    out.cx.note_ambiguity(|| !grammar::allows(message));
    out.cx.stats.oversized += u64::from(message.counts()[0] > message::MAX_QUESTIONS);
    out.message(|transaction, direction| {
        transaction.note(log::NOTE, data);
        transaction.add(Buffer::DnsOpcode, direction, &u64::from(message.opcode()).to_be_bytes());
        if direction == ToServer {
            for question in message.questions() {
                transaction.add_with(Buffer::DnsQuery, direction, |out| message.push_name(question.name, out));
            }
        }
        if transaction.wants_named {
            transaction.named_number("dns.rcode", direction, message.flags() & 15);
            for record in message.section(if direction == ToServer { Section::Questions } else { Section::Answers }) {
                transaction.named_number("dns.rrtype", direction, record.kind);
            }
        }
        buffers::add(transaction, direction, message, &SPELLING);
    });
}

fn frames(data: &[u8], cut: &mut Cut) -> Option<usize> {
    let (start, length) =
        if cut.carrier == Carrier::Tcp { (2, Reader(data).prefixed(2)?.len()) } else { (0, data.len()) };
    cut.emit("dns.pdu", start..start + length);
    Some(start + length)
}
