//! The filter for a few literals.
//!
//! Runs are sorted into buckets. An offset is marked if, for one bucket, each of the next bytes is one that some run of
//! the bucket has there. So runs that are alike should share a bucket.

use super::kernel::{Group, POSITIONS};
use super::runs::{Member, Runs};
use crate::vector::Width;
use crate::{Literal, Needle};

/// A further group of eight buckets is added for each time this many literals, up to `MAX_GROUPS`.
const PER_GROUP: usize = 24;
const MAX_GROUPS: usize = 3;

pub(super) struct Shuffle(Box<[Group]>);

/// The share of traffic that `byte` is guessed to be.
fn share(byte: u8) -> f32 {
    1.0 / f32::from(1u16 << Needle::rarity(byte))
}

/// The bytes that match `literal` at `at`. Past its end, any do.
fn matching(literal: &Literal, at: usize) -> impl Iterator<Item = u8> {
    let (bytes, other_case) = match literal.bytes.get(at) {
        Some(&byte) => (byte..=byte, (literal.nocase && byte.is_ascii_alphabetic()).then_some(byte ^ 0x20)),
        None => (0..=u8::MAX, None),
    };
    bytes.chain(other_case)
}

/// The bytes that a bucket has at each position, and their share of traffic.
#[derive(Clone, Default)]
struct Bucket([([u128; 2], f32); POSITIONS]);

impl Bucket {
    fn with(&self, literal: &Literal, at: usize) -> Bucket {
        let mut bucket = self.clone();
        for ((bytes, sum), at) in bucket.0.iter_mut().zip(at..) {
            if at >= literal.bytes.len() {
                (*bytes, *sum) = ([u128::MAX; 2], sum.max(1.0));
                continue;
            }
            for byte in matching(literal, at) {
                let (word, bit) = (&mut bytes[usize::from(byte / 128)], 1 << (byte % 128));
                *sum += if *word & bit == 0 { share(byte) } else { 0.0 };
                *word |= bit;
            }
        }
        bucket
    }

    /// The share of offsets that it is guessed to mark.
    fn cost(&self) -> f32 {
        self.0.iter().map(|position| position.1).product()
    }
}

impl Shuffle {
    /// With more literals than this, it marks too many offsets in vain.
    pub(super) fn capacity(width: Width) -> usize {
        if width.looks_up_bytes() { 96 } else { 48 }
    }

    pub(super) fn new(literals: &[Member<'_>]) -> (Shuffle, Runs) {
        let empty = || Group { by_byte: [[0; _]; _], by_nibble: [[[0; _]; _]; _] };
        let mut groups = Vec::from_iter((0..literals.len().div_ceil(PER_GROUP).min(MAX_GROUPS)).map(|_| empty()));
        let mut buckets = vec![Bucket::default(); 8 * groups.len()];
        let mut order = Vec::from_iter(literals.iter().map(|member| member.1).enumerate());
        order.sort_by_key(|(_, literal)| literal.bytes.len());
        let mut places = Vec::with_capacity(literals.len());
        for (index, literal) in order {
            let starts = 0..=literal.bytes.len().saturating_sub(POSITIONS).min(Runs::FURTHEST);
            let choices = starts.flat_map(|at| (0..buckets.len()).map(move |bucket| (at, bucket)));
            let growth = |(at, bucket): (usize, usize)| {
                (buckets[bucket].with(literal, at).cost() - buckets[bucket].cost(), at, bucket)
            };
            let (_, at, bucket) = choices.map(growth).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
            buckets[bucket] = buckets[bucket].with(literal, at);
            let (group, bit) = (&mut groups[bucket / 8], 1 << (bucket % 8));
            for position in 0..POSITIONS {
                for byte in matching(literal, at + position).map(usize::from) {
                    group.by_byte[position][byte % 128] |= bit;
                    group.by_nibble[position][0][byte % 16] |= bit;
                    group.by_nibble[position][1][byte / 16] |= bit;
                }
            }
            places.push((index, at));
        }
        (Shuffle(groups.into()), Runs::new(literals, &places))
    }

    #[inline(always)]
    pub(super) fn groups(&self) -> &[Group] {
        &self.0
    }
}
