//! The way to the real libpcap.

use std::ffi::CStr;

use libc::{c_char, c_int, c_uint, c_void, sock_filter};

use crate::ffi::{PacketHeader, Pcap, Program};

/// The library's name on most systems, and on Debian's.
const LIBRARIES: [&CStr; 2] = [c"libpcap.so.1", c"libpcap.so.0.8"];

/// The address of one of libpcap's functions. `name` ends in a zero.
pub(crate) fn find(name: &str) -> *mut c_void {
    // SAFETY: the names end in zeros, and libpcap does nothing on being loaded.
    let look_up =
        |library| Some(unsafe { libc::dlsym(library, name.as_ptr().cast()) }).filter(|found| !found.is_null());
    // A libpcap that a plug-in has brought in, as Snort's does, is not among those that `RTLD_NEXT` searches.
    // SAFETY: as above.
    let opened = LIBRARIES.iter().map(|library| unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY) });
    look_up(libc::RTLD_NEXT).or_else(|| opened.filter(|library| !library.is_null()).find_map(look_up)).unwrap_or_else(
        || {
            eprintln!("libweir_pcap: cannot find {} in libpcap", name.trim_end_matches('\0'));
            std::process::abort()
        },
    )
}

/// Declares functions that call libpcap's of the same name.
///
/// The address is cached without a lock, so that a call from a signal handler cannot deadlock.
macro_rules! real {
    ($($visibility:vis fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        $visibility unsafe fn $name($($argument: $type),*) $(-> $result)? {
            use std::sync::atomic::{AtomicPtr, Ordering};
            static ADDRESS: AtomicPtr<libc::c_void> = AtomicPtr::new(std::ptr::null_mut());
            if ADDRESS.load(Ordering::Acquire).is_null() {
                ADDRESS.store($crate::real::find(concat!(stringify!($name), "\0")), Ordering::Release);
            }
            type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
            // SAFETY: the declaration is that of libpcap's header, and the caller keeps the function's contract.
            unsafe { std::mem::transmute::<*mut libc::c_void, Function>(ADDRESS.load(Ordering::Acquire))($($argument),*) }
        }
    )*};
}
pub(crate) use real;

real! {
    pub(crate) fn pcap_open_dead_with_tstamp_precision(link: c_int, snaplen: c_int, precision: c_uint) -> Pcap;
    pub(crate) fn pcap_close(pcap: Pcap);
    pub(crate) fn pcap_geterr(pcap: Pcap) -> *mut c_char;
    pub(crate) fn pcap_offline_filter(program: *const Program, header: *const PacketHeader, data: *const u8) -> c_int;
    pub(crate) fn bpf_validate(instructions: *const sock_filter, length: c_int) -> c_int;
}
