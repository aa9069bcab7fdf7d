//! Up to eight bytes as one number, so that they are compared at once.

/// Setting these makes the two cases of each letter equal, and some other pairs of bytes too.
pub(crate) const CASE_BITS: u64 = 0x2020_2020_2020_2020;

/// Up to the first eight of `bytes`, the first lowest.
#[inline(always)]
pub fn word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(eight) => u64::from_le_bytes(*eight),
        None => bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// Up to the first eight bytes of a literal.
#[derive(Clone, Copy, Debug)]
pub struct Prefix {
    value: u64,
    /// The bits that must match.
    mask: u64,
}

impl Prefix {
    /// With `nocase`, ASCII letters match in either case.
    pub fn new(bytes: &[u8], nocase: bool) -> Prefix {
        let bits = |byte: &u8| if nocase && byte.is_ascii_alphabetic() { 0xdf } else { 0xff };
        let mask = bytes.iter().take(8).rfold(0, |mask, byte| mask << 8 | bits(byte));
        Prefix { value: word(bytes) & mask, mask }
    }

    /// Whether the bytes of a [`word`] start with it.
    #[inline(always)]
    pub fn starts(self, word: u64) -> bool {
        word & self.mask == self.value
    }
}

/// The numbers of the bits that are set, the lowest first.
#[inline(always)]
pub(crate) fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}
