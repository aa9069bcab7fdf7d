//! The functions that replace libpcap's.

use std::ffi::CStr;
use std::ptr;

use libc::{FILE, c_char, c_int};
use weir_ring::MAX_FRAME;

use crate::capture::Wait;
use crate::ffi::{self, Dumper, Handler, PacketHeader, Pcap, Program, Stats};
use crate::real::real;
use crate::slot::Slot;

/// Exports functions that run their body if `$find` makes something of the first argument, and else call libpcap.
/// In the body, `libpcap` is the function that is being replaced.
macro_rules! replace {
    ($find:path, $libpcap:ident: $(
        fn $name:ident($first:ident: $first_type:ty $(, $argument:ident: $type:ty)*) $(-> $result:ty)? = |$ring:ident| $body:expr;
    )*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($first: $first_type $(, $argument: $type)*) $(-> $result)? {
            real! { fn $name($first: $first_type $(, $argument: $type)*) $(-> $result)?; }
            let $libpcap = $name;
            // SAFETY: see the crate's comment.
            unsafe {
                match $find($first) {
                    Some($ring) => $body,
                    None => $libpcap($first $(, $argument)*),
                }
            }
        }
    )*};
}

/// The ring that an interface name stands for, if any.
///
/// # Safety
///
/// `device` must be null or a C string.
unsafe fn ring_name(device: *const c_char) -> Option<String> {
    // SAFETY: by the contract.
    let device = (!device.is_null()).then(|| unsafe { CStr::from_ptr(device) })?;
    device.to_string_lossy().strip_prefix("ring:").map(String::from)
}

replace! { ring_name, libpcap:
    fn pcap_create(device: *const c_char, error: *mut c_char) -> Pcap = |name| {
        Slot::create(name).inspect_err(|why| ffi::put_error(error, why)).map_or(ptr::null_mut(), Slot::pcap)
    };

    fn pcap_open_live(device: *const c_char, snaplen: c_int, promiscuous: c_int, timeout: c_int, error: *mut c_char) -> Pcap = |name| {
        let Ok(slot) = Slot::create(name).inspect_err(|why| ffi::put_error(error, why)) else { return ptr::null_mut() };
        slot.set(|capture| {
            capture.snaplen = snap_length(snaplen);
            capture.timeout = timeout;
        });
        if slot.activate() != 0 {
            ffi::put_error(error, &CStr::from_ptr(slot.error_buffer()).to_string_lossy());
            slot.close();
        }
        slot.pcap()
    };

    // Like an interface without an address.
    fn pcap_lookupnet(device: *const c_char, network: *mut u32, mask: *mut u32, error: *mut c_char) -> c_int = |_name| {
        *network = 0;
        *mask = 0;
        0
    };
}

// Settings. Those that mean nothing on a ring succeed, because some programs give up on a mere warning.
replace! { Slot::find, libpcap:
    fn pcap_set_snaplen(pcap: Pcap, length: c_int) -> c_int = |slot| slot.set(|capture| capture.snaplen = snap_length(length));
    fn pcap_set_timeout(pcap: Pcap, millis: c_int) -> c_int = |slot| slot.set(|capture| capture.timeout = millis);
    fn pcap_set_promisc(pcap: Pcap, on: c_int) -> c_int = |slot| slot.set(|_| ());
    fn pcap_set_rfmon(pcap: Pcap, on: c_int) -> c_int = |slot| slot.set(|_| ());
    fn pcap_set_buffer_size(pcap: Pcap, bytes: c_int) -> c_int = |slot| slot.set(|_| ());
    fn pcap_set_immediate_mode(pcap: Pcap, on: c_int) -> c_int = |slot| slot.set(|capture| capture.is_immediate = on != 0);
    fn pcap_set_tstamp_type(pcap: Pcap, kind: c_int) -> c_int = |slot| slot.set(|_| ());
    fn pcap_set_protocol_linux(pcap: Pcap, protocol: c_int) -> c_int = |slot| slot.set(|_| ());
    fn pcap_setdirection(pcap: Pcap, direction: c_int) -> c_int = |_slot| 0;
    fn pcap_can_set_rfmon(pcap: Pcap) -> c_int = |_slot| 0;

    fn pcap_set_tstamp_precision(pcap: Pcap, precision: c_int) -> c_int = |slot| match precision {
        ffi::PRECISION_MICRO | ffi::PRECISION_NANO => slot.set(|capture| capture.precision = precision),
        _ => ffi::ERROR_TSTAMP_PRECISION_NOTSUP,
    };
    fn pcap_get_tstamp_precision(pcap: Pcap) -> c_int = |slot| slot.with(|capture| Ok(capture.precision));
    fn pcap_snapshot(pcap: Pcap) -> c_int = |slot| slot.with(|capture| Ok(capture.snaplen));

    fn pcap_setnonblock(pcap: Pcap, on: c_int, error: *mut c_char) -> c_int = |slot| slot.with(|capture| {
        capture.nonblocking = on != 0;
        Ok(0)
    });
    fn pcap_getnonblock(pcap: Pcap, error: *mut c_char) -> c_int = |slot| slot.with(|capture| Ok(capture.nonblocking.into()));

    fn pcap_setfilter(pcap: Pcap, program: *const Program) -> c_int = |slot| match program.as_ref() {
        Some(program) if program.length > 0 => slot.set_filter(std::slice::from_raw_parts(program.instructions, program.length as usize)),
        _ => slot.set_filter(&[]),
    };
}

// Reading.
replace! { Slot::find, libpcap:
    fn pcap_activate(pcap: Pcap) -> c_int = |slot| slot.activate();
    fn pcap_close(pcap: Pcap) = |slot| slot.close();
    fn pcap_breakloop(pcap: Pcap) = |slot| slot.break_loop();
    fn pcap_get_selectable_fd(pcap: Pcap) -> c_int = |slot| slot.descriptor();
    fn pcap_fileno(pcap: Pcap) -> c_int = |slot| slot.descriptor();
    fn pcap_dispatch(pcap: Pcap, count: c_int, handler: Handler, user: *mut u8) -> c_int = |slot| slot.dispatch(count, handler, user);
    fn pcap_loop(pcap: Pcap, count: c_int, handler: Handler, user: *mut u8) -> c_int = |slot| slot.run(count, handler, user);

    fn pcap_next_ex(pcap: Pcap, header: *mut *mut PacketHeader, data: *mut *const u8) -> c_int = |slot| {
        let mut frame = (ptr::null_mut(), ptr::null());
        let result = slot.next(Wait::Timeout, &mut frame);
        if result == 1 {
            (*header, *data) = frame;
        }
        result
    };

    fn pcap_next(pcap: Pcap, header: *mut PacketHeader) -> *const u8 = |slot| {
        let mut frame = (ptr::null_mut(), ptr::null());
        if slot.next(Wait::Timeout, &mut frame) == 1 {
            *header = *frame.0;
        }
        frame.1
    };

    fn pcap_stats(pcap: Pcap, stats: *mut Stats) -> c_int = |slot| {
        stats.write(slot.stats());
        0
    };

    fn pcap_dump_open(pcap: Pcap, path: *const c_char) -> Dumper = |slot| slot.dump(|dead| libpcap(dead, path));
    fn pcap_dump_open_append(pcap: Pcap, path: *const c_char) -> Dumper = |slot| slot.dump(|dead| libpcap(dead, path));
    fn pcap_dump_fopen(pcap: Pcap, file: *mut FILE) -> Dumper = |slot| slot.dump(|dead| libpcap(dead, file));
}

/// As in libpcap, a length that makes no sense means the longest.
fn snap_length(asked: c_int) -> c_int {
    if (1..=MAX_FRAME as c_int).contains(&asked) { asked } else { MAX_FRAME as c_int }
}
