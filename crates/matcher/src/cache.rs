//! Asking for memory before it is needed.
#![allow(unsafe_code)]

/// Starts fetching the cache lines of `value`, so that their misses overlap with other work. It changes nothing.
#[inline(always)]
pub fn prefetch<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    let last = size_of_val(value).saturating_sub(1);
    // Unless the value starts a line, its last byte may lie in one more. A plain count lets the loop be unrolled.
    for index in 0..last / 64 + 1 + usize::from(last % 64 >= align_of_val(value)) {
        let line = start.wrapping_add(last.min(64 * index));
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch cannot fault, whatever the address, and every x86-64 has SSE.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(line.cast());
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a prefetch cannot fault, whatever the address.
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let _ = line;
    }
}
