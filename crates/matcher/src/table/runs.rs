//! From a marked offset to the literals that lie there.

use super::kernel::FOLD;
use crate::{Literal, Needle};

/// A literal with its index among all.
pub(super) type Member<'a> = (u32, &'a Literal);

/// Up to the first eight of `bytes`, the first lowest.
#[inline(always)]
pub(super) fn word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(eight) => u64::from_le_bytes(*eight),
        None => bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// One place in one literal.
struct Entry {
    /// Up to eight bytes from there on, and the bits of them that must match.
    bytes: u64,
    mask: u64,
    at: u16,
    /// An index into the needles.
    literal: u32,
}

/// Literals by the first bytes of their runs.
pub(super) struct Runs {
    /// The bytes that every run has, up to four.
    key_mask: u32,
    shift: u32,
    /// The entries of the key with hash `n` are `entries[starts[n]..starts[n + 1]]`.
    starts: Box<[u32]>,
    entries: Box<[Entry]>,
    needles: Box<[(Needle, u32)]>,
}

impl Runs {
    /// A run starts no further into its literal than this.
    pub(super) const FURTHEST: usize = u16::MAX as usize;

    /// Each of `places` is an index into `literals`, and where a run of that literal starts.
    pub(super) fn new(literals: &[Member<'_>], places: &[(usize, usize)]) -> Runs {
        let run = |&(literal, at): &(usize, usize)| &literals[literal].1.bytes[at..];
        let key_len = places.iter().map(|place| run(place).len()).fold(4, usize::min);
        let slots = places.len().max(2).next_power_of_two();
        let mut runs = Runs {
            key_mask: u32::MAX >> (32 - 8 * key_len),
            shift: u32::BITS - slots.ilog2(),
            starts: vec![0; slots + 1].into(),
            entries: Box::default(),
            needles: literals.iter().map(|(index, it)| (Needle::new(&it.bytes, it.nocase), *index)).collect(),
        };
        let mut places = Vec::from_iter(places.iter().map(|place| (runs.slot(word(run(place))), place)));
        places.sort_unstable();
        for (slot, _) in &places {
            runs.starts[slot + 1] += 1;
        }
        for slot in 0..slots {
            runs.starts[slot + 1] += runs.starts[slot];
        }
        let entry = |&(_, place): &(usize, &(usize, usize))| {
            let nocase = literals[place.0].1.nocase;
            let bits = |byte: &u8| if nocase && byte.is_ascii_alphabetic() { !0x20 } else { 0xff };
            let mask = run(place).iter().take(8).rfold(0, |mask, byte| mask << 8 | bits(byte) & 0xff);
            Entry { bytes: word(run(place)) & mask, mask, at: place.1 as u16, literal: place.0 as u32 }
        };
        runs.entries = places.iter().map(entry).collect();
        runs
    }

    #[inline(always)]
    fn slot(&self, word: u64) -> usize {
        (((word as u32 | FOLD) & self.key_mask).wrapping_mul(0x2c1b_3c6d) >> self.shift) as usize
    }

    /// Reports the literals that have a run at `offset`.
    #[inline(always)]
    pub(super) fn confirm(&self, data: &[u8], offset: usize, hit: &mut dyn FnMut(u32, usize)) {
        let bytes = word(data.get(offset..).unwrap_or_default());
        let slot = self.slot(bytes);
        for entry in &self.entries[self.starts[slot] as usize..self.starts[slot + 1] as usize] {
            if bytes & entry.mask == entry.bytes {
                self.compare(entry, data, offset, hit);
            }
        }
    }

    #[inline(never)]
    fn compare(&self, entry: &Entry, data: &[u8], offset: usize, hit: &mut dyn FnMut(u32, usize)) {
        let (needle, index) = &self.needles[entry.literal as usize];
        let Some(start) = offset.checked_sub(entry.at.into()) else { return };
        let end = start + needle.bytes().len();
        if data.get(start..end).is_some_and(|bytes| needle.equals(bytes)) {
            hit(*index, end);
        }
    }
}
