//! What is known of one end of a connection.

use weir_flow::tcp::{after, is_outdated_ack};
use weir_packet::{Tcp, TcpFlags};

/// Data that starts this far past the rest is held apart from it.
const LEAP: u32 = 256 << 10;
/// The largest shift of a window (RFC 7323, section 2.3).
pub(super) const MAX_SCALE: u8 = 14;

pub(super) struct Header {
    pub(super) end: usize,
    pub(super) flags: TcpFlags,
    pub(super) sequence: u32,
    pub(super) acknowledges: u32,
    pub(super) window: u32,
    pub(super) length: u32,
    pub(super) timestamp: Option<u32>,
    pub(super) echo: Option<u32>,
    pub(super) scale: Option<u8>,
    /// Whether it is a bare ACK that a later one has made needless.
    pub(super) is_outdated: bool,
}

impl Header {
    #[inline]
    pub(super) fn new(end: usize, tcp: &Tcp<'_>, length: u32, other: &Peer) -> Header {
        let (timestamp, echo) = tcp.timestamps().unzip();
        let scale = if tcp.flags().contains(TcpFlags::SYN) {
            tcp.window_scale().map(|scale| if scale > MAX_SCALE { 0 } else { scale })
        } else {
            None
        };
        Header {
            end,
            flags: tcp.flags(),
            sequence: tcp.seq(),
            acknowledges: tcp.ack(),
            window: tcp.window().into(),
            length,
            timestamp,
            echo,
            scale,
            is_outdated: is_outdated_ack(tcp, length, other.acknowledged),
        }
    }

    #[inline]
    pub(super) fn has(&self, flags: TcpFlags) -> bool {
        self.flags.contains(flags)
    }

    #[inline]
    pub(super) fn data_end(&self) -> u32 {
        self.sequence.wrapping_add(self.length)
    }
}

/// One end as a sender. Its window is the one that the other end grants it.
#[derive(Clone, Copy, Default)]
pub(super) struct Peer {
    pub(super) initial: u32,
    pub(super) next: u32,
    pub(super) acknowledged: u32,
    pub(super) window: u32,
    pub(super) window_end: u32,
    pub(super) timestamp: Option<u32>,
    pub(super) scale: u8,
    /// The scale that its SYN offered.
    pub(super) offered_scale: Option<u8>,
    pub(super) flags: u8,
    pub(super) has_leapt: bool,
}

impl Peer {
    /// Starts its stream after this sequence number.
    pub(super) fn start(&mut self, initial: u32) {
        let next = initial.wrapping_add(1);
        *self = Peer { initial, next, acknowledged: next, window_end: next.wrapping_add(self.window), ..*self };
    }

    #[inline]
    pub(super) fn advance(&mut self, header: &Header, counts_fin: bool) {
        let end = header.data_end().wrapping_add((counts_fin && header.has(TcpFlags::FIN)).into());
        self.has_leapt |= header.length > 0 && after(header.sequence, self.next.wrapping_add(LEAP));
        if after(end, self.next) {
            self.next = end;
        }
        // RFC 7323, section 4.3.
        if !after(header.sequence, self.acknowledged) && self.timestamp.is_some() {
            self.timestamp = header.timestamp.or(self.timestamp);
        }
    }

    /// Takes the other end's acknowledgement and window.
    #[inline]
    pub(super) fn acknowledge(&mut self, header: &Header) {
        self.window = header.window << self.scale;
        if after(header.acknowledges, self.acknowledged) {
            self.acknowledged = header.acknowledges;
        }
        self.open_window();
    }

    /// Takes all that is acknowledged for sent, even if the capture lacks it.
    pub(super) fn catch_up(&mut self) {
        if after(self.acknowledged, self.next) {
            self.next = self.acknowledged;
        }
    }

    /// Moves the end of its window on. It never moves back.
    #[inline]
    pub(super) fn open_window(&mut self) {
        let end = self.acknowledged.wrapping_add(self.window);
        if after(end, self.window_end) {
            self.window_end = end;
        }
    }
}
