//! Using wider instructions where the CPU has them.
#![allow(unsafe_code)]

/// Runs `work`. What is inlined into it is compiled twice: for any CPU, and for those with AVX2 and BMI2.
#[inline(always)]
pub(crate) fn widest<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi2")]
        fn wide<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the CPU has both features.
        return unsafe { wide(work) };
    }
    work()
}
