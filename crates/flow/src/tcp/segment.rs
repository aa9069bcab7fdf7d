//! Segments and sequence numbers.

use weir_packet::{Packet, Side, Tcp, TcpFlags};

/// RFC 7323 §2.3.
const MAX_SCALE: u8 = 14;
/// The kind of option that selective acknowledgments are.
const SACK: u8 = 5;

/// Whether sequence number `a` comes after `b`. They wrap (RFC 9293 §3.4).
#[inline]
pub fn after(a: u32, b: u32) -> bool {
    a.wrapping_sub(b).cast_signed() > 0
}

/// Whether a segment with `len` bytes is a bare ACK that tells nothing new, now that all before `acked` is acknowledged.
///
/// A sensor passes over such an ACK, but not over one with a selective acknowledgment (RFC 2018) that it no longer holds.
#[inline]
pub fn is_outdated_ack(tcp: &Tcp<'_>, len: u32, acked: u32) -> bool {
    let blocks = || tcp.option(SACK).unwrap_or_default().as_chunks::<8>().0.iter();
    after(acked, tcp.ack())
        && len == 0
        && tcp.flags() == TcpFlags::ACK
        && blocks().all(|&[a, b, c, d, ..]| after(u32::from_be_bytes([a, b, c, d]), acked))
}

/// What the life cycle needs of a TCP packet.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Segment {
    /// Who sent it.
    pub sender: Side,
    /// Its flags.
    pub flags: TcpFlags,
    /// Its sequence number.
    pub seq: u32,
    /// Its acknowledgment number.
    pub ack: u32,
    /// The length of its data on the wire, whether or not that was all captured.
    pub len: u32,
    /// Its window, unscaled.
    pub window: u16,
    /// The window scale that it offers, if it is a SYN.
    pub scale: Option<u8>,
}

impl Segment {
    /// One with the largest window and no options.
    #[inline]
    pub fn new(sender: Side, flags: TcpFlags, seq: u32, ack: u32, len: u32) -> Segment {
        Segment { sender, flags, seq, ack, len, window: u16::MAX, scale: None }
    }

    /// The segment in `packet`, whose TCP header is `tcp`.
    #[inline]
    pub fn of(sender: Side, packet: &Packet<'_>, tcp: &Tcp<'_>) -> Segment {
        let flags = tcp.flags();
        let scale = if flags.contains(TcpFlags::SYN) { tcp.window_scale() } else { None };
        Segment {
            sender,
            flags,
            seq: tcp.seq(),
            ack: tcp.ack(),
            len: packet.payload_len(),
            window: tcp.window(),
            scale: scale.map(|scale| scale.min(MAX_SCALE)),
        }
    }

    /// The sequence number after its data, which is that of its FIN if it has one.
    #[inline]
    pub fn end(&self) -> u32 {
        self.seq.wrapping_add(self.len).wrapping_add(self.flags.contains(TcpFlags::SYN).into())
    }

    /// Its acknowledgment number, if that counts.
    #[inline]
    pub fn acknowledges(&self) -> Option<u32> {
        self.flags.contains(TcpFlags::ACK).then_some(self.ack)
    }
}
