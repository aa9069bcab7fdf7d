//! Names for the flows in a table.

/// Entries are allocated, and given back, this many at a time.
pub(super) const PAGE: usize = 1024;

/// Where a flow is in its [`Table`](crate::Table). Once the flow is removed, another may get the same id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlowId(pub(super) u32);

impl FlowId {
    /// A number that no other flow in the table has now. They are dense, from 0.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub(super) fn new(page: usize, offset: usize) -> FlowId {
        FlowId((page * PAGE + offset) as u32)
    }

    #[inline]
    pub(super) fn page(self) -> usize {
        self.0 as usize / PAGE
    }

    #[inline]
    pub(super) fn offset(self) -> usize {
        self.0 as usize % PAGE
    }
}

/// One generation of a flow. It may be kept for any time: see [`Table::resolve`](crate::Table::resolve).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle {
    pub(super) id: FlowId,
    pub(super) generation: u64,
}

/// A page's worth of what `make` gives, built on the heap.
pub(super) fn new_page<T>(make: impl FnMut() -> T) -> Box<[T; PAGE]> {
    let items: Box<[T]> = std::iter::repeat_with(make).take(PAGE).collect();
    items.try_into().unwrap_or_else(|_| unreachable!("as many were taken as a page holds"))
}
