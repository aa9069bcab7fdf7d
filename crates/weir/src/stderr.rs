//! Standard error, which the control plane must be able to write to even when its reader has stalled.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Messages past this many waiting bytes are counted and dropped.
const BACKLOG_LIMIT: usize = 4 << 20;
/// pipe(7): a pipe that polls as writable takes this much without blocking.
const PIPE_BUF: usize = 4096;

struct Backlog {
    bytes: VecDeque<u8>,
    dropped: u64,
    may_wait: bool,
}

fn backlog() -> MutexGuard<'static, Backlog> {
    static BACKLOG: Mutex<Backlog> = Mutex::new(Backlog { bytes: VecDeque::new(), dropped: 0, may_wait: true });
    BACKLOG.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes `text` after any backlog.
pub(crate) fn write(text: &str) {
    let mut backlog = backlog();
    if backlog.bytes.len() < BACKLOG_LIMIT {
        backlog.bytes.extend(text.as_bytes());
    } else {
        backlog.dropped += 1;
    }
    backlog.write();
}

/// Sets whether writes wait for the reader, as they do at first. While they do not, call [`write_backlog`] regularly.
pub(crate) fn set_waiting(may_wait: bool) {
    let mut backlog = backlog();
    backlog.may_wait = may_wait;
    backlog.write();
}

/// Writes what the reader had no room for earlier.
pub(crate) fn write_backlog() {
    backlog().write();
}

impl Backlog {
    fn write(&mut self) {
        while !self.bytes.is_empty() && (self.may_wait || has_room()) {
            let bytes = self.bytes.make_contiguous();
            let length = bytes.len().min(PIPE_BUF);
            // If standard error is closed, there is nowhere to say so.
            let _closed = io::stderr().write_all(&bytes[..length]);
            self.bytes.drain(..length);
            if self.bytes.is_empty() && self.dropped > 0 {
                let dropped = std::mem::take(&mut self.dropped);
                self.bytes
                    .extend(format!("warning: {dropped} messages were lost while this log was blocked\n").bytes());
            }
        }
    }
}

/// An error counts as room, since the write then fails at once.
fn has_room() -> bool {
    poll(&mut [PollFd::new(io::stderr().as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO) != Ok(0)
}
