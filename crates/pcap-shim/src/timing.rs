//! The times that a program is given for the packets of a capture file.
//!
//! Suricata expires the flows of an interface by the system's clock. Given last year's times, it forgets flows that
//! are still going, and loses their alerts.

use std::env;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

const VARIABLE: &str = "WEIR_PCAP_TIME";

pub(crate) enum Timing {
    /// Each packet keeps its time.
    Capture,
    /// The capture is moved so that it starts when its first packet is read, and no packet is older than its reading.
    Present {
        /// Nanoseconds to add, once the first packet has been read.
        shift: Option<i64>,
    },
}

impl Timing {
    /// What `weir attach --time` asked for.
    pub(crate) fn from_environment() -> Result<Self, String> {
        let choice = env::var_os(VARIABLE).unwrap_or_else(|| "auto".into());
        match choice.to_str() {
            Some("auto") if !is_suricata() => Ok(Self::Capture),
            Some("capture") => Ok(Self::Capture),
            Some("auto" | "present") => Ok(Self::Present { shift: None }),
            _ => Err(format!("{VARIABLE} is {choice:?}, but must be auto, capture or present")),
        }
    }

    /// The time to give for a packet that was captured at `nanos`.
    #[inline]
    pub(crate) fn of(&mut self, nanos: u64) -> u64 {
        let Self::Present { shift } = self else { return nanos };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64);
        nanos.saturating_add_signed(*shift.get_or_insert(now.wrapping_sub(nanos) as i64)).max(now)
    }

    /// The next packet is the first of another capture.
    pub(crate) fn restart(&mut self) {
        if let Self::Present { shift } = self {
            *shift = None;
        }
    }
}

/// A program that was started through the dynamic loader has its own name only in its first argument.
fn is_suricata() -> bool {
    let mut names = env::current_exe().into_iter().chain(env::args_os().next().map(PathBuf::from));
    names.any(|program| program.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"suricata")))
}
