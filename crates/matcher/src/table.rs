//! The back end for short blocks, such as names, URIs and headers.
//!
//! Each literal is filed under one run of its own bytes, four of them if it has that many, and the search looks up the
//! runs at every offset. That is several times slower per byte than Hyperscan, but it has no cost per call, and it
//! takes milliseconds to build for the 20,000 literals that Hyperscan needs a second for.

use crate::{Literal, Needle};

/// How many bytes a literal is filed under: the most of these that it has.
const WIDTHS: [usize; 3] = [4, 2, 1];
/// Bits in the filter for each literal, of which it sets two in one word. At most about one look-up in sixty then goes
/// further in vain, and a larger filter would miss the cache more often than that.
const BITS_PER_LITERAL: usize = 16;
/// Runs are counted by a hash of at most this many bits.
const COUNT_BITS: u32 = 22;

struct Entry {
    index: u32,
    /// Where the run is in the literal.
    at: u32,
    needle: Needle,
}

/// The literals that are filed under runs of one width.
struct Level {
    width: usize,
    shift: u32,
    /// The [`mark`] of each literal's run.
    filter: Vec<u64>,
    /// The entries whose mark is in `filter[n]` are `entries[starts[n]..starts[n + 1]]`.
    starts: Vec<u32>,
    entries: Vec<Entry>,
    /// The run of each entry, apart so that a vain look-up touches little.
    runs: Vec<u32>,
}

pub(crate) struct Table(Vec<Level>);

/// The runs of `width` bytes, in order, with the bit that tells case ignored.
#[inline]
fn runs(bytes: &[u8], width: usize) -> impl Iterator<Item = u32> {
    let mask = u32::MAX >> (32 - 8 * width);
    let rolling = bytes.iter().scan(0u32, move |run, byte| {
        *run = (*run << 8 | u32::from(byte | 0x20)) & mask;
        Some(*run)
    });
    rolling.skip(width - 1)
}

#[inline]
fn hash(run: u32) -> u64 {
    u64::from(run).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// A word of a filter, and two bits in it.
#[inline]
fn mark(run: u32, shift: u32) -> (usize, u64) {
    let hash = hash(run);
    ((hash >> shift) as usize, 1 << (hash >> 32 & 63) | 1 << (hash >> 38 & 63))
}

impl Table {
    pub(crate) fn new(literals: &[Literal]) -> Table {
        let level = |width| {
            let fits = |literal: &Literal| WIDTHS.into_iter().find(|&it| it <= literal.bytes.len()) == Some(width);
            let members: Vec<_> = (0..).zip(literals).filter(|(_, literal)| fits(literal)).collect();
            (!members.is_empty()).then(|| Level::new(width, &members))
        };
        Table(WIDTHS.into_iter().filter_map(level).collect())
    }

    #[inline]
    pub(crate) fn scan(&self, data: &[u8], mut hit: impl FnMut(u32, usize)) {
        for level in &self.0 {
            let (mask, mut run) = (u32::MAX >> (32 - 8 * level.width), 0);
            for (last, byte) in data.iter().enumerate() {
                run = (run << 8 | u32::from(byte | 0x20)) & mask;
                let (word, bits) = mark(run, level.shift);
                if level.filter[word] & bits == bits {
                    level.confirm(data, last + 1, run, word, &mut hit);
                }
            }
        }
    }
}

impl Level {
    /// Reports the literals whose run is the one that ends at `run_end`.
    #[cold]
    fn confirm(&self, data: &[u8], run_end: usize, run: u32, word: usize, hit: &mut impl FnMut(u32, usize)) {
        for index in (self.starts[word] as usize..self.starts[word + 1] as usize).filter(|&at| self.runs[at] == run) {
            let entry = &self.entries[index];
            let Some(start) = run_end.checked_sub(entry.at as usize + self.width) else { continue };
            let end = start + entry.needle.bytes().len();
            if data.get(start..end).is_some_and(|text| entry.needle.equals(text)) {
                hit(entry.index, end);
            }
        }
    }

    fn new(width: usize, literals: &[(u32, &Literal)]) -> Level {
        let words = (literals.len() * BITS_PER_LITERAL / 64).clamp(1 << 4, 1 << 18).next_power_of_two();
        let shift = 64 - words.ilog2();
        // A run that many literals contain, such as ".com", is common in traffic too.
        let count_shift = 64 - COUNT_BITS.min(words.ilog2() + 8);
        let (mut uses, slot) = (vec![0u16; 1 << (64 - count_shift)], |run| (hash(run) >> count_shift) as usize);
        for run in literals.iter().flat_map(|(_, literal)| runs(&literal.bytes, width)) {
            uses[slot(run)] = uses[slot(run)].saturating_add(1);
        }
        let entry = |&(index, literal): &(u32, &Literal)| {
            let rarest = (0..).zip(runs(&literal.bytes, width)).min_by_key(|&(_, run)| uses[slot(run)]);
            let (at, run) = rarest.expect("a literal is at least as long as its level's runs");
            (run, Entry { index, at, needle: Needle::new(&literal.bytes, literal.nocase) })
        };
        let mut entries: Vec<_> = literals.iter().map(entry).collect();
        entries.sort_by_key(|&(run, _)| mark(run, shift).0);
        let (runs, entries): (Vec<u32>, _) = entries.into_iter().unzip();
        let mut filter = vec![0; words];
        runs.iter().map(|&run| mark(run, shift)).for_each(|(word, bits)| filter[word] |= bits);
        let start = |word| runs.partition_point(|&run| mark(run, shift).0 < word) as u32;
        Level { width, shift, starts: (0..=words).map(start).collect(), filter, entries, runs }
    }
}
