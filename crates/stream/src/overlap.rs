//! Which of two overlapping pieces a host keeps.
//!
//! The policies are those that Judy Novak and Steve Sturges describe in "Target-Based Fragmentation Reassembly" and
//! "Target-Based TCP Stream Reassembly".

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The network stack of a receiving host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HostOs {
    /// Windows.
    #[default]
    Windows,
    /// The BSDs and macOS.
    Bsd,
    /// Printers and others that prefer the piece which reaches further right.
    BsdRight,
    /// Linux.
    Linux,
    /// Linux 2.2 and older.
    OldLinux,
    /// Solaris and HP-UX 11.
    Solaris,
    /// The piece that came first always stays.
    First,
    /// The piece that came last always wins.
    Last,
}

/// Whether the new piece replaces the old one where they overlap.
pub(crate) type Policy = fn(new: &Range<u64>, old: &Range<u64>) -> bool;

const STARTS_EARLIER: Policy = |new, old| new.start < old.start;
const ENDS_LATER: Policy = |new, old| new.end > old.end || new.end == old.end && new.start <= old.start;

impl HostOs {
    pub(crate) fn segment_policy(self) -> Policy {
        match self {
            HostOs::Windows | HostOs::Bsd | HostOs::BsdRight => STARTS_EARLIER,
            HostOs::Linux => |new, old| new.start < old.start || new.start == old.start && new.end > old.end,
            HostOs::OldLinux => |new, old| new.start < old.start || new.start == old.start && new.end >= old.end,
            HostOs::Solaris => ENDS_LATER,
            HostOs::First => |_, _| false,
            HostOs::Last => |_, _| true,
        }
    }

    pub(crate) fn fragment_policy(self) -> Policy {
        match self {
            HostOs::Windows => |new, old| new.start < old.start && new.end > old.end,
            HostOs::Solaris => |new, old| new.start < old.start && new.end >= old.end,
            HostOs::Bsd => STARTS_EARLIER,
            HostOs::BsdRight => ENDS_LATER,
            HostOs::Linux | HostOs::OldLinux => |new, old| new.start <= old.start,
            HostOs::First | HostOs::Last => self.segment_policy(),
        }
    }
}
