//! The filters' inner loops with AVX2 and with AVX-512.
//!
//! Safety: a value of [`Avx2`] or [`Avx512`] proves that the CPU has the instructions. Every load is of a slice with the
//! load's length, or is masked to the slice's. A gather's indexes are hashes shifted by their filter's `Words::shift`, and so
//! are within the filter, or are offsets that have been limited to the last word of the data.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::kernel::{BIT_SHIFT, BLOCK, Bloom, FILLER, FOLD, Group, Kernel, MIX, Offsets, POSITIONS, Shuffled};
use super::narrowing::{self, FIELDS, Narrowing, WIDEST};
use crate::vector::{Avx2, Avx512};

/// Byte `n` has bit `n`.
const BITS: i64 = i64::from_le_bytes([1, 2, 4, 8, 16, 32, 64, 128]);

/// Three gathers in a row take as long as so many offsets do one by one.
const FEW_OFFSETS: usize = 4;
/// The offsets that are narrowed at once.
const LANES: usize = 16;

impl Avx512 {
    #[inline(always)]
    fn load(self, bytes: &[u8], at: usize) -> __m512i {
        // SAFETY: see the module's note.
        unsafe {
            let mask = _bzhi_u64(!0, bytes.len().saturating_sub(at).min(64) as u32);
            _mm512_mask_loadu_epi8(_mm512_set1_epi8(FILLER as i8), mask, bytes.as_ptr().wrapping_add(at).cast())
        }
    }

    /// In each lane, the bits of its `hash` that its word lacks.
    #[inline(always)]
    fn lacking(self, words: __m512i, hash: __m512i) -> __m512i {
        // SAFETY: see the module's note.
        unsafe {
            let numbers = _mm512_and_si512(_mm512_srli_epi32::<BIT_SHIFT>(hash), _mm512_set1_epi8(7));
            _mm512_andnot_si512(words, _mm512_shuffle_epi8(_mm512_set1_epi64(BITS), numbers))
        }
    }

    /// In each lane, the [`word`](crate::word) of `data` at its offset, folded to one case. `data` must have a whole one.
    #[inline(always)]
    fn gather_folded(self, data: &[u8], offsets: __m128i, present: u8) -> __m512i {
        let last = data.len().checked_sub(WIDEST).expect("a word of data");
        // SAFETY: see the module's note.
        unsafe {
            let offsets = _mm512_cvtepu16_epi64(offsets);
            let within = _mm512_min_epu64(offsets, _mm512_set1_epi64(last as i64));
            let words = _mm512_mask_i64gather_epi64::<1>(_mm512_setzero_si512(), present, within, data.as_ptr().cast());
            let words = _mm512_srlv_epi64(words, _mm512_slli_epi64::<3>(_mm512_sub_epi64(offsets, within)));
            _mm512_or_si512(words, _mm512_set1_epi32(FOLD as i32))
        }
    }

    /// A bit for each of the `offsets` that is `present`, and at which `filter` may have a run in `data`.
    ///
    /// The gathers are masked even when all are present. On Zen 5, one without a mask waits for the last call's answer.
    #[inline(always)]
    fn may_start_runs(self, filter: &Narrowing, data: &[u8], offsets: __m256i, present: u16) -> u16 {
        const PICKS: i64 = {
            let [low, middle, high] = FIELDS;
            i64::from_le_bytes([0, low, middle, high, 0, 32 + low, 32 + middle, 32 + high])
        };
        // SAFETY: see the module's note.
        unsafe {
            let mix = |bytes, by: usize| _mm512_mullo_epi32(bytes, _mm512_set1_epi32(narrowing::MIX[by] as i32));
            let low = self.gather_folded(data, _mm256_castsi256_si128(offsets), present as u8);
            let high = self.gather_folded(data, _mm256_extracti128_si256::<1>(offsets), (present >> 8) as u8);
            let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            let first = _mm512_permutex2var_epi32(low, even, high);
            let second = _mm512_permutex2var_epi32(low, _mm512_add_epi32(even, _mm512_set1_epi32(1)), high);
            let indexes = _mm512_srlv_epi32(mix(first, 0), _mm512_set1_epi32(filter.words.shift() as i32));
            let words = _mm512_mask_i32gather_epi32::<4>(
                _mm512_setzero_si512(),
                present,
                indexes,
                filter.words.as_ptr().cast(),
            );
            let low_byte = _mm512_set1_epi32(0xff);
            let second = _mm512_sllv_epi32(second, _mm512_and_si512(words, low_byte));
            let hash = _mm512_add_epi32(mix(first, 1), mix(second, 2));
            let fields = _mm512_multishift_epi64_epi8(_mm512_set1_epi64(PICKS), hash);
            let bits = _mm512_shuffle_epi8(_mm512_set1_epi64(BITS), _mm512_and_si512(fields, _mm512_set1_epi8(7)));
            _mm512_mask_testn_epi32_mask(present, bits, _mm512_andnot_si512(words, _mm512_set1_epi32(!0xff)))
        }
    }
}

impl Kernel for Avx512 {
    const TAKES_PARTS: bool = true;

    type Tables<'a> = [[__m512i; 2]; POSITIONS];

    #[inline(always)]
    fn load_group(self, group: &Group) -> Self::Tables<'_> {
        let [a, b, c, d] = &group.by_byte;
        [
            [self.load(a, 0), self.load(a, 64)],
            [self.load(b, 0), self.load(b, 64)],
            [self.load(c, 0), self.load(c, 64)],
            [self.load(d, 0), self.load(d, 64)],
        ]
    }

    #[inline(always)]
    fn list(self, marks: u64, base: u16, offsets: &mut [u16; BLOCK]) {
        let numbers: [u8; BLOCK] = std::array::from_fn(|at| at as u8);
        // SAFETY: see the module's note.
        unsafe {
            let numbers = _mm512_maskz_compress_epi8(marks, self.load(&numbers, 0));
            let offsets_of = |half| _mm512_add_epi16(_mm512_cvtepu8_epi16(half), _mm512_set1_epi16(base as i16));
            _mm512_storeu_si512(offsets.as_mut_ptr().cast(), offsets_of(_mm512_castsi512_si256(numbers)));
            if marks.count_ones() > 32 {
                _mm512_storeu_si512(
                    offsets[32..].as_mut_ptr().cast(),
                    offsets_of(_mm512_extracti64x4_epi64::<1>(numbers)),
                );
            }
        }
    }

    #[inline(always)]
    fn narrow(self, filter: &Narrowing, data: &[u8], offsets: &mut Offsets, listed: usize) -> usize {
        if listed <= FEW_OFFSETS || data.len() < WIDEST {
            return filter.narrow(data, &mut offsets[..listed]);
        }
        let mut kept = 0;
        for start in (0..listed).step_by(LANES) {
            // SAFETY: see the module's note.
            unsafe {
                let some = _mm256_loadu_si256(offsets[start..][..LANES].as_ptr().cast());
                let present = _bzhi_u32(!0, (listed - start).min(LANES) as u32) as u16;
                let passed = self.may_start_runs(filter, data, some, present);
                let room = &mut offsets[kept..][..LANES];
                _mm256_storeu_si256(room.as_mut_ptr().cast(), _mm256_maskz_compress_epi16(passed, some));
                kept += passed.count_ones() as usize;
            }
        }
        kept
    }

    #[inline(always)]
    fn sieve(self, bloom: &Bloom, block: &[u8], phase: usize) -> u16 {
        let (first, second) = (self.load(block, phase), self.load(block, phase + 4));
        // SAFETY: see the module's note.
        unsafe {
            let fold = _mm512_set1_epi32(FOLD as i32);
            let first = _mm512_or_si512(first, fold);
            let second = _mm512_or_si512(second, fold);
            let hash = _mm512_mullo_epi32(first, _mm512_set1_epi32(MIX[0] as i32));
            let indexes = _mm512_srlv_epi32(hash, _mm512_set1_epi32(bloom.words.shift() as i32));
            let words = _mm512_i32gather_epi32::<4>(indexes, bloom.words.as_ptr().cast());
            let narrow = _mm512_mullo_epi32(first, _mm512_set1_epi32(MIX[1] as i32));
            let wide = _mm512_add_epi32(_mm512_mullo_epi32(second, _mm512_set1_epi32(MIX[2] as i32)), narrow);
            let least = _mm512_min_epu32(self.lacking(words, narrow), self.lacking(words, wide));
            _mm512_cmpeq_epi32_mask(least, _mm512_setzero_si512())
        }
    }

    #[inline(always)]
    fn shuffle(self, groups: &[Self::Tables<'_>], block: &[u8]) -> Shuffled {
        // SAFETY: see the module's note.
        unsafe {
            let mut any = _mm512_setzero_si512();
            let mut left = any;
            for group in groups {
                left = _mm512_set1_epi8(-1);
                for (at, &[low, high]) in group.iter().enumerate() {
                    left = _mm512_and_si512(left, _mm512_permutex2var_epi8(low, self.load(block, at), high));
                }
                any = _mm512_or_si512(any, left);
            }
            Shuffled { by_any_bucket: _mm512_test_epi8_mask(any, any), by_last_bucket: _mm512_movepi8_mask(left) }
        }
    }
}

impl Avx2 {
    #[inline(always)]
    fn load(self, bytes: &[u8]) -> __m256i {
        // SAFETY: see the module's note.
        unsafe { _mm256_loadu_si256(bytes[..32].as_ptr().cast()) }
    }

    /// In each lane, the bits of its `hash` that its word lacks.
    #[inline(always)]
    fn lacking(self, words: __m256i, hash: __m256i) -> __m256i {
        // SAFETY: see the module's note.
        unsafe {
            let numbers = _mm256_and_si256(_mm256_srli_epi32::<{ BIT_SHIFT as i32 }>(hash), _mm256_set1_epi8(7));
            _mm256_andnot_si256(words, _mm256_shuffle_epi8(_mm256_set1_epi64x(BITS), numbers))
        }
    }

    /// The entries of `table` that the bytes of `nibbles` name.
    #[inline(always)]
    fn look_up(self, table: &[u8; 16], nibbles: __m256i) -> __m256i {
        // SAFETY: see the module's note.
        unsafe {
            let table = _mm256_broadcastsi128_si256(_mm_loadu_si128(table.as_ptr().cast()));
            _mm256_shuffle_epi8(table, _mm256_and_si256(nibbles, _mm256_set1_epi8(15)))
        }
    }
}

impl Kernel for Avx2 {
    type Tables<'a> = &'a Group;

    #[inline(always)]
    fn load_group(self, group: &Group) -> &Group {
        group
    }

    #[inline(always)]
    fn sieve(self, bloom: &Bloom, block: &[u8], phase: usize) -> u16 {
        let mut marks = 0;
        for half in 0..2 {
            let bytes = &block[32 * half + phase % 4..];
            // SAFETY: see the module's note.
            unsafe {
                let fold = _mm256_set1_epi32(FOLD as i32);
                let first = _mm256_or_si256(self.load(bytes), fold);
                let second = _mm256_or_si256(self.load(&bytes[4..]), fold);
                let hash = _mm256_mullo_epi32(first, _mm256_set1_epi32(MIX[0] as i32));
                let indexes = _mm256_srlv_epi32(hash, _mm256_set1_epi32(bloom.words.shift() as i32));
                let words = _mm256_i32gather_epi32::<4>(bloom.words.as_ptr().cast(), indexes);
                let narrow = _mm256_mullo_epi32(first, _mm256_set1_epi32(MIX[1] as i32));
                let wide = _mm256_add_epi32(_mm256_mullo_epi32(second, _mm256_set1_epi32(MIX[2] as i32)), narrow);
                let least = _mm256_min_epu32(self.lacking(words, narrow), self.lacking(words, wide));
                let lacks_none = _mm256_cmpeq_epi32(least, _mm256_setzero_si256());
                marks |= _mm256_movemask_ps(_mm256_castsi256_ps(lacks_none)) << (8 * half);
            }
        }
        marks as u16
    }

    #[inline(always)]
    fn shuffle(self, groups: &[Self::Tables<'_>], block: &[u8]) -> Shuffled {
        let (mut unmarked, mut by_last_bucket) = (0, 0);
        for half in 0..2 {
            // SAFETY: see the module's note.
            unsafe {
                let mut any = _mm256_setzero_si256();
                let mut left = any;
                for group in groups {
                    left = _mm256_set1_epi8(-1);
                    for (at, [low, high]) in group.by_nibble.iter().enumerate() {
                        let bytes = self.load(&block[32 * half + at..]);
                        left = _mm256_and_si256(left, self.look_up(low, bytes));
                        left = _mm256_and_si256(left, self.look_up(high, _mm256_srli_epi16::<4>(bytes)));
                    }
                    any = _mm256_or_si256(any, left);
                }
                let is_zero = _mm256_movemask_epi8(_mm256_cmpeq_epi8(any, _mm256_setzero_si256()));
                unmarked |= u64::from(is_zero as u32) << (32 * half);
                by_last_bucket |= u64::from(_mm256_movemask_epi8(left) as u32) << (32 * half);
            }
        }
        Shuffled { by_any_bucket: !unmarked, by_last_bucket }
    }
}
