//! A file that a transaction carries: its size, its digests, and if it is to be stored, its bytes.

use md5::Md5;
use sha1::Sha1;
use sha2::Sha256;
use weir_rules::Direction;

use super::Span;
use crate::FileInterest;

/// How much of a file's start its type is told from.
pub(super) const MAGIC_BYTES: usize = 512;

/// How far a file has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileState {
    /// More may come.
    Open,
    /// It has ended.
    Closed,
    /// It was not seen to its end.
    Truncated,
}

/// One file. [`Transaction::file_name`](super::Transaction::file_name) gives its name.
#[derive(Debug)]
#[non_exhaustive]
pub struct File {
    /// Which way it travels.
    pub direction: Direction,
    /// How many of its bytes have passed, decoded.
    pub size: u64,
    /// Whether some of them were not captured.
    pub has_gaps: bool,
    /// How far it has come.
    pub state: FileState,
    /// Its first and last byte in a larger file, if it answers a request for a range.
    pub range: Option<[u64; 2]>,
    /// Its MD5, SHA-1 and SHA-256, where they are wanted, once it has ended. They are of the bytes that were seen.
    pub digests: [Option<Box<[u8]>>; 3],
    /// What its first bytes say that it is.
    pub magic: Option<String>,
    /// Its first bytes, as many as are kept.
    pub content: Vec<u8>,
    pub(super) name: Span,
    pub(super) interest: FileInterest,
    pub(super) hashers: Option<Box<(Md5, Sha1, Sha256)>>,
}

impl File {
    pub(super) fn memory(&self) -> usize {
        self.content.capacity()
            + self.magic.as_ref().map_or(0, String::capacity)
            + self.digests.iter().flatten().map(|digest| digest.len()).sum::<usize>()
            + self.hashers.as_ref().map_or(0, |hashers| size_of_val(&**hashers))
    }

    pub(super) fn room(&self) -> usize {
        self.interest.kept.max(if self.interest.magic.is_some() { MAGIC_BYTES } else { 0 })
    }
}
