//! What one side's windows and timestamps tell its peer to accept from it.

use weir_flow::tcp::after;
use weir_packet::Tcp;

/// What one side has said in its headers.
#[derive(Default)]
pub(crate) struct Announced {
    widest_window: u16,
    window_scale: u8,
    /// The timestamp that its peer compares later ones with, if its SYN had any.
    recent: Option<u32>,
}

impl Announced {
    pub(crate) fn handle_syn(&mut self, window_scale: Option<u8>, header: &Tcp<'_>) {
        self.window_scale = window_scale.unwrap_or(0);
        self.recent = header.timestamps().map(|(own, _)| own);
    }

    #[inline]
    pub(crate) fn uses_timestamps(&self) -> bool {
        self.recent.is_some()
    }

    #[inline]
    pub(crate) fn note_window(&mut self, window: u16) {
        self.widest_window = self.widest_window.max(window);
    }

    /// Takes note of the timestamp of a segment that its peer takes as the next.
    #[inline]
    pub(crate) fn note_timestamp(&mut self, timestamp: u32) {
        self.recent = self.recent.map(|recent| if after(timestamp, recent) { timestamp } else { recent });
    }

    /// How far back its peer lets it acknowledge (RFC 5961, section 5.2). The window of its SYN may have been as wide as
    /// any that is not scaled.
    #[inline]
    pub(crate) fn widest_window(&self) -> u32 {
        (u32::from(self.widest_window) << self.window_scale).max(u16::MAX.into())
    }

    /// Whether a timestamp is too old (RFC 7323, section 5.3). Linux allows one tick, and Windows a zero.
    #[inline]
    pub(crate) fn is_stale(&self, timestamp: u32) -> bool {
        timestamp != 0 && self.recent.is_some_and(|recent| after(recent, timestamp.wrapping_add(1)))
    }
}
