//! The part of the data that is filtered before any of its marks is followed up, which keeps branches out of the
//! filters' loops.

use super::kernel::{BLOCK, BLOCKS, Block, FILLER, Kernel, Offsets};
use crate::word::ones;

pub(super) struct Span<'a> {
    /// All the data, and where in it the span starts.
    pub(super) data: &'a [u8],
    pub(super) start: usize,
}

impl<'a> Span<'a> {
    #[inline(always)]
    pub(super) fn first(data: &'a [u8]) -> Self {
        Span { data, start: 0 }
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.start >= self.data.len()
    }

    #[inline(always)]
    pub(super) fn advance(&mut self) {
        self.start += BLOCKS * BLOCK;
    }

    /// Its bytes, and all that follow.
    #[inline(always)]
    pub(super) fn rest(&self) -> &'a [u8] {
        &self.data[self.start..]
    }

    /// Runs `filter` on each block. It is also given a bit for each of the block's offsets that lies in the data.
    #[inline(always)]
    pub(super) fn filter<K: Kernel>(
        &self,
        kernel: K,
        marks: &mut impl Marks,
        mut filter: impl FnMut(&[u8], u64) -> u64,
    ) {
        let (mut rest, mut index) = (self.rest(), 0);
        while index < BLOCKS
            && let Some(block) = rest.first_chunk::<{ size_of::<Block>() }>()
        {
            marks.note(kernel, index, filter(block, u64::MAX));
            rest = &rest[BLOCK..];
            index += 1;
        }
        while index < BLOCKS && !rest.is_empty() {
            let present = u64::MAX >> BLOCK.saturating_sub(rest.len());
            if K::TAKES_PARTS {
                marks.note(kernel, index, filter(rest, present));
            } else {
                let mut block: Block = [FILLER; _];
                block[..rest.len()].copy_from_slice(rest);
                marks.note(kernel, index, filter(&block, present));
            }
            rest = &rest[rest.len().min(BLOCK)..];
            index += 1;
        }
    }
}

/// What a filter has found in a span.
pub(super) trait Marks {
    /// Takes a bit for each offset of the block with this `index`. Blocks come in order.
    fn note(&mut self, kernel: impl Kernel, index: usize, marks: u64);
}

/// Marks as they come, for a filter that marks few blocks.
pub(super) struct Bitmap<'a> {
    /// They are borrowed, so that `marked` can stay in a register.
    blocks: &'a mut [u64; BLOCKS],
    /// A bit for each block that has any.
    marked: u64,
}

impl<'a> Bitmap<'a> {
    #[inline(always)]
    pub(super) fn new(blocks: &'a mut [u64; BLOCKS]) -> Self {
        Bitmap { blocks, marked: 0 }
    }

    /// The blocks that have marks, each with its offset in the span.
    #[inline(always)]
    pub(super) fn marked_blocks(&self) -> impl Iterator<Item = (usize, u64)> {
        ones(self.marked).map(|index| (index * BLOCK, self.blocks[index % BLOCKS]))
    }
}

impl Marks for Bitmap<'_> {
    #[inline(always)]
    fn note(&mut self, _: impl Kernel, index: usize, marks: u64) {
        self.blocks[index] = marks;
        self.marked |= u64::from(marks != 0) << index;
    }
}

/// Marks as offsets in the span, for a filter that marks most blocks.
pub(super) struct Listing<'a> {
    offsets: &'a mut Offsets,
    len: usize,
}

impl<'a> Listing<'a> {
    #[inline(always)]
    pub(super) fn new(offsets: &'a mut Offsets) -> Self {
        Listing { offsets, len: 0 }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len
    }
}

impl Marks for Listing<'_> {
    #[inline(always)]
    fn note(&mut self, kernel: impl Kernel, index: usize, marks: u64) {
        // Before its last block a span has fewer marks than this, so the remainder only spares a check of the bounds.
        if let Some(room) = self.offsets[self.len % (BLOCKS * BLOCK)..].first_chunk_mut() {
            kernel.list(marks, (index * BLOCK) as u16, room);
        }
        self.len += marks.count_ones() as usize;
    }
}
