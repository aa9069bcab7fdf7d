//! Weir's own search for many literals.
//!
//! Each literal is filed under a *run*: a few of its own bytes, chosen for being rare. A filter looks at 64 offsets at
//! once and marks those at which a run may start, and only there are literals compared. There are two filters:
//!
//! - The [`Sieve`] takes any number of literals. It hashes the bytes at every fourth offset, so a literal is filed
//!   under four runs in a row, and must be long enough to have them.
//! - The [`Shuffle`] takes the literals that are too short for that, and all of a small set. Its tables fit in
//!   registers. If it would be crowded, the sieve looks at more offsets and takes more of them.

mod kernel;
mod runs;
mod shuffle;
mod sieve;
#[cfg(target_arch = "x86_64")]
mod x86;

use self::kernel::{BLOCK, Block, FILLER, Kernel, Scalar};
use self::runs::{Member, Runs};
use self::shuffle::Shuffle;
use self::sieve::Sieve;
use crate::Literal;
use crate::vector::Width;
use crate::word::ones;

/// How many blocks are filtered before their marks are followed up, which keeps branches out of the filter's loop.
const BATCH: usize = 16;

pub(crate) struct Table {
    width: Width,
    sieve: Option<(Sieve, Runs)>,
    shuffle: Option<(Shuffle, Runs)>,
}

/// What the two filters found in one block.
#[derive(Clone, Copy, Default)]
struct Marks {
    start: usize,
    sieve: u64,
    shuffle: u64,
}

impl Table {
    pub(crate) fn new(literals: &[Literal], width: Width) -> Table {
        let fits = |&stride: &usize| {
            literals.iter().filter(|it| !Sieve::takes(it, stride)).count() <= Shuffle::capacity(width)
        };
        let stride = [4, 2].into_iter().find(fits).unwrap_or(1);
        let is_small = literals.len() <= Shuffle::capacity(width) / 4;
        let (short, long): (Vec<Member<'_>>, Vec<_>) =
            (0..).zip(literals).partition(|(_, literal)| is_small || !Sieve::takes(literal, stride));
        Table {
            width,
            sieve: (!long.is_empty()).then(|| Sieve::new(&long, stride)),
            shuffle: (!short.is_empty()).then(|| Shuffle::new(&short)),
        }
    }

    #[inline]
    pub(crate) fn scan(&self, data: &[u8], hit: &mut dyn FnMut(u32, usize)) {
        match self.width {
            #[cfg(target_arch = "x86_64")]
            Width::Avx512(cpu) => cpu.run(
                #[inline(always)]
                || self.scan_with(cpu, data, hit),
            ),
            #[cfg(target_arch = "x86_64")]
            Width::Avx2(cpu) => cpu.run(
                #[inline(always)]
                || self.scan_with(cpu, data, hit),
            ),
            Width::Scalar => self.scan_with(Scalar, data, hit),
        }
    }

    #[inline(always)]
    fn scan_with<K: Kernel>(&self, kernel: K, data: &[u8], hit: &mut dyn FnMut(u32, usize)) {
        let mut start = 0;
        if data.len() >= size_of::<Block>() {
            let mut batch = [Marks::default(); BATCH];
            while data.len() - start >= size_of::<Block>() {
                let mut marked = 0;
                while let Some(block) = data[start..].first_chunk::<{ size_of::<Block>() }>().filter(|_| marked < BATCH)
                {
                    let marks = self.filter(kernel, block, start);
                    batch[marked] = marks;
                    marked += usize::from(marks.sieve | marks.shuffle != 0);
                    start += BLOCK;
                }
                if let Some((_, runs)) = self.sieve.as_ref().filter(|_| marked > 1) {
                    for marks in &batch[..marked] {
                        for bit in ones(marks.sieve) {
                            runs.prefetch(data, marks.start + Sieve::offset_of(bit));
                        }
                    }
                }
                for marks in &batch[..marked] {
                    self.confirm(data, marks, hit);
                }
            }
        }
        while let Some(rest) = data.get(start..).filter(|rest| !rest.is_empty()) {
            let mut marks = if K::TAKES_PARTS {
                self.filter(kernel, rest, start)
            } else {
                let mut block: Block = [FILLER; _];
                block[..rest.len()].copy_from_slice(rest);
                self.filter(kernel, &block, start)
            };
            marks.shuffle &= u64::MAX >> BLOCK.saturating_sub(rest.len());
            if marks.sieve | marks.shuffle != 0 {
                self.confirm(data, &marks, hit);
            }
            start += BLOCK;
        }
    }

    #[inline(always)]
    fn filter(&self, kernel: impl Kernel, block: &[u8], start: usize) -> Marks {
        let mut marks = Marks { start, sieve: 0, shuffle: 0 };
        if let Some((sieve, _)) = &self.sieve {
            marks.sieve = sieve.marks(kernel, block);
        }
        if let Some((shuffle, _)) = &self.shuffle {
            marks.shuffle = kernel.shuffle(shuffle.groups(), block);
        }
        marks
    }

    #[inline(always)]
    fn confirm(&self, data: &[u8], marks: &Marks, hit: &mut dyn FnMut(u32, usize)) {
        if let Some((_, runs)) = &self.sieve {
            for bit in ones(marks.sieve) {
                runs.confirm(data, marks.start + Sieve::offset_of(bit), hit);
            }
        }
        if let Some((_, runs)) = &self.shuffle {
            for bit in ones(marks.shuffle) {
                runs.confirm(data, marks.start + bit, hit);
            }
        }
    }
}
