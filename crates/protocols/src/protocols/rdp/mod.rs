//! The start of an RDP connection (MS-RDPBCGR), up to its encryption. Each message is a transaction.

mod log;

use super::tls::{HANDSHAKE, certificate};
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[3389],
    evidence: Evidence::Structure,
    log: Log::from(Source::Packet, "rdp"),
    describe: log::describe,
    ..Protocol::new(App(AppProto::Rdp), TCP, recognise, || Box::<Rdp>::default())
};

/// TPKT's header and X.224's.
const HEADERS: usize = 11;
/// A server's handshake that is longer shows no certificate.
const MAX_HANDSHAKE: usize = 32 << 10;

/// Other protocols open with an X.224 connection request too, so off its port it takes a cookie or a negotiation.
fn recognise(probe: &Probe) -> Recognition {
    match probe.data {
        [3, 0, _, _, _, 0xe0, ..] if probe.is_on_port => Recognition::Yes(ToServer),
        [3, 0, _, _, _, 0xd0, ..] if probe.is_on_port => Recognition::Yes(ToClient),
        [3, 0, _, _, _, 0xe0, ..] => Probe { data: probe.data.get(HEADERS..).unwrap_or_default(), ..*probe }
            .starts_with(&[b"Cookie: msts", b"\x01\x00\x08\x00"], ToServer),
        [3, ..] if probe.data.len() < 6 => Recognition::More,
        _ => Recognition::No,
    }
}

#[derive(Default)]
struct Rdp {
    /// The server's TLS handshake so far.
    handshake: Vec<u8>,
}

impl Parser for Rdp {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        match input.peek()? {
            [3, 0, high, low, _] => {
                let packet = input.take(usize::from(u16::from_be_bytes([high, low])).max(5))?;
                let kind = match packet[5..] {
                    [0xe0, ..] => "initial_request",
                    [0xd0, ..] => "initial_response",
                    [0xf0, _, 0x7f, 0x65, ..] => "connect_request",
                    [0xf0, _, 0x7f, 0x66, ..] => "connect_response",
                    _ => return Some(()),
                };
                out.message(|transaction, _| {
                    transaction.note("event_type", kind.as_bytes());
                    transaction.note("body", packet.get(HEADERS..).unwrap_or_default());
                });
                if kind == "connect_response" {
                    out.next = Next::Opaque;
                }
            }
            [HANDSHAKE, 3, _, high, low] if out.direction == ToClient && self.handshake.len() < MAX_HANDSHAKE => {
                self.handshake.extend_from_slice(&input.take(5 + usize::from(u16::from_be_bytes([high, low])))?[5..]);
                self.certificates(out);
            }
            _ => out.stop(),
        }
        Some(())
    }

    fn memory(&self) -> usize {
        self.handshake.capacity()
    }
}

impl Rdp {
    fn certificates(&self, out: &mut Output) -> Option<()> {
        const CERTIFICATE: u8 = 11;
        let mut messages = Reader(&self.handshake);
        let message = loop {
            if let (CERTIFICATE, message) = (messages.u8()?, messages.prefixed(3)?) {
                break message;
            }
        };
        let mut chain = Reader(Reader(message).prefixed(3)?);
        out.message(|transaction, _| {
            transaction.note("event_type", b"tls_handshake");
            for serial in std::iter::from_fn(|| chain.prefixed(3)).filter_map(certificate::serial) {
                transaction.note("serial", serial);
            }
        });
        out.next = Next::Opaque;
        Some(())
    }
}
