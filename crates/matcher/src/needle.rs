//! One literal, with or without case.
//!
//! A rule set has some 70,000 of these, so a needle holds nothing but its bytes and two offsets. The search looks for
//! the two rarest bytes at their distance, a block at a time in a form that the compiler turns into vector code.

const BLOCK: usize = 32;

/// A literal prepared for searching.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Needle {
    bytes: Box<[u8]>,
    nocase: bool,
    rare: [u32; 2],
}

impl Needle {
    /// With `nocase`, ASCII letters match in either case.
    pub fn new(bytes: &[u8], nocase: bool) -> Needle {
        let rarest = |skip: Option<usize>| {
            (0..bytes.len()).filter(|&at| Some(at) != skip).max_by_key(|&at| Needle::rarity(bytes[at])).unwrap_or(0)
        };
        let first = rarest(None);
        Needle { bytes: bytes.into(), nocase, rare: [first as u32, rarest(Some(first)) as u32] }
    }

    /// Roughly how many bits of surprise `byte` holds in network traffic, which is a mix of text, padding and noise.
    pub fn rarity(byte: u8) -> u8 {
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
        if self.nocase { data.eq_ignore_ascii_case(&self.bytes) } else { *data == *self.bytes }
    }

    /// Where it first occurs in `data`.
    pub fn find(&self, data: &[u8]) -> Option<usize> {
        let len = self.bytes.len();
        let places = (data.len() + 1).checked_sub(len)?;
        if len == 0 {
            return Some(0);
        }
        let [(left, left_fold, left_byte), (right, right_fold, right_byte)] = self.rare.map(|at| {
            let byte = self.bytes[at as usize];
            let fold = if self.nocase && byte.is_ascii_alphabetic() { 0x20 } else { 0 };
            (&data[at as usize..][..places], fold, byte | fold)
        });
        let pair = |(&a, &b): (&u8, &u8)| (a | left_fold == left_byte) & (b | right_fold == right_byte);
        let confirm = |from: usize, to: usize| {
            (from..to).find(|&at| pair((&left[at], &right[at])) && self.equals(&data[at..at + len]))
        };
        let blocks = left.as_chunks::<BLOCK>().0.iter().zip(right.as_chunks::<BLOCK>().0);
        for (index, (a, b)) in blocks.enumerate() {
            if a.iter().zip(b).fold(false, |any, bytes| any | pair(bytes))
                && let Some(at) = confirm(index * BLOCK, (index + 1) * BLOCK)
            {
                return Some(at);
            }
        }
        confirm(places - places % BLOCK, places)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_a_plain_search_finds() {
        let mut rng = fastrand::Rng::with_seed(2);
        for round in 0..5000 {
            let mut text =
                |min, max| -> Vec<u8> { (0..rng.usize(min..max)).map(|_| b"aA@`z\0"[rng.usize(..6)]).collect() };
            let (bytes, data, nocase) = (text(1, 5), text(0, 200), round % 2 == 0);
            let plain = data.windows(bytes.len()).position(|w| w == bytes || nocase && w.eq_ignore_ascii_case(&bytes));
            assert_eq!(Needle::new(&bytes, nocase).find(&data), plain, "{bytes:?} in {data:?}");
        }
    }
}
