//! Lines and records out of a stream that arrives in arbitrary pieces.

use memchr::memchr;

/// What is left of a stream between two pieces.
#[derive(Default)]
pub(crate) struct Pending {
    held: Vec<u8>,
    /// How much of `held` has been taken.
    taken: u32,
    /// How much of the rest is known to have no line feed, so that a long line is searched once.
    searched: u32,
    /// How many bytes to come are of no interest.
    skipping: u64,
}

impl Pending {
    /// Joins the next piece to what is left. The caller reads from the result until it gives `None`.
    pub(crate) fn feed<'a>(&'a mut self, data: &'a [u8]) -> Input<'a> {
        let skipped = self.skipping.min(data.len() as u64);
        self.skipping -= skipped;
        Input { pending: self, data: &data[skipped as usize..] }
    }

    pub(crate) fn held(&self) -> &[u8] {
        &self.held[self.taken as usize..]
    }

    pub(crate) fn hold(&mut self, data: &[u8]) {
        if self.taken > 0 {
            self.held.drain(..std::mem::take(&mut self.taken) as usize);
        }
        self.held.extend_from_slice(data);
    }

    /// Whether something has been begun and not finished.
    pub(crate) fn is_under_way(&self) -> bool {
        !self.held().is_empty() || self.skipping > 0
    }

    /// Accounts for missing bytes. Returns how many of them were not to be skipped anyway.
    pub(crate) fn gap(&mut self, missing: u64) -> u64 {
        let skipped = self.skipping.min(missing);
        self.skipping -= skipped;
        missing - skipped
    }

    /// Frees the storage if it holds nothing.
    pub(crate) fn shrink(&mut self) {
        if self.held().is_empty() {
            self.held = Vec::new();
            self.taken = 0;
        }
    }

    /// Gives back its spare capacity.
    pub(crate) fn fit(&mut self) {
        crate::pool::fit(&mut self.held);
    }

    pub(crate) fn memory(&self) -> usize {
        self.held.capacity()
    }
}

/// The unread bytes of a stream. A method that returns `None` has put them all aside for the next piece.
pub(crate) struct Input<'a> {
    pending: &'a mut Pending,
    data: &'a [u8],
}

impl Input<'_> {
    fn put_aside(&mut self, length: usize) {
        let (moved, rest) = self.data.split_at(length.min(self.data.len()));
        if !moved.is_empty() {
            self.pending.hold(moved);
        }
        self.data = rest;
    }

    /// Makes the next `length` bytes contiguous, copying only if they span pieces.
    fn gather(&mut self, length: usize) -> Option<()> {
        let held = self.pending.held().len();
        if held == 0 && self.data.len() >= length {
            return Some(());
        }
        self.put_aside(length.saturating_sub(held));
        (self.pending.held().len() >= length).then_some(())
    }

    /// The first of the unread bytes, if there are any. They stay unread.
    pub(crate) fn front(&self) -> &[u8] {
        if self.pending.held().is_empty() { self.data } else { self.pending.held() }
    }

    /// Takes `length` bytes of `front`.
    fn advance(&mut self, length: usize) -> &[u8] {
        self.pending.searched = 0;
        if self.pending.held().is_empty() {
            let (taken, rest) = self.data.split_at(length);
            self.data = rest;
            taken
        } else {
            self.pending.taken += length as u32;
            &self.pending.held[self.pending.taken as usize - length..][..length]
        }
    }

    /// The next `length` bytes, which stay unread.
    pub(crate) fn look(&mut self, length: usize) -> Option<&[u8]> {
        self.gather(length)?;
        Some(&self.front()[..length])
    }

    /// The next `N` bytes, which stay unread.
    pub(crate) fn peek<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.look(N)?.try_into().ok()
    }

    /// Exactly `length` bytes. The caller bounds `length`.
    pub(crate) fn take(&mut self, length: usize) -> Option<&[u8]> {
        self.gather(length)?;
        Some(self.advance(length))
    }

    /// At least one byte and at most `limit`, without copying.
    pub(crate) fn some(&mut self, limit: usize) -> Option<&[u8]> {
        let length = self.front().len().min(limit);
        (length > 0).then(|| self.advance(length))
    }

    /// A line with its line feed, or the first `limit` bytes of a longer one.
    pub(crate) fn line(&mut self, limit: usize) -> Option<&[u8]> {
        let held = self.pending.held();
        let held = &held[..held.len().min(limit)];
        let searched = (self.pending.searched as usize).min(held.len());
        let fresh = &self.data[..self.data.len().min(limit - held.len())];
        let end = memchr(b'\n', &held[searched..])
            .map(|at| searched + at)
            .or_else(|| memchr(b'\n', fresh).map(|at| held.len() + at));
        self.pending.searched = (held.len() + fresh.len()) as u32;
        self.take(end.map_or(limit, |at| at + 1))
    }

    /// Passes over `length` bytes, now or as they come.
    pub(crate) fn skip(&mut self, mut length: u64) {
        while let Some(skipped) = self.some(usize::try_from(length).unwrap_or(usize::MAX)) {
            length -= skipped.len() as u64;
        }
        self.pending.skipping += length;
    }

    /// Passes over bytes until the next `length` of them are such as `is_start` accepts.
    pub(crate) fn seek(&mut self, length: usize, is_start: impl FnMut(&[u8]) -> bool) -> Option<()> {
        let held = self.defer();
        let found = self.front().windows(length).position(is_start);
        self.advance(found.unwrap_or(held.saturating_sub(length - 1)));
        found.map(drop)
    }

    /// Puts everything aside unread, and returns how much that is.
    pub(crate) fn defer(&mut self) -> usize {
        self.put_aside(usize::MAX);
        self.pending.held().len()
    }
}
