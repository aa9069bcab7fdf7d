//! Capture files as the feed of a sensor that has no splitter before it.

use std::time::Duration;

use weir_io::{Read, Source};
use weir_packet::BurstPool;

use crate::error::Result;
use crate::queue::Popped;
use crate::summary::CaptureSummary;

/// Large packets are best inspected while they are still in cache, in bursts of about this many bytes.
const CACHED_BYTES: usize = 400 << 10;
/// Packets under this size cost more in rule tables than in bytes, and gain from being grouped in a long burst. On mixed
/// traffic that saves a sixth of the time.
const SMALL_PACKET: usize = 400;
/// Flows are evicted only between bursts, and each packet may begin one. So a burst has a packet for every so many bytes
/// of `flow.memory`, within these bounds. In longer bursts, workers drift apart and wait longer for each other's thresholds.
const MEMORY_PER_PACKET: u64 = 26 << 10;
const MAX_PACKETS: (u64, u64) = (2500, 5000);

pub(crate) struct FileFeed {
    source: Box<dyn Source>,
    pool: BurstPool,
    max_packets: usize,
    /// An error that waits until the packets before it have been given.
    failure: Option<weir_io::Error>,
    pub(crate) counts: CaptureSummary,
}

impl FileFeed {
    pub(crate) fn new(source: Box<dyn Source>, flow_memory: u64) -> Self {
        let max_packets = (flow_memory / MEMORY_PER_PACKET).clamp(MAX_PACKETS.0, MAX_PACKETS.1) as usize;
        Self { source, pool: BurstPool::new(), max_packets, failure: None, counts: CaptureSummary::default() }
    }

    pub(crate) fn next(&mut self, patience: Duration) -> Result<Popped> {
        let Self { source, pool, max_packets, failure, counts } = self;
        failure.take().map_or(Ok(()), Err)?;
        let mut burst = pool.take();
        let mut otherwise = Popped::Empty;
        while burst.bytes() < CACHED_BYTES + SMALL_PACKET * burst.len() && burst.len() < *max_packets {
            let (read, chunk) = match source.read_shared(if burst.is_empty() { patience } else { Duration::ZERO }) {
                Err(error) if !burst.is_empty() => {
                    *failure = Some(error);
                    break;
                }
                read => read?,
            };
            match read {
                Read::Frames(frames) => burst.push_frames(frames, chunk),
                Read::Idle => break,
                Read::End => {
                    otherwise = Popped::Closed;
                    break;
                }
            }
        }
        counts.packets += burst.len() as u64;
        counts.bytes += burst.bytes() as u64;
        counts.filtered = source.stats().bpf_filtered;
        Ok(if burst.is_empty() { otherwise } else { Popped::Burst(burst) })
    }
}
