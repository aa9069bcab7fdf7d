//! The state of inspecting a flow's bytes.

use weir_matcher::prefetch;
use weir_packet::Side;
use weir_protocols::Session;
use weir_rules::Direction;

use super::progress::Progress;
use super::window::{Window, Windows};
use crate::config::Config;
use crate::detector::Detector;

/// A flow's parser and transactions, its recent bytes, and how far the rules have got with both.
pub(crate) struct PayloadState {
    pub(crate) session: Session,
    /// One for each of the session's transactions.
    pub(crate) progress: Vec<Progress>,
    pub(crate) windows: Windows,
    /// The side that sent data last.
    pub(crate) last_sender: Side,
    /// The generation of the detector whose rule ids it holds.
    generation: u32,
}

/// A larger one would take a fifth cache line, and a larger size of block from the allocator.
const _: () = assert!(size_of::<PayloadState>() <= 256 && size_of::<[Window; 2]>() <= 256);

impl PayloadState {
    pub(crate) fn new(session: Session, sender: Side, detector: &Detector) -> PayloadState {
        let generation = detector.generation;
        PayloadState { session, progress: Vec::new(), windows: Default::default(), last_sender: sender, generation }
    }

    /// Whether raw searches have ended.
    #[inline]
    pub(crate) fn is_opaque(&self, config: &Config) -> bool {
        self.session.is_encrypted() && !config.stream.inspect_encrypted
    }

    pub(super) fn memory(&self) -> usize {
        let windows: usize = self.windows.in_use().iter().map(Window::memory).sum();
        let progress: usize = self.progress.iter().map(Progress::memory).sum();
        let lists = self.progress.capacity() * size_of::<Progress>();
        size_of::<PayloadState>() + self.session.memory() + windows + progress + lists
    }

    /// Starts fetching what the next packet is likely to touch.
    #[inline]
    pub(crate) fn prefetch_buffers(&self) {
        if let windows @ [_, _] = self.windows.in_use() {
            prefetch(windows);
        }
        if let Some(transaction) = self.session.transactions().first() {
            prefetch(transaction);
        }
        if let Some(progress) = self.progress.first() {
            prefetch(progress);
        }
    }

    /// The same for what those buffers point to.
    #[inline]
    pub(crate) fn prefetch_bytes(&self) {
        for window in self.windows.in_use() {
            window.prefetch();
        }
    }

    /// Notes that the bodies under way in `direction` lack their next `missing` bytes.
    pub(crate) fn add_body_gap(&mut self, direction: Direction, missing: u64) {
        let mut progress = self.progress.iter_mut();
        for transaction in self.session.transactions() {
            if let Some(progress) = progress.find(|progress| progress.id == transaction.id()) {
                progress.gaps.add(transaction, direction, missing);
            }
        }
    }

    /// Has both windows scanned again, because the rules that apply have changed.
    pub(crate) fn restart_windows(&mut self) {
        for window in self.windows.in_use_mut() {
            window.restart();
        }
    }

    /// After a reload, forgets the old rule ids and has what is still held inspected under the new ones.
    #[inline]
    pub(crate) fn adopt(&mut self, detector: &Detector) {
        if self.generation != detector.generation {
            self.generation = detector.generation;
            for progress in &mut self.progress {
                progress.restart();
            }
            self.restart_windows();
        }
    }
}
