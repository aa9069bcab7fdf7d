//! QUIC versions 1 and 2 (RFC 9000 and RFC 9369): the TLS hellos in Initial packets. Each side's is a transaction.

mod frames;
mod google;
mod keys;
mod log;

use self::frames::{check_clear, skip_acknowledgement, varint};
use self::keys::{Keys, VERSION_2};
use super::tls::fingerprint;
use super::tls::hello::{CLIENT_HELLO, Hello, SERVER_HELLO};
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[443, 80],
    evidence: Evidence::Structure,
    could_be: Some(could_be),
    log: Log::from(Source::Sender, "quic"),
    describe: log::describe,
    ..Protocol::new(App(AppProto::Quic), UDP, recognise, || Box::<Quic>::default())
};

/// Hellos with post-quantum key shares take about 2 KB. CRYPTO data past this offset is left out.
const MAX_HELLO: usize = 16 << 10;
/// How many datagrams without an Initial packet may pass before the hellos are no longer awaited.
const MAX_OTHER_DATAGRAMS: u8 = 64;

fn has_keys(version: u32) -> bool {
    matches!(version, 1 | VERSION_2 | 0xff00_0016..=0xff00_0022 | 0xface_b000..=0xface_b0ff)
}

/// Whether a datagram starts with a long header whose version has keys.
#[inline]
pub(crate) fn has_long_header(datagram: &[u8]) -> bool {
    matches!(*datagram, [0xc0..=0xff, a, b, c, d, ..] if has_keys(u32::from_be_bytes([a, b, c, d])))
}

/// Whether a version only asks the server for its list (RFC 9000, section 15).
fn is_probe(version: u32) -> bool {
    version & 0x0f0f_0f0f == 0x0a0a_0a0a
}

fn is_googles_last(version: u32) -> bool {
    matches!(version.to_be_bytes(), [b'Q' | b'T', b'0', b'5', b'0'..=b'9'])
}

fn recognise(probe: &Probe) -> Recognition {
    let is_known = |packet: Packet| {
        has_keys(packet.version)
            || (0xff00_0001..=0xff00_0022).contains(&packet.version)
            || is_probe(packet.version)
            || is_googles_last(packet.version)
    };
    Recognition::when(
        Packet::parse(probe.data).is_some_and(is_known) || google::version(probe.data).is_some(),
        probe.direction,
    )
}

/// Whether a client's datagram is long enough for a header of any version. Suricata asks no more.
fn could_be(probe: &Probe) -> bool {
    probe.direction == ToServer
        && match probe.data.first() {
            Some(0x80..) => Packet::parse(probe.data).is_some(),
            Some(0x40..) => true,
            _ => google::PublicHeader::parse(probe.data).is_some(),
        }
}

/// Reads the frames of a version without keys as if they were in the clear, as Suricata does on QUIC's ports. That often
/// faults a healthy packet, so it is done nowhere else.
fn check_as_clear(out: &Output, frames: &[u8]) -> Result<(), &'static str> {
    let is_on_port = out.cx.protocols_on(out.carrier, [out.port; 2]).any(|name| name == PROTOCOL.id.name());
    if is_on_port { check_clear(frames) } else { Ok(()) }
}

/// A packet with a long header (RFC 9000, section 17.2).
struct Packet<'a> {
    version: u32,
    is_initial: bool,
    is_retry: bool,
    destination: &'a [u8],
    number_at: usize,
    length: usize,
}

impl<'a> Packet<'a> {
    fn parse(data: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(data);
        let (first, version) = (reader.u8().filter(|&first| first >= 0x80)?, reader.be32()?);
        let destination = reader.prefixed(1).filter(|id| id.len() <= 20)?;
        reader.prefixed(1).filter(|source| source.len() <= 20)?;
        let kind = (first >> 4).wrapping_sub(u8::from(version == VERSION_2)) & 3;
        if kind == 0 {
            let token = varint(&mut reader)?;
            reader.take(token)?;
        }
        let is_retry = kind == 3;
        let rest = if is_retry { reader.0.len() } else { varint(&mut reader)? };
        let number_at = data.len() - reader.0.len();
        reader.take(rest)?;
        Some(Packet { version, is_initial: kind == 0, is_retry, destination, number_at, length: number_at + rest })
    }
}

/// The CRYPTO stream of one direction, whose frames come in any order.
#[derive(Default)]
struct Crypto {
    bytes: Vec<u8>,
    present: Vec<bool>,
    /// How many bytes from the start are present.
    contiguous: usize,
    is_read: bool,
}

impl Crypto {
    /// Takes the frames of an Initial packet, up to one that is malformed or has no place there.
    fn add_frames(&mut self, mut frames: Reader) -> Result<(), &'static str> {
        loop {
            frames.take(frames.0.iter().take_while(|&&padding_or_ping| padding_or_ping <= 1).count());
            let is_read = match frames.u8() {
                // What follows a CONNECTION_CLOSE is of no use.
                None | Some(0x1c) => return Ok(()),
                Some(kind @ (2 | 3)) => skip_acknowledgement(&mut frames, kind == 3),
                Some(6) => match frames::crypto(&mut frames) {
                    Some((MAX_HELLO.., _)) => return Err("quic.crypto_frag_too_long"),
                    Some((offset, data)) => {
                        self.insert(offset, &data[..data.len().min(MAX_HELLO - offset)]);
                        Some(())
                    }
                    None => None,
                },
                Some(_) => None,
            };
            is_read.ok_or("quic.error_on_data")?;
        }
    }

    fn insert(&mut self, offset: usize, data: &[u8]) {
        let end = offset + data.len();
        if end > self.bytes.len() {
            self.bytes.resize(end, 0);
            self.present.resize(end, false);
        }
        // What a receiver has already read cannot be taken back.
        let start = self.contiguous.clamp(offset, end);
        self.bytes[start..end].copy_from_slice(&data[start - offset..]);
        self.present[start..end].fill(true);
        self.contiguous += self.present[self.contiguous..].iter().take_while(|&&present| present).count();
    }

    /// The kind and body of the first message, once it is whole or as long as is kept.
    fn message(&self) -> Option<(u8, &[u8])> {
        let mut reader = Reader(&self.bytes[..self.contiguous]);
        let (kind, length) = (reader.u8()?, big_endian(reader.take(3)?) as usize);
        Some((kind, reader.take(length.min(MAX_HELLO - 4))?))
    }
}

#[derive(Default)]
struct Quic {
    /// The connection id that the keys come from.
    connection_id: Option<Vec<u8>>,
    streams: [Crypto; 2],
    transactions: [Option<u64>; 2],
    other_datagrams: u8,
}

impl Parser for Quic {
    fn datagram(&mut self, out: &mut Output, mut data: &[u8]) {
        // Sensors know different drafts and dialects.
        if google::version(data).is_some() || Packet::parse(data).is_some_and(|it| !matches!(it.version, 1 | VERSION_2))
        {
            out.unsure();
        }
        if let Some(google::PublicHeader { version: Some(version), frames }) = google::PublicHeader::parse(data)
            && let Err(event) = if has_keys(version) { Err("quic.failed_decrypt") } else { check_as_clear(out, frames) }
        {
            out.oddity(event);
        }
        if let Some(hello) = google::Hello::parse(data) {
            out.message(|transaction, direction| {
                transaction.note("packet", b"");
                hello.add(transaction, direction);
            });
            out.next = Next::Opaque;
            return;
        }
        let mut has_initial = false;
        while let Some(packet) = Packet::parse(data) {
            let (bytes, rest) = data.split_at(packet.length);
            let direction = out.direction;
            // Where they are logged, each Initial or Retry packet is a transaction.
            if out.cx.logged.contains(PROTOCOL.id) && (packet.is_initial || packet.is_retry) {
                self.transactions[out.index()] = None;
            }
            // The client says its hello again.
            if packet.is_retry && direction == ToClient {
                self.streams[ToServer as usize] = Crypto::default();
            }
            if self.transactions[out.index()].is_none() {
                let transaction = out.current(&mut self.transactions[direction as usize]);
                transaction.note("packet", b"");
                transaction.keep(Buffer::QuicVersion, direction, &packet.version.to_be_bytes());
                transaction.finish(direction.opposite());
            }
            if packet.is_initial {
                has_initial = true;
                if let (Err(event), Some(transaction)) =
                    (self.initial(out, &packet, bytes), out.find(self.transactions[direction as usize]))
                {
                    transaction.event(direction, event);
                }
            }
            if let Some(logged) = out.find(self.transactions[direction as usize]).filter(|it| it.is_logged) {
                logged.close();
            }
            data = rest;
        }
        self.other_datagrams += u8::from(!has_initial);
        if self.streams.iter().all(|stream| stream.is_read) || self.other_datagrams == MAX_OTHER_DATAGRAMS {
            out.next = Next::Opaque;
        }
    }

    fn memory(&self) -> usize {
        self.connection_id.as_ref().map_or(0, Vec::capacity)
            + self.streams.iter().map(|stream| stream.bytes.capacity() + stream.present.capacity()).sum::<usize>()
    }
}

impl Quic {
    /// A fault is given as its event.
    fn initial(&mut self, out: &mut Output, packet: &Packet, bytes: &[u8]) -> Result<(), &'static str> {
        // A client starts again under a new id after a Retry, so its packet's own is tried too.
        let (direction, stream) = (out.direction, &mut self.streams[out.index()]);
        let own =
            Some(packet.destination).filter(|&id| direction == ToServer && Some(id) != self.connection_id.as_deref());
        if stream.is_read && own.is_none() {
            return Ok(());
        }
        let mut added = Ok(());
        let id = self.connection_id.as_deref().into_iter().chain(own).find(|id| {
            let mut copy = bytes.to_vec();
            let frames =
                Keys::derive(packet.version, id, direction).and_then(|keys| keys.open(&mut copy, packet.number_at));
            if let Some(frames) = frames.filter(|_| !stream.is_read) {
                added = stream.add_frames(Reader(frames));
            }
            frames.is_some()
        });
        // Suricata may have keys for this version.
        out.cx.note_ambiguity(|| id.is_none() && is_googles_last(packet.version));
        if id.is_none() && !has_keys(packet.version) {
            return if packet.version == 0 { Ok(()) } else { check_as_clear(out, &bytes[packet.number_at..]) };
        }
        self.connection_id = Some(id.ok_or("quic.failed_decrypt")?.to_vec());
        let Some((kind, body)) =
            stream.message().filter(|&(kind, _)| kind == [CLIENT_HELLO, SERVER_HELLO][direction as usize])
        else {
            return added;
        };
        let transaction = out.current(&mut self.transactions[direction as usize]);
        if let Some(hello) = Hello::parse(kind, body) {
            fingerprint::add(transaction, &hello, body, b'q');
            if let Some(name) = hello.server_name() {
                transaction.keep(Buffer::QuicSni, direction, name);
            }
        }
        if let Err(event) = added {
            transaction.event(direction, event);
        }
        transaction.close();
        *stream = Crypto { is_read: true, ..Crypto::default() };
        Ok(())
    }
}
