//! TLS (RFC 5246 and RFC 8446), until only ciphertext is left. The handshake is one transaction.

pub(super) mod certificate;
mod codes;
pub(super) mod fingerprint;
mod grammar;
mod heartbeat;
pub(super) mod hello;
mod log;

use weir_flow::tls::{Phase, is_opaque};

pub(super) use self::codes::HANDSHAKE;
use self::codes::*;
use self::heartbeat::Heartbeats;
use self::hello::SSL2;
use self::hello::{CLIENT_HELLO, Hello, SERVER_HELLO};
use crate::parser::Pending;
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    evidence: Evidence::BothSides,
    log: Log::from(Source::Client, "tls"),
    describe: log::describe,
    frames: Some(frames),
    ..Protocol::new(App(AppProto::Tls), TCP, recognise, || Box::<Tls>::default())
};

/// A longer handshake message is skipped. Certificate chains are the longest, at some kilobytes.
const MAX_MESSAGE: usize = 256 << 10;

fn recognise(probe: &Probe) -> Recognition {
    match *probe.data {
        [HANDSHAKE, 3, 0..=3, _, _, CLIENT_HELLO, ..] => Recognition::Yes(ToServer),
        [HANDSHAKE, 3, 0..=3, _, _, _, ..] => Recognition::Yes(probe.direction),
        // Not application data: malware that fakes its header must stay under raw inspection.
        [ALERT, 3, 0..=3, ..] => Recognition::Yes(probe.direction),
        [0x80..=0xff, _, CLIENT_HELLO, 0, 2, ..] | [0x80..=0xff, _, CLIENT_HELLO, 3, 0..=3, ..] => {
            Recognition::Yes(ToServer)
        }
        [ALERT | HANDSHAKE] | [ALERT | HANDSHAKE, 3] | [HANDSHAKE, 3, 0..=3, ..] => Recognition::More,
        [0x80..=0xff] | [0x80..=0xff, _] | [0x80..=0xff, _, CLIENT_HELLO] | [0x80..=0xff, _, CLIENT_HELLO, 0 | 3] => {
            Recognition::More
        }
        _ => Recognition::No,
    }
}

/// The records of one direction.
#[derive(Default)]
struct Sender {
    /// What is left of the handshake record under way.
    record: usize,
    messages: Pending,
    phase: Phase,
    /// It has ended, or cannot be parsed further.
    has_stopped: bool,
    has_hello: bool,
}

#[derive(Default)]
pub(super) struct Tls {
    senders: [Sender; 2],
    transaction: Option<u64>,
    /// A record has shown that raw rules must go on searching the flow.
    stays_in_sight: bool,
    skips_client_fields: bool,
    heartbeats: Heartbeats,
}

impl Parser for Tls {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let sender = &mut self.senders[out.index()];
        if sender.record > 0 {
            let data = input.some(sender.record)?;
            sender.record -= data.len();
            let mut messages = std::mem::take(&mut sender.messages);
            let mut input = messages.feed(data);
            while self.message(out, &mut input).is_some() {}
            messages.shrink();
            self.senders[out.index()].messages = messages;
            self.end_if_opaque(out);
            return Some(());
        }
        let header: [u8; 5] = input.peek()?;
        let length = big_endian(&header[3..]);
        match header {
            [0x80..=0xff, ..] => self.ssl2_record(out, input, header),
            [kind @ CHANGE_CIPHER_SPEC..=HEARTBEAT, 3, ..] => {
                let (direction, is_clear) = (out.direction, sender.phase < Phase::Changed);
                out.cx.note_ambiguity(|| {
                    !grammar::allows_record(kind, header[2], length)
                        || kind != HANDSHAKE && sender.messages.is_under_way()
                });
                if kind == HEARTBEAT {
                    let start = if is_clear && length >= 3 {
                        Some(input.peek::<8>().map(|[.., a, b, c]| [a, b, c])?)
                    } else {
                        None
                    };
                    self.heartbeats.record(out.current(&mut self.transaction), direction, length as usize, start);
                } else if length > MAX_RECORD {
                    out.current(&mut self.transaction).event(direction, "tls.invalid_record_length");
                }
                let is_skipped = self.skips_client_fields && out.direction == ToServer;
                if kind == HANDSHAKE && sender.phase < Phase::Changed && !is_skipped {
                    sender.record = length as usize;
                    input.skip(5);
                } else {
                    out.current(&mut self.transaction);
                    input.skip(5 + length);
                }
                match sender.phase.after_record(&header) {
                    Some((phase, _)) => sender.phase = phase,
                    None => self.stays_in_sight = true,
                }
                self.end_if_opaque(out);
            }
            _ => {
                let (direction, is_typed) = (out.direction, (CHANGE_CIPHER_SPEC..=HEARTBEAT).contains(&header[0]));
                out.current(&mut self.transaction)
                    .event(direction, if is_typed { "tls.invalid_record_version" } else { "tls.invalid_record_type" });
                self.stays_in_sight = true;
                out.fail();
            }
        }
        Some(())
    }

    fn end(&mut self, out: &mut Output, _rest: &[u8]) {
        self.senders[out.index()].has_stopped = true;
    }

    fn memory(&self) -> usize {
        self.senders.iter().map(|sender| sender.messages.memory()).sum()
    }
}

impl Tls {
    /// A parser that follows the client's records without reading their messages.
    pub(super) fn without_client_fields() -> Tls {
        Tls { skips_client_fields: true, ..Tls::default() }
    }

    /// Ends parsing once nothing but ciphertext can follow.
    fn end_if_opaque(&self, out: &mut Output) {
        // A direction that has stopped has no hello left to wait for.
        let [client, server] = self
            .senders
            .each_ref()
            .map(|sender| if sender.has_stopped { sender.phase.max(Phase::Finished) } else { sender.phase });
        // A capture can have the answer to a message before that message's last segment.
        let is_under_way = |sender: &Sender| sender.record > 0 && !sender.has_stopped;
        if is_opaque(client, server) && !out.wants_frames() && !self.senders.iter().any(is_under_way) {
            out.cx.note_ambiguity(|| self.senders.iter().any(|it| it.messages.is_under_way() && !it.has_stopped));
            out.next = if self.stays_in_sight { Next::Opaque } else { Next::Encrypted };
        }
    }

    /// Takes one handshake message.
    fn message(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let header: [u8; 4] = input.peek()?;
        let (kind, length, direction) = (header[0], big_endian(&header[1..]) as usize, out.direction);
        out.cx.note_ambiguity(|| !grammar::allows_message(kind, direction));
        let is_read = matches!(kind, CLIENT_HELLO | SERVER_HELLO | CERTIFICATE);
        if !is_read || length > MAX_MESSAGE {
            out.cx.stats.oversized += u64::from(is_read);
            let transaction = out.current(&mut self.transaction);
            match kind {
                SERVER_KEY_EXCHANGE => transaction.add(Buffer::TlsState, direction, b"server_keyx"),
                CLIENT_KEY_EXCHANGE => transaction.add(Buffer::TlsState, direction, b"client_keyx"),
                CERTIFICATE_REQUEST => transaction.note("asks for a certificate", b""),
                SERVER_HELLO_DONE if transaction.noted("asks for a certificate").is_none() => {
                    transaction.note(crate::transaction::TOLD, b"")
                }
                _ => {}
            }
            input.skip(4 + length as u64);
            return Some(());
        }
        let body = &input.take(4 + length)?[4..];
        // Only a retry has a second hello, and that comes before the server's certificate.
        if kind == CLIENT_HELLO && out.current(&mut self.transaction).noted(crate::transaction::TOLD).is_some() {
            out.unsure();
        }
        let hello = if kind == CERTIFICATE { None } else { Hello::parse(kind, body) };
        out.cx.note_ambiguity(|| match kind {
            CERTIFICATE => !grammar::allows_chain(body),
            _ => !hello.as_ref().is_some_and(grammar::allows_hello),
        });
        let transaction = out.current(&mut self.transaction);
        let parsed = match kind {
            CERTIFICATE => certificate::add_chain(transaction, direction, Reader(body)),
            _ => hello.map(|hello| {
                self.stays_in_sight |= !hello.is_sound();
                // The second hello of a retry must repeat the name, but a server may act on it if it does not.
                if std::mem::replace(&mut self.senders[direction as usize].has_hello, true) {
                    if let Some(name) = hello.server_name() {
                        transaction.add(Buffer::TlsSni, direction, name);
                    }
                } else {
                    add_hello(transaction, direction, &hello, body);
                }
            }),
        };
        transaction.event_if(parsed.is_none() && kind == CERTIFICATE, direction, "tls.invalid_certificate");
        transaction.event_if(parsed.is_none(), direction, "tls.invalid_handshake_message");
        out.cx.stats.malformed += u64::from(parsed.is_none());
        self.stays_in_sight |= parsed.is_none() && kind != CERTIFICATE;
        Some(())
    }

    /// SSL 2 records, which old clients also used to offer TLS. Only their version and kind are read.
    fn ssl2_record(&mut self, out: &mut Output, input: &mut Input, header: [u8; 5]) {
        let direction = out.direction;
        let transaction = out.current(&mut self.transaction);
        let (state, version) = match (direction, header[2], self.senders[direction as usize].has_hello) {
            (ToServer, CLIENT_HELLO, false) => (b"client_hello", big_endian(&header[3..]) as u16),
            (ToClient, 4, false) => (b"server_hello", SSL2),
            _ => {
                // It may as well be the middle of a TLS record whose length was wrong.
                out.cx.note_ambiguity(|| true);
                return out.next = Next::Opaque;
            }
        };
        self.senders[direction as usize].has_hello = true;
        self.senders[direction as usize].phase = Phase::Hello;
        transaction.add(Buffer::TlsState, direction, state);
        transaction.number(Buffer::TlsVersion, direction, version);
        input.skip(2 + (big_endian(&header[..2]) & 0x7fff));
    }
}

fn add_hello(transaction: &mut Transaction, direction: Direction, hello: &Hello, body: &[u8]) {
    let span = fingerprint::add(transaction, hello, body, b't');
    transaction.add(Buffer::TlsState, direction, if hello.is_client { b"client_hello" } else { b"server_hello" });
    transaction.number(Buffer::TlsVersion, direction, hello.preferred_version());
    let (time, bytes) = hello.random.split_at(4);
    for (buffer, part) in
        [(Buffer::TlsRandom, hello.random), (Buffer::TlsRandomTime, time), (Buffer::TlsRandomBytes, bytes)]
    {
        transaction.add_span(buffer, direction, span.locate(body, part));
    }
    if transaction.wants_named {
        for protocol in hello.protocols() {
            transaction.named("tls.alpn", direction, protocol);
        }
    }
    if hello.is_client
        && transaction.wants(Buffer::Event)
        && let Some(event) = hello.name_oddity()
    {
        transaction.event(direction, event);
    }
    if let Some(name) = hello.server_name() {
        transaction.keep_span(Buffer::TlsSni, ToServer, span.locate(body, name));
    }
}

const FRAMES: [&str; 3] = ["tls.pdu", "tls.hdr", "tls.data"];

fn frames(data: &[u8], cut: &mut Cut) -> Option<usize> {
    let &[kind, _, _, high, low] = data.first_chunk()?;
    let length = cut.message(FRAMES, data, 5, 5 + usize::from(u16::from_be_bytes([high, low])))?;
    match kind {
        ALERT => cut.emit("tls.alert", 5..length),
        HEARTBEAT => cut.emit("tls.heartbeat", 5..length),
        _ => {}
    }
    Some(length)
}
