//! Socket marks, by which a capture knows the frames that Weir itself sends and avoids a feedback loop.
//!
//! Setting a mark takes a capability. A process that only reads files needs no mark, so whether a failure matters is
//! a fact about the whole process, and is kept here.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Context, Result};
use crate::process::Capability;
use crate::socket;

/// On VXLAN datagrams. These pass through routing and firewalls, so it avoids the bits that Kubernetes networks use.
pub(crate) const VXLAN: u32 = 0x57;

static CAPTURE_NEEDS_MARKS: AtomicBool = AtomicBool::new(false);
static HAS_UNMARKED_SINK: AtomicBool = AtomicBool::new(false);

/// On raw frames. It is the process's own, so that another Weir can be the sensor on the same interface.
pub(crate) fn raw() -> u32 {
    0x5700_0000 | std::process::id()
}

/// The least capability with which this kernel lets a process set a mark; see socket(7).
pub(crate) fn capability() -> Capability {
    let release = nix::sys::utsname::uname().map(|name| name.release().to_string_lossy().into_owned());
    let version: Vec<u32> = release.unwrap_or_default().split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    if version[..] >= [5, 17][..] { Capability::NetRaw } else { Capability::NetAdmin }
}

/// Marks what a socket of `sink` sends. It is an error if that fails while the process captures outgoing frames.
pub(crate) fn apply(socket: impl AsFd, mark: u32, sink: &str) -> Result<()> {
    let marked = socket::set(socket, libc::SOL_SOCKET, libc::SO_MARK, &mark);
    if CAPTURE_NEEDS_MARKS.load(Ordering::Relaxed) {
        return marked.needs(capability().name(), format_args!("cannot keep the output of {sink} out of the capture"));
    }
    HAS_UNMARKED_SINK.fetch_or(marked.is_err(), Ordering::Relaxed);
    Ok(())
}

/// Records that a capture sees outgoing frames, and has only their marks to tell Weir's own from the rest.
pub(crate) fn needed_by_capture() {
    CAPTURE_NEEDS_MARKS.store(true, Ordering::Relaxed);
    if HAS_UNMARKED_SINK.swap(false, Ordering::Relaxed) {
        tracing::warn!(
            "without {} Weir cannot mark what its sinks send, and captures it again if it leaves by a capture \
             interface; grant that, or set capture.direction = \"in\"",
            capability().name()
        );
    }
}
