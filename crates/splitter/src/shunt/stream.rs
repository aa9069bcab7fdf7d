//! Following the records of TLS or SSH through both directions of a TCP connection, without reassembly.
//!
//! Each record's header says where the next one starts, so only the segments that hold a header are read. If one of
//! those is missed, that direction makes no more progress, and a flow that is not yet shunted never will be.

use weir_packet::{Packet, Side, Tcp, TcpFlags};

use super::{Progress, ssh, tls};
use crate::Filtered;
use crate::sequence::after;

/// The longest record header.
const MAX_HEADER: usize = 6;
/// A segment this far before the end of the handshake repeats part of it. Further back, sequence numbers have wrapped.
const MAX_HANDSHAKE: u32 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Tls,
    Ssh,
}

/// How far one direction's handshake has come.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    /// Nothing has been read.
    #[default]
    Start,
    /// SSH's banner has been read.
    Greeted,
    /// The hello or key exchange offer has been read.
    Hello,
    /// TLS has announced its keys.
    Changed,
    /// TLS has sent a handshake record under them.
    Finished,
    /// Only ciphertext follows.
    Data,
}

#[derive(Clone, Copy, Default)]
struct Direction {
    /// The sequence number of the next header byte to read.
    cursor: u32,
    /// The end of its handshake's last record, or of the segment in which ciphertext began.
    mark: u32,
    /// The start of a header that is split between segments.
    partial: [u8; MAX_HEADER],
    partial_len: u8,
    phase: Phase,
    /// Whether the other side has acknowledged `mark`, and whether this side has sent a packet since. A sensor that
    /// waits for ACKs parses the handshake on the first and inspects it on the second.
    acked: bool,
    settled: bool,
}

pub(super) struct Stream {
    protocol: Protocol,
    /// The side that spoke first.
    opener: Side,
    directions: [Direction; 2],
}

impl Stream {
    pub(super) fn new(protocol: Protocol, opener: Side) -> Stream {
        Stream { protocol, opener, directions: Default::default() }
    }

    pub(super) fn reason(&self) -> Filtered {
        match self.protocol {
            Protocol::Tls => Filtered::ShuntTls,
            Protocol::Ssh => Filtered::ShuntSsh,
        }
    }

    pub(super) fn advance(&mut self, side: Side, packet: &Packet<'_>, tcp: &Tcp<'_>) -> Progress {
        let opaque = self.directions.iter().all(|direction| direction.settled)
            && self.directions.iter().any(|direction| direction.phase == Phase::Data);
        let own = &mut self.directions[side.index()];
        let seq = tcp.seq().wrapping_add(tcp.flags().contains(TcpFlags::SYN).into());
        let (payload, before) = (packet.payload(), own.phase);
        if !payload.is_empty() && own.read(self.protocol, side == self.opener, seq, payload).is_none() {
            return Progress::Violation;
        }
        if opaque {
            let repeats = !payload.is_empty() && (1..=MAX_HANDSHAKE).contains(&own.mark.wrapping_sub(seq));
            return if repeats { Progress::Handshake } else { Progress::Opaque };
        }
        if before < Phase::Finished && own.phase >= Phase::Finished {
            own.mark = if own.phase == Phase::Finished { own.cursor } else { seq.wrapping_add(payload.len() as u32) };
        }
        own.settled = own.acked;
        let done = own.phase >= Phase::Finished;
        let other = &mut self.directions[side.other().index()];
        other.acked |=
            other.phase >= Phase::Finished && tcp.flags().contains(TcpFlags::ACK) && !after(other.mark, tcp.ack());
        if done || other.phase >= Phase::Finished { Progress::Settling } else { Progress::Handshake }
    }
}

impl Direction {
    /// Reads the headers in a segment. Gives nothing if one is malformed.
    fn read(&mut self, protocol: Protocol, opener: bool, seq: u32, payload: &[u8]) -> Option<()> {
        if self.phase == Phase::Start {
            let (phase, len) = match protocol {
                Protocol::Tls => tls::hello(payload, opener)?,
                Protocol::Ssh => ssh::banner(payload)?,
            };
            (self.phase, self.cursor) = (phase, seq.wrapping_add(len));
        }
        let header_len = match protocol {
            Protocol::Tls => tls::HEADER_LEN,
            Protocol::Ssh => ssh::HEADER_LEN,
        };
        // SSH encrypts its lengths too.
        while !(protocol == Protocol::Ssh && self.phase == Phase::Data)
            && let Some(rest @ [_, ..]) = payload.get(self.cursor.wrapping_sub(seq) as usize..)
        {
            let have = usize::from(self.partial_len);
            let take = rest.len().min(header_len - have);
            self.partial[have..have + take].copy_from_slice(&rest[..take]);
            self.cursor = self.cursor.wrapping_add(take as u32);
            self.partial_len += take as u8;
            if have + take == header_len {
                let (phase, body_len) = match protocol {
                    Protocol::Tls => tls::record(&self.partial, self.phase)?,
                    Protocol::Ssh => ssh::record(&self.partial, self.phase)?,
                };
                (self.phase, self.cursor, self.partial_len) = (phase, self.cursor.wrapping_add(body_len), 0);
            }
        }
        Some(())
    }
}
