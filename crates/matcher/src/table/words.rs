//! The words of a Bloom filter, chosen by the top bits of a hash.

use std::ops::{Deref, DerefMut};

/// A power of two of them, and at least two. The vector kernels' gathers are safe only because of that.
pub(super) struct Words(Box<[u32]>);

impl Words {
    /// At least `least` empty words.
    pub(super) fn new(least: usize) -> Words {
        Words(vec![0; least.max(2).next_power_of_two()].into())
    }

    /// Shifted right by this, any hash is the index of a word.
    #[inline(always)]
    pub(super) fn shift(&self) -> u32 {
        u32::BITS - self.0.len().trailing_zeros()
    }
}

impl Deref for Words {
    type Target = [u32];

    #[inline(always)]
    fn deref(&self) -> &[u32] {
        &self.0
    }
}

impl DerefMut for Words {
    fn deref_mut(&mut self) -> &mut [u32] {
        &mut self.0
    }
}
