//! Times as logs spell them.

use std::fmt;
use std::io::Write;

use serde::{Serialize, Serializer};
use weir_packet::Time;

/// Displays and serializes a time as EVE does: `2025-06-15T15:06:40.000123+0000`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp(pub Time);

impl Timestamp {
    /// Appends what it displays as.
    pub(crate) fn push(self, out: &mut Vec<u8>) {
        // No time is past the year 9999, and writing to a vector cannot fail.
        _ = write!(out, "{}", humantime::format_rfc3339_micros(self.0.into()));
        out.pop();
        out.extend_from_slice(b"+0000");
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::with_capacity(32);
        self.push(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
