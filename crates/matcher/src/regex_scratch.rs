//! PCRE2's working memory.
//!
//! Safety: match data, the match context and the JIT stack belong to one `Scratch` and are reached only through `&mut`.
#![allow(unsafe_code)]

use std::ptr;

use pcre2_sys as sys;

/// How many groups of a match can be asked for, with the whole as the first.
pub(crate) const GROUPS: usize = 9;

/// The most stack or heap that one search may use for backtracking.
const BACKTRACK_MEMORY: usize = 1 << 20;

pub(crate) struct Scratch {
    pub(crate) data: *mut sys::pcre2_match_data_8,
    pub(crate) context: *mut sys::pcre2_match_context_8,
    stack: *mut sys::pcre2_jit_stack_8,
}

// SAFETY: see the module's note.
unsafe impl Send for Scratch {}

impl Scratch {
    pub(crate) fn new(match_limit: u32) -> Scratch {
        // SAFETY: the setters get a context that is not null. A null stack selects the JIT's default one.
        unsafe {
            let data = sys::pcre2_match_data_create_8(GROUPS as u32, ptr::null_mut());
            let context = sys::pcre2_match_context_create_8(ptr::null_mut());
            assert!(!data.is_null() && !context.is_null(), "no memory for PCRE2's match data");
            let stack = sys::pcre2_jit_stack_create_8(32 << 10, BACKTRACK_MEMORY, ptr::null_mut());
            sys::pcre2_jit_stack_assign_8(context, None, stack.cast());
            sys::pcre2_set_match_limit_8(context, match_limit);
            sys::pcre2_set_heap_limit_8(context, (BACKTRACK_MEMORY >> 10) as u32);
            Scratch { data, context, stack }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: they came from PCRE2, and this is their only owner.
        unsafe {
            sys::pcre2_match_data_free_8(self.data);
            sys::pcre2_match_context_free_8(self.context);
            sys::pcre2_jit_stack_free_8(self.stack);
        }
    }
}
