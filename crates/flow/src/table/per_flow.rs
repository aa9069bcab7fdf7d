//! State that only some flows need.

use prefetch_index::prefetch_index;

use super::flows::Table;
use super::id::{FlowId, PAGE, new_page};

/// A stage's state for each flow, kept beside the [`Table`] and allocated on first use.
///
/// It does not hear when a flow ends, so a stage resets its state when it first meets a flow.
pub struct PerFlow<T> {
    pages: Vec<Option<Box<[T; PAGE]>>>,
}

impl<T> Default for PerFlow<T> {
    fn default() -> Self {
        PerFlow { pages: Vec::new() }
    }
}

impl<T: Default> PerFlow<T> {
    /// The state of a flow.
    #[inline(always)]
    pub fn get(&mut self, id: FlowId) -> &mut T {
        if self.peek(id).is_none() {
            self.add_page(id.page());
        }
        &mut self.pages[id.page()].as_mut().expect("the page has just been added")[id.offset()]
    }

    #[cold]
    fn add_page(&mut self, number: usize) {
        self.pages.resize_with(self.pages.len().max(number + 1), || None);
        self.pages[number] = Some(new_page(T::default));
    }

    /// The same, if any flow near it has had state.
    #[inline]
    pub fn peek(&self, id: FlowId) -> Option<&T> {
        Some(&self.pages.get(id.page())?.as_ref()?[id.offset()])
    }

    /// Starts to fetch the first cache line of a state.
    #[inline]
    pub fn prefetch(&self, id: FlowId) {
        if let Some(Some(page)) = self.pages.get(id.page()) {
            prefetch_index(page.as_slice(), id.offset());
        }
    }

    /// Gives back what `table` gave back in [`Table::shrink`].
    pub fn shrink<V>(&mut self, table: &Table<V>) {
        for (number, page) in self.pages.iter_mut().enumerate() {
            if !table.has_page(number) {
                *page = None;
            }
        }
    }
}
