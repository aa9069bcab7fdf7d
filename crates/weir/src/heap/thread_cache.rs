//! Giving out first the blocks that were freed last.
//!
//! mimalloc uses a freed block again only after the other free blocks of its page. Among many flows those have long left
//! the processor's cache, so even a buffer that lives for one packet costs a miss. A short stack of blocks for each size
//! saves the sensor about 4% on mixed traffic.
//!
//! Safety: a block that has a [`Class`] is always asked of mimalloc with the class's size, so it fits any request of
//! that class. It is either with its owner or in one stack, and a stack is used by one thread. Nothing here allocates
//! through the global allocator: glibc itself keeps the list of a thread's destructors.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr;

use libmimalloc_sys::{mi_free, mi_malloc, mi_zalloc};
use mimalloc::MiMalloc;

/// Larger blocks are left to mimalloc. With `DEPTH`, this limits a thread's cache to under 2 MiB.
const LARGEST: usize = 16 << 10;
const DEPTH: usize = 16;
/// What `mi_malloc` gives unasked. Asking for any alignment takes a slower path, and often the next size of block.
const ALIGNMENT: usize = 16;
const CLASSES: usize = Class::of_size(LARGEST).index + 1;

/// Requests that get the same size of block. The sizes are mimalloc's, so rounding up wastes nothing: multiples of 16 up
/// to 128, and then four for each doubling.
#[derive(Clone, Copy, PartialEq)]
struct Class {
    index: usize,
    size: usize,
}

impl Class {
    #[inline(always)]
    const fn of_size(size: usize) -> Class {
        let last = size.saturating_sub(1);
        let shift = (last | 64).ilog2() as usize - 2;
        let steps = last >> shift;
        Class { index: 4 * (shift - 4) + steps, size: (steps + 1) << shift }
    }

    #[inline(always)]
    fn of(layout: Layout) -> Option<Class> {
        (layout.size() <= LARGEST && layout.align() <= ALIGNMENT).then(|| Class::of_size(layout.size()))
    }
}

/// Free blocks of one class, the most recently freed on top.
struct Stack {
    len: Cell<usize>,
    blocks: [Cell<*mut u8>; DEPTH],
}

impl Stack {
    #[inline(always)]
    fn pop(&self) -> Option<*mut u8> {
        let block = self.blocks.get(self.len.get().wrapping_sub(1))?.get();
        self.len.set(self.len.get() - 1);
        Some(block)
    }

    /// Answers whether there was room.
    #[inline(always)]
    fn push(&self, block: *mut u8) -> bool {
        let Some(place) = self.blocks.get(self.len.get()) else { return false };
        place.set(block);
        self.len.set(self.len.get() + 1);
        true
    }
}

struct Cache([Stack; CLASSES]);

impl Drop for Cache {
    fn drop(&mut self) {
        for stack in &self.0 {
            while let Some(block) = stack.pop() {
                // SAFETY: every block is mimalloc's.
                unsafe { mi_free(block.cast()) };
            }
        }
    }
}

thread_local! {
    static CACHE: Cache = const {
        Cache([const { Stack { len: Cell::new(0), blocks: [const { Cell::new(ptr::null_mut()) }; _] } }; _])
    };
}

/// mimalloc, behind a cache for each thread.
pub(super) struct ThreadCached;

// SAFETY: see the module's note.
unsafe impl GlobalAlloc for ThreadCached {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller vouches for the layout.
        unsafe {
            let Some(class) = Class::of(layout) else { return MiMalloc.alloc(layout) };
            let cached = CACHE.try_with(|cache| cache.0[class.index].pop()).ok().flatten();
            cached.unwrap_or_else(|| mi_malloc(class.size).cast())
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller vouches for the layout.
        unsafe { Class::of(layout).map_or_else(|| MiMalloc.alloc_zeroed(layout), |class| mi_zalloc(class.size).cast()) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let keep = |class: Class| CACHE.try_with(|cache| cache.0[class.index].push(block)) == Ok(true);
        if !Class::of(layout).is_some_and(keep) {
            // SAFETY: every block is mimalloc's.
            unsafe { mi_free(block.cast()) };
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block and for the new size, and the copy fits both blocks.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            match (Class::of(layout), Class::of(wanted)) {
                (None, None) => MiMalloc.realloc(block, layout, size),
                (old, new) if old == new => block,
                _ => {
                    let moved = self.alloc(wanted);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, layout.size().min(size));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_has_one_size_which_fits_all_its_requests() {
        let mut earlier = Class::of_size(1);
        assert_eq!(earlier.index, 0);
        for size in 1..=LARGEST {
            let class = Class::of_size(size);
            assert!((size..size + ALIGNMENT.max(size / 4)).contains(&class.size), "{size}");
            assert!(class.size.is_multiple_of(ALIGNMENT), "{size}");
            assert!(class == earlier || class.index == earlier.index + 1 && size == earlier.size + 1, "{size}");
            earlier = class;
        }
    }

    #[test]
    fn the_block_freed_last_comes_first() {
        let [first, last] = [vec![1u8; 3000], vec![2; 2900]];
        let places = [last.as_ptr(), first.as_ptr()];
        drop((first, last));
        let again = [vec![3u8; 2800], vec![4; 3072]];
        assert_eq!(again.each_ref().map(|block| block.as_ptr()), places);
    }

    #[test]
    fn blocks_keep_their_bytes_through_any_change_of_size_or_thread() {
        let churn = |mut lists: Vec<Vec<u8>>, seed: u64| {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..5000 {
                let (index, longest) = (random.usize(..lists.len()), random.usize(1..3 * LARGEST));
                let (list, len) = (&mut lists[index], random.usize(..longest));
                assert!(*list == [index as u8].repeat(list.len()));
                if random.bool() {
                    *list = vec![0; len];
                    assert!(*list == [0].repeat(len));
                    list.clear();
                }
                list.resize(len, index as u8);
                list.shrink_to_fit();
            }
            lists
        };
        (0..4)
            .fold(vec![Vec::new(); 200], |lists, seed| std::thread::spawn(move || churn(lists, seed)).join().unwrap());
    }
}
