//! What the records of the capture formats share.

use weir_packet::Frame;

use crate::source::MAX_FRAME;

/// The first bytes of a file, which name its format.
pub(super) type Magic = [u8; 4];

/// Why a parser cannot take the next record.
pub(super) enum ParseError {
    /// It must see this many bytes, counted from the record's start.
    Needs(usize),
    Damaged(String),
}

/// Takes a frame check sequence of `length` bytes off a frame, as far as it was captured. It is no part of the frame
/// that a sensor's interface would show, and no sink can say that a frame has one.
pub(super) fn remove_fcs(frame: &mut Frame<'_>, length: u32) {
    frame.wire_len = frame.wire_len.max(frame.data.len() as u32).saturating_sub(length);
    frame.data = frame.data.get(..frame.wire_len as usize).unwrap_or(frame.data);
}

#[inline]
pub(super) fn check_frame_length(length: u32) -> Result<usize, ParseError> {
    #[cold]
    fn refuse(length: u32) -> ParseError {
        ParseError::Damaged(format!("a record of {length} bytes is over the frame limit of {MAX_FRAME}"))
    }
    if length as usize <= MAX_FRAME { Ok(length as usize) } else { Err(refuse(length)) }
}

/// A file's byte order. Its accessors panic on a short slice, so lengths are checked first.
#[derive(Clone, Copy)]
pub(super) struct Order {
    pub(super) big_endian: bool,
}

impl Order {
    /// The order in which `magic` spells `value`, if any.
    pub(super) fn of(magic: Magic, value: u32) -> Option<Self> {
        [false, true].map(|big_endian| Self { big_endian }).into_iter().find(|order| order.u32(&magic, 0) == value)
    }

    pub(super) fn u16(self, data: &[u8], at: usize) -> u16 {
        let bytes = [data[at], data[at + 1]];
        if self.big_endian { u16::from_be_bytes(bytes) } else { u16::from_le_bytes(bytes) }
    }

    #[inline(always)]
    pub(super) fn u32(self, data: &[u8], at: usize) -> u32 {
        let bytes = [data[at], data[at + 1], data[at + 2], data[at + 3]];
        if self.big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) }
    }

    pub(super) fn u64(self, data: &[u8], at: usize) -> u64 {
        let (first, second) = (u64::from(self.u32(data, at)), u64::from(self.u32(data, at + 4)));
        if self.big_endian { first << 32 | second } else { second << 32 | first }
    }
}
