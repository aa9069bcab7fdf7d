//! The back end for short blocks, such as names, URIs and headers.
//!
//! Each literal is filed under one run of its own bytes, four of them if it has that many, and the search looks up the
//! runs at every offset. That is several times slower per byte than Hyperscan, but it has no cost per call, and it
//! takes milliseconds to build for the 20,000 literals that Hyperscan needs a second for.
//!
//! A [`Sieve`] is the same for long literals. Each is filed under several runs in a row, so that only every few offsets
//! need a look-up.

use crate::vector::widest;
use crate::{Literal, Needle};

/// A sieve looks up this many bytes, once in `SIEVE_STRIDE`.
const SIEVE_WIDTH: usize = 8;
const SIEVE_STRIDE: usize = 4;
/// Bits in the filter for each run, of which it sets two in one word. At most about one look-up in sixty then goes
/// further in vain, and a larger filter would miss the cache more often than that.
const BITS_PER_RUN: usize = 16;
/// A filter of up to this many words stays in cache, so it can afford a word for each run.
const SMALL_FILTER: usize = 1 << 10;
/// The top bits of a hash choose the word.
const WORD_BITS: u32 = 18;
/// Runs are counted by a hash of at most this many bits.
const COUNT_BITS: u32 = 22;

/// A literal with its index among all.
type Member<'a> = (u32, &'a Literal);

struct Entry {
    index: u32,
    /// Where the run is in the literal.
    at: u32,
    needle: Needle,
}

/// Literals that are each filed under `STRIDE` runs in a row, of `WIDTH` bytes. Wherever one lies, exactly one of those
/// runs is at an offset that is looked up.
struct Level<const WIDTH: usize, const STRIDE: usize> {
    /// The [`mark`] of each run. Its length is a power of two.
    filter: Vec<u64>,
    /// The entries whose mark is in `filter[n]` are `entries[starts[n]..starts[n + 1]]`.
    starts: Vec<u32>,
    entries: Vec<Entry>,
    /// The [`tag`] of each entry's run, apart so that a vain look-up touches little.
    tags: Vec<u16>,
}

/// A literal is in the first level that it is long enough for.
pub(crate) struct Table(Level<4, 1>, Level<2, 1>, Level<1, 1>);

pub(crate) struct Sieve(Level<SIEVE_WIDTH, SIEVE_STRIDE>);

/// The hash of a run, with the bit that tells case ignored.
#[inline(always)]
fn hash(run: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..run.len()].copy_from_slice(run);
    let word = u64::from_le_bytes(word) | 0x2020_2020_2020_2020 >> (64 - 8 * run.len());
    let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
    // The last bytes of a long run reach only the top of the product.
    product as u64 ^ if run.len() > 4 { (product >> 64) as u64 } else { 0 }
}

/// One of a filter's `words`, and two bits in it.
#[inline(always)]
fn mark(hash: u64, words: usize) -> (usize, u64) {
    ((hash >> (64 - WORD_BITS)) as usize & (words - 1), 1 << (hash >> 32 & 63) | 1 << (hash >> 38 & 63))
}

#[inline(always)]
fn tag(hash: u64) -> u16 {
    (hash >> 24) as u16
}

impl Table {
    pub(crate) fn new(literals: &[Literal]) -> Table {
        let of_length = |lengths: std::ops::Range<usize>| -> Vec<Member<'_>> {
            (0..).zip(literals).filter(|(_, literal)| lengths.contains(&literal.bytes.len())).collect()
        };
        Table(Level::new(&of_length(4..usize::MAX)), Level::new(&of_length(2..4)), Level::new(&of_length(1..2)))
    }

    pub(crate) fn scan(&self, data: &[u8], hit: &mut dyn FnMut(u32, usize)) {
        widest(
            #[inline(always)]
            || {
                self.0.scan(data, hit);
                self.1.scan(data, hit);
                self.2.scan(data, hit);
            },
        );
    }
}

impl Sieve {
    /// The shortest literal that it takes.
    pub(crate) const SHORTEST: usize = SIEVE_WIDTH + SIEVE_STRIDE - 1;

    pub(crate) fn new(literals: &[Member<'_>]) -> Sieve {
        Sieve(Level::new(literals))
    }

    pub(crate) fn scan(&self, data: &[u8], hit: &mut dyn FnMut(u32, usize)) {
        widest(
            #[inline(always)]
            || self.0.scan(data, hit),
        );
    }
}

impl<const WIDTH: usize, const STRIDE: usize> Level<WIDTH, STRIDE> {
    #[inline(always)]
    fn scan(&self, data: &[u8], hit: &mut dyn FnMut(u32, usize)) {
        let (filter, mut rest) = (&self.filter[..], data);
        if filter.is_empty() {
            return;
        }
        while let Some(run) = rest.first_chunk::<WIDTH>() {
            let hash = hash(run);
            let (word, bits) = mark(hash, filter.len());
            if filter[word] & bits == bits {
                self.confirm(data, data.len() - rest.len(), hash, hit);
            }
            rest = &rest[STRIDE..];
        }
    }

    /// Reports the literals that are filed under the run at `offset`.
    #[cold]
    fn confirm(&self, data: &[u8], offset: usize, hash: u64, hit: &mut dyn FnMut(u32, usize)) {
        let word = mark(hash, self.filter.len()).0;
        let filed = self.starts[word] as usize..self.starts[word + 1] as usize;
        for Entry { index, at, needle } in filed.filter(|&at| self.tags[at] == tag(hash)).map(|at| &self.entries[at]) {
            let Some(start) = offset.checked_sub(*at as usize) else { continue };
            let end = start + needle.bytes().len();
            if data.get(start..end).is_some_and(|bytes| needle.equals(bytes)) {
                hit(*index, end);
            }
        }
    }

    fn new(literals: &[Member<'_>]) -> Self {
        if literals.is_empty() {
            return Level { filter: Vec::new(), starts: Vec::new(), entries: Vec::new(), tags: Vec::new() };
        }
        // A sieve stays in cache for a whole block, so it can afford a sparser filter.
        let (runs, sparseness) = (literals.len() * STRIDE, if STRIDE > 1 { 2 } else { 1 });
        let words = (runs * BITS_PER_RUN * sparseness / 64).max((runs / 2).min(SMALL_FILTER));
        let words = words.clamp(1 << 3, 1 << WORD_BITS).next_power_of_two();
        // A run that many literals contain, such as ".com", is common in traffic too.
        let count_shift = 64 - COUNT_BITS.min(words.ilog2() + 8);
        let (mut uses, slot) = (vec![0u8; 1 << (64 - count_shift)], |hash: u64| (hash >> count_shift) as usize);
        for hash in literals.iter().flat_map(|(_, literal)| literal.bytes.windows(WIDTH).map(hash)) {
            uses[slot(hash)] = uses[slot(hash)].saturating_add(1);
        }
        let (mut entries, mut own) = (Vec::with_capacity(runs), Vec::new());
        for &(index, literal) in literals {
            own.clear();
            own.extend((0..).zip(literal.bytes.windows(WIDTH).map(hash)));
            let used = |row: &&[(u32, u64)]| row.iter().map(|&(_, hash)| u32::from(uses[slot(hash)])).sum::<u32>();
            let rarest = own.windows(STRIDE).min_by_key(used).expect("a literal is long enough for its level");
            let needle = || Needle::new(&literal.bytes, literal.nocase);
            entries.extend(rarest.iter().map(|&(at, hash)| (hash, Entry { index, at, needle: needle() })));
        }
        entries.sort_by_key(|&(hash, _)| mark(hash, words).0);
        let (hashes, entries): (Vec<u64>, _) = entries.into_iter().unzip();
        let mut filter = vec![0; words];
        for (word, bits) in hashes.iter().map(|&hash| mark(hash, words)) {
            filter[word] |= bits;
        }
        let start = |word| hashes.partition_point(|&hash| mark(hash, words).0 < word) as u32;
        Level { filter, starts: (0..=words).map(start).collect(), entries, tags: hashes.into_iter().map(tag).collect() }
    }
}
