//! Socket marks, by which a capture knows the frames that Weir itself sends and avoids a feedback loop.

use std::os::fd::AsFd;

use crate::socket;

/// On VXLAN datagrams. These pass through routing and firewalls, so it avoids the bits that Kubernetes networks use.
pub(crate) const VXLAN: u32 = 0x57;

/// On raw frames. It is the process's own, so that another Weir can be the sensor on the same interface.
pub(crate) fn raw() -> u32 {
    0x5700_0000 | std::process::id()
}

/// Marks what a socket sends. That takes a capability, without which the process cannot capture either.
pub(crate) fn apply(socket: impl AsFd, mark: u32) {
    socket::set(socket, libc::SOL_SOCKET, libc::SO_MARK, &mark).ok();
}
