//! Bytes that a source shares instead of lending, so that its frames need not be copied.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

/// A capture whose bytes can be read again, as those of a plain file can.
pub trait Reread: Send + Sync + UnwindSafe + RefUnwindSafe {
    /// Fills `bytes` from `offset` on, and answers whether it could. If not, its source reports why.
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> bool;
}

/// Where some bytes are in a capture.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// The capture.
    pub capture: &'a Arc<dyn Reread>,
    /// The offset of the first of them.
    pub offset: u64,
}

/// A piece of a capture, in which the frames of one or more batches lie.
#[derive(Default)]
#[non_exhaustive]
pub struct Chunk {
    /// The frames, and whatever is between and around them.
    pub bytes: Vec<u8>,
    /// The capture if it can be read again, and the offset in it of `bytes[0]`, which wraps.
    pub place: Option<(Arc<dyn Reread>, u64)>,
}

impl Chunk {
    /// Where `data` starts among its bytes, if it is a slice of them.
    #[inline(always)]
    pub(crate) fn position_of(&self, data: &[u8]) -> Option<u32> {
        let start = data.as_ptr().addr().wrapping_sub(self.bytes.as_ptr().addr());
        u32::try_from(start).ok().filter(|_| start < self.bytes.len() && data.len() <= self.bytes.len() - start)
    }
}
