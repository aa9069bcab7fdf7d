//! A cursor over one whole binary message.

/// Reads from the front of a slice. Every method returns `None` if too little is left.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    /// A cursor that starts `offset` bytes into `data`.
    pub(crate) fn at(data: &'a [u8], offset: usize) -> Option<Self> {
        data.get(offset..).map(Reader)
    }

    pub(crate) fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    pub(crate) fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub(crate) fn be16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub(crate) fn be32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub(crate) fn le16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub(crate) fn le32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub(crate) fn le64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// Bytes up to a zero, which is passed over.
    pub(crate) fn terminated(&mut self) -> Option<&'a [u8]> {
        let text = self.take(memchr::memchr(0, self.0)?)?;
        self.take(1).map(|_| text)
    }

    /// Bytes that follow their own big-endian length of `width` bytes.
    pub(crate) fn prefixed(&mut self, width: usize) -> Option<&'a [u8]> {
        let length = big_endian(self.take(width)?);
        self.take(length as usize)
    }

    /// Whether all that is left is pieces that each follow their own length of `width` bytes.
    pub(crate) fn is_list(mut self, width: usize) -> bool {
        while !self.0.is_empty() {
            if self.prefixed(width).is_none() {
                return false;
            }
        }
        true
    }
}

/// The number in up to eight big-endian bytes.
pub(crate) fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
