//! QUIC versions 1 and 2 (RFC 9000 and RFC 9369): the TLS hellos in Initial packets, which are one transaction.

mod google;
mod keys;

use serde::Serialize;
use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Buffer};

use self::keys::{Keys, VERSION_2};
use super::tls::fingerprint::{self, Fingerprints};
use super::tls::hello::{CLIENT_HELLO, Hello, SERVER_HELLO};
use crate::formats::reader::{Reader, big_endian};
use crate::log::{Member, Placement, Text, records};
use crate::parser::{Next, Output, Parser, Probe, Protocol, Recognition};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Quic),
    carriers: &[Carrier::Udp],
    recognise,
    parser: || Box::<Quic>::default(),
    log_type: None,
    counters: &[],
};

/// Hellos with post-quantum key shares take about 2 KB. CRYPTO data past this offset is left out.
const MAX_HELLO: usize = 16 << 10;
/// How many datagrams without an Initial packet may pass before the hellos are no longer awaited.
const MAX_OTHER_DATAGRAMS: u8 = 64;

fn recognise(probe: &Probe) -> Recognition {
    let is_known = |packet: Packet| matches!(packet.version, 1 | 0x0a0a_0a0a | VERSION_2 | 0xff00_0000..=0xff00_0022 | 0xface_b000..=0xface_b0ff);
    Recognition::when(
        Packet::parse(probe.data).is_some_and(is_known) || google::version(probe.data).is_some(),
        probe.direction,
    )
}

/// A packet with a long header (RFC 9000, section 17.2).
struct Packet<'a> {
    version: u32,
    is_initial: bool,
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
        Some(Packet { version, is_initial: kind == 0, destination, number_at, length: number_at + rest })
    }
}

/// Section 16.
fn varint(reader: &mut Reader) -> Option<usize> {
    let length = 1 << (reader.0.first()? >> 6);
    usize::try_from(big_endian(reader.take(length)?) & u64::MAX >> (66 - 8 * length)).ok()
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
    /// Takes the frames of an Initial packet. Returns `None` at one that is malformed or has no place there.
    fn add_frames(&mut self, mut frames: Reader) -> Option<()> {
        loop {
            frames.take(frames.0.iter().take_while(|&&padding_or_ping| padding_or_ping <= 1).count());
            match frames.u8()? {
                kind @ (2 | 3) => {
                    let [_largest, _delay, ranges] = [(); 3].map(|()| varint(&mut frames));
                    let rest = ranges?.checked_mul(2)?.checked_add(if kind == 3 { 4 } else { 1 })?;
                    (0..rest).try_for_each(|_| varint(&mut frames).map(drop))?;
                }
                6 => {
                    let (offset, length) = (varint(&mut frames)?, varint(&mut frames)?);
                    let data = frames.take(length)?;
                    self.insert(offset, &data[..length.min(MAX_HELLO.checked_sub(offset)?)]);
                }
                _ => return None,
            }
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
    transaction: Option<u64>,
    other_datagrams: u8,
}

impl Parser for Quic {
    fn datagram(&mut self, out: &mut Output, mut data: &[u8]) {
        if let Some(hello) = google::Hello::parse(data) {
            out.message(|transaction, direction| hello.add(transaction, direction));
            out.next = Next::Opaque;
            return;
        }
        let mut has_initial = false;
        while let Some(packet) = Packet::parse(data) {
            let (bytes, rest) = data.split_at(packet.length);
            if packet.is_initial {
                has_initial = true;
                self.initial(out, &packet, bytes);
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
    fn initial(&mut self, out: &mut Output, packet: &Packet, bytes: &[u8]) -> Option<()> {
        let direction = out.direction;
        let transaction = out.current(&mut self.transaction);
        if transaction.values(Buffer::QuicVersion, direction).next().is_none() {
            transaction.keep(Buffer::QuicVersion, direction, &packet.version.to_be_bytes());
        }
        // A client starts again under a new id after a Retry, so its packet's own is tried too.
        let stream = &mut self.streams[direction as usize];
        let own =
            Some(packet.destination).filter(|&id| direction == ToServer && Some(id) != self.connection_id.as_deref());
        if stream.is_read && own.is_none() {
            return None;
        }
        let id = self.connection_id.as_deref().into_iter().chain(own).find(|id| {
            let mut copy = bytes.to_vec();
            let keys = Keys::derive(packet.version, id, direction);
            let frames = keys.and_then(|keys| keys.open(&mut copy, packet.number_at));
            frames.inspect(|frames| _ = stream.is_read || stream.add_frames(Reader(frames)).is_some()).is_some()
        })?;
        self.connection_id = Some(id.to_vec());

        let (kind, body) =
            stream.message().filter(|&(kind, _)| kind == [CLIENT_HELLO, SERVER_HELLO][direction as usize])?;
        if let Some(hello) = Hello::parse(kind, body) {
            fingerprint::add(transaction, &hello, body, b'q');
            if let Some(name) = hello.server_name() {
                transaction.keep(Buffer::QuicSni, direction, name);
            }
        }
        *stream = Crypto { is_read: true, ..Crypto::default() };
        Some(())
    }
}

records! {
    struct QuicRecord<'a> {
        version: Option<String>,
        sni: Option<Text<'a>>,
        ua: Option<Text<'a>>,
        #[serde(flatten)]
        fingerprints: Fingerprints<'a>,
    }
}

pub(super) fn record(transaction: &Transaction, _: Placement) -> impl Serialize {
    let version =
        transaction.values(Buffer::QuicVersion, ToClient).chain(transaction.first(Buffer::QuicVersion)).next();
    let record = QuicRecord {
        version: version.map(|version| format!("{:x}", big_endian(version))),
        sni: transaction.first_text(Buffer::QuicSni),
        ua: transaction.first_text(Buffer::QuicUserAgent),
        fingerprints: Fingerprints::of(transaction),
    };
    Member("quic", record)
}
