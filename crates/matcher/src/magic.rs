//! Telling a file's type with libmagic, which is loaded when it is first asked for.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{LazyLock, Mutex, PoisonError};

use libloading::Library;

type Describe = unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *const c_char;

struct Magic {
    _library: Library,
    cookie: *mut c_void,
    describe: Describe,
}

// SAFETY: a cookie belongs to no thread. It must only not be used by two at once, which the mutex sees to.
unsafe impl Send for Magic {}

static MAGIC: LazyLock<Option<Mutex<Magic>>> = LazyLock::new(|| open().map(Mutex::new));

fn open() -> Option<Magic> {
    // SAFETY: the three functions have these types in magic.h, and the library stays loaded while they are used. A null
    // path stands for the system's database.
    unsafe {
        let library = Library::new("libmagic.so.1").ok()?;
        let cookie = library.get::<unsafe extern "C" fn(c_int) -> *mut c_void>(b"magic_open").ok()?(0);
        let load = *library.get::<unsafe extern "C" fn(*mut c_void, *const c_char) -> c_int>(b"magic_load").ok()?;
        let describe = *library.get::<Describe>(b"magic_buffer").ok()?;
        (!cookie.is_null() && load(cookie, std::ptr::null()) == 0).then_some(Magic {
            _library: library,
            cookie,
            describe,
        })
    }
}

/// Whether libmagic and its database are installed.
pub fn has_magic() -> bool {
    MAGIC.is_some()
}

/// What libmagic says of a file that starts with these bytes.
pub fn file_type(start: &[u8]) -> Option<String> {
    let magic = MAGIC.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the cookie is open, and the answer is null or a C string that lasts until the cookie is next used.
    unsafe {
        let answer = (magic.describe)(magic.cookie, start.as_ptr().cast(), start.len());
        (!answer.is_null()).then(|| CStr::from_ptr(answer).to_string_lossy().into_owned())
    }
}
