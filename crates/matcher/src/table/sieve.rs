//! The filter for any number of literals.

use super::commonness::Commonness;
use super::kernel::{Bloom, Kernel, NARROW, WIDE};
use super::runs::{Member, Runs};
use super::span::{Bitmap, Span};
use crate::word::ones;
use crate::{Literal, word};

/// A filter of up to this many words stays in cache, so it can afford to be sparse.
const SMALL_FILTER: usize = 1 << 10;
const LARGEST_FILTER: usize = 1 << 20;

pub(super) struct Sieve {
    bloom: Bloom,
    /// It looks at one offset in this many: 1, 2 or 4.
    stride: usize,
    runs: Runs,
}

fn run_width(literal: &Literal, stride: usize) -> usize {
    if literal.bytes.len() >= WIDE + stride - 1 { WIDE } else { NARROW }
}

/// Where `stride` runs in a row may start. A run of one repeated byte would mark every offset of a packet's padding.
fn rows(literal: &Literal, stride: usize) -> impl Iterator<Item = usize> {
    let width = run_width(literal, stride);
    let is_padding = |run: &[u8]| run.iter().all(|byte| byte | 0x20 == run[0] | 0x20);
    let rows = literal.bytes.windows(width + stride - 1).take(Runs::FURTHEST - stride).enumerate();
    rows.filter(move |(_, row)| !row.windows(width).any(is_padding)).map(|(first, _)| first)
}

impl Sieve {
    /// Whether `literal` has `stride` runs in a row, and ones that are not mere padding.
    pub(super) fn takes(literal: &Literal, stride: usize) -> bool {
        rows(literal, stride).next().is_some()
    }

    pub(super) fn new(literals: &[Member<'_>], stride: usize) -> Sieve {
        let runs = literals.len() * stride;
        let mut bloom = Bloom::new(runs.clamp((4 * runs).min(SMALL_FILTER), LARGEST_FILTER));
        let (commonness, mut places) = (Commonness::new(literals), Vec::with_capacity(runs));
        for (index, (_, literal)) in literals.iter().enumerate() {
            let width = run_width(literal, stride);
            let cost =
                |first| literal.bytes[first..].windows(width).take(stride).map(|run| commonness.of(run)).sum::<f32>();
            let costs = rows(literal, stride).map(|first| (cost(first), first));
            let first = costs.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |row| row.1);
            for at in first..first + stride {
                bloom.insert(word(&literal.bytes[at..]), width == WIDE);
                places.push((index, at));
            }
        }
        Sieve { bloom, stride, runs: Runs::new(literals, &places) }
    }

    #[inline(always)]
    pub(super) fn scan(&self, kernel: impl Kernel, span: &Span<'_>, hit: &mut dyn FnMut(u32, usize)) {
        let mut blocks = [0; _];
        let mut bitmap = Bitmap::new(&mut blocks);
        span.filter(
            kernel,
            &mut bitmap,
            #[inline(always)]
            |block, _| self.marks(kernel, block),
        );
        for (block, marks) in bitmap.marked_blocks() {
            for bit in ones(marks) {
                self.runs.prefetch(span.data, span.start + block + Sieve::offset_of(bit));
            }
        }
        for (block, marks) in bitmap.marked_blocks() {
            for bit in ones(marks) {
                self.runs.confirm(span.data, span.start + block + Sieve::offset_of(bit), hit);
            }
        }
    }

    /// A bit for each offset of `block` at which a run may start.
    #[inline(always)]
    fn marks(&self, kernel: impl Kernel, block: &[u8]) -> u64 {
        let mut marks = u64::from(kernel.sieve(&self.bloom, block, 0));
        if self.stride < 4 {
            marks |= u64::from(kernel.sieve(&self.bloom, block, 2)) << 32;
        }
        if self.stride < 2 {
            marks |= u64::from(kernel.sieve(&self.bloom, block, 1)) << 16;
            marks |= u64::from(kernel.sieve(&self.bloom, block, 3)) << 48;
        }
        marks
    }

    /// The offset that a bit of the marks stands for.
    #[inline(always)]
    fn offset_of(bit: usize) -> usize {
        bit % 16 * 4 + bit / 16
    }
}
