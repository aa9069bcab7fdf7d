//! Many literals at once, on any back end.

use crate::{Error, Literal, Scratch, portable, table};

/// Below this length the table beats Hyperscan, which takes some 400 ns to start when its tables are out of cache.
#[cfg(feature = "hyperscan")]
const SHORT: usize = 112;

/// With fewer long literals than this, a pass of their own is not worth it.
const MANY_LONG: usize = 256;

/// What runs a [`LiteralSet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// Hyperscan or Vectorscan.
    #[cfg(feature = "hyperscan")]
    Hyperscan,
    /// The aho-corasick crate.
    Portable,
    /// A hash table, which is quick to build and suits blocks of up to a few hundred bytes.
    Table,
}

impl Backend {
    /// The fastest one for long blocks that this build has and this CPU runs.
    pub fn best() -> Backend {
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
    Split(Box<Split>),
}

struct Split {
    long: table::Sieve,
    /// The other literals, and the index of each among all.
    short: Option<LiteralSet>,
    indexes: Vec<u32>,
}

impl Split {
    fn scan(&self, data: &[u8], scratch: &mut Scratch, hit: &mut dyn FnMut(u32, usize)) {
        self.long.scan(data, hit);
        if let Some(short) = &self.short {
            short.scan(data, scratch, |index, end| hit(self.indexes[index as usize], end));
        }
    }
}

impl LiteralSet {
    /// Compiles at least one literal.
    pub fn new(literals: &[Literal], backend: Backend) -> Result<LiteralSet, Error> {
        if literals.is_empty() || literals.iter().any(|literal| literal.bytes.is_empty()) {
            return Err(Error("nothing to search for".into()));
        }
        Ok(LiteralSet(match backend {
            #[cfg(feature = "hyperscan")]
            Backend::Hyperscan => {
                Compiled::Hyperscan(crate::hyperscan::Database::new(literals)?, table::Table::new(literals))
            }
            Backend::Portable => Compiled::Portable(portable::Automaton::new(literals)?),
            Backend::Table => Compiled::Table(table::Table::new(literals)),
        }))
    }

    /// Like [`new`](Self::new), for blocks of many kilobytes of text. The long literals get a pass of their own that
    /// skips most offsets, which halves the time for web pages. On packets the second pass costs what it saves.
    pub fn for_documents(literals: &[Literal], backend: Backend) -> Result<LiteralSet, Error> {
        let (long, short): (Vec<_>, Vec<_>) =
            (0..).zip(literals).partition(|(_, literal)| literal.bytes.len() >= table::Sieve::SHORTEST);
        if long.len() < MANY_LONG {
            return LiteralSet::new(literals, backend);
        }
        let (indexes, short): (_, Vec<_>) = short.into_iter().map(|(index, it)| (index, it.clone())).unzip();
        let short = (!short.is_empty()).then(|| LiteralSet::new(&short, backend)).transpose()?;
        Ok(LiteralSet(Compiled::Split(Box::new(Split { long: table::Sieve::new(&long), short, indexes }))))
    }

    /// Calls `hit` with the index of the literal and the offset of its end, for every occurrence, in any order.
    #[inline]
    pub fn scan(&self, data: &[u8], scratch: &mut Scratch, mut hit: impl FnMut(u32, usize)) {
        match &self.0 {
            #[cfg(feature = "hyperscan")]
            Compiled::Hyperscan(_, table) if data.len() < SHORT => table.scan(data, &mut hit),
            #[cfg(feature = "hyperscan")]
            Compiled::Hyperscan(database, _) => database.scan(data, &mut scratch.hyperscan, hit),
            Compiled::Portable(automaton) => automaton.scan(data, hit),
            Compiled::Table(table) => table.scan(data, &mut hit),
            Compiled::Split(split) => split.scan(data, scratch, &mut hit),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_back_end_agrees_with_a_plain_search() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut scratch = Scratch::new(1);
        for count in [1, 2, 9, 60, 400, 900] {
            let mut text = |len: std::ops::Range<usize>| -> Vec<u8> {
                (0..rng.usize(len)).map(|_| b"aAbB\0\xff"[rng.usize(..6)]).collect()
            };
            let data = text(500..600);
            let mut literals: Vec<_> = (0..count).map(|n| Literal { bytes: text(1..7), nocase: n % 2 == 0 }).collect();
            // Long ones are cut from the data, at every alignment and up to both of its ends.
            for (n, literal) in literals.iter_mut().skip(400).enumerate() {
                let (start, len) = (n * 7 % data.len(), 9 + n % 8);
                literal.bytes = data[start.min(data.len() - len)..][..len].to_vec();
                if n % 3 == 0 {
                    literal.bytes.make_ascii_lowercase();
                }
            }
            let mut expected = Vec::new();
            for (index, Literal { bytes, nocase }) in literals.iter().enumerate() {
                for (at, window) in data.windows(bytes.len()).enumerate() {
                    if window == bytes || *nocase && window.eq_ignore_ascii_case(bytes) {
                        expected.push((index as u32, at + bytes.len()));
                    }
                }
            }
            for backend in [Backend::best(), Backend::Portable, Backend::Table] {
                let mut found = Vec::new();
                let set = LiteralSet::for_documents(&literals, backend).unwrap();
                assert_eq!(matches!(set.0, Compiled::Split(_)), count == 900);
                set.scan(&data, &mut scratch, |index, end| found.push((index, end)));
                found.sort_unstable();
                assert_eq!(found, expected, "{backend:?} with {count} literals");
            }
        }
    }
}
