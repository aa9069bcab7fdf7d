//! The TCP header (RFC 9293 §3.1).

use std::ops::{BitAnd, BitOr};

use crate::{be16, be32};

/// The eight flag bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TcpFlags(pub u8);

impl TcpFlags {
    /// No more data.
    pub const FIN: TcpFlags = TcpFlags(0x01);
    /// Synchronise sequence numbers.
    pub const SYN: TcpFlags = TcpFlags(0x02);
    /// Reset.
    pub const RST: TcpFlags = TcpFlags(0x04);
    /// Push.
    pub const PSH: TcpFlags = TcpFlags(0x08);
    /// The acknowledgment number is valid.
    pub const ACK: TcpFlags = TcpFlags(0x10);
    /// The urgent pointer is valid.
    pub const URG: TcpFlags = TcpFlags(0x20);
    /// ECN echo.
    pub const ECE: TcpFlags = TcpFlags(0x40);
    /// Congestion window reduced.
    pub const CWR: TcpFlags = TcpFlags(0x80);

    /// Whether all of `flags` are set.
    #[inline]
    pub const fn contains(self, flags: TcpFlags) -> bool {
        self.0 & flags.0 == flags.0
    }

    /// Whether any of `flags` is set.
    #[inline]
    pub const fn intersects(self, flags: TcpFlags) -> bool {
        self.0 & flags.0 != 0
    }
}

impl BitOr for TcpFlags {
    type Output = TcpFlags;

    #[inline]
    fn bitor(self, other: TcpFlags) -> TcpFlags {
        TcpFlags(self.0 | other.0)
    }
}

impl BitAnd for TcpFlags {
    type Output = TcpFlags;

    #[inline]
    fn bitand(self, other: TcpFlags) -> TcpFlags {
        TcpFlags(self.0 & other.0)
    }
}

/// A whole TCP header.
#[derive(Clone, Copy, Debug)]
pub struct Tcp<'a> {
    fixed: &'a [u8; 20],
    options: &'a [u8],
}

impl<'a> Tcp<'a> {
    #[inline]
    pub(crate) fn new(header: &'a [u8]) -> Option<Tcp<'a>> {
        header.split_first_chunk().map(|(fixed, options)| Tcp { fixed, options })
    }

    /// The sequence number.
    #[inline]
    pub fn seq(&self) -> u32 {
        be32(self.fixed, 4).unwrap_or(0)
    }

    /// The acknowledgment number.
    #[inline]
    pub fn ack(&self) -> u32 {
        be32(self.fixed, 8).unwrap_or(0)
    }

    /// The four reserved bits that precede the flags.
    #[inline]
    pub fn reserved(&self) -> u8 {
        self.fixed[12] & 0x0f
    }

    /// The flags.
    #[inline]
    pub fn flags(&self) -> TcpFlags {
        TcpFlags(self.fixed[13])
    }

    /// The window, unscaled.
    #[inline]
    pub fn window(&self) -> u16 {
        be16(self.fixed, 14).unwrap_or(0)
    }

    /// The urgent pointer.
    #[inline]
    pub fn urgent_pointer(&self) -> u16 {
        be16(self.fixed, 18).unwrap_or(0)
    }

    /// The options as they are on the wire.
    #[inline]
    pub fn option_bytes(&self) -> &'a [u8] {
        self.options
    }

    /// Each option's kind and value, without padding, up to the first malformed one.
    #[inline]
    pub fn options(&self) -> impl Iterator<Item = (u8, &'a [u8])> + use<'a> {
        let mut rest = self.options;
        std::iter::from_fn(move || {
            while let [1, after @ ..] = rest {
                rest = after;
            }
            let &[kind @ 2..=255, len, ..] = rest else { return None };
            let value = rest.get(2..usize::from(len))?;
            rest = &rest[usize::from(len)..];
            Some((kind, value))
        })
    }

    /// The value of the first option of `kind`.
    #[inline]
    pub fn option(&self, kind: u8) -> Option<&'a [u8]> {
        self.options().find_map(|(found, value)| (found == kind).then_some(value))
    }

    /// The maximum segment size.
    pub fn mss(&self) -> Option<u16> {
        be16(self.option(2)?, 0)
    }

    /// The window scale as sent, which may exceed the legal 14 (RFC 7323 §2.2).
    pub fn window_scale(&self) -> Option<u8> {
        self.option(3)?.first().copied()
    }

    /// The timestamp and its echo (RFC 7323 §3.2).
    #[inline]
    pub fn timestamps(&self) -> Option<(u32, u32)> {
        // Nearly every segment that has them has the layout of the RFC's appendix A.
        let value = match self.option_bytes() {
            [1, 1, 8, 10, value @ ..] => value,
            _ => self.option(8)?,
        };
        Some((be32(value, 0)?, be32(value, 4)?))
    }
}
