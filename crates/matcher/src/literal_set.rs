//! Many literals at once, on any back end.

use crate::vector::Width;
use crate::{Error, Literal, Scratch, portable, table};

/// Below this length the table beats Hyperscan, which takes some 400 ns to start when its tables are out of cache.
#[cfg(feature = "hyperscan")]
const SHORT: usize = 112;

/// What runs a [`LiteralSet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// Hyperscan or Vectorscan.
    #[cfg(feature = "hyperscan")]
    Hyperscan,
    /// The aho-corasick crate.
    Portable,
    /// Weir's own tables, which are quick to build. They use AVX2 or AVX-512, and without those suit short blocks only.
    Table,
}

impl Backend {
    /// The fastest one for long blocks that this build has and this CPU runs.
    pub fn best() -> Backend {
        if !matches!(Width::widest(), Width::Scalar) {
            return Backend::Table;
        }
        #[cfg(feature = "hyperscan")]
        if crate::hyperscan::is_supported() {
            return Backend::Hyperscan;
        }
        Backend::Portable
    }
}

/// Literals compiled for one pass over a block of bytes.
pub struct LiteralSet(Compiled);

#[allow(clippy::large_enum_variant, reason = "a box would add a cache miss to the shortest scans")]
enum Compiled {
    #[cfg(feature = "hyperscan")]
    Hyperscan(crate::hyperscan::Database, table::Table),
    Portable(portable::Automaton),
    Table(table::Table),
}

impl LiteralSet {
    /// Compiles at least one literal.
    pub fn new(literals: &[Literal], backend: Backend) -> Result<LiteralSet, Error> {
        if literals.is_empty() || literals.iter().any(|literal| literal.bytes.is_empty()) {
            return Err(Error("nothing to search for".into()));
        }
        Ok(LiteralSet(match backend {
            #[cfg(feature = "hyperscan")]
            Backend::Hyperscan => Compiled::Hyperscan(
                crate::hyperscan::Database::new(literals)?,
                table::Table::new(literals, Width::widest()),
            ),
            Backend::Portable => Compiled::Portable(portable::Automaton::new(literals)?),
            Backend::Table => Compiled::Table(table::Table::new(literals, Width::widest())),
        }))
    }

    /// The same as [`new`](Self::new).
    #[deprecated = "`new` suits long blocks too"]
    pub fn for_documents(literals: &[Literal], backend: Backend) -> Result<LiteralSet, Error> {
        LiteralSet::new(literals, backend)
    }

    /// Calls `hit` with the index of the literal and the offset of its end, for every occurrence, in any order.
    #[inline]
    pub fn scan(&self, data: &[u8], scratch: &mut Scratch, mut hit: impl FnMut(u32, usize)) {
        match &self.0 {
            #[cfg(feature = "hyperscan")]
            Compiled::Hyperscan(_, table) if data.len() < SHORT => table.scan(data, &mut scratch.offsets, &mut hit),
            #[cfg(feature = "hyperscan")]
            Compiled::Hyperscan(database, _) => database.scan(data, &mut scratch.hyperscan, hit),
            Compiled::Portable(automaton) => automaton.scan(data, hit),
            Compiled::Table(table) => table.scan(data, &mut scratch.offsets, &mut hit),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every_back_end(literals: &[Literal]) -> Vec<(String, LiteralSet)> {
        let table = |(width, has_funnel)| {
            let table = table::Table::choosing(literals, width, has_funnel);
            (format!("{width:?} with funnel {has_funnel}"), LiteralSet(Compiled::Table(table)))
        };
        let tables = Width::all().flat_map(|width| [(width, false), (width, true)]).map(table);
        let others = [
            #[cfg(feature = "hyperscan")]
            Backend::Hyperscan,
            Backend::Portable,
        ];
        tables.chain(others.map(|it| (format!("{it:?}"), LiteralSet::new(literals, it).unwrap()))).collect()
    }

    fn plain_search(literals: &[Literal], data: &[u8]) -> Vec<(u32, usize)> {
        let mut found = Vec::new();
        for (index, Literal { bytes, nocase }) in literals.iter().enumerate() {
            for (at, window) in data.windows(bytes.len()).enumerate() {
                if window == bytes || *nocase && window.eq_ignore_ascii_case(bytes) {
                    found.push((index as u32, at + bytes.len()));
                }
            }
        }
        found
    }

    #[test]
    fn every_back_end_agrees_with_a_plain_search() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut scratch = Scratch::new(1);
        // The lengths choose the filters and the sieve's stride. Those from 3 to 60 give a funnel a few short literals.
        let small = [(1, 1..2), (2, 2..4), (9, 3..30), (60, 1..7), (100, 3..60), (150, 3..60)];
        for (count, lengths) in small.into_iter().chain([(300, 1..7), (300, 5..12), (300, 6..40), (1100, 4..17)]) {
            let data = Vec::from_iter((0..2300).map(|_| b"aAbB\0\xff \x80"[rng.usize(..8)]));
            // Literals are cut from the data, so that long ones occur too.
            let literal = |n: usize| {
                let (start, nocase) = (rng.usize(..if n.is_multiple_of(4) { 2200 } else { 150 }), n.is_multiple_of(2));
                let bytes = &data[start..][..rng.usize(lengths.clone())];
                Literal { bytes: if n.is_multiple_of(3) { bytes.to_ascii_lowercase() } else { bytes.to_vec() }, nocase }
            };
            let literals = Vec::from_iter((0..count).map(literal));
            let sets = every_back_end(&literals);
            for block in (0..150).map(|end| &data[end % 5..end.max(4)]).chain([&data[..]]) {
                let expected = plain_search(&literals, block);
                for (name, set) in &sets {
                    let mut found = Vec::new();
                    set.scan(block, &mut scratch, |index, end| found.push((index, end)));
                    found.sort_unstable();
                    assert_eq!(found, expected, "{name} with {count} of {lengths:?} in {} bytes", block.len());
                }
            }
        }
    }
}
