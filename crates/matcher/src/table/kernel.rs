//! The filters' inner loops, as any CPU runs them. The vector forms mark the same offsets, or a few more.

use super::narrowing::{self, Narrowing};
use super::words::Words;
use crate::word::{CASE_BITS, ones};

/// The offsets that are filtered at once.
pub(super) const BLOCK: usize = 64;
/// The most blocks in a span.
pub(super) const BLOCKS: usize = 32;
/// Room for all the offsets of a span, and for a kernel to write a block's worth past them.
pub(crate) type Offsets = [u16; (BLOCKS + 1) * BLOCK];
/// A block's bytes, and those that a run at its last offset reaches.
pub(super) type Block = [u8; BLOCK + 8];

/// Stands for the bytes past the end. Few literals have it.
pub(super) const FILLER: u8 = 0xd7;

pub(super) const FOLD: u32 = CASE_BITS as u32;
/// A run in the Bloom filter has this many bytes if its literal is long enough, and otherwise `NARROW`.
pub(super) const WIDE: usize = 7;
pub(super) const NARROW: usize = 4;
/// Multipliers for a run's word in the filter, for its bits by its first four bytes, and by its next four. The last
/// shifts out the bytes that a wide run does not have.
pub(super) const MIX: [u32; 3] = [narrowing::MIX[0], narrowing::MIX[1], narrowing::MIX[2] << (8 * (2 * NARROW - WIDE))];
/// Each byte of a hash names a bit in the same byte of a word, by what is left when it is shifted this far.
pub(super) const BIT_SHIFT: u32 = 5;

/// How many bytes of a run the shuffle filter tests.
pub(super) const POSITIONS: usize = 4;

/// A Bloom filter in which the bits of one run share a word.
pub(super) struct Bloom {
    pub(super) words: Words,
}

impl Bloom {
    pub(super) fn new(words: usize) -> Bloom {
        Bloom { words: Words::new(words) }
    }

    /// The word of the eight bytes in `run`, their bits as a narrow run, and their bits as a wide one.
    #[inline(always)]
    fn place(&self, run: u64) -> (usize, [u32; 2]) {
        let (first, second) = (run as u32 | FOLD, (run >> 32) as u32 | FOLD);
        let narrow = first.wrapping_mul(MIX[1]);
        let bits = |hash: u32| u32::from_le_bytes(hash.to_le_bytes().map(|byte| 1 << (byte >> BIT_SHIFT)));
        let word = first.wrapping_mul(MIX[0]) >> self.words.shift();
        (word as usize, [bits(narrow), bits(second.wrapping_mul(MIX[2]).wrapping_add(narrow))])
    }

    pub(super) fn insert(&mut self, run: u64, is_wide: bool) {
        let (word, bits) = self.place(run);
        self.words[word] |= bits[usize::from(is_wide)];
    }
}

/// Eight buckets of runs. A table gives, for a byte at one position, a bit for each bucket that has it there.
#[repr(C, align(64))]
pub(super) struct Group {
    /// By the low seven bits.
    pub(super) by_byte: [[u8; 128]; POSITIONS],
    /// By the low four bits and by the high four, for CPUs that look up no more than sixteen bytes.
    pub(super) by_nibble: [[[u8; 16]; 2]; POSITIONS],
}

/// A bit for each offset of a block that the shuffle filter has marked.
pub(super) struct Shuffled {
    pub(super) by_any_bucket: u64,
    /// By the last bucket of the last group.
    pub(super) by_last_bucket: u64,
}

pub(super) trait Kernel: Copy {
    /// Whether it takes less than a whole [`Block`], and reads [`FILLER`] after that.
    const TAKES_PARTS: bool = false;

    /// A group's tables, in the form that it looks bytes up in.
    type Tables<'a>: Copy;

    fn load_group(self, group: &Group) -> Self::Tables<'_>;

    /// A bit for each of the sixteen offsets `phase`, `phase + 4` and so on at which `bloom` may have a run.
    fn sieve(self, bloom: &Bloom, block: &[u8], phase: usize) -> u16;

    /// The offsets at which all positions are in one bucket.
    fn shuffle(self, groups: &[Self::Tables<'_>], block: &[u8]) -> Shuffled;

    /// Writes the number of each of the `marks`, plus `base`, to the start of `offsets`. It may change the rest of them.
    #[inline(always)]
    fn list(self, marks: u64, base: u16, offsets: &mut [u16; BLOCK]) {
        for (offset, bit) in offsets.iter_mut().zip(ones(marks)) {
            *offset = base + bit as u16;
        }
    }

    /// [`Narrowing::narrow`] for the first `listed` of `offsets`.
    #[inline(always)]
    fn narrow(self, filter: &Narrowing, data: &[u8], offsets: &mut Offsets, listed: usize) -> usize {
        filter.narrow(data, &mut offsets[..listed])
    }
}

#[derive(Clone, Copy)]
pub(super) struct Scalar;

impl Kernel for Scalar {
    type Tables<'a> = &'a Group;

    #[inline(always)]
    fn load_group(self, group: &Group) -> &Group {
        group
    }

    #[inline(always)]
    fn sieve(self, bloom: &Bloom, block: &[u8], phase: usize) -> u16 {
        (0..16).fold(0, |marks, lane| {
            let run = block[4 * lane + phase % 4..].first_chunk().map_or(0, |run| u64::from_le_bytes(*run));
            let (word, [narrow, wide]) = bloom.place(run);
            let absent = !bloom.words[word];
            marks | u16::from((narrow & absent == 0) | (wide & absent == 0)) << lane
        })
    }

    #[inline(always)]
    fn shuffle(self, groups: &[&Group], block: &[u8]) -> Shuffled {
        let mut marks = Shuffled { by_any_bucket: 0, by_last_bucket: 0 };
        for at in 0..BLOCK {
            let mut buckets = 0;
            for group in groups {
                let tables = group.by_byte.iter().zip(&block[at..]);
                buckets = tables.fold(!0, |left, (table, byte)| left & table[usize::from(byte & 127)]);
                marks.by_any_bucket |= u64::from(buckets != 0) << at;
            }
            marks.by_last_bucket |= u64::from(buckets >> 7) << at;
        }
        marks
    }
}
