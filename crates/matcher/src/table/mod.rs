//! Weir's own search for many literals.
//!
//! Each literal is filed under a *run*: a few of its own bytes, chosen for being rare. A filter looks at 64 offsets at
//! once and marks those at which a run may start, and only there are literals compared. There are three filters:
//!
//! - The [`Shuffle`] has its tables in registers. It takes all of a small set, and the literals that are too short for
//!   the other two.
//! - The [`Funnel`] takes some thousands of literals with AVX-512, and some hundreds with AVX2.
//! - The [`Sieve`] takes any number. It hashes the bytes at every fourth offset, so a literal is filed under four runs
//!   in a row, and must be long enough to have them. If the shuffle filter would be crowded, it looks at more offsets.

mod buckets;
mod commonness;
mod funnel;
mod kernel;
mod narrowing;
mod runs;
mod shuffle;
mod sieve;
mod span;
mod words;
#[cfg(target_arch = "x86_64")]
mod x86;

use self::funnel::Funnel;
pub(crate) use self::kernel::Offsets;
use self::kernel::{Kernel, Scalar};
use self::runs::Member;
use self::shuffle::Shuffle;
use self::sieve::Sieve;
use self::span::Span;
use crate::Literal;
use crate::vector::Width;

pub(crate) struct Table {
    width: Width,
    long: Long,
    short: Option<Shuffle>,
}

/// The filter for the literals that the shuffle filter does not take.
enum Long {
    None,
    Funnel(Funnel),
    Sieve(Sieve),
}

impl Table {
    pub(crate) fn new(literals: &[Literal], width: Width) -> Table {
        Table::choosing(literals, width, literals.len() <= Funnel::capacity(width))
    }

    pub(crate) fn choosing(literals: &[Literal], width: Width, has_funnel: bool) -> Table {
        // The literals that are too short for any stride have no say in it.
        let fits = |&stride: &usize| {
            let left_out = literals.iter().filter(|it| !Sieve::takes(it, stride) && Sieve::takes(it, 1));
            left_out.count() <= Shuffle::capacity(width)
        };
        let stride = (!has_funnel).then(|| [4, 2].into_iter().find(fits).unwrap_or(1));
        let is_small = literals.len() <= Shuffle::capacity(width) / 4;
        let is_long = |literal| !is_small && stride.map_or(Funnel::takes(literal), |it| Sieve::takes(literal, it));
        let (long, short): (Vec<Member<'_>>, Vec<_>) = (0..).zip(literals).partition(|(_, literal)| is_long(literal));
        let long = match stride {
            _ if long.is_empty() => Long::None,
            Some(stride) => Long::Sieve(Sieve::new(&long, stride)),
            None => Long::Funnel(Funnel::new(&long, &short, width)),
        };
        Table { width, long, short: (!short.is_empty()).then(|| Shuffle::new(&short)) }
    }

    #[inline]
    pub(crate) fn scan(&self, data: &[u8], room: &mut Offsets, hit: &mut dyn FnMut(u32, usize)) {
        match self.width {
            #[cfg(target_arch = "x86_64")]
            Width::Avx512(cpu) => cpu.run(
                #[inline(always)]
                || self.scan_with(cpu, data, room, hit),
            ),
            #[cfg(target_arch = "x86_64")]
            Width::Avx2(cpu) => cpu.run(
                #[inline(always)]
                || self.scan_with(cpu, data, room, hit),
            ),
            Width::Scalar => self.scan_with(Scalar, data, room, hit),
        }
    }

    #[inline(always)]
    fn scan_with(&self, kernel: impl Kernel, data: &[u8], room: &mut Offsets, hit: &mut dyn FnMut(u32, usize)) {
        let mut span = Span::first(data);
        while !span.is_empty() {
            let mut may_have_short = true;
            match &self.long {
                Long::None => {}
                Long::Funnel(funnel) => may_have_short = funnel.scan(kernel, &span, room, hit),
                Long::Sieve(sieve) => sieve.scan(kernel, &span, hit),
            }
            if may_have_short && let Some(shuffle) = &self.short {
                shuffle.scan(kernel, &span, hit);
            }
            span.advance();
        }
    }
}
