//! One literal, with or without case.
//!
//! A rule set has some 70,000 of these, so a needle holds nothing but its bytes and two offsets. The search looks for
//! the two rarest bytes at their distance, a block at a time in a form that the compiler turns into vector code.

use smallvec::SmallVec;

use crate::vector::{Width, widest};
use crate::word::{CASE_BITS, ones};

/// The places that are tried at once, in a short search and in a long one.
const BLOCK: usize = 32;
const LONG_BLOCK: usize = 128;
/// Up to this many places are tried one by one, whatever the CPU.
#[cfg(target_arch = "x86_64")]
const FEW_PLACES: usize = 2;

/// The bits in which any bytes of two slices of one length differ, each in some byte of the answer. It spares short
/// literals the call to `memcmp`.
#[inline(always)]
fn differing_bits(a: &[u8], b: &[u8]) -> u64 {
    let eight = |a: &[u8; 8], b: &[u8; 8]| u64::from_ne_bytes(*a) ^ u64::from_ne_bytes(*b);
    let four = |a: &[u8; 4], b: &[u8; 4]| u64::from(u32::from_ne_bytes(*a) ^ u32::from_ne_bytes(*b));
    if let Some((last_a, last_b)) = a.last_chunk().zip(b.last_chunk()) {
        a.as_chunks().0.iter().zip(b.as_chunks().0).fold(eight(last_a, last_b), |bits, (a, b)| bits | eight(a, b))
    } else if let Some((first, last)) = a.first_chunk().zip(b.first_chunk()).zip(a.last_chunk().zip(b.last_chunk())) {
        four(first.0, first.1) | four(last.0, last.1)
    } else {
        a.iter().zip(b).fold(0, |bits, (a, b)| bits | u64::from(a ^ b))
    }
}

/// A literal prepared for searching.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Needle {
    /// Most fit in place, which spares a cache miss.
    bytes: SmallVec<[u8; 16]>,
    nocase: bool,
    rare: [u16; 2],
}

impl Needle {
    /// With `nocase`, ASCII letters match in either case.
    pub fn new(bytes: &[u8], nocase: bool) -> Needle {
        let rarest = |skip: Option<usize>| {
            (0..bytes.len().min(u16::MAX.into()))
                .filter(|&at| Some(at) != skip)
                .max_by_key(|&at| Needle::rarity(bytes[at]))
                .unwrap_or(0)
        };
        let first = rarest(None);
        Needle { bytes: SmallVec::from_slice(bytes), nocase, rare: [first as u16, rarest(Some(first)) as u16] }
    }

    /// Roughly how many bits of surprise `byte` holds in network traffic, which is a mix of text, padding and noise.
    #[inline]
    pub fn rarity(byte: u8) -> u8 {
        static BITS: [u8; 256] = {
            let (mut bits, mut byte) = ([0; _], 0);
            while byte < bits.len() {
                bits[byte] = Needle::guess_rarity(byte as u8);
                byte += 1;
            }
            bits
        };
        BITS[usize::from(byte)]
    }

    const fn guess_rarity(byte: u8) -> u8 {
        match byte {
            0 => 2,
            b' ' | b'e' | b't' | 0xff | 1 => 4,
            b'a' | b'i' | b'o' | b'n' | b's' | b'r' | b'c' | b'0' | b'\r' | b'\n' | b'.' | b'/' | 2..=4 => 5,
            b'j' | b'k' | b'q' | b'x' | b'z' => 7,
            b'a'..=b'z' | b'1'..=b'9' | b'"' | b'-' | b':' | b'=' | b',' | b'<' | b'>' | 5..=0x10 => 6,
            0x21..=0x7e => 7,
            _ => 8,
        }
    }

    /// The literal.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether `data` is the literal.
    #[inline]
    pub fn equals(&self, data: &[u8]) -> bool {
        let bytes = &self.bytes[..];
        if data.len() != bytes.len() {
            return false;
        }
        let differing = differing_bits(data, bytes);
        differing == 0 || self.nocase && differing & !CASE_BITS == 0 && data.eq_ignore_ascii_case(bytes)
    }

    #[inline(always)]
    fn is_at(&self, data: &[u8], at: usize) -> bool {
        self.equals(&data[at..at + self.bytes.len()])
    }

    /// Where it first occurs in `data`.
    #[inline]
    pub fn find(&self, data: &[u8]) -> Option<usize> {
        self.find_with(data, Width::widest)
    }

    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    fn find_with(&self, data: &[u8], width: impl FnOnce() -> Width) -> Option<usize> {
        let len = self.bytes.len();
        let places = (data.len() + 1).checked_sub(len)?;
        #[cfg(target_arch = "x86_64")]
        if places > FEW_PLACES
            && len > 0
            && let Width::Avx512(cpu) = width()
        {
            return cpu.run(
                #[inline(always)]
                || self.find_masked(cpu, data, places),
            );
        }
        if places >= BLOCK && len > 0 {
            return self.find_far(data, places);
        }
        let (rare, wanted) = (self.rare[0] as usize, self.bytes.get(self.rare[0] as usize).map(|byte| byte | 0x20));
        (0..places).find(|&at| wanted.is_none_or(|byte| data[at + rare] | 0x20 == byte) && self.is_at(data, at))
    }

    /// Masked loads take a block of any length.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn find_masked(&self, cpu: crate::vector::Avx512, data: &[u8], places: usize) -> Option<usize> {
        let [left, right] = self.rare.map(|at| self.probe(at, data, places));
        let mut start = 0;
        while start < places {
            // Long stretches without the pair are passed over with no mask and one branch.
            while let Some(lefts) = left.0[start..].first_chunk::<LONG_BLOCK>()
                && let Some(rights) = right.0[start..].first_chunk::<LONG_BLOCK>()
                && cpu.find_byte(lefts, left.1, left.2) & cpu.find_byte(rights, right.1, right.2)
                    | cpu.find_byte(&lefts[64..], left.1, left.2) & cpu.find_byte(&rights[64..], right.1, right.2)
                    == 0
            {
                start += LONG_BLOCK;
            }
            let marks =
                cpu.find_byte(&left.0[start..], left.1, left.2) & cpu.find_byte(&right.0[start..], right.1, right.2);
            for at in ones(marks).map(|bit| start + bit) {
                if self.is_at(data, at) {
                    return Some(at);
                }
            }
            start += 64;
        }
        None
    }

    /// The bytes of `data` that the literal's byte `at` meets in each place, the bit to set in them, and what they must then be.
    #[inline(always)]
    fn probe<'a>(&self, at: u16, data: &'a [u8], places: usize) -> (&'a [u8], u8, u8) {
        let byte = self.bytes[at as usize];
        let fold = if self.nocase && byte.is_ascii_alphabetic() { 0x20 } else { 0 };
        (&data[at as usize..][..places], fold, byte | fold)
    }

    fn find_far(&self, data: &[u8], places: usize) -> Option<usize> {
        if places < 2 * LONG_BLOCK {
            return self.find_by_block::<BLOCK>(data, places);
        }
        widest(
            #[inline(always)]
            || self.find_by_block::<LONG_BLOCK>(data, places),
        )
    }

    #[inline(always)]
    fn find_by_block<const N: usize>(&self, data: &[u8], places: usize) -> Option<usize> {
        let [(left, left_fold, left_byte), (right, right_fold, right_byte)] =
            self.rare.map(|at| self.probe(at, data, places));
        for start in (0..places).step_by(N) {
            // The last block overlaps the one before it.
            let start = start.min(places - N);
            let (left, right) = (left[start..].first_chunk::<N>()?, right[start..].first_chunk::<N>()?);
            let is_pair = |at: usize| (left[at] | left_fold == left_byte) & (right[at] | right_fold == right_byte);
            let mut pairs = [0; N];
            for (at, pair) in pairs.iter_mut().enumerate() {
                *pair = is_pair(at).into();
            }
            if pairs.iter().fold(0, |any, pair| any | pair) != 0
                && let Some(at) = self.confirm(data, start, &pairs)
            {
                return Some(at);
            }
        }
        None
    }

    /// The first of the places marked in `pairs`, counted from `start`, at which the whole literal is.
    #[inline(always)]
    fn confirm(&self, data: &[u8], start: usize, pairs: &[u8]) -> Option<usize> {
        for (index, word) in pairs.as_chunks().0.iter().enumerate() {
            for at in ones(u64::from_le_bytes(*word)).map(|bit| start + index * 8 + bit / 8) {
                if self.is_at(data, at) {
                    return Some(at);
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_one_byte_tells_literals_of_any_length_apart() {
        for (len, at) in (1..30).flat_map(|len| (0..len).map(move |at| (len, at))) {
            for (ours, theirs, is_case) in [(b'a', b'A', true), (b'@', b'`', false), (b'a', b'b', false)] {
                let text = |byte| Vec::from_iter((0..len).map(|index| if index == at { byte } else { b'x' }));
                assert!(!Needle::new(&text(ours), false).equals(&text(theirs)));
                assert_eq!(Needle::new(&text(ours), true).equals(&text(theirs)), is_case);
            }
        }
    }

    #[test]
    fn finds_what_a_plain_search_finds() {
        let mut rng = fastrand::Rng::with_seed(2);
        for round in 0..5000 {
            let mut text =
                |min, max| -> Vec<u8> { (0..rng.usize(min..max)).map(|_| b"aA@`z\0"[rng.usize(..6)]).collect() };
            let (bytes, data, nocase) = (text(1, 7), text(0, 600), round % 2 == 0);
            let plain = data.windows(bytes.len()).position(|w| w == bytes || nocase && w.eq_ignore_ascii_case(&bytes));
            for width in Width::all() {
                assert_eq!(
                    Needle::new(&bytes, nocase).find_with(&data, || width),
                    plain,
                    "{width:?}: {bytes:?} in {data:?}"
                );
            }
        }
    }
}
