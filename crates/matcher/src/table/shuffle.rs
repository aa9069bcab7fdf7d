//! The filter whose tables fit in registers.
//!
//! Runs are sorted into buckets. An offset is marked if, for one bucket, each of the next bytes is one that some run of
//! the bucket has there.

use super::buckets::{self, MAX_BUCKETS};
use super::kernel::{Group, Kernel, POSITIONS};
use super::runs::{Member, Runs};
use super::span::{Bitmap, Marks, Span};
use crate::Literal;
use crate::vector::Width;
use crate::word::ones;

/// A further group of eight buckets is added for each time this many literals.
const PER_GROUP: usize = 24;

pub(super) struct Shuffle {
    groups: Groups,
    runs: Runs,
}

/// The filter's tables, without the literals.
pub(super) struct Groups(Box<[Group]>);

/// The bytes that match `literal` at `at`. Past its end, any do.
fn matching(literal: &Literal, at: usize) -> impl Iterator<Item = u8> {
    let (bytes, other_case) = literal.cases_at(at).map_or((0..=u8::MAX, None), |(byte, other)| (byte..=byte, other));
    bytes.chain(other_case)
}

impl Shuffle {
    /// With more literals than this, it marks too many offsets to compare them at each.
    pub(super) fn capacity(width: Width) -> usize {
        if width.looks_up_bytes() { 96 } else { 48 }
    }

    pub(super) fn new(literals: &[Member<'_>]) -> Shuffle {
        let starts = |literal: &Literal| literal.bytes.len().saturating_sub(POSITIONS).min(Runs::FURTHEST) + 1;
        let choices = Vec::from_iter(literals.iter().map(|&(_, literal)| (literal, vec![0.0; starts(literal)])));
        let (groups, places) = Groups::new(&choices, literals.len().div_ceil(PER_GROUP), &[]);
        Shuffle { groups, runs: Runs::new(literals, &places) }
    }

    #[inline(always)]
    pub(super) fn scan(&self, kernel: impl Kernel, span: &Span<'_>, hit: &mut dyn FnMut(u32, usize)) {
        let mut blocks = [0; _];
        let mut bitmap = Bitmap::new(&mut blocks);
        self.groups.filter(kernel, span, &mut bitmap);
        for (block, marks) in bitmap.marked_blocks() {
            for bit in ones(marks) {
                self.runs.confirm(span.data, span.start + block + bit, hit);
            }
        }
    }
}

impl Group {
    /// Files the run of `literal` that starts `at`.
    fn insert(&mut self, bucket: usize, literal: &Literal, at: usize) {
        for position in 0..POSITIONS {
            for byte in matching(literal, at + position).map(usize::from) {
                self.by_byte[position][byte % 128] |= 1 << bucket;
                self.by_nibble[position][0][byte % 16] |= 1 << bucket;
                self.by_nibble[position][1][byte / 16] |= 1 << bucket;
            }
        }
    }
}

impl Groups {
    /// Up to so many `groups`, for literals as [`buckets::sort`] takes them. Also gives each one's index, and where its
    /// run starts. If any others are `watched`, they get the last bucket to themselves.
    pub(super) fn new(
        literals: &[(&Literal, Vec<f32>)],
        groups: usize,
        watched: &[Member<'_>],
    ) -> (Groups, Vec<(usize, usize)>) {
        let empty = || Group { by_byte: [[0; _]; _], by_nibble: [[[0; _]; _]; _] };
        let mut groups = Vec::from_iter((0..groups.min(MAX_BUCKETS / 8)).map(|_| empty()));
        let buckets = 8 * groups.len() - usize::from(!watched.is_empty());
        let places = buckets::sort(literals, buckets);
        for ((literal, _), place) in literals.iter().zip(&places) {
            groups[place.bucket / 8].insert(place.bucket % 8, literal, place.at);
        }
        for (_, literal) in watched {
            groups[buckets / 8].insert(buckets % 8, literal, 0);
        }
        (Groups(groups.into()), places.iter().map(|place| place.at).enumerate().collect())
    }

    /// Notes the `marks` of all buckets, and answers whether the last bucket had any. There is a loop for each number of
    /// groups, so that it loads their tables once.
    #[inline(always)]
    pub(super) fn filter(&self, kernel: impl Kernel, span: &Span<'_>, marks: &mut impl Marks) -> bool {
        #[inline(always)]
        fn run<K: Kernel, const N: usize>(
            kernel: K,
            groups: [K::Tables<'_>; N],
            span: &Span<'_>,
            marks: &mut impl Marks,
        ) -> bool {
            let mut by_last_bucket = 0;
            span.filter(
                kernel,
                marks,
                #[inline(always)]
                |block, present| {
                    let shuffled = kernel.shuffle(&groups, block);
                    by_last_bucket |= shuffled.by_last_bucket & present;
                    shuffled.by_any_bucket & present
                },
            );
            by_last_bucket != 0
        }
        match &self.0[..] {
            [] => false,
            [a] => run(kernel, [kernel.load_group(a)], span, marks),
            [a, b] => run(kernel, [kernel.load_group(a), kernel.load_group(b)], span, marks),
            [a, b, c, ..] => {
                run(kernel, [kernel.load_group(a), kernel.load_group(b), kernel.load_group(c)], span, marks)
            }
        }
    }
}
