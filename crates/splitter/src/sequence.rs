//! Comparing TCP sequence numbers, which wrap (RFC 9293 §3.4).

/// Whether `a` comes after `b`.
#[inline]
pub(crate) fn after(a: u32, b: u32) -> bool {
    a.wrapping_sub(b).cast_signed() > 0
}
