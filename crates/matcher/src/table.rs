//! The back end for short blocks, such as names, URIs and headers.
//!
//! Each literal is filed under one run of its own bytes, four of them if it has that many, and the search looks up the
//! runs at every offset. That is several times slower per byte than Hyperscan, but it has no cost per call, and it
//! takes milliseconds to build for the 20,000 literals that Hyperscan needs a second for.

use crate::{Literal, Needle};

/// How many bytes a literal is filed under: the most of these that it has.
const WIDTHS: [usize; 3] = [4, 2, 1];
/// Bits in the filter for each literal, which makes about one look-up in sixty go further in vain.
const BITS_PER_LITERAL: usize = 64;

struct Entry {
    index: u32,
    /// Where the run is in the literal.
    at: u32,
    run: u32,
    needle: Needle,
}

/// The literals that are filed under runs of one width.
struct Level {
    width: usize,
    shift: u32,
    /// A bit for each hash that some literal has.
    filter: Vec<u64>,
    /// The entries whose bit is in `filter[n]` are `entries[starts[n]..starts[n + 1]]`.
    starts: Vec<u32>,
    entries: Vec<Entry>,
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
fn hash(run: u32, shift: u32) -> usize {
    (run.wrapping_mul(0x9e37_79b1) >> shift) as usize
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
                let bit = hash(run, level.shift);
                if level.filter[bit / 64] >> (bit % 64) & 1 != 0 {
                    level.confirm(data, last + 1, run, bit / 64, &mut hit);
                }
            }
        }
    }
}

impl Level {
    /// Reports the literals whose run is the one that ends at `run_end`.
    #[cold]
    fn confirm(&self, data: &[u8], run_end: usize, run: u32, word: usize, hit: &mut impl FnMut(u32, usize)) {
        let entries = &self.entries[self.starts[word] as usize..self.starts[word + 1] as usize];
        for entry in entries.iter().filter(|entry| entry.run == run) {
            let Some(start) = run_end.checked_sub(entry.at as usize + self.width) else { continue };
            let end = start + entry.needle.bytes().len();
            if data.get(start..end).is_some_and(|text| entry.needle.equals(text)) {
                hit(entry.index, end);
            }
        }
    }

    fn new(width: usize, literals: &[(u32, &Literal)]) -> Level {
        let bits = (literals.len() * BITS_PER_LITERAL).clamp(1 << 10, 1 << 24).next_power_of_two();
        let shift = 32 - bits.ilog2();
        // A run that many literals contain, such as ".com", is common in traffic too.
        let mut uses = vec![0u16; bits];
        for run in literals.iter().flat_map(|(_, literal)| runs(&literal.bytes, width)) {
            uses[hash(run, shift)] = uses[hash(run, shift)].saturating_add(1);
        }
        let entry = |&(index, literal): &(u32, &Literal)| {
            let rarest = (0..).zip(runs(&literal.bytes, width)).min_by_key(|&(_, run)| uses[hash(run, shift)]);
            let (at, run) = rarest.expect("a literal is at least as long as its level's runs");
            Entry { index, at, run, needle: Needle::new(&literal.bytes, literal.nocase) }
        };
        let mut entries: Vec<Entry> = literals.iter().map(entry).collect();
        entries.sort_by_key(|entry| hash(entry.run, shift));
        let mut filter = vec![0; bits / 64];
        entries.iter().map(|entry| hash(entry.run, shift)).for_each(|bit| filter[bit / 64] |= 1 << (bit % 64));
        let start = |word| entries.partition_point(|entry| hash(entry.run, shift) / 64 < word) as u32;
        Level { width, shift, starts: (0..=filter.len()).map(start).collect(), filter, entries }
    }
}
