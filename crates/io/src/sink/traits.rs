//! What every sink does, and how it accounts for packets.

use std::ops::{Index, IndexMut};

use weir_packet::Burst;

use crate::error::Result;

/// The way to one sensor.
///
/// A sink may block: for as long as its reader needs with [`WhenFull::Wait`](crate::WhenFull::Wait), for some
/// milliseconds with `Drop`, and on a disk for as long as that takes. With live input, give each a thread.
pub trait Sink: Send {
    /// Delivers a burst. Each of its packets ends up in [`stats`](Self::stats), also after an error.
    fn send(&mut self, burst: &Burst) -> Result<()>;

    /// Writes out what is buffered, and does housekeeping. Call it about every 100 ms, or twice a second while idle.
    ///
    /// After an error, it succeeds only once the sink can deliver again.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Ends the output. Nothing is queued afterwards.
    fn finish(&mut self) -> Result<()> {
        self.flush()
    }

    /// The counts so far.
    fn stats(&self) -> SinkStats;

    /// Whether anything sent now could arrive: the link is up, or the ring has a reader.
    fn is_up(&mut self) -> bool {
        true
    }

    /// How many more bytes it can take before it has to drop, if it can tell.
    fn room(&mut self) -> Option<usize> {
        None
    }

    /// Its own counters, by names that begin with the sink's, such as `pcap_file_lost`.
    fn counters(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }

    /// Trouble that the sink has worked around, but that should show in the health of the run for now.
    fn problem(&self) -> Option<String> {
        None
    }
}

/// What became of the packets given to a sink: each is in `packets`, `queued` or `dropped`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SinkStats {
    /// Packets delivered. One that was cut into segments counts once.
    pub packets: u64,
    /// Their captured bytes.
    pub bytes: u64,
    /// Packets in a buffer of the sink's own.
    pub queued: u64,
    /// Packets lost.
    pub dropped: Drops,
    /// Of the packets delivered, those that were cut into TCP segments to fit.
    pub segmented: u64,
}

/// Why a sink lost a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DropReason {
    /// The link or the reader did not keep up.
    Full,
    /// The interface was down, or there was no route.
    LinkDown,
    /// It was too long for the link, and was not TCP that could be cut into segments.
    Oversize,
    /// The sink cannot carry its link type.
    LinkType,
    /// It was still in a ring that had no reader when the sink finished.
    NoReader,
    /// The system refused it for another reason, such as a full disk.
    Failed,
}

impl DropReason {
    /// Every reason.
    pub const ALL: [Self; 6] =
        [Self::Full, Self::LinkDown, Self::Oversize, Self::LinkType, Self::NoReader, Self::Failed];

    /// Its name in counters.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Full => "sink_full",
            Self::LinkDown => "link_down",
            Self::Oversize => "over_mtu",
            Self::LinkType => "link_type",
            Self::NoReader => "no_reader",
            Self::Failed => "send_failed",
        }
    }
}

/// A count of packets for each [`DropReason`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Drops([u64; DropReason::ALL.len()]);

impl Drops {
    /// Each reason's name and count, zeros included.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        DropReason::ALL.map(DropReason::name).into_iter().zip(self.0)
    }

    /// The sum over all reasons.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }
}

impl Index<DropReason> for Drops {
    type Output = u64;

    fn index(&self, reason: DropReason) -> &u64 {
        &self.0[reason as usize]
    }
}

impl IndexMut<DropReason> for Drops {
    fn index_mut(&mut self, reason: DropReason) -> &mut u64 {
        &mut self.0[reason as usize]
    }
}
