//! The types and constants of `<pcap/pcap.h>`.

use libc::{c_char, c_int, c_uint, c_void, sock_filter, timeval};

pub(crate) const ERROR: c_int = -1;
pub(crate) const ERROR_BREAK: c_int = -2;
pub(crate) const ERROR_NOT_ACTIVATED: c_int = -3;
pub(crate) const ERROR_ACTIVATED: c_int = -4;
pub(crate) const ERROR_PERM_DENIED: c_int = -8;
pub(crate) const ERROR_TSTAMP_PRECISION_NOTSUP: c_int = -12;
pub(crate) const DLT_EN10MB: c_int = 1;
pub(crate) const PRECISION_MICRO: c_int = 0;
pub(crate) const PRECISION_NANO: c_int = 1;
const ERRBUF_SIZE: usize = 256;

/// `pcap_t *`.
pub(crate) type Pcap = *mut c_void;
/// `pcap_dumper_t *`.
pub(crate) type Dumper = *mut c_void;
/// `pcap_handler`.
pub(crate) type Handler = unsafe extern "C" fn(user: *mut u8, header: *const PacketHeader, data: *const u8);

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct PacketHeader {
    pub(crate) ts: timeval,
    pub(crate) caplen: u32,
    pub(crate) len: u32,
}

#[repr(C)]
pub(crate) struct Stats {
    pub(crate) received: c_uint,
    pub(crate) dropped: c_uint,
    pub(crate) interface_dropped: c_uint,
}

#[repr(C)]
pub(crate) struct Program {
    pub(crate) length: c_uint,
    pub(crate) instructions: *const sock_filter,
}

/// Puts a message in an error buffer.
///
/// # Safety
///
/// `buffer` must be null or have room for `PCAP_ERRBUF_SIZE` bytes.
pub(crate) unsafe fn put_error(buffer: *mut c_char, message: &str) {
    let text: Vec<u8> = message.bytes().take(ERRBUF_SIZE - 1).chain([0]).collect();
    if !buffer.is_null() {
        // SAFETY: by the contract.
        unsafe { buffer.copy_from(text.as_ptr().cast(), text.len()) };
    }
}
