//! Using wider instructions where the CPU has them.
#![allow(unsafe_code)]

use std::sync::LazyLock;

/// A set of instructions that this CPU has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Width {
    Scalar,
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
}

impl Width {
    /// All of them, the widest last.
    pub(crate) fn all() -> impl Iterator<Item = Width> {
        #[cfg(target_arch = "x86_64")]
        let wider = [Avx2::detect().map(Width::Avx2), Avx512::detect().map(Width::Avx512)];
        #[cfg(not(target_arch = "x86_64"))]
        let wider = [None];
        std::iter::once(Width::Scalar).chain(wider.into_iter().flatten())
    }

    #[inline]
    pub(crate) fn widest() -> Width {
        static WIDEST: LazyLock<Width> = LazyLock::new(|| Width::all().last().unwrap_or(Width::Scalar));
        *WIDEST
    }

    /// Whether it looks a byte up in a table of 128 entries as cheaply as in one of 16.
    pub(crate) fn looks_up_bytes(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return !matches!(self, Width::Avx2(_));
        #[cfg(not(target_arch = "x86_64"))]
        true
    }
}

/// Declares a type whose values prove that the CPU has some features.
#[cfg(target_arch = "x86_64")]
macro_rules! features {
    ($name:ident: $($feature:tt),+) => {
        #[derive(Clone, Copy, Debug)]
        pub(crate) struct $name(());

        impl $name {
            #[inline(always)]
            fn detect() -> Option<$name> {
                ($(is_x86_feature_detected!($feature))&&+).then_some($name(()))
            }

            /// Runs `work`. What is inlined into it is compiled with the features.
            #[inline(always)]
            pub(crate) fn run<R>(self, work: impl FnOnce() -> R) -> R {
                $(#[target_feature(enable = $feature)])+
                fn wide<R>(work: impl FnOnce() -> R) -> R {
                    work()
                }
                // SAFETY: `self` exists, so the CPU has the features.
                unsafe { wide(work) }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
features!(Avx2: "avx2", "bmi1", "bmi2");
#[cfg(target_arch = "x86_64")]
features!(Avx512: "avx512f", "avx512bw", "avx512vl", "avx512vbmi", "avx512vbmi2", "bmi1", "bmi2", "popcnt");

#[cfg(target_arch = "x86_64")]
impl Avx512 {
    /// A bit for each of the first 64 of `bytes` that is `wanted` once the bits of `fold` are set in it.
    #[inline(always)]
    pub(crate) fn find_byte(self, bytes: &[u8], fold: u8, wanted: u8) -> u64 {
        use std::arch::x86_64::*;
        // SAFETY: `self` exists, so the CPU has the features, and the load is masked to the slice.
        unsafe {
            let mask = _bzhi_u64(!0, bytes.len().min(64) as u32);
            let folded =
                _mm512_or_si512(_mm512_maskz_loadu_epi8(mask, bytes.as_ptr().cast()), _mm512_set1_epi8(fold as i8));
            _mm512_mask_cmpeq_epi8_mask(mask, folded, _mm512_set1_epi8(wanted as i8))
        }
    }
}

/// Runs `work`. What is inlined into it is compiled twice: for any CPU, and for those with AVX2.
#[inline(always)]
pub(crate) fn widest<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if let Some(cpu) = Avx2::detect() {
        return cpu.run(work);
    }
    work()
}
