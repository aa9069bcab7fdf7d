//! The rules whose literal has a fixed place, arranged to be tested together.

use std::collections::BTreeMap;

use weir_matcher::{Literal, Prefix, word};

use super::trigger::MAX_LITERAL;

/// The most bytes of a literal that its column is keyed on.
const KEY_LEN: usize = 4;
/// Makes the two cases of a letter equal.
const WITHOUT_CASE: u32 = 0xdfdf_dfdf;

/// The literals that have some bytes at one offset.
struct Column {
    offset: u32,
    /// The bits of the next four bytes that are their key.
    mask: u32,
    /// Where they are in `keys` and `literals`.
    first: u32,
    end: u32,
}

/// A literal at one offset.
struct Placed<T> {
    start: u32,
    len: u32,
    prefix: Prefix,
    owner: T,
}

pub(super) struct Columns<T> {
    /// By offset.
    columns: Box<[Column]>,
    /// Two bits of one word for each key, so that a block seldom passes by chance, however many columns it meets.
    filter: Box<[u32]>,
    /// Sorted within each column, and apart so that searching them touches little.
    keys: Box<[u32]>,
    literals: Box<[Placed<T>]>,
}

impl Column {
    /// The word of `key` in a filter of so many `words`, and its bits there.
    #[inline(always)]
    fn place(&self, key: u32, words: usize) -> (usize, u32) {
        // Adding the offset keeps a key of zeros from having one place in all columns.
        let hash = u64::from(key.wrapping_add(!self.offset).wrapping_mul(0x9e37_79b1)) * words as u64;
        ((hash >> 32) as usize, 1 << (hash as u32 >> 27) | 1 << (hash as u32 >> 22 & 31))
    }
}

impl<T> Columns<T> {
    /// Takes literals, each with the offset at which it starts and with what it stands for.
    pub(super) fn new<'a>(placed: impl IntoIterator<Item = (&'a Literal, u32, T)>) -> Columns<T> {
        let mut by_place = BTreeMap::<(u32, u32), Vec<(u32, Placed<T>)>>::new();
        for (text, start, owner) in placed {
            let (bytes, key_len) = (&text.bytes, text.bytes.len().min(KEY_LEN));
            let at = bytes.iter().position(|&byte| byte != 0).unwrap_or(0).min(bytes.len() - key_len);
            let key_mask = WITHOUT_CASE >> (8 * (KEY_LEN - key_len));
            let literal = Placed { start, len: bytes.len() as u32, prefix: Prefix::new(bytes, text.nocase), owner };
            let column = by_place.entry((start.saturating_add(at as u32), key_mask)).or_default();
            column.push((word(&bytes[at..]) as u32 & key_mask, literal));
        }
        let (mut columns, mut all) = (Vec::new(), Vec::new());
        let mut filter = vec![0; 2 * by_place.values().map(Vec::len).sum::<usize>()];
        for ((offset, mask), mut literals) in by_place {
            literals.sort_by_key(|literal| literal.0);
            let column = Column { offset, mask, first: all.len() as u32, end: (all.len() + literals.len()) as u32 };
            for (key, _) in &literals {
                let (word, bits) = column.place(*key, filter.len());
                filter[word] |= bits;
            }
            all.append(&mut literals);
            columns.push(column);
        }
        let (keys, literals): (Vec<_>, Vec<_>) = all.into_iter().unzip();
        Columns { columns: columns.into(), filter: filter.into(), keys: keys.into(), literals: literals.into() }
    }

    /// Calls `found` for each literal that `block` has in its place, as far as its first eight bytes tell. It may leave out
    /// those that end in the first `known` bytes.
    #[inline]
    pub(super) fn probe(&self, block: &[u8], known: usize, mut found: impl FnMut(&T)) {
        let first =
            if known == 0 { 0 } else { self.columns.partition_point(|it| it.offset as usize + MAX_LITERAL <= known) };
        let mut test = |column: &Column, key: u32| {
            let (word, bits) = column.place(key, self.filter.len());
            if bits & !self.filter[word] == 0 {
                self.look_up(column, key, block, &mut found);
            }
        };
        let mut columns = &self.columns[first..];
        while let [column, rest @ ..] = columns
            && let Some(bytes) = block.get(column.offset as usize..column.offset as usize + KEY_LEN)
        {
            test(column, u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]) & column.mask);
            columns = rest;
        }
        for column in columns.iter().take_while(|column| (column.offset as usize) < block.len()) {
            test(column, word(&block[column.offset as usize..]) as u32 & column.mask);
        }
    }

    #[inline(never)]
    fn look_up(&self, column: &Column, key: u32, block: &[u8], found: &mut dyn FnMut(&T)) {
        let (first, end) = (column.first as usize, column.end as usize);
        let first = first + self.keys[first..end].partition_point(|&other| other < key);
        for literal in (first..end).take_while(|&at| self.keys[at] == key).map(|at| &self.literals[at]) {
            let rest = block.get(literal.start as usize..).unwrap_or_default();
            if rest.len() >= literal.len as usize && literal.prefix.starts(word(rest)) {
                found(&literal.owner);
            }
        }
    }
}
