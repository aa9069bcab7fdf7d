//! The recent bytes of one direction of a TCP stream.
//!
//! New bytes are scanned once, with enough overlap to find a literal across a boundary. A rule whose literal is found
//! stays pending while the literal is in the window, and is checked again as more arrives. So a match is found however
//! it was cut, as long as it fits in the window.

use std::ops::{Index, IndexMut};

use crate::detector::{RuleId, RuleKey};

/// How often a pass is thorough on a stream that never pauses. This is Suricata's chunk size.
pub(crate) const CHUNK: u64 = 2560;

/// A segment shorter than this is small, and after `SMALL_SEGMENTS` of them in a turn only thorough passes check
/// rules. Otherwise a sender could have the whole window searched again for every byte.
const SMALL: usize = 32;
const SMALL_SEGMENTS: u16 = 128;

/// A stream is long after so many times the window's size.
const LONG_STREAM: u64 = 8;

pub(crate) struct Window {
    bytes: Vec<u8>,
    /// The stream offset of `bytes[0]`.
    start: u64,
    /// Where the sender's current turn began: the first byte after the peer last spoke.
    pub(crate) turn: u64,
    /// The end of what has been scanned for literals.
    pub(crate) scanned: u64,
    /// The end of the stream at the last thorough pass, which checks the rules that need a whole block too.
    pub(crate) checked: u64,
    /// Whether a thorough pass could find something that the others have put off.
    pub(crate) unsettled: bool,
    small_segments: u16,
    /// How many bytes from the start of the turn, and of the stream, are known to trigger no anchored rule that is probed for.
    pub(crate) barren: [u16; 2],
    /// Rules whose literal was found, and the offset until which they stay.
    pub(crate) pending: Vec<(RuleId, u64)>,
    /// Where each rule's last match ended. It is not given those bytes again.
    floors: Vec<(RuleKey, u64)>,
    /// The run of another worker's hints that is being followed, and how many bytes of it are still to come.
    pub(crate) promised_run: u64,
    pub(crate) promised_bytes: u32,
}

/// A flow's two windows, by side. They take no memory until one is changed, and so none for UDP.
#[derive(Default)]
pub(crate) struct Windows(Option<Box<[Window; 2]>>);

impl Windows {
    /// Both, or none if they are as they began.
    #[inline]
    pub(crate) fn in_use(&self) -> &[Window] {
        self.0.as_deref().map_or(&[], |windows| windows)
    }

    #[inline]
    pub(crate) fn in_use_mut(&mut self) -> &mut [Window] {
        self.0.as_deref_mut().map_or(&mut [], |windows| windows)
    }
}

impl Index<usize> for Windows {
    type Output = Window;

    #[inline]
    fn index(&self, side: usize) -> &Window {
        static UNUSED: Window = Window::at(0);
        self.in_use().get(side).unwrap_or(&UNUSED)
    }
}

impl IndexMut<usize> for Windows {
    #[inline]
    fn index_mut(&mut self, side: usize) -> &mut Window {
        &mut self.0.get_or_insert_with(|| Box::new([Window::at(0), Window::at(0)]))[side]
    }
}

impl Window {
    /// An empty one, whose next byte has the offset `start`.
    const fn at(start: u64) -> Window {
        Window {
            bytes: Vec::new(),
            start,
            turn: start,
            scanned: start,
            checked: start,
            unsettled: false,
            small_segments: 0,
            barren: [0; 2],
            pending: Vec::new(),
            floors: Vec::new(),
            promised_run: 0,
            promised_bytes: 0,
        }
    }

    #[inline]
    pub(crate) fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    pub(crate) fn holds(&self, offset: u64) -> bool {
        (self.start..self.end()).contains(&offset)
    }

    /// The bytes from `offset` on, as far as they are held, and where they start.
    #[inline]
    pub(crate) fn from(&self, offset: u64) -> (u64, &[u8]) {
        let offset = offset.clamp(self.start, self.end());
        (offset, &self.bytes[(offset - self.start) as usize..])
    }

    /// Adds the next bytes, and keeps at least `size` of those that have had a thorough pass.
    #[inline]
    pub(crate) fn append(&mut self, data: &[u8], size: u64) {
        if self.bytes.len() + data.len() > self.bytes.capacity() {
            // Dropping moves all that is kept, so a long stream does it less often.
            let slack = if self.start > LONG_STREAM * size { 2 * size } else { size / 2 };
            if self.stale(size) >= slack {
                self.drop_stale(size);
            }
            // Doubling would leave most of a full window's memory unused.
            let needed = self.bytes.len() + data.len();
            if needed > self.bytes.capacity() {
                self.bytes.reserve_exact(data.len() + self.bytes.len().min(slack as usize));
            }
        }
        self.bytes.extend_from_slice(data);
        self.small_segments = self.small_segments.saturating_add((data.len() < SMALL).into());
    }

    /// How many of its first bytes no rule is given again.
    #[inline]
    fn stale(&self, size: u64) -> u64 {
        self.checked.saturating_sub(size).saturating_sub(self.start)
    }

    fn drop_stale(&mut self, size: u64) {
        let stale = self.stale(size);
        self.bytes.drain(..stale as usize);
        self.start += stale;
        self.floors.retain(|floor| floor.1 > self.start);
    }

    /// Gives back the memory that it holds in case more comes.
    pub(crate) fn shrink(&mut self, size: u64) {
        self.drop_stale(size);
        weir_protocols::fit(&mut self.bytes);
    }

    #[inline]
    pub(crate) fn prefetch(&self) {
        if let Some(last) = self.bytes.last() {
            weir_matcher::prefetch(last);
        }
        if let Some(first) = self.pending.first() {
            weir_matcher::prefetch(first);
        }
    }

    pub(crate) fn begin_turn(&mut self) {
        self.turn = self.end();
        self.small_segments = 0;
        self.barren[0] = 0;
    }

    pub(crate) fn is_throttled(&self) -> bool {
        self.small_segments > SMALL_SEGMENTS
    }

    /// Forgets its bytes, and goes on after `missing` more.
    pub(crate) fn skip(&mut self, missing: u64) {
        *self = Window::at(self.end() + missing);
    }

    /// Has all its bytes scanned again, because the rules that apply have changed.
    pub(crate) fn restart(&mut self) {
        self.pending.clear();
        self.scanned = self.start;
        self.barren = [0; 2];
        self.unsettled = !self.bytes.is_empty();
        self.promised_run = 0;
        self.promised_bytes = 0;
    }

    /// Whether it holds other bytes than `data` at `offset`.
    pub(crate) fn differs(&self, offset: u64, data: &[u8]) -> bool {
        let (start, held) = self.from(offset);
        let data = data.get(start.saturating_sub(offset) as usize..).unwrap_or_default();
        let shared = held.len().min(data.len());
        held[..shared] != data[..shared]
    }

    #[inline]
    pub(crate) fn floor(&self, rule: RuleKey) -> u64 {
        self.floors.iter().find(|floor| floor.0 == rule).map_or(0, |floor| floor.1)
    }

    pub(crate) fn raise_floor(&mut self, rule: RuleKey, offset: u64) {
        match self.floors.iter_mut().find(|floor| floor.0 == rule) {
            Some(floor) => floor.1 = floor.1.max(offset),
            None => self.floors.push((rule, offset)),
        }
    }

    pub(crate) fn memory(&self) -> usize {
        size_of::<Window>()
            + self.bytes.capacity()
            + (self.pending.capacity() + self.floors.capacity()) * size_of::<(u64, u64)>()
    }
}
