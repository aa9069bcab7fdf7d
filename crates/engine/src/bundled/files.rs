//! Capture files as the feed of a sensor that has no splitter before it.

use std::time::Duration;

use weir_io::{Read, Source};
use weir_packet::{BurstPool, Packet};

use crate::queue::Popped;
use crate::{CaptureSummary, Result};

/// A burst is dealt out once it has this many bytes. More would not be in cache by the time it is inspected.
const BURST_BYTES: usize = 192 << 10;

pub(crate) struct FileFeed {
    source: Box<dyn Source>,
    pool: BurstPool,
    /// An error that waits until the packets before it have been given.
    failure: Option<weir_io::Error>,
    pub(crate) counts: CaptureSummary,
}

impl FileFeed {
    pub(crate) fn new(source: Box<dyn Source>) -> Self {
        Self { source, pool: BurstPool::new(), failure: None, counts: CaptureSummary::default() }
    }

    pub(crate) fn next(&mut self, patience: Duration) -> Result<Popped> {
        let Self { source, pool, failure, counts } = self;
        failure.take().map_or(Ok(()), Err)?;
        let mut burst = pool.take();
        let mut otherwise = Popped::Empty;
        while burst.bytes() < BURST_BYTES && burst.len() < BURST_BYTES / 64 {
            let read = match source.read(if burst.is_empty() { patience } else { Duration::ZERO }) {
                Err(error) if !burst.is_empty() => {
                    *failure = Some(error);
                    break;
                }
                read => read?,
            };
            match read {
                Read::Frames(frames) => frames.iter().for_each(|&frame| burst.push(&Packet::decode(frame))),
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
