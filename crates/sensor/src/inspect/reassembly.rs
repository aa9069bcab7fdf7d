//! TCP segments, through a flow's connection and out as ordered pieces.

use std::ops::Range;

use weir_packet::{Packet, Side, TcpFlags};
use weir_rules::AppProto;
use weir_stream::{Chunk, GapCause, Placement, Segment, StreamLimits};

use crate::config::StreamConfig;
use crate::flow::FlowState;

/// The most memory that is kept for bytes which waited behind a hole. One segment can release `stream.out_of_order`.
const KEPT_CAPACITY: usize = 256 << 10;

/// What a stream yields. `B` stands for bytes that waited behind a hole.
#[derive(Clone)]
pub(super) enum Piece<B> {
    /// The whole payload of the packet in hand.
    Payload,
    Bytes(B),
    Gap(u64, GapCause),
    End,
    Depth,
}

/// Holds what one segment made the streams yield, until it has been inspected.
#[derive(Default)]
pub(super) struct Reassembly {
    pieces: Vec<(Side, Piece<Range<usize>>)>,
    bytes: Vec<u8>,
}

fn limits(config: &StreamConfig, flow: &FlowState) -> StreamLimits {
    match flow.app {
        // One SMB connection carries a whole session's commands, so a depth would hide all that follow a file.
        Some(AppProto::Smb | AppProto::FtpData) => StreamLimits { depth: u64::MAX, ..config.limits() },
        _ => config.limits(),
    }
}

impl Reassembly {
    #[inline]
    pub(super) fn handle_segment(
        &mut self,
        config: &StreamConfig,
        flow: &mut FlowState,
        segment: &Segment<'_>,
        packet: &Packet<'_>,
    ) -> Placement {
        if flow.passed {
            flow.tcp.stop();
        }
        if segment.flags.contains(TcpFlags::URG) && !config.urgent_inline {
            flow.tcp.leave_out_urgent(segment, packet.tcp().map_or(0, |tcp| tcp.urgent_pointer()));
        }
        let (limits, receiver) = (limits(config, flow), || config.os_of(packet.dst()));
        let push = |side, chunk: Chunk<'_>| self.push(side, chunk, segment.payload);
        flow.tcp.handle_captured(segment, Some(packet), receiver, &limits, push)
    }

    /// Gives up every hole, so that all which waits is yielded.
    pub(super) fn flush(&mut self, config: &StreamConfig, flow: &mut FlowState) {
        let limits = limits(config, flow);
        flow.tcp.flush(flow.client, &limits, |side, chunk| self.push(side, chunk, &[]));
    }

    /// Yields all that waits, and ends both streams.
    pub(super) fn finish(&mut self, config: &StreamConfig, flow: &mut FlowState) {
        let limits = limits(config, flow);
        flow.tcp.finish(flow.client, &limits, |side, chunk| self.push(side, chunk, &[]));
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    #[inline]
    pub(super) fn pieces(&self) -> impl Iterator<Item = (Side, Piece<&[u8]>)> {
        self.pieces.iter().map(|(side, piece)| {
            let piece = match *piece {
                Piece::Payload => Piece::Payload,
                Piece::Bytes(ref range) => Piece::Bytes(&self.bytes[range.clone()]),
                Piece::Gap(missing, cause) => Piece::Gap(missing, cause),
                Piece::End => Piece::End,
                Piece::Depth => Piece::Depth,
            };
            (*side, piece)
        })
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.pieces.clear();
        self.bytes.clear();
        if self.bytes.capacity() > KEPT_CAPACITY {
            *self = Reassembly::default();
        }
    }

    #[inline]
    fn push(&mut self, side: Side, chunk: Chunk<'_>, payload: &[u8]) {
        let piece = match chunk {
            Chunk::Data(data) if std::ptr::eq(data, payload) => Piece::Payload,
            Chunk::Data(data) => {
                self.bytes.extend_from_slice(data);
                if let Some((last_side, Piece::Bytes(last))) = self.pieces.last_mut()
                    && *last_side == side
                {
                    last.end = self.bytes.len();
                    return;
                }
                Piece::Bytes(self.bytes.len() - data.len()..self.bytes.len())
            }
            Chunk::Gap(missing, cause) => Piece::Gap(missing, cause),
            Chunk::End => Piece::End,
            Chunk::Depth => Piece::Depth,
        };
        self.pieces.push((side, piece));
    }
}
