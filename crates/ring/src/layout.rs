//! What lies in the shared memory.

use std::io;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::progress::Progress;

/// The version of the layout and of the protocol. A reader refuses any other.
pub const FORMAT_VERSION: u32 = 1;
/// The longest frame in a ring.
pub const MAX_FRAME: usize = 256 << 10;
/// The smallest ring, in bytes.
pub const MIN_SIZE: usize = 1 << 20;

pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"WeirRing");
/// Room for the header before the records, and for a cursor: a whole page on any system.
pub(crate) const PAGE: usize = 64 << 10;

/// In [`Header::flags`]: the input is a file, so the writer waits for its reader and drops nothing.
pub(crate) const WAITS: u32 = 1;
/// In [`Header::flags`]: the capture ends at the writer's position.
pub(crate) const ENDED: u32 = 2;

const RECORD_HEADER_LEN: usize = 16;

/// The start of the writer's memory file. The records fill the rest, whose length is a power of two.
#[repr(C)]
pub(crate) struct Header {
    pub(crate) magic: AtomicU64,
    pub(crate) version: AtomicU32,
    pub(crate) flags: AtomicU32,
    /// Frames for which there was no room.
    pub(crate) dropped: AtomicU64,
    pub(crate) writer: Progress,
}

/// One frame. In the ring it is its time, length and wire length, little-endian, then its bytes, padded to 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// Nanoseconds since the Unix epoch.
    pub nanos: u64,
    /// The frame's length on the wire.
    pub wire_len: u32,
    /// The captured bytes.
    pub data: &'a [u8],
}

impl<'a> Record<'a> {
    /// Takes a record from the front of `bytes`, which may hold anything.
    #[inline]
    pub fn take(bytes: &mut &'a [u8]) -> io::Result<Self> {
        let header = u128::from_le_bytes(*bytes.first_chunk::<RECORD_HEADER_LEN>().ok_or_else(corrupt)?);
        let (nanos, length, wire_len) = (header as u64, (header >> 64) as u32 as usize, (header >> 96) as u32);
        if length > MAX_FRAME {
            return Err(corrupt());
        }
        let record = bytes.split_off(..record_size(length)).ok_or_else(corrupt)?;
        Ok(Self { nanos, wire_len, data: &record[RECORD_HEADER_LEN..][..length] })
    }
}

/// The room that a frame of `length` bytes takes.
#[inline]
pub(crate) const fn record_size(length: usize) -> usize {
    RECORD_HEADER_LEN + length.next_multiple_of(8)
}

/// Fills `room` with the record of a frame that is `head` followed by `body`.
#[inline]
pub(crate) fn put_record(room: &mut [u8], nanos: u64, wire_len: u32, head: &[u8], body: &[u8]) {
    let header = u128::from(nanos) | ((head.len() + body.len()) as u128) << 64 | u128::from(wire_len) << 96;
    let (start, data) = room.split_at_mut(RECORD_HEADER_LEN);
    start.copy_from_slice(&header.to_le_bytes());
    if !head.is_empty() {
        data[..head.len()].copy_from_slice(head);
    }
    data[head.len()..][..body.len()].copy_from_slice(body);
}

#[cold]
pub(crate) fn corrupt() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the ring's contents are damaged")
}
