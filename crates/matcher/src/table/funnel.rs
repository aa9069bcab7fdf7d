//! The filter for some hundreds or thousands of literals.
//!
//! A shuffle filter of so many literals marks a few offsets in a hundred. That is too many to compare the literals at,
//! but far fewer than the sieve hashes. So the marked offsets are listed, and only those are tried in a Bloom filter.

use super::commonness::Commonness;
use super::kernel::{BLOCK, Kernel, MIX, POSITIONS};
use super::runs::{Member, Runs};
use super::shuffle::Groups;
use super::span::Span;
use crate::vector::Width;
use crate::word::{CASE_BITS, ones};
use crate::{Literal, word};

/// How many marked offsets cost as much as one at which a run really starts.
const RUN_COST: f32 = 10.0;
/// The most bytes of a run that the Bloom filter tests.
const WIDEST: usize = size_of::<u64>();

pub(super) struct Funnel {
    groups: Groups,
    /// A power of two of them, by the hash of a run's first four bytes.
    words: Box<[Word]>,
    shift: u32,
    runs: Runs,
}

/// A word of the Bloom filter, and in its low byte how many bits are cut from each run to leave what its shortest has.
#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    /// The bits of `run`.
    #[inline(always)]
    fn bits(self, run: u64) -> u32 {
        let hash = run.wrapping_shl(self.0).wrapping_mul(0x9e37_79b9_85eb_ca6b);
        PATTERNS[(hash >> 56) as usize]
    }
}

/// Three of the upper 24 bits each.
static PATTERNS: [u32; 256] = {
    let (mut patterns, mut at) = ([0; _], 0);
    while at < patterns.len() {
        patterns[at] = 1 << (8 + at % 8) | 1 << (16 + at / 8 % 8) | 1 << (24 + (at / 64 * 2 + at + at / 8) % 8);
        at += 1;
    }
    patterns
};

impl Funnel {
    /// With more literals than this, its shuffle filter marks so many offsets that the sieve is quicker.
    pub(super) fn capacity(width: Width) -> usize {
        match width {
            Width::Scalar => 0,
            #[cfg(target_arch = "x86_64")]
            Width::Avx2(_) => 200,
            #[cfg(target_arch = "x86_64")]
            Width::Avx512(_) => 6000,
        }
    }

    pub(super) fn takes(literal: &Literal) -> bool {
        literal.bytes.len() >= POSITIONS
    }

    pub(super) fn new(literals: &[Member<'_>], width: Width) -> Funnel {
        let commonness = Commonness::new(literals);
        let run = |literal: &Literal, at: usize| at..literal.bytes.len().min(at + WIDEST);
        let costs = |literal: &Literal| {
            let starts = 0..=(literal.bytes.len() - POSITIONS).min(Runs::FURTHEST);
            starts.map(|at| RUN_COST * commonness.of(&literal.bytes[run(literal, at)])).collect()
        };
        let choices = Vec::from_iter(literals.iter().map(|&(_, literal)| (literal, costs(literal))));
        let per_group = if width.looks_up_bytes() { 500 } else { 100 };
        let (groups, places) = Groups::new(&choices, literals.len().div_ceil(per_group));
        let words = (literals.len() / 2).max(64).next_power_of_two();
        let mut funnel = Funnel {
            groups,
            runs: Runs::new(literals, &places),
            words: vec![Word(0); words].into(),
            shift: u32::BITS - words.ilog2(),
        };
        let runs = || places.iter().map(|&(index, at)| &literals[index].1.bytes[run(literals[index].1, at)]);
        for run in runs() {
            let Word(cut) = &mut funnel.words[funnel.index(word(run) | CASE_BITS)];
            *cut = (*cut).max(8 * (WIDEST - run.len()) as u32);
        }
        for run in runs().map(|run| word(run) | CASE_BITS) {
            let word = &mut funnel.words[funnel.index(run)];
            word.0 |= word.bits(run);
        }
        funnel
    }

    #[inline(always)]
    fn index(&self, run: u64) -> usize {
        ((run as u32).wrapping_mul(MIX[0]) >> self.shift) as usize
    }

    #[inline(always)]
    pub(super) fn scan(&self, kernel: impl Kernel, span: &mut Span<'_>, hit: &mut dyn FnMut(u32, usize)) {
        self.groups.filter(kernel, span);
        let (mut blocks, mut offsets) = (span.marked_blocks().peekable(), [0; 2 * BLOCK]);
        while blocks.peek().is_some() {
            let mut listed = 0;
            while let Some(room) = offsets[listed..].first_chunk_mut()
                && let Some((block, marks)) = blocks.next()
            {
                kernel.list(marks, block as u16, room);
                listed += marks.count_ones() as usize;
            }
            for offsets in offsets[..listed].chunks(u64::BITS as usize) {
                self.confirm(span, offsets, hit);
            }
        }
    }

    /// Reports the literals that have a run at any of up to 64 `offsets` in `span`.
    #[inline(always)]
    fn confirm(&self, span: &Span<'_>, offsets: &[u16], hit: &mut dyn FnMut(u32, usize)) {
        let kept = self.narrow(&span.data[span.start..], offsets);
        let offset = |index: usize| span.start + usize::from(offsets[index]);
        if kept.count_ones() > 1 {
            for index in ones(kept) {
                self.runs.prefetch(span.data, offset(index));
            }
        }
        for index in ones(kept) {
            self.runs.confirm(span.data, offset(index), hit);
        }
    }

    /// A bit for each of the `offsets` at which a run may start in `data`. No branch depends on which they are.
    #[inline(always)]
    fn narrow(&self, data: &[u8], offsets: &[u16]) -> u64 {
        let mut kept = 0;
        for &offset in offsets.iter().rev() {
            let run = word(data.get(offset.into()..).unwrap_or_default()) | CASE_BITS;
            let word = self.words[self.index(run)];
            kept = 2 * kept + u64::from(word.bits(run) & !word.0 == 0);
        }
        kept
    }
}
