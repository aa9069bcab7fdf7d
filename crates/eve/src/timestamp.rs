//! Times as logs spell them.

use std::fmt;

use serde::{Serialize, Serializer};
use weir_packet::Time;

/// Displays and serializes a time as EVE does: `2025-06-15T15:06:40.000123+0000`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp(pub Time);

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = humantime::format_rfc3339_micros(self.0.into()).to_string();
        write!(f, "{}+0000", text.trim_end_matches('Z'))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
