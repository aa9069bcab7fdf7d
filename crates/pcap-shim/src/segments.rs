//! Segments of a frame that is longer than the program's snap length.
//!
//! Receive offload merges TCP into frames of up to 64 KiB, and a sensor that asks for 1,518 bytes, as Snort does,
//! would see only their start. The cutting is done here, not by the ring's writer, which fills the ring before it
//! knows its reader.

use std::collections::VecDeque;
use std::ops::Range;

use weir_packet::{Frame, Packet, TcpSegments, Time};

/// A program that asks for less than a full Ethernet frame wants only the start of each.
pub(crate) const FULL_FRAME: usize = 1514;

/// The segments of one frame that have not been lent yet.
#[derive(Default)]
pub(crate) struct SegmentQueue {
    bytes: Vec<u8>,
    waiting: VecDeque<Range<usize>>,
    headers: Vec<u8>,
}

impl SegmentQueue {
    /// Queues the segments of `frame`, each of at most `limit` bytes, and says whether it could be cut.
    #[cold]
    pub(crate) fn fill(&mut self, frame: &[u8], limit: usize) -> bool {
        let packet = Packet::decode(Frame::ethernet(frame, Time::ZERO));
        let Some(segments) = TcpSegments::plan(packet, limit) else { return false };
        self.bytes.clear();
        for index in 0..segments.count() {
            let start = self.bytes.len();
            let payload = segments.build(index, &mut self.headers);
            self.bytes.extend_from_slice(&self.headers);
            self.bytes.extend_from_slice(payload);
            self.waiting.push_back(start..self.bytes.len());
        }
        true
    }

    /// The next segment, which stays where it is until the next [`fill`](Self::fill).
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<&[u8]> {
        self.waiting.pop_front().map(|range| &self.bytes[range])
    }
}
