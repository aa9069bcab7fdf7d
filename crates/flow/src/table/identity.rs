//! Which of the flows with one five-tuple a packet belongs to.
//!
//! A flow's *home* is the VLANs of its first packet. The same tuple elsewhere is another flow, with one exception: some
//! switches tag only one direction of a mirrored link, or tag each differently. So a flow whose second side has not been
//! heard at home takes that side's packets from the first other VLANs that have no flow of their own.

use weir_packet::Side;

use crate::key::{Key, Vlans};

/// Flags in the spare bits of an entry's key, so that an untagged packet is matched without a second cache line.
pub(super) const TAGGED: u64 = 1 << Key::BITS;
pub(super) const HEARD_BOTH: u64 = heard(Side::Low) | heard(Side::High);

/// The flag for "`side` has been heard at home".
#[inline]
pub(super) const fn heard(side: Side) -> u64 {
    1 << (Key::BITS + 1 + side.index() as u32)
}

/// What is rarely read of a flow's identity.
#[derive(Clone, Copy, Default)]
pub(super) struct Identity {
    pub(super) generation: u64,
    pub(super) home: Vlans,
    /// Where the side that has not been heard at home is heard.
    pub(super) away: Option<Vlans>,
}

/// How well a packet fits a flow with its five-tuple, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Home,
    Away,
    /// The flow's second side has not been heard anywhere.
    Unanswered,
    Foreign,
}

impl Identity {
    /// `flags` are those of the entry's key.
    #[inline]
    pub(super) fn fit(&self, flags: u64, sender: Side, vlans: Vlans) -> Fit {
        match self.away {
            _ if vlans == self.home => Fit::Home,
            _ if flags & heard(sender) != 0 => Fit::Foreign,
            Some(away) if away == vlans => Fit::Away,
            Some(_) => Fit::Foreign,
            None => Fit::Unanswered,
        }
    }
}
