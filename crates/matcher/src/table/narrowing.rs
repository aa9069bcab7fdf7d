//! The Bloom filter that narrows down the offsets which a funnel's shuffle filter has marked.

use super::words::Words;
use crate::word;
use crate::word::CASE_BITS;

/// The most bytes of a run that it tests.
pub(super) const WIDEST: usize = size_of::<u64>();
/// Multipliers for a run's word, for its bits by its first four bytes, and by its next four.
pub(super) const MIX: [u32; 3] = [0x9e37_79b1, 0x85eb_ca6b, 0xc2b2_ae35];
/// Where the three-bit fields of a run's hash start. Each names a bit in one of the upper three bytes of its word.
pub(super) const FIELDS: [u8; 3] = [23, 26, 29];

/// A run's first four bytes choose its word. The low byte of that says how many bits are cut from the next four, to leave
/// what the shortest run of the word has.
pub(super) struct Narrowing {
    pub(super) words: Words,
}

impl Narrowing {
    /// Each of `runs` has from four to [`WIDEST`] bytes.
    pub(super) fn new(runs: &[&[u8]]) -> Narrowing {
        let mut filter = Narrowing { words: Words::new((runs.len() / 2).max(64)) };
        for run in runs {
            let index = filter.index(word(run));
            let cut = &mut filter.words[index];
            *cut = (*cut).max(8 * (WIDEST - run.len()) as u32);
        }
        for run in runs.iter().map(|run| word(run)) {
            let index = filter.index(run);
            let word = &mut filter.words[index];
            *word |= bits(run, *word as u8);
        }
        filter
    }

    #[inline(always)]
    fn index(&self, run: u64) -> usize {
        (((run | CASE_BITS) as u32).wrapping_mul(MIX[0]) >> self.words.shift()) as usize
    }

    /// Moves the `offsets` at which a run may start in `data` to the front, and counts them. No branch depends on which
    /// they are.
    #[inline(always)]
    pub(super) fn narrow(&self, data: &[u8], offsets: &mut [u16]) -> usize {
        let mut kept = 0;
        for index in 0..offsets.len() {
            let offset = offsets[index];
            let run = word(&data[offset.into()..]);
            let word = self.words[self.index(run)];
            offsets[kept] = offset;
            kept += usize::from(bits(run, word as u8) & !word == 0);
        }
        kept
    }
}

/// The bits that `run` has in a word with this `cut`.
#[inline(always)]
fn bits(run: u64, cut: u8) -> u32 {
    let run = run | CASE_BITS;
    let second = ((run >> 32) << cut) as u32;
    let hash = (run as u32).wrapping_mul(MIX[1]).wrapping_add(second.wrapping_mul(MIX[2]));
    let [low, middle, high] = FIELDS.map(|at| 1 << (hash >> at & 7));
    u32::from_le_bytes([0, low, middle, high])
}
