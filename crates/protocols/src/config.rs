//! Limits on what the parsers keep and do.

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

/// Limits on what the parsers keep and do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// How much of an HTTP request body is inspected, after decoding.
    pub request_body_limit: ByteSize,
    /// How much of an HTTP response body is inspected, after decoding. Decompression stops here too.
    pub response_body_limit: ByteSize,
    /// How much of a mail attachment, or of a file sent by FTP or SMB, is inspected.
    pub file_limit: ByteSize,
    /// How much of one HTTP header block is kept.
    pub header_limit: ByteSize,
    /// How many nested content encodings of one body are undone.
    pub decompression_layers: usize,
    /// How many transactions of one flow may be open at once. The oldest is closed to make room.
    pub max_transactions: usize,
}

impl Default for Config {
    fn default() -> Self {
        Config {
            request_body_limit: ByteSize::kib(100),
            response_body_limit: ByteSize::kib(100),
            file_limit: ByteSize::mib(1),
            header_limit: ByteSize::kib(256),
            decompression_layers: 2,
            max_transactions: 512,
        }
    }
}

/// A configured size as a length in memory, small enough for the 32-bit offsets of a transaction.
pub(crate) fn length(size: ByteSize) -> usize {
    size.as_u64().min(256 << 20) as usize
}
