//! The socket calls that `std` lacks.
//!
//! Safety: every call here passes the kernel a pointer together with the size of what it points to, and the kernel
//! keeps neither past the call. Values that the kernel fills in are [`Plain`], so any bytes make a valid one.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;

use libc::c_int;
use nix::poll::{PollFd, PollFlags, PollTimeout};

/// A C type that is valid with any bytes in it.
///
/// # Safety
///
/// The type must hold nothing but integers and raw pointers.
pub(crate) unsafe trait Plain: Sized {
    fn zeroed() -> Self {
        // SAFETY: any bytes are valid, by the trait's contract.
        unsafe { std::mem::zeroed() }
    }
}

macro_rules! plain {
    ($($name:ty),*) => {
        // SAFETY: each of these is made of integers and raw pointers.
        $(unsafe impl Plain for $name {})*
    };
}
plain!(c_int, u32, libc::ifreq, libc::mmsghdr, libc::sockaddr_ll, libc::tpacket_stats_v3);
// SAFETY: an array adds no invalid values to those of its elements.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// Turns a system call's -1 into its error.
pub(crate) fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub(crate) fn open(family: c_int, kind: c_int, protocol: c_int) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is new, so nothing else owns it.
    unsafe { Ok(OwnedFd::from_raw_fd(check(libc::socket(family, kind | libc::SOCK_CLOEXEC, protocol))?)) }
}

pub(crate) fn set<T>(socket: impl AsFd, level: c_int, option: c_int, value: &T) -> io::Result<()> {
    let (fd, size) = (socket.as_fd().as_raw_fd(), size_of::<T>() as libc::socklen_t);
    // SAFETY: see the module's comment.
    check(unsafe { libc::setsockopt(fd, level, option, std::ptr::from_ref(value).cast(), size) }).map(drop)
}

pub(crate) fn get<T: Plain>(socket: impl AsFd, level: c_int, option: c_int) -> io::Result<T> {
    let (mut value, mut size) = (T::zeroed(), size_of::<T>() as libc::socklen_t);
    // SAFETY: see the module's comment.
    check(unsafe { libc::getsockopt(socket.as_fd().as_raw_fd(), level, option, (&raw mut value).cast(), &mut size) })?;
    Ok(value)
}

/// Which of a socket's buffers to size.
#[derive(Clone, Copy)]
pub(crate) enum Buffer {
    Send,
    Receive,
}

/// Asks for a buffer of `bytes`. Without `CAP_NET_ADMIN` the system's maximum applies.
pub(crate) fn grow(socket: impl AsFd, buffer: Buffer, bytes: usize) -> io::Result<()> {
    let (forced, capped) = match buffer {
        Buffer::Send => (libc::SO_SNDBUFFORCE, libc::SO_SNDBUF),
        Buffer::Receive => (libc::SO_RCVBUFFORCE, libc::SO_RCVBUF),
    };
    let bytes = c_int::try_from(bytes).unwrap_or(c_int::MAX);
    set(&socket, libc::SOL_SOCKET, forced, &bytes).or_else(|_| set(&socket, libc::SOL_SOCKET, capped, &bytes))
}

/// Binds a packet socket to an interface. Protocol 0 receives nothing.
pub(crate) fn bind_link(socket: impl AsFd, index: u32, protocol: u16) -> io::Result<()> {
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: protocol.to_be(),
        sll_ifindex: index as c_int,
        ..Plain::zeroed()
    };
    let size = size_of_val(&address) as libc::socklen_t;
    // SAFETY: see the module's comment.
    check(unsafe { libc::bind(socket.as_fd().as_raw_fd(), (&raw const address).cast(), size) }).map(drop)
}

/// Waits for `events`, and returns those that happened: none after a timeout or a signal.
pub(crate) fn wait(socket: impl AsFd, events: PollFlags, timeout: Duration) -> io::Result<PollFlags> {
    let mut fds = [PollFd::new(socket.as_fd(), events)];
    wait_for_any(&mut fds, timeout)?;
    Ok(fds[0].revents().unwrap_or(PollFlags::empty()))
}

/// Waits for an event on one of `fds`, for the timeout or for a signal.
pub(crate) fn wait_for_any(fds: &mut [PollFd<'_>], timeout: Duration) -> io::Result<()> {
    // Rounded up, or a caller with under a millisecond left would spin.
    let timeout = PollTimeout::try_from(timeout.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX);
    match nix::poll::poll(fds, timeout) {
        Ok(_) | Err(nix::Error::EINTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
