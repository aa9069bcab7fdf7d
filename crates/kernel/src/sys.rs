//! Socket options.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use libc::c_int;
use nix::errno::Errno;

pub(crate) fn set_option<T>(socket: impl AsFd, level: c_int, option: c_int, value: &T) -> io::Result<()> {
    let (fd, size) = (socket.as_fd().as_raw_fd(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the pointer and the size belong together, and the kernel keeps neither.
    Errno::result(unsafe { libc::setsockopt(fd, level, option, std::ptr::from_ref(value).cast(), size) })?;
    Ok(())
}

/// # Safety
///
/// `T` must be valid with any bytes in it.
pub(crate) unsafe fn xdp_option<T>(socket: impl AsFd, option: c_int) -> io::Result<T> {
    let (fd, mut size) = (socket.as_fd().as_raw_fd(), size_of::<T>() as libc::socklen_t);
    // SAFETY: by the contract, and the kernel writes at most `size` bytes.
    unsafe {
        let mut value: T = std::mem::zeroed();
        Errno::result(libc::getsockopt(fd, libc::SOL_XDP, option, (&raw mut value).cast(), &mut size))?;
        Ok(value)
    }
}
