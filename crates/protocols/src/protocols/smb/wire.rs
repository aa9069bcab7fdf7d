//! Fields at fixed offsets, as both versions of SMB have them.

/// The little-endian number of `width` bytes at an offset.
pub(super) fn number(message: &[u8], offset: usize, width: usize) -> Option<usize> {
    Some(message.get(offset..offset + width)?.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte)))
}

/// As much as is there of `length` bytes at an offset.
pub(super) fn part(message: &[u8], offset: usize, length: usize) -> Option<&[u8]> {
    message.get(offset..).map(|rest| &rest[..length.min(rest.len())])
}
