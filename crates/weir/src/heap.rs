//! The allocator.

/// mimalloc puts the heap in huge pages, which saves a fifth of the sensor's time. It serves Hyperscan's compiler too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// SAFETY: this is the function's declaration in mimalloc.h, and any thread may call it at any time.
#[allow(unsafe_code)]
unsafe extern "C" {
    safe fn mi_collect(force: bool);
}

/// Gives the system the memory that has been free for a second. By itself mimalloc does so only while it allocates, and
/// after a flood's flows have expired nothing may.
pub(crate) fn trim() {
    mi_collect(false);
}
