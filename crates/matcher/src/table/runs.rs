//! From a marked offset to the literals that lie there.

use prefetch_index::prefetch_index;

use super::kernel::FOLD;
use crate::{Literal, Needle, Prefix, word};

/// A literal with its index among all.
pub(super) type Member<'a> = (u32, &'a Literal);

/// One place in one literal.
struct Entry {
    /// Its bytes from there on.
    prefix: Prefix,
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
            let prefix = Prefix::new(run(place), literals[place.0].1.nocase);
            Entry { prefix, at: place.1 as u16, literal: place.0 as u32 }
        };
        runs.entries = places.iter().map(entry).collect();
        runs
    }

    #[inline(always)]
    fn slot(&self, word: u64) -> usize {
        (((word as u32 | FOLD) & self.key_mask).wrapping_mul(0x2c1b_3c6d) >> self.shift) as usize
    }

    /// Starts to fetch what [`confirm`](Self::confirm) reads. No branch waits for it, so the misses of many offsets overlap.
    #[inline(always)]
    pub(super) fn prefetch(&self, data: &[u8], offset: usize) {
        let slot = self.slot(word(data.get(offset..).unwrap_or_default()));
        prefetch_index(&self.entries, self.starts[slot] as usize);
    }

    /// Reports the literals that have a run at `offset`.
    #[inline(always)]
    pub(super) fn confirm(&self, data: &[u8], offset: usize, hit: &mut dyn FnMut(u32, usize)) {
        let bytes = word(data.get(offset..).unwrap_or_default());
        let slot = self.slot(bytes);
        for entry in &self.entries[self.starts[slot] as usize..self.starts[slot + 1] as usize] {
            if entry.prefix.starts(bytes) {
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
