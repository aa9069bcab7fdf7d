//! Guessing how often a run occurs in traffic.

use super::kernel::{FOLD, MIX};
use super::runs::Member;
use crate::{Needle, word};

const GRAM: usize = 4;

/// How often each four bytes occur in the literals. What many of them contain, such as ".com", is common in traffic too.
pub(super) struct Commonness {
    counts: Vec<u8>,
}

impl Commonness {
    pub(super) fn new(literals: &[Member<'_>]) -> Commonness {
        let mut commonness = Commonness { counts: vec![0; (64 * literals.len()).min(1 << 22).next_power_of_two()] };
        for bytes in literals.iter().flat_map(|(_, literal)| literal.bytes.windows(GRAM)) {
            let slot = commonness.slot(bytes);
            commonness.counts[slot] = commonness.counts[slot].saturating_add(1);
        }
        commonness
    }

    fn slot(&self, bytes: &[u8]) -> usize {
        ((word(&bytes[..GRAM]) as u32 | FOLD).wrapping_mul(MIX[0]) >> (u32::BITS - self.counts.len().ilog2())) as usize
    }

    /// A guess, without a unit, at how much looking for `run` costs.
    pub(super) fn of(&self, run: &[u8]) -> f32 {
        let count = |bytes: &[u8]| f32::from(self.counts[self.slot(bytes)]);
        let bits: u8 = run.iter().map(|byte| Needle::rarity(byte.to_ascii_lowercase())).sum();
        count(run) * count(&run[run.len() - GRAM..]) / (1u64 << (bits / 2)) as f32
    }
}
