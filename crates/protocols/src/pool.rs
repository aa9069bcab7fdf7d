//! Values kept for their allocations.

/// No flow is charged for spare values, so a worker's bodies and decompressors must come to a few megabytes at most.
const MAX_SPARE: usize = 16;

/// A bounded stack of spare values.
pub(crate) struct Pool<T>(Vec<T>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Pool(Vec::new())
    }
}

impl<T> Pool<T> {
    pub(crate) fn take(&mut self) -> Option<T> {
        self.0.pop()
    }

    pub(crate) fn give(&mut self, value: T) {
        if self.0.len() < MAX_SPARE {
            self.0.push(value);
        }
    }
}
