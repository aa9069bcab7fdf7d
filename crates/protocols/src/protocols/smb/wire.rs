//! Fields at fixed offsets, as both versions of SMB have them.

/// The little-endian number of `width` bytes at an offset.
pub(super) fn number(message: &[u8], offset: usize, width: usize) -> Option<usize> {
    Some(message.get(offset..offset + width)?.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte)))
}

/// As much as is there of `length` bytes at an offset.
pub(super) fn part(message: &[u8], offset: usize, length: usize) -> Option<&[u8]> {
    message.get(offset..).map(|rest| &rest[..length.min(rest.len())])
}

/// A name as rules see it: without its zero bytes, which leaves ASCII of UTF-16.
pub(super) fn narrow(name: &[u8]) -> Vec<u8> {
    const MAX_NAME: usize = 1024;
    name.iter().copied().filter(|&byte| byte != 0).take(MAX_NAME).collect()
}
