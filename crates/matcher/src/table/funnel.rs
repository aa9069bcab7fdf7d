//! The filter for some hundreds or thousands of literals.
//!
//! A shuffle filter of so many literals marks a few offsets in a hundred. That is too many to compare the literals at,
//! but far fewer than the sieve hashes. So the marked offsets are listed, and only those are tried in a Bloom filter.
//!
//! Literals that are too short for it need a pass of their own. If they are few, one of its buckets watches for them, and
//! most spans are spared that pass.

use super::commonness::Commonness;
use super::kernel::{Kernel, Offsets, POSITIONS};
use super::narrowing::{Narrowing, WIDEST};
use super::runs::{Member, Runs};
use super::shuffle::Groups;
use super::span::{Listing, Span};
use crate::Literal;
use crate::vector::Width;

/// How many marked offsets cost as much as one at which a run really starts.
const RUN_COST: f32 = 10.0;
/// With more short literals than this, or with shorter ones, their bucket would mark nearly every span.
const MAX_WATCHED: usize = 4;
const SHORTEST_WATCHED: usize = POSITIONS - 1;

pub(super) struct Funnel {
    groups: Groups,
    narrowing: Narrowing,
    runs: Runs,
    watches_short: bool,
}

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

    pub(super) fn new(literals: &[Member<'_>], short: &[Member<'_>], width: Width) -> Funnel {
        let commonness = Commonness::new(literals);
        let run = |literal: &Literal, at: usize| at..literal.bytes.len().min(at + WIDEST);
        let costs = |literal: &Literal| {
            let starts = 0..=(literal.bytes.len() - POSITIONS).min(Runs::FURTHEST);
            starts.map(|at| RUN_COST * commonness.of(&literal.bytes[run(literal, at)])).collect()
        };
        let choices = Vec::from_iter(literals.iter().map(|&(_, literal)| (literal, costs(literal))));
        let per_group = if width.looks_up_bytes() { 500 } else { 100 };
        let watches_short =
            (1..=MAX_WATCHED).contains(&short.len()) && short.iter().all(|(_, it)| it.bytes.len() >= SHORTEST_WATCHED);
        let watched = if watches_short { short } else { &[] };
        let (groups, places) = Groups::new(&choices, literals.len().div_ceil(per_group), watched);
        let runs =
            Vec::from_iter(places.iter().map(|&(index, at)| &literals[index].1.bytes[run(literals[index].1, at)]));
        Funnel { groups, narrowing: Narrowing::new(&runs), runs: Runs::new(literals, &places), watches_short }
    }

    /// Answers whether the span may also have one of the short literals.
    #[inline(always)]
    pub(super) fn scan(
        &self,
        kernel: impl Kernel,
        span: &Span<'_>,
        room: &mut Offsets,
        hit: &mut dyn FnMut(u32, usize),
    ) -> bool {
        let mut listing = Listing::new(room);
        let has_short = self.groups.filter(kernel, span, &mut listing);
        let listed = listing.len();
        let kept = kernel.narrow(&self.narrowing, span.rest(), room, listed);
        let offsets = || room[..kept].iter().map(|&offset| span.start + usize::from(offset));
        if kept > 1 {
            for offset in offsets() {
                self.runs.prefetch(span.data, offset);
            }
        }
        for offset in offsets() {
            self.runs.confirm(span.data, offset, hit);
        }
        has_short || !self.watches_short
    }
}
