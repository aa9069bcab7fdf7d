//! Hyperscan's block mode, for literals.
//!
//! Safety: a database is never written after it is compiled, so threads may share it. A scratch region is written by
//! a scan, and is reached only through `&mut`. It must be large enough for the database, so each database has a serial
//! number that is never reused, and a region is grown the first time that it meets a number.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_ulonglong, c_void};
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};

use hyperscan_sys as hs;

use crate::{Error, Literal};

const SUCCESS: c_int = hs::HS_SUCCESS as c_int;

pub(crate) fn is_supported() -> bool {
    // SAFETY: takes nothing, and runs on any CPU.
    unsafe { hs::hs_valid_platform() == SUCCESS }
}

static NEXT_SERIAL: AtomicUsize = AtomicUsize::new(1);

/// How many serial numbers a scratch region remembers. Forgetting one costs a call that changes nothing.
const REMEMBERED: usize = 1024;

pub(crate) struct Database {
    raw: *mut hs::hs_database_t,
    serial: usize,
}

// SAFETY: see the module's note.
unsafe impl Send for Database {}
// SAFETY: see the module's note.
unsafe impl Sync for Database {}

/// A literal as a pattern in a C string. Hyperscan's own call for literals takes one that starts with a NUL for empty, and
/// version 5.4.2 refuses it.
fn pattern(literal: &Literal) -> String {
    literal.bytes.iter().map(|byte| format!("\\x{byte:02x}")).chain(["\0".into()]).collect()
}

impl Database {
    pub(crate) fn new(literals: &[Literal]) -> Result<Database, Error> {
        let patterns: Vec<String> = literals.iter().map(pattern).collect();
        let texts: Vec<*const c_char> = patterns.iter().map(|pattern| pattern.as_ptr().cast()).collect();
        let flags: Vec<c_uint> = literals.iter().map(|it| if it.nocase { hs::HS_FLAG_CASELESS } else { 0 }).collect();
        let ids: Vec<c_uint> = (0..literals.len() as c_uint).collect();
        let (mut database, mut error) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the three arrays have one element per literal and outlive the call, and each text ends in a NUL. On
        // failure `error` is set.
        unsafe {
            let status = hs::hs_compile_multi(
                texts.as_ptr(),
                flags.as_ptr(),
                ids.as_ptr(),
                ids.len() as c_uint,
                hs::HS_MODE_BLOCK,
                ptr::null(),
                &mut database,
                &mut error,
            );
            if status == SUCCESS {
                return Ok(Database { raw: database, serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed) });
            }
            let message = error.as_ref().map(|error| CStr::from_ptr(error.message).to_string_lossy().into_owned());
            hs::hs_free_compile_error(error);
            Err(Error(format!("Hyperscan: {}", message.unwrap_or_else(|| format!("status {status}")))))
        }
    }

    #[inline]
    pub(crate) fn scan<F: FnMut(u32, usize)>(&self, data: &[u8], scratch: &mut Scratch, mut hit: F) {
        unsafe extern "C" fn report<F: FnMut(u32, usize)>(
            id: c_uint,
            _start: c_ulonglong,
            end: c_ulonglong,
            _flags: c_uint,
            hit: *mut c_void,
        ) -> c_int {
            // SAFETY: this is the closure that `scan` passed, which nothing else uses during the call.
            unsafe { (*hit.cast::<F>())(id, end as usize) };
            0
        }
        let len = c_uint::try_from(data.len()).unwrap_or(c_uint::MAX);
        let hit = (&raw mut hit).cast();
        let met = &mut scratch.serials[self.serial % REMEMBERED];
        if *met != self.serial {
            // SAFETY: the region is null or came from Hyperscan.
            let status = unsafe { hs::hs_alloc_scratch(self.raw, &mut scratch.raw) };
            assert_eq!(status, SUCCESS, "no memory for Hyperscan's scratch space");
            *met = self.serial;
        }
        // SAFETY: `data` has `len` bytes, the callback matches its context, and the region suits the database.
        unsafe { hs::hs_scan(self.raw, data.as_ptr().cast(), len, 0, scratch.raw, Some(report::<F>), hit) };
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // SAFETY: it came from Hyperscan, and this is its only owner.
        unsafe { hs::hs_free_database(self.raw) };
    }
}

/// Null until the first scan, then grown to suit every database that it has met.
pub(crate) struct Scratch {
    raw: *mut hs::hs_scratch_t,
    serials: Box<[usize; REMEMBERED]>,
}

// SAFETY: see the module's note.
unsafe impl Send for Scratch {}

impl Default for Scratch {
    fn default() -> Scratch {
        Scratch { raw: ptr::null_mut(), serials: Box::new([0; REMEMBERED]) }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: it is null or came from Hyperscan, and this is its only owner.
        unsafe { hs::hs_free_scratch(self.raw) };
    }
}
