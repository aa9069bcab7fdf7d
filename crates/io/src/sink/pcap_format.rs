//! The headers of a pcap file.

use weir_packet::{Frame, LinkType, Time};

use crate::source::MAX_FRAME;

const MICROSECOND_MAGIC: u32 = 0xa1b2_c3d4;
pub(super) const NANOSECOND_MAGIC: u32 = 0xa1b2_3c4d;
const VERSION_2_4: u32 = 4 << 16 | 2;
pub(crate) const FILE_HEADER_LEN: usize = 24;
pub(crate) const RECORD_HEADER_LEN: usize = 16;

/// What all the records of one pcap file have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PcapFormat {
    pub(crate) link: LinkType,
    pub(crate) in_nanos: bool,
}

impl PcapFormat {
    /// The format of a file that begins with `frames`: microseconds, which every tool reads, unless one needs more.
    pub fn of(frames: &[Frame<'_>]) -> PcapFormat {
        PcapFormat {
            link: frames.first().map_or(LinkType::ETHERNET, |frame| frame.link),
            in_nanos: frames.iter().any(|frame| !frame.time.subsec_nanos().is_multiple_of(1000)),
        }
    }

    /// The start of the file.
    pub fn header(self) -> Vec<u8> {
        let magic = if self.in_nanos { NANOSECOND_MAGIC } else { MICROSECOND_MAGIC };
        [magic, VERSION_2_4, 0, 0, MAX_FRAME as u32, self.link.0.into()].map(u32::to_le_bytes).concat()
    }

    /// The bytes that `frame` takes in a file.
    #[inline]
    pub fn record_len(frame: &Frame<'_>) -> u64 {
        (RECORD_HEADER_LEN + frame.data.len()) as u64
    }

    /// Whether `frame` has the file's link type.
    #[inline]
    pub fn takes(self, frame: &Frame<'_>) -> bool {
        frame.link == self.link
    }

    /// Appends the record of `frame`, if the file [takes](Self::takes) it.
    #[inline]
    pub fn push(self, file: &mut Vec<u8>, frame: &Frame<'_>) {
        if self.takes(frame) {
            let time = frame.time.min(Time::new(u32::MAX.into(), 0));
            let ticks = if self.in_nanos { time.subsec_nanos() } else { time.subsec_nanos() / 1000 };
            let header = [time.as_secs() as u32, ticks, frame.data.len() as u32, frame.wire_len];
            file.extend_from_slice(header.map(u32::to_le_bytes).as_flattened());
            file.extend_from_slice(frame.data);
        }
    }
}
