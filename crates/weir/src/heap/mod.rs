//! The allocator.

mod thread_cache;

use std::ffi::{c_int, c_long};

use nix::libc;
use weir_engine::Config;

use self::thread_cache::ThreadCached;

/// mimalloc leaves huge pages to the system's policy, until [`prefer_huge_pages`] is called.
#[global_allocator]
static ALLOCATOR: ThreadCached = ThreadCached;

/// `mi_option_purge_delay` in mimalloc.h: for how many milliseconds freed memory is kept. Its own value is a second.
const PURGE_DELAY: c_int = 15;
const NEVER: c_long = -1;
/// Each millisecond of that takes this much of a worker's share of `flow.memory`. With 64 MiB and four workers that makes
/// 10 ms, and floods then stay within one and a half times `flow.memory`. Other sizes were not flooded.
const MEMORY_PER_MILLISECOND: u64 = 1600 << 10;
/// mimalloc keeps small, medium and large blocks in separate parts of its memory. Flows take mostly small ones.
const PIECES: [usize; 4] = [1 << 10, 2 << 10, 32 << 10, 256 << 10];

// SAFETY: these are the declarations in mimalloc.h, and any thread may call them at any time. An option is one aligned
// word, and any of its values is valid to a thread that reads it meanwhile.
#[allow(unsafe_code)]
unsafe extern "C" {
    safe fn mi_collect(force: bool);
    safe fn mi_option_get(option: c_int) -> c_long;
    safe fn mi_option_set(option: c_int, value: c_long);
}

/// Asks for huge pages for the start of the heap, which saves a splitter a tenth of its time. A sensor gains nothing,
/// and would grow by some 35 MB. Call it before the heap has grown.
#[allow(unsafe_code)]
pub(crate) fn prefer_huge_pages() {
    const HUGE_PAGE: usize = 2 << 20;
    const BYTES: usize = 256 << 20;
    // mimalloc fills a mapping of 1 GiB from its start.
    let block = Box::new(0u8);
    let start = std::ptr::from_ref(&*block).map_addr(|address| address.next_multiple_of(HUGE_PAGE));
    // SAFETY: this advice changes no byte and no permission, whatever is mapped there. If it fails, pages stay small.
    unsafe { libc::madvise(start.cast_mut().cast(), BYTES, libc::MADV_HUGEPAGE) };
}

/// Gives the system the memory that has been free for long enough. By itself mimalloc does so only while it allocates, and
/// after a flood's flows have expired nothing may.
pub(crate) fn trim() {
    mi_collect(false);
}

/// Readies the heap for an engine that has just been opened.
pub(crate) fn fit_to(config: &Config) {
    // Under a flood, what several workers free in a second can come to half of `flow.memory`. Giving it back at once
    // would interrupt every core each time, so it is kept for as long as there is room.
    if let workers @ 2.. = config.sensor.workers as u64 {
        let affordable = config.flow.memory.0 / workers / MEMORY_PER_MILLISECOND;
        mi_option_set(PURGE_DELAY, mi_option_get(PURGE_DELAY).min(affordable.max(1) as c_long));
    }
    // Loading rules leaves some 10 MB in sizes that flows have no use for.
    mi_collect(true);
}

/// Takes `bytes` of pages from the system, and leaves them with the allocator. [`trim`] spares them until they have
/// been used.
pub(crate) fn stock(bytes: usize) {
    // Zeroes would leave the pages untouched.
    let pieces = std::hint::black_box(PIECES.map(|size| vec![vec![1u8; size]; bytes / PIECES.len() / size]));
    let delay = mi_option_get(PURGE_DELAY);
    mi_option_set(PURGE_DELAY, NEVER);
    drop(pieces);
    mi_option_set(PURGE_DELAY, delay);
}
