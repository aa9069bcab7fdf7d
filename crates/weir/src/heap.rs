//! The allocator.

/// mimalloc leaves huge pages to the system's policy. Asking for them adds some 35 MB to a sensor, and where a virtual
/// machine gives free memory back to its host, a quarter to its time.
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
