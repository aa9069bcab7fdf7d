//! The back end that runs anywhere.

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use crate::{Error, Literal};

/// One automaton that ignores case, with a second look at the literals that do not.
pub(crate) struct Automaton {
    searcher: AhoCorasick,
    literals: Vec<Literal>,
}

impl Automaton {
    pub(crate) fn new(literals: &[Literal]) -> Result<Automaton, Error> {
        let searcher = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(literals.iter().map(|literal| &literal.bytes))
            .map_err(|error| Error(error.to_string()))?;
        Ok(Automaton { searcher, literals: literals.to_vec() })
    }

    pub(crate) fn scan(&self, data: &[u8], mut hit: impl FnMut(u32, usize)) {
        for found in self.searcher.find_overlapping_iter(data) {
            let literal = &self.literals[found.pattern().as_usize()];
            if literal.nocase || data[found.range()] == literal.bytes {
                hit(found.pattern().as_u32(), found.end());
            }
        }
    }
}
