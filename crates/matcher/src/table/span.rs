//! The part of the data that is filtered before any of its marks is followed up, which keeps branches out of the
//! filters' loops.

use super::kernel::{BLOCK, Block, FILLER, Kernel};
use crate::word::ones;

/// The most blocks in a span.
const BLOCKS: usize = 32;

pub(super) struct Span<'a> {
    /// All the data, and where in it the span starts.
    pub(super) data: &'a [u8],
    pub(super) start: usize,
    /// What the last filter has found in each block, and a bit for each block where that is anything.
    marks: [u64; BLOCKS],
    marked: u64,
}

impl<'a> Span<'a> {
    #[inline(always)]
    pub(super) fn first(data: &'a [u8]) -> Self {
        Span { data, start: 0, marks: [0; _], marked: 0 }
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.start >= self.data.len()
    }

    #[inline(always)]
    pub(super) fn advance(&mut self) {
        self.start += BLOCKS * BLOCK;
    }

    /// Runs `filter` on each block. It is also given a bit for each of the block's offsets that lies in the data.
    #[inline(always)]
    pub(super) fn filter<K: Kernel>(&mut self, filter: impl Fn(&[u8], u64) -> u64) {
        let (mut rest, mut index, mut marked) = (&self.data[self.start..], 0, 0);
        let mut note = |index: usize, marks: u64| {
            self.marks[index] = marks;
            marked |= u64::from(marks != 0) << index;
        };
        while index < BLOCKS
            && let Some(block) = rest.first_chunk::<{ size_of::<Block>() }>()
        {
            note(index, filter(block, u64::MAX));
            rest = &rest[BLOCK..];
            index += 1;
        }
        while index < BLOCKS && !rest.is_empty() {
            let present = u64::MAX >> BLOCK.saturating_sub(rest.len());
            if K::TAKES_PARTS {
                note(index, filter(rest, present));
            } else {
                let mut block: Block = [FILLER; _];
                block[..rest.len()].copy_from_slice(rest);
                note(index, filter(&block, present));
            }
            rest = &rest[rest.len().min(BLOCK)..];
            index += 1;
        }
        self.marked = marked;
    }

    /// The blocks that the last filter has marked, each with its offset in the span.
    #[inline(always)]
    pub(super) fn marked_blocks(&self) -> impl Iterator<Item = (usize, u64)> {
        ones(self.marked).map(|index| (index * BLOCK, self.marks[index % BLOCKS]))
    }
}
