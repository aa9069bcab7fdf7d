//! What the capture formats share.

use weir_packet::Frame;

use super::pcap::Pcap;
use super::pcapng::Pcapng;
use crate::source::{BATCH, MAX_FRAME};

/// The first bytes of a file, which name its format.
pub(super) type Magic = [u8; 4];

/// The parser for one file.
pub(super) enum Format {
    Pcap(Pcap),
    Pcapng(Pcapng),
}

/// Why a parser cannot take the next record.
pub(super) enum Halt {
    /// It must see this many bytes, counted from the record's start.
    Needs(usize),
    Damaged(String),
}

impl Format {
    pub(super) fn recognise(magic: Magic) -> Option<Self> {
        Pcap::recognise(magic).map(Self::Pcap).or_else(|| Pcapng::recognise(magic).map(Self::Pcapng))
    }

    /// Takes records from the front of `data` and adds their frames, until there is a full batch or it has to halt.
    pub(super) fn parse<'a>(&mut self, data: &mut &'a [u8], frames: &mut Vec<Frame<'a>>) -> Result<(), Halt> {
        let mut rest = *data;
        let mut batch = || {
            match self {
                Self::Pcap(pcap) => {
                    pcap.file_header(&mut rest)?;
                    for _ in 0..BATCH {
                        frames.push(pcap.record(&mut rest)?);
                    }
                }
                Self::Pcapng(pcapng) => {
                    for _ in 0..BATCH {
                        frames.extend(pcapng.block(&mut rest)?);
                    }
                }
            }
            Ok(())
        };
        let result = batch();
        *data = rest;
        result
    }
}

#[inline]
pub(super) fn check_frame_length(length: u32) -> Result<usize, Halt> {
    #[cold]
    fn refuse(length: u32) -> Halt {
        Halt::Damaged(format!("a record of {length} bytes is over the frame limit of {MAX_FRAME}"))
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
