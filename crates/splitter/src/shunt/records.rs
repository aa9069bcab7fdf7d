//! Following the records of TLS or SSH through both directions of a TCP connection, without reassembly.
//!
//! Each record's header says where the next one starts, so only the segments that hold a header are read. If one of
//! those is missed, that direction makes no more progress, and a flow that is not yet shunted never will be.

use weir_flow::tcp::{Segment, after};
use weir_flow::tls;
use weir_packet::{Side, TcpFlags};

use super::ssh;
use crate::counters::Filtered;

/// The longest record header.
const MAX_HEADER: usize = 6;
/// A header this far behind will never be seen. Forgetting it keeps wrapped sequence numbers from passing for it.
const MAX_LAG: u32 = 1 << 28;
/// A segment without data that lies further ahead than this does not put off the cut.
const MAX_HOLE: u32 = 1 << 20;

/// What a protocol makes of a packet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    /// The handshake is under way, or this packet is part of it.
    Handshake,
    /// The handshake is over, and the sensor needs this packet, unmerged, to finish inspecting it.
    Settling,
    /// It is ciphertext, or acknowledges that.
    Opaque,
    /// It breaks the protocol.
    Violation,
    /// It begins a new connection.
    Restart,
}

/// How far one direction's handshake has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Tls(tls::Phase),
    Ssh(ssh::Phase),
}

impl Phase {
    /// Whether the direction has nothing more to say in the clear.
    fn is_done(self) -> bool {
        matches!(self, Phase::Tls(tls::Phase::Finished | tls::Phase::Data) | Phase::Ssh(ssh::Phase::Data))
    }
}

#[derive(Clone, Copy)]
struct Direction {
    /// The sequence number of the next header byte to read.
    cursor: u32,
    /// The end of its handshake's last record, or of the segment in which ciphertext began.
    mark: u32,
    /// The furthest sequence number of a segment without data. A sensor takes the bytes before it for sent.
    furthest: Option<u32>,
    /// The start of a header that is split between segments.
    partial: [u8; MAX_HEADER],
    partial_len: u8,
    phase: Phase,
    /// Whether the next header was missed for good.
    is_lost: bool,
    /// Whether the other side has acknowledged `mark`, and whether this side has sent a packet since. A sensor that
    /// waits for ACKs parses the handshake on the first and inspects it on the second.
    is_acked: bool,
    is_settled: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Records {
    /// The side that spoke first.
    opener: Side,
    directions: [Direction; 2],
}

impl Records {
    pub(super) fn tls(opener: Side) -> Records {
        Records::new(opener, Phase::Tls(tls::Phase::Start))
    }

    pub(super) fn ssh(opener: Side) -> Records {
        Records::new(opener, Phase::Ssh(ssh::Phase::Start))
    }

    fn new(opener: Side, phase: Phase) -> Records {
        let direction = Direction {
            cursor: 0,
            mark: 0,
            furthest: None,
            partial: [0; MAX_HEADER],
            partial_len: 0,
            phase,
            is_lost: false,
            is_acked: false,
            is_settled: false,
        };
        Records { opener, directions: [direction; 2] }
    }

    pub(super) fn reason(&self) -> Filtered {
        match self.directions[0].phase {
            Phase::Tls(_) => Filtered::ShuntTls,
            Phase::Ssh(_) => Filtered::ShuntSsh,
        }
    }

    /// The first place from `next` on where `side`'s stream can be cut or taken up without confusing a parser, if that
    /// is known. In TLS it is where a record starts. SSH shows a parser nothing, so any place will do.
    pub(super) fn boundary(&self, side: Side, next: u32) -> Option<u32> {
        let direction = &self.directions[side.index()];
        match direction.phase {
            Phase::Ssh(_) => Some(next),
            Phase::Tls(_) if direction.is_lost || direction.partial_len > 0 => None,
            Phase::Tls(_) => Some(direction.cursor).filter(|&cursor| !after(next, cursor)),
        }
    }

    /// Where to cut `side`'s stream, which has been seen up to `next`. A sensor faults a FIN before any number it has seen.
    pub(super) fn cut(&self, side: Side, next: u32) -> u32 {
        let is_ahead = |furthest: &u32| furthest.wrapping_sub(next) < MAX_HOLE;
        let next = self.directions[side.index()].furthest.filter(is_ahead).unwrap_or(next);
        self.boundary(side, next).unwrap_or(next)
    }

    /// Where the header that broke the protocol begins.
    pub(super) fn violation(&self, side: Side) -> u32 {
        let direction = &self.directions[side.index()];
        direction.cursor.wrapping_sub(direction.partial_len.into())
    }

    /// Takes note that segments from `side` have passed unread.
    pub(super) fn lose(&mut self, side: Side) {
        self.directions[side.index()].is_lost = true;
    }

    fn is_opaque(&self) -> bool {
        let (client, server) = (&self.directions[self.opener.index()], &self.directions[self.opener.other().index()]);
        client.is_settled
            && server.is_settled
            && match (client.phase, server.phase) {
                (Phase::Tls(client), Phase::Tls(server)) => tls::is_opaque(client, server),
                _ => true,
            }
    }

    #[inline]
    pub(super) fn advance(&mut self, segment: &Segment, payload: &[u8]) -> Progress {
        let (side, was_opaque) = (segment.sender, self.is_opaque());
        let own = &mut self.directions[side.index()];
        let seq = segment.seq.wrapping_add(segment.flags.contains(TcpFlags::SYN).into());
        let was_done = own.phase.is_done();
        if !payload.is_empty() && own.read(side == self.opener, seq, payload).is_none() {
            return Progress::Violation;
        }
        if segment.len == 0 && own.furthest.is_none_or(|furthest| after(seq, furthest)) {
            own.furthest = Some(seq);
        }
        if was_opaque {
            return Progress::Opaque;
        }
        let is_done = own.phase.is_done();
        if is_done && !was_done {
            let has_ended = own.phase == Phase::Tls(tls::Phase::Finished);
            own.mark = if has_ended { own.cursor } else { seq.wrapping_add(payload.len() as u32) };
        }
        own.is_settled = own.is_acked;
        let other = &mut self.directions[side.other().index()];
        other.is_acked |= other.phase.is_done() && segment.acknowledges().is_some_and(|ack| !after(other.mark, ack));
        if is_done || other.phase.is_done() { Progress::Settling } else { Progress::Handshake }
    }
}

impl Direction {
    /// Reads the headers in a segment. Gives nothing if one is malformed.
    #[inline]
    fn read(&mut self, is_opener: bool, seq: u32, payload: &[u8]) -> Option<()> {
        let first = match self.phase {
            Phase::Tls(tls::Phase::Start) => Some((Phase::Tls(tls::Phase::Hello), tls::hello_len(payload, is_opener)?)),
            Phase::Ssh(ssh::Phase::Start) => Some(ssh::banner(payload).map(|(phase, len)| (Phase::Ssh(phase), len))?),
            _ => None,
        };
        if let Some((phase, len)) = first {
            self.phase = phase;
            self.cursor = seq.wrapping_add(len);
        }
        self.is_lost |= (MAX_LAG..2 * MAX_LAG).contains(&seq.wrapping_sub(self.cursor));
        // SSH encrypts its lengths too.
        while !self.is_lost
            && self.phase != Phase::Ssh(ssh::Phase::Data)
            && let Some(rest @ [_, ..]) = payload.get(self.cursor.wrapping_sub(seq) as usize..)
        {
            self.read_header(rest)?;
        }
        Some(())
    }

    /// Reads as much of the next header as `rest` has.
    fn read_header(&mut self, rest: &[u8]) -> Option<()> {
        let header_len = if matches!(self.phase, Phase::Tls(_)) { tls::HEADER_LEN } else { ssh::HEADER_LEN };
        let have = usize::from(self.partial_len);
        let take = rest.len().min(header_len - have);
        self.partial[have..have + take].copy_from_slice(&rest[..take]);
        self.cursor = self.cursor.wrapping_add(take as u32);
        self.partial_len += take as u8;
        let (phase, body_len) = match self.phase {
            // The type alone shows a heartbeat, whose first byte must not be shunted for want of the rest.
            Phase::Tls(phase) if have + take < header_len => {
                return phase.after_record(&[self.partial[0], 3, 3, 0, 0]).map(drop);
            }
            Phase::Ssh(_) if have + take < header_len => return Some(()),
            Phase::Tls(phase) => phase.after_record(&self.partial).map(|(phase, len)| (Phase::Tls(phase), len))?,
            Phase::Ssh(phase) => ssh::record(&self.partial, phase).map(|(phase, len)| (Phase::Ssh(phase), len))?,
        };
        self.phase = phase;
        self.cursor = self.cursor.wrapping_add(body_len);
        self.partial_len = 0;
        Some(())
    }
}
