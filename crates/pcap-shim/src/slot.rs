//! The table of handles that stand for rings, and what each of libpcap's calls does to one.
//!
//! Slots are static and are found without a lock, because `pcap_breakloop` comes from signal handlers and from other
//! threads, even while the handle is being closed. A slot's lock is never held during a callback, which may call in.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::{io, ptr};

use libc::{c_char, c_int, sock_filter};
use weir_ring::Reader;

use crate::capture::{Capture, Next, Wait};
use crate::ffi::{self, Dumper, ERROR, ERROR_BREAK, Handler, PacketHeader, Pcap, Stats};
use crate::real;
use crate::timing::Timing;

/// Rings that one process can have open at once.
const MAX_RINGS: usize = 256;
/// What `pcap_dispatch` takes for a buffer's worth, so that it returns now and then from a ring that is never empty.
const MAX_DISPATCH: c_int = 4096;

static SLOTS: [Slot; MAX_RINGS] = [const { Slot::vacant() }; MAX_RINGS];
/// No slot from here on has ever been used.
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Slot {
    /// The dead handle that the program holds, or null.
    pcap: AtomicPtr<libc::c_void>,
    break_requested: AtomicBool,
    /// The counts that were last reported, for a caller that has interrupted a read.
    counts: [AtomicU32; 2],
    capture: Mutex<Option<Capture>>,
}

impl Slot {
    const fn vacant() -> Self {
        let (pcap, counts) = (AtomicPtr::new(ptr::null_mut()), [const { AtomicU32::new(0) }; 2]);
        Self { pcap, break_requested: AtomicBool::new(false), counts, capture: Mutex::new(None) }
    }

    /// Makes a handle for the ring `name`.
    pub(crate) fn create(name: String) -> Result<&'static Self, &'static str> {
        let capture = Capture::new(name);
        let pcap = dead_handle(&capture).ok_or("out of memory")?;
        let take = |slot: &Slot| slot.pcap.compare_exchange(ptr::null_mut(), pcap, Ordering::AcqRel, Ordering::Relaxed);
        let Some(index) = SLOTS.iter().position(|slot| take(slot).is_ok()) else {
            // SAFETY: the handle is ours alone.
            unsafe { real::pcap_close(pcap) };
            return Err("too many rings are open");
        };
        let slot = &SLOTS[index];
        slot.break_requested.store(false, Ordering::Relaxed);
        for count in &slot.counts {
            count.store(0, Ordering::Relaxed);
        }
        *slot.capture.lock().unwrap_or_else(PoisonError::into_inner) = Some(capture);
        SLOTS_USED.fetch_max(index + 1, Ordering::AcqRel);
        Ok(slot)
    }

    /// The slot of a handle, unless the handle is libpcap's own.
    #[inline]
    pub(crate) fn find(pcap: Pcap) -> Option<&'static Self> {
        SLOTS[..SLOTS_USED.load(Ordering::Acquire)].iter().find(|slot| slot.pcap() == pcap && !pcap.is_null())
    }

    pub(crate) fn pcap(&self) -> Pcap {
        self.pcap.load(Ordering::Acquire)
    }

    pub(crate) fn close(&self) {
        self.capture.lock().unwrap_or_else(PoisonError::into_inner).take();
        // SAFETY: the program has given up the handle.
        unsafe { real::pcap_close(self.pcap.swap(ptr::null_mut(), Ordering::AcqRel)) };
    }

    /// Runs `action` on the handle's state. If it fails, `pcap_geterr` says why.
    #[inline]
    pub(crate) fn with(&self, action: impl FnOnce(&mut Capture) -> Result<c_int, (c_int, String)>) -> c_int {
        let mut guard = self.capture.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(capture) = guard.as_mut() else { return ERROR };
        action(capture).unwrap_or_else(|(code, why)| {
            // SAFETY: the handle is open, and this is its own error buffer.
            unsafe { ffi::put_error(self.error_buffer(), &format!("ring:{}: {why}", capture.name)) };
            code
        })
    }

    /// Changes a setting, which libpcap allows only before activation.
    pub(crate) fn set(&self, change: impl FnOnce(&mut Capture)) -> c_int {
        self.with(|capture| {
            refuse_if_active(capture)?;
            change(capture);
            Ok(0)
        })
    }

    pub(crate) fn activate(&self) -> c_int {
        self.with(|capture| {
            refuse_if_active(capture)?;
            capture.timing = Timing::from_environment().map_err(|why| (ERROR, why))?;
            let mut reader = Reader::open(&capture.name).map_err(failure)?;
            reader.set_batch_timeout(capture.batch_timeout());
            capture.reader = Some(reader);
            Ok(0)
        })
    }

    pub(crate) fn descriptor(&self) -> c_int {
        self.with(|capture| Ok(capture.reader.as_ref().map_or(-1, |reader| reader.as_fd().as_raw_fd())))
    }

    pub(crate) fn set_filter(&self, filter: &[sock_filter]) -> c_int {
        self.with(|capture| {
            // SAFETY: the pointer and the length are those of a slice.
            if unsafe { real::bpf_validate(filter.as_ptr(), filter.len() as c_int) } == 0 {
                return Err((ERROR, "the BPF program is not valid".into()));
            }
            let takes_all = matches!(filter, [only] if u32::from(only.code) == libc::BPF_RET && only.k != 0);
            capture.filter = if takes_all { Vec::new() } else { filter.into() };
            Ok(0)
        })
    }

    pub(crate) fn break_loop(&self) {
        self.break_requested.store(true, Ordering::Relaxed);
    }

    /// As on Linux, frames that were dropped count as received too.
    pub(crate) fn stats(&self) -> Stats {
        if let Ok(Some(capture)) = self.capture.try_lock().as_deref() {
            self.record_counts(capture);
        }
        let [received, dropped] = self.counts.each_ref().map(|count| count.load(Ordering::Relaxed));
        Stats { received, dropped, interface_dropped: 0 }
    }

    fn record_counts(&self, capture: &Capture) {
        let dropped = capture.reader.as_ref().map_or(0, Reader::dropped);
        self.counts[0].store(capture.delivered.wrapping_add(dropped) as u32, Ordering::Relaxed);
        self.counts[1].store(dropped as u32, Ordering::Relaxed);
    }

    /// Reads one frame, with the results of `pcap_next_ex`.
    #[inline]
    pub(crate) fn next(&self, wait: Wait, out: &mut (*mut PacketHeader, *const u8)) -> c_int {
        self.with(|capture| {
            // A break that comes after some frames is kept for the next call, as pcap_breakloop(3) describes.
            let is_interrupted = || self.break_requested.load(Ordering::Relaxed);
            let next = capture.next(wait, is_interrupted).map_err(failure)?;
            if !matches!(next, Next::Frame(_)) || capture.delivered.is_multiple_of(MAX_DISPATCH as u64) {
                self.record_counts(capture);
            }
            Ok(match next {
                Next::Frame(data) => {
                    *out = (&raw mut capture.header, data);
                    1
                }
                Next::Nothing => 0,
                Next::Interrupted if wait == Wait::Never => 0,
                Next::Interrupted => {
                    self.break_requested.store(false, Ordering::Relaxed);
                    ERROR_BREAK
                }
            })
        })
    }

    /// `pcap_dispatch`: waits for the first frame only.
    ///
    /// # Safety
    ///
    /// `handler` must accept `user`.
    pub(crate) unsafe fn dispatch(&self, count: c_int, handler: Handler, user: *mut u8) -> c_int {
        let (limit, mut frame) = (if count > 0 { count } else { MAX_DISPATCH }, (ptr::null_mut(), ptr::null()));
        for done in 0..limit {
            match self.next(if done == 0 { Wait::Timeout } else { Wait::Never }, &mut frame) {
                // SAFETY: by the contract.
                1 => unsafe { handler(user, frame.0, frame.1) },
                0 => return done,
                error => return error,
            }
        }
        limit
    }

    /// `pcap_loop`.
    ///
    /// # Safety
    ///
    /// `handler` must accept `user`.
    pub(crate) unsafe fn run(&self, count: c_int, handler: Handler, user: *mut u8) -> c_int {
        let (mut left, mut frame) = (count, (ptr::null_mut(), ptr::null()));
        while count <= 0 || left > 0 {
            match self.next(Wait::UntilEnd, &mut frame) {
                // SAFETY: by the contract.
                1 => unsafe { handler(user, frame.0, frame.1) },
                other => return other,
            }
            left = left.saturating_sub(1);
        }
        0
    }

    /// Opens a dump file through a second dead handle, as the first was made before the settings were known.
    pub(crate) fn dump(&self, open: impl FnOnce(Pcap) -> Dumper) -> Dumper {
        let mut dumper = ptr::null_mut();
        self.with(|capture| {
            let pcap = dead_handle(capture).ok_or((ERROR, "out of memory".into()))?;
            dumper = open(pcap);
            // SAFETY: both handles are open, and a dump file does not depend on the handle that opened it.
            unsafe {
                libc::strcpy(self.error_buffer(), real::pcap_geterr(pcap));
                real::pcap_close(pcap);
            }
            Ok(0)
        });
        dumper
    }

    pub(crate) fn error_buffer(&self) -> *mut c_char {
        // SAFETY: the handle is open.
        unsafe { real::pcap_geterr(self.pcap()) }
    }
}

fn dead_handle(capture: &Capture) -> Option<Pcap> {
    // SAFETY: this takes only numbers.
    let pcap =
        unsafe { real::pcap_open_dead_with_tstamp_precision(ffi::DLT_EN10MB, capture.snaplen, capture.precision as _) };
    Some(pcap).filter(|pcap| !pcap.is_null())
}

fn refuse_if_active(capture: &Capture) -> Result<(), (c_int, String)> {
    capture.reader.as_ref().map_or(Ok(()), |_| Err((ffi::ERROR_ACTIVATED, "the handle is already active".into())))
}

fn failure(error: io::Error) -> (c_int, String) {
    match error.kind() {
        io::ErrorKind::NotConnected => (ffi::ERROR_NOT_ACTIVATED, "the handle has not been activated".into()),
        io::ErrorKind::PermissionDenied => {
            (ffi::ERROR_PERM_DENIED, "the ring is private to another user or group".into())
        }
        _ => (ERROR, error.to_string()),
    }
}
