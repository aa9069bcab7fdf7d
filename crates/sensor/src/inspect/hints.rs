//! What a worker that matched ahead leaves for the worker that owns the flow.

use std::ops::Range;

use weir_rules::Direction;

use crate::detector::Hit;

/// What a helper found in one packet's payload.
#[derive(Clone, Copy)]
pub(crate) struct Hint<'a> {
    /// The direction that it took the packet to travel in.
    pub(crate) direction: Direction,
    /// Names the run.
    pub(crate) run: u64,
    /// Whether the packet begins its run, so that a literal which starts before it was not seen.
    pub(crate) is_first: bool,
    /// The bytes of the run after this packet.
    pub(crate) after: u32,
    /// The literals that end in the payload, with the offset at which they do.
    pub(crate) hits: &'a [(Hit, u32)],
}

/// The hints for one job.
pub(crate) struct Hints {
    pub(crate) generation: u32,
    /// By index in the burst, with the place of its hits.
    pub(crate) packets: Vec<Option<(Hint<'static>, Range<usize>)>>,
    pub(crate) hits: Vec<(Hit, u32)>,
}

impl Hints {
    #[inline]
    pub(crate) fn get(&self, index: u32) -> Option<Hint<'_>> {
        let (hint, hits) = self.packets[index as usize].as_ref()?;
        Some(Hint { hits: &self.hits[hits.clone()], ..*hint })
    }
}
