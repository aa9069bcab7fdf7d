//! Times as logs spell them.

use std::fmt;

use serde::{Serialize, Serializer};
use weir_packet::Time;

/// Displays and serializes a time as EVE does: `2025-06-15T15:06:40.000123+0000`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp(pub Time);

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::with_capacity(32);
        fmt::write(&mut text, format_args!("{}", humantime::format_rfc3339_micros(self.0.into())))?;
        text.pop();
        text.push_str("+0000");
        f.write_str(&text)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
