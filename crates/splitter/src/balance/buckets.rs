//! The bucket table, by weighted rendezvous hashing.
//!
//! Each member draws a lot for each bucket from its name alone, and the best lot wins. So the table depends on the set
//! of members and not on its history, and a member's coming or going moves no bucket between the others. The arithmetic
//! is in integers, to be the same on every machine.

use std::cmp::Reverse;

use siphasher::sip::SipHasher13;

use super::member::Member;
use crate::flow::{NO_SLOT, Slot};

/// One for each hash value. With 4,096, luck alone would give one of eight members 6% too much.
const BUCKETS: usize = 1 << 16;
/// So many equal members draw their lots in less time than the table takes to come from memory.
const FEW_BIDDERS: usize = 8;
/// Bits after the point in a lot.
const FRACTION_BITS: u32 = 24;

struct Bidder {
    slot: Slot,
    seed: u64,
    weight: u64,
}

pub(super) struct Buckets {
    bidders: Vec<Bidder>,
    /// Filled on first use, so that a change of members never pauses capture.
    owners: Vec<Slot>,
}

impl Buckets {
    pub(super) fn new<'a>(members: impl Iterator<Item = (Slot, &'a Member)>) -> Buckets {
        let bidder = |(slot, member): (Slot, &Member)| Bidder {
            slot,
            seed: SipHasher13::new().hash(member.name.as_bytes()),
            weight: member.weight.max(1).into(),
        };
        let mut bidders: Vec<_> = members.map(bidder).collect();
        bidders.sort_by_key(|bidder| bidder.seed);
        Buckets { bidders, owners: vec![NO_SLOT; BUCKETS] }
    }

    pub(super) fn owner(&mut self, bucket: u16) -> Slot {
        if self.bidders.len() <= FEW_BIDDERS && has_equal_weights(&self.bidders) {
            return winner(&self.bidders, bucket);
        }
        let owner = &mut self.owners[usize::from(bucket)];
        if *owner == NO_SLOT {
            *owner = winner(&self.bidders, bucket);
        }
        *owner
    }
}

fn has_equal_weights(bidders: &[Bidder]) -> bool {
    bidders.iter().all(|bidder| bidder.weight == bidders[0].weight)
}

/// The member with the least `-log(draw) / weight`, which among equal weights is the one with the highest draw.
fn winner(bidders: &[Bidder], bucket: u16) -> Slot {
    let draws = bidders.iter().enumerate().map(|(index, bidder)| (draw(bidder.seed, bucket), index));
    let best = if has_equal_weights(bidders) {
        draws.map(|(draw, index)| u64::from(draw) << 32 | index as u64).max().map(|lot| lot as u32 as usize)
    } else {
        let lots = draws.map(|(draw, index)| (Reverse((minus_log2(draw) << 32) / bidders[index].weight), draw, index));
        lots.max().map(|lot| lot.2)
    };
    best.map_or(NO_SLOT, |index| bidders[index].slot)
}

/// SplitMix64's output for step `bucket` from `seed`, cut to 32 bits and never 0.
fn draw(seed: u64, bucket: u16) -> u32 {
    let mut x = seed.wrapping_add(u64::from(bucket).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    (x >> 32) as u32 | 1
}

/// `-log2(draw / 2^32)` in fixed point. Squaring the mantissa doubles its logarithm, which shifts out one bit.
fn minus_log2(draw: u32) -> u64 {
    let mut log = u64::from(draw.ilog2());
    let mut mantissa = u64::from(draw << draw.leading_zeros());
    for _ in 0..FRACTION_BITS {
        mantissa = (mantissa * mantissa) >> 31;
        let bit = mantissa >> 32;
        mantissa >>= bit;
        log = log << 1 | bit;
    }
    (32 << FRACTION_BITS) - log
}
