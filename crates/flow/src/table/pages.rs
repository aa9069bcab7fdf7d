//! Where a table's entries are kept.
//!
//! Entries never move, so growing pauses nothing and an id stays good. A new flow takes the lowest free place, which lets
//! the pages that a flood filled run empty and be given back.

use prefetch_index::prefetch_index;

use super::id::{FlowId, PAGE, new_page};
use super::identity::Identity;
use crate::key::Key;

const WORD: usize = u64::BITS as usize;

/// With a value of up to 24 bytes, all that a packet needs is one cache line.
#[repr(C, align(64))]
pub(super) struct Entry<V> {
    pub(super) key: Key,
    pub(super) value: Option<V>,
}

struct Page<V> {
    entries: Box<[Entry<V>; PAGE]>,
    usage: Box<Usage>,
}

struct Usage {
    len: usize,
    /// A bit for each entry.
    used: [u64; PAGE / WORD],
    identities: [Identity; PAGE],
}

impl<V> Page<V> {
    fn new() -> Page<V> {
        Page {
            entries: new_page(|| Entry { key: Key::default(), value: None }),
            usage: Box::new(Usage { len: 0, used: [0; PAGE / WORD], identities: [Identity::default(); PAGE] }),
        }
    }

    /// The first entry in use from `from` on.
    fn next_used(&self, from: usize) -> Option<usize> {
        (from / WORD..PAGE / WORD).find_map(|word| {
            let skipped = from.saturating_sub(word * WORD);
            let bits = self.usage.used[word] >> skipped;
            (bits != 0).then(|| word * WORD + skipped + bits.trailing_zeros() as usize)
        })
    }
}

pub(super) struct Pages<V> {
    pages: Vec<Option<Page<V>>>,
    /// Every page before this one is full.
    first_open: usize,
}

const STALE: &str = "an id is used only while its flow is in the table";

impl<V> Pages<V> {
    pub(super) fn new() -> Pages<V> {
        Pages { pages: Vec::new(), first_open: 0 }
    }

    #[inline]
    fn page(&self, id: FlowId) -> Option<&Page<V>> {
        self.pages.get(id.page())?.as_ref()
    }

    #[inline]
    fn page_mut(&mut self, id: FlowId) -> &mut Page<V> {
        self.pages[id.page()].as_mut().expect(STALE)
    }

    #[inline]
    pub(super) fn get(&self, id: FlowId) -> Option<&Entry<V>> {
        self.page(id).map(|page| &page.entries[id.offset()])
    }

    #[inline]
    pub(super) fn entry(&self, id: FlowId) -> &Entry<V> {
        self.get(id).expect(STALE)
    }

    #[inline]
    pub(super) fn entry_mut(&mut self, id: FlowId) -> &mut Entry<V> {
        &mut self.page_mut(id).entries[id.offset()]
    }

    #[inline]
    pub(super) fn value(&self, id: FlowId) -> &V {
        self.entry(id).value.as_ref().expect(STALE)
    }

    #[inline]
    pub(super) fn value_mut(&mut self, id: FlowId) -> &mut V {
        self.entry_mut(id).value.as_mut().expect(STALE)
    }

    #[inline]
    pub(super) fn identity(&self, id: FlowId) -> &Identity {
        &self.page(id).expect(STALE).usage.identities[id.offset()]
    }

    #[inline]
    pub(super) fn identity_mut(&mut self, id: FlowId) -> &mut Identity {
        &mut self.page_mut(id).usage.identities[id.offset()]
    }

    /// Starts to fetch an entry, and its identity too if that will be read.
    #[inline]
    pub(super) fn prefetch(&self, id: FlowId, with_identity: bool) {
        let Some(page) = self.page(id) else { return };
        let in_first_line = std::slice::from_ref(&page.entries[id.offset()].key.rest);
        for offset in (0..size_of::<Entry<V>>()).step_by(align_of::<Entry<V>>()) {
            prefetch_index(in_first_line, offset / size_of::<u64>());
        }
        if with_identity {
            prefetch_index(&page.usage.identities, id.offset());
        }
    }

    pub(super) fn insert(&mut self, key: Key, identity: Identity, value: V) -> FlowId {
        let is_full = |page: &Option<Page<V>>| page.as_ref().is_some_and(|page| page.usage.len == PAGE);
        while self.pages.get(self.first_open).is_some_and(is_full) {
            self.first_open += 1;
        }
        if self.first_open == self.pages.len() {
            self.pages.push(None);
        }
        let Page { entries, usage } = self.pages[self.first_open].get_or_insert_with(Page::new);
        let word = usage.used.iter().take_while(|&&word| word == u64::MAX).count();
        let offset = word * WORD + usage.used[word].trailing_ones() as usize;
        usage.used[word] |= 1 << (offset % WORD);
        usage.len += 1;
        usage.identities[offset] = identity;
        entries[offset] = Entry { key, value: Some(value) };
        FlowId::new(self.first_open, offset)
    }

    pub(super) fn remove(&mut self, id: FlowId) -> V {
        self.first_open = self.first_open.min(id.page());
        let Page { entries, usage } = self.page_mut(id);
        let value = entries[id.offset()].value.take().expect(STALE);
        usage.used[id.offset() / WORD] &= !(1 << (id.offset() % WORD));
        usage.len -= 1;
        value
    }

    /// The first flow from `from` on.
    pub(super) fn next_used(&self, from: FlowId) -> Option<FlowId> {
        self.pages.iter().enumerate().skip(from.page()).find_map(|(number, page)| {
            let first = if number == from.page() { from.offset() } else { 0 };
            let offset = page.as_ref().filter(|page| page.usage.len > 0)?.next_used(first)?;
            Some(FlowId::new(number, offset))
        })
    }

    pub(super) fn entries_mut(&mut self) -> impl Iterator<Item = &mut Entry<V>> {
        self.pages.iter_mut().flatten().flat_map(|page| page.entries.iter_mut())
    }

    pub(super) fn has_page(&self, number: usize) -> bool {
        self.pages.get(number).is_some_and(Option::is_some)
    }

    /// Gives back the empty pages, but for the one that the next flow would take. Tells whether there were any.
    pub(super) fn shrink(&mut self) -> bool {
        let mut freed = false;
        for page in self.pages.iter_mut().skip(self.first_open + 1) {
            freed |= page.take_if(|page| page.usage.len == 0).is_some();
        }
        while self.pages.pop_if(|page| page.is_none()).is_some() {}
        freed
    }

    pub(super) fn memory(&self) -> usize {
        self.pages.iter().flatten().count() * (size_of::<[Entry<V>; PAGE]>() + size_of::<Usage>())
    }
}
