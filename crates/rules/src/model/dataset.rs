//! A large set of byte strings.

use hashbrown::HashTable;
use std::fmt;

/// The values of a `dataset`. They lie end to end in one allocation, so that each costs its length and about 16 bytes.
#[derive(Default)]
pub struct Dataset {
    bytes: Vec<u8>,
    /// The start and end of each value in `bytes`.
    spans: HashTable<(u32, u32)>,
    hasher: ahash::RandomState,
}

fn value_at(bytes: &[u8], (start, end): (u32, u32)) -> &[u8] {
    &bytes[start as usize..end as usize]
}

impl Dataset {
    #[inline]
    pub fn contains(&self, value: &[u8]) -> bool {
        self.spans.find(self.hasher.hash_one(value), |&span| value_at(&self.bytes, span) == value).is_some()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.spans.iter().map(|&span| value_at(&self.bytes, span))
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// Adds a value.
    ///
    /// # Panics
    /// If the values pass 4 GiB. The limit on a file's size keeps a loaded set far below that.
    pub fn insert(&mut self, value: &[u8]) {
        if self.contains(value) {
            return;
        }
        let Dataset { bytes, spans, hasher } = self;
        let end = u32::try_from(bytes.len() + value.len()).expect("a dataset holds less than 4 GiB");
        let span = (bytes.len() as u32, end);
        bytes.extend_from_slice(value);
        spans.insert_unique(hasher.hash_one(value), span, |&span| hasher.hash_one(value_at(bytes, span)));
    }
}

impl PartialEq for Dataset {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.spans.iter().all(|&span| other.contains(value_at(&self.bytes, span)))
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Dataset({} values)", self.len())
    }
}
