//! The back end for short blocks, such as names, URIs and headers.
//!
//! Each literal is filed under one run of its own bytes, four of them if it has that many, and the search looks up the
//! runs at every offset. That is several times slower per byte than Hyperscan, but it has no cost per call, and it
//! takes milliseconds to build for the 20,000 literals that Hyperscan needs a second for.
//!
//! A [`Sieve`] is the same for long literals. Each is filed under several runs in a row, so that only every few offsets
//! need a look-up.

use crate::{Literal, Needle};

/// How many bytes a literal is filed under: the most of these that it has.
const WIDTHS: [usize; 3] = [4, 2, 1];
/// A sieve looks up this many bytes, once in `STRIDE`.
const WIDE: usize = 8;
const STRIDE: usize = 4;
/// Bits in the filter for each run, of which it sets two in one word. At most about one look-up in sixty then goes
/// further in vain, and a larger filter would miss the cache more often than that.
const BITS_PER_RUN: usize = 16;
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
    runs: Vec<u64>,
}

pub(crate) struct Table(Vec<Level>);

pub(crate) struct Sieve(Level);

/// The runs of `width` bytes, in order, with the bit that tells case ignored.
#[inline]
fn runs(bytes: &[u8], width: usize) -> impl Iterator<Item = u64> {
    let mask = u64::MAX >> (64 - 8 * width);
    let rolling = bytes.iter().scan(0u64, move |run, byte| {
        *run = (*run << 8 | u64::from(byte | 0x20)) & mask;
        Some(*run)
    });
    rolling.skip(width - 1)
}

#[inline]
fn hash(run: u64) -> u64 {
    run.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// A word of a filter, and two bits in it.
#[inline]
fn mark(run: u64, shift: u32) -> (usize, u64) {
    let hash = hash(run);
    ((hash >> shift) as usize, 1 << (hash >> 32 & 63) | 1 << (hash >> 38 & 63))
}

impl Table {
    pub(crate) fn new(literals: &[Literal]) -> Table {
        let level = |width| {
            let fits = |literal: &Literal| WIDTHS.into_iter().find(|&it| it <= literal.bytes.len()) == Some(width);
            let members: Vec<_> = (0..).zip(literals).filter(|(_, literal)| fits(literal)).collect();
            (!members.is_empty()).then(|| Level::new(width, 1, &members))
        };
        Table(WIDTHS.into_iter().filter_map(level).collect())
    }

    #[inline]
    pub(crate) fn scan(&self, data: &[u8], mut hit: impl FnMut(u32, usize)) {
        for level in &self.0 {
            let (mask, mut run) = (u64::MAX >> (64 - 8 * level.width), 0);
            for (last, byte) in data.iter().enumerate() {
                run = (run << 8 | u64::from(byte | 0x20)) & mask;
                let (word, bits) = mark(run, level.shift);
                if level.filter[word] & bits == bits {
                    level.confirm(data, last + 1, run, word, &mut hit);
                }
            }
        }
    }
}

impl Sieve {
    /// The shortest literal that it takes.
    pub(crate) const SHORTEST: usize = WIDE + STRIDE - 1;

    pub(crate) fn new(literals: &[(u32, &Literal)]) -> Sieve {
        Sieve(Level::new(WIDE, STRIDE, literals))
    }

    /// Wherever a literal lies, exactly one of its runs is at an offset that is looked up.
    #[inline]
    pub(crate) fn scan(&self, data: &[u8], mut hit: impl FnMut(u32, usize)) {
        let (filter, shift, mut rest) = (&self.0.filter[..], self.0.shift, data);
        while let Some(bytes) = rest.first_chunk::<WIDE>() {
            let run = u64::from_be_bytes(*bytes) | u64::from_be_bytes([0x20; WIDE]);
            let (word, bits) = mark(run, shift);
            if filter[word] & bits == bits {
                self.0.confirm(data, data.len() - rest.len() + WIDE, run, word, &mut hit);
            }
            rest = &rest[STRIDE..];
        }
    }
}

impl Level {
    /// Reports the literals whose run is the one that ends at `run_end`.
    #[cold]
    fn confirm(&self, data: &[u8], run_end: usize, run: u64, word: usize, hit: &mut impl FnMut(u32, usize)) {
        for index in (self.starts[word] as usize..self.starts[word + 1] as usize).filter(|&at| self.runs[at] == run) {
            let entry = &self.entries[index];
            let Some(start) = run_end.checked_sub(entry.at as usize + self.width) else { continue };
            let end = start + entry.needle.bytes().len();
            if data.get(start..end).is_some_and(|text| entry.needle.equals(text)) {
                hit(entry.index, end);
            }
        }
    }

    /// Files each literal under `stride` runs in a row.
    fn new(width: usize, stride: usize, literals: &[(u32, &Literal)]) -> Level {
        // A sieve stays in cache for a whole block, so it can afford a sparser filter.
        let bits = literals.len() * stride * BITS_PER_RUN * if stride > 1 { 2 } else { 1 };
        let words = (bits / 64).clamp(1 << 4, 1 << 18).next_power_of_two();
        let shift = 64 - words.ilog2();
        // A run that many literals contain, such as ".com", is common in traffic too.
        let count_shift = 64 - COUNT_BITS.min(words.ilog2() + 8);
        let (mut uses, slot) = (vec![0u16; 1 << (64 - count_shift)], |run| (hash(run) >> count_shift) as usize);
        for run in literals.iter().flat_map(|(_, literal)| runs(&literal.bytes, width)) {
            uses[slot(run)] = uses[slot(run)].saturating_add(1);
        }
        let (mut entries, mut own) = (Vec::new(), Vec::new());
        for &(index, literal) in literals {
            own.clear();
            own.extend((0..).zip(runs(&literal.bytes, width)));
            let used = |row: &&[(u32, u64)]| row.iter().map(|&(_, run)| u32::from(uses[slot(run)])).sum::<u32>();
            let rarest = own.windows(stride).min_by_key(used).expect("a literal is long enough for its level");
            let needle = || Needle::new(&literal.bytes, literal.nocase);
            entries.extend(rarest.iter().map(|&(at, run)| (run, Entry { index, at, needle: needle() })));
        }
        entries.sort_by_key(|&(run, _)| mark(run, shift).0);
        let (runs, entries): (Vec<u64>, _) = entries.into_iter().unzip();
        let mut filter = vec![0; words];
        runs.iter().map(|&run| mark(run, shift)).for_each(|(word, bits)| filter[word] |= bits);
        let start = |word| runs.partition_point(|&run| mark(run, shift).0 < word) as u32;
        Level { width, shift, starts: (0..=words).map(start).collect(), filter, entries, runs }
    }
}
