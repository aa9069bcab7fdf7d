//! What all sources share.

pub(crate) mod file;
pub(crate) mod live;

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use weir_packet::{Chunk, Frame};

use crate::error::Result;

/// The longest frame that a source yields, in bytes. It is libpcap's limit too.
pub const MAX_FRAME: usize = 256 << 10;

/// The most frames in a batch. Their descriptors take 8 KiB, and so stay in the first-level cache.
const BATCH: usize = 256;

/// A supply of frames.
pub trait Source: Send {
    /// Lends the next frames, waiting at most `timeout` for them. Frames lent before an error remain good input.
    fn read(&mut self, timeout: Duration) -> Result<Read<'_>>;

    /// Like [`read`](Self::read), with the chunk that the frames lie in if the source can share it.
    fn read_shared(&mut self, timeout: Duration) -> Result<(Read<'_>, Option<&Arc<Chunk>>)> {
        Ok((self.read(timeout)?, None))
    }

    /// Fails if frames that were kept by their place in the capture could not be [read again](weir_packet::Reread).
    fn check_rereads(&mut self) -> Result<()> {
        Ok(())
    }

    /// The counts so far. This may cost a system call.
    fn stats(&mut self) -> SourceStats;

    /// Whether frames are stamped by [`now`](crate::now) as they arrive, and are lost if not read in time. For a ring
    /// that depends on its writer, and is false while it has none.
    fn is_live(&self) -> bool;

    /// After [`Read::Idle`], a descriptor that polls as readable when frames come, if the source has one.
    fn poll_fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

/// The outcome of [`Source::read`].
#[derive(Debug)]
pub enum Read<'a> {
    /// Up to 256 frames. There may be none, if what was read held none or the filter took them all.
    Frames(&'a [Frame<'a>]),
    /// Nothing came. This may be said before the timeout has passed.
    Idle,
    /// The input has ended, or a stop was requested and what had been captured by then has been lent.
    End,
}

/// What a source did not lend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SourceStats {
    /// Frames lost before they could be read, because the kernel's or the ring's buffer was full.
    pub dropped: u64,
    /// Frames that the BPF filter refused. On an interface the kernel runs the filter, and does not count.
    pub bpf_filtered: u64,
    /// Datagrams on a VXLAN port that were not VXLAN.
    pub malformed: u64,
    /// Whether offloading has left frames without their final checksums, so that verifying them would mislead.
    pub offloaded_checksums: bool,
}

impl std::ops::Add for SourceStats {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            dropped: self.dropped + other.dropped,
            bpf_filtered: self.bpf_filtered + other.bpf_filtered,
            malformed: self.malformed + other.malformed,
            offloaded_checksums: self.offloaded_checksums || other.offloaded_checksums,
        }
    }
}

/// Room for a batch's descriptors, reused from one loan to the next.
#[derive(Default)]
struct Batch(Vec<Frame<'static>>);

impl Batch {
    /// An empty list for frames that live as long as the loan.
    fn start<'a>(&'a mut self) -> &'a mut Vec<Frame<'a>> {
        self.0.clear();
        // SAFETY: only the lifetime differs. This is the only way to the list and it empties it first, and a `Frame`
        // has no destructor, so a frame is never touched after its loan.
        unsafe { &mut *std::ptr::from_mut(&mut self.0).cast() }
    }
}

/// A filter run in this process, and the number of frames that it has refused.
#[derive(Default)]
struct Selector {
    bpf: Option<crate::Bpf>,
    refused: u64,
}

impl Selector {
    fn new(expression: Option<&str>) -> Result<Self> {
        Ok(Self { bpf: expression.map(crate::Bpf::new).transpose()?, refused: 0 })
    }

    fn apply<'a>(&mut self, frames: &'a mut Vec<Frame<'a>>) -> Read<'a> {
        if let Some(bpf) = &mut self.bpf {
            let offered = frames.len();
            frames.retain(|frame| bpf.matches(frame));
            self.refused += (offered - frames.len()) as u64;
        }
        Read::Frames(frames)
    }
}
