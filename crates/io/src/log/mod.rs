//! Event logs: whole lines from many threads, written by a thread of the log's own.

mod target;
#[cfg(test)]
mod tests;
mod writer;

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use target::LogTarget;

use crate::error::{Context, Result};
use crate::stop::{STOP_GRACE, STOP_INTERVAL, WhenFull};

/// Bytes that may wait for a slow target: about ten thousand alerts. As many again may be on their way out.
const QUEUE_LIMIT: usize = 8 << 20;

/// A log of lines. Clones write to the same log, and a batch is never interleaved with another.
#[derive(Clone)]
pub struct EventLog(Arc<Handle>);

/// What became of the lines given to an [`EventLog`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogStats {
    /// Lines that the target took.
    pub written: u64,
    /// Lines lost because the target was blocked, absent or failing.
    pub dropped: u64,
}

/// Lets the writer go when the last clone is dropped.
struct Handle(Arc<Shared>);

struct Shared {
    target: LogTarget,
    when_full: WhenFull,
    state: Mutex<State>,
    has_work: Condvar,
    has_progressed: Condvar,
}

#[derive(Default)]
struct State {
    queue: Vec<u8>,
    /// Lines in the queue or on their way out.
    pending: u64,
    stats: LogStats,
    reopen: bool,
    closed: bool,
    /// A failure that the caller must hear of.
    failure: Option<io::Error>,
    /// Set once a stop request has ended the waiting for a stalled target.
    abandoned: bool,
}

impl EventLog {
    /// Opens the target. A file is created, or appended to once any unfinished last line is removed.
    ///
    /// With [`WhenFull::Drop`], a socket's listener may start later or restart, and a full disk may empty again.
    pub fn open(target: &LogTarget, when_full: WhenFull) -> Result<Self> {
        let what = format!("cannot open {target}");
        let connection = match target.connect() {
            Err(error) if target.is_socket() && matches!(when_full, WhenFull::Drop) => {
                tracing::warn!("{what}: {error}; events are dropped until it can be opened");
                None
            }
            other => Some(other.context(&what)?),
        };
        let shared = Arc::new(Shared {
            target: target.clone(),
            when_full,
            state: Mutex::default(),
            has_work: Condvar::new(),
            has_progressed: Condvar::new(),
        });
        let writer = writer::Writer::new(shared.clone(), connection);
        std::thread::Builder::new().name("weir-log".into()).spawn(|| writer.run()).context(&what)?;
        Ok(Self(Arc::new(Handle(shared))))
    }

    /// Queues whole lines, each with its newline.
    ///
    /// With [`WhenFull::Wait`] this waits for room, and fails once the target has. With [`WhenFull::Drop`] it never
    /// waits and never fails.
    pub fn write(&self, lines: &[u8]) -> Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let (shared, count) = (self.shared(), count_lines(lines));
        let has_room = |state: &State| state.queue.is_empty() || state.queue.len() + lines.len() <= QUEUE_LIMIT;
        let mut state = shared.wait_until(has_room, |stalled| shared.when_full.keeps_waiting(stalled));
        if has_room(&state) {
            if state.queue.is_empty() {
                shared.has_work.notify_one();
            }
            state.queue.extend_from_slice(lines);
            state.pending += count;
        } else {
            state.stats.dropped += count;
        }
        match shared.when_full {
            WhenFull::Wait(_) => shared.report(&state),
            WhenFull::Drop => Ok(()),
        }
    }

    /// Opens the target afresh before the next line, as log rotation needs. If that fails the old one stays in use.
    pub fn reopen(&self) {
        self.shared().lock().reopen = true;
        self.shared().has_work.notify_one();
    }

    /// Waits until the queue has been written, and fails if a file or standard output ever refused a line.
    ///
    /// A live log gives up on a target that takes nothing for a second, and counts what is left as dropped.
    pub fn finish(&self) -> Result<()> {
        let shared = self.shared();
        let patient = |stalled| stalled < STOP_GRACE || shared.when_full.keeps_waiting(stalled);
        let mut state = shared.wait_until(|state| state.pending == 0, patient);
        state.stats.dropped += std::mem::take(&mut state.pending);
        state.queue.clear();
        shared.report(&state)
    }

    /// The counts so far. Lines that are still queued are in neither.
    pub fn stats(&self) -> LogStats {
        self.shared().lock().stats
    }

    fn shared(&self) -> &Shared {
        &self.0.0
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.lock().closed = true;
        self.0.has_work.notify_one();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for `ready`, as long as `patient` accepts the time for which the target has taken nothing.
    fn wait_until(&self, ready: impl Fn(&State) -> bool, patient: impl Fn(Duration) -> bool) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        let (mut written, mut since) = (state.stats.written, Instant::now());
        while !ready(&state) && !state.abandoned {
            if state.stats.written != written {
                (written, since) = (state.stats.written, Instant::now());
            }
            if !patient(since.elapsed()) {
                state.abandoned = matches!(self.when_full, WhenFull::Wait(_));
                break;
            }
            state = self.has_progressed.wait_timeout(state, STOP_INTERVAL).unwrap_or_else(PoisonError::into_inner).0;
        }
        state
    }

    fn report(&self, state: &State) -> Result<()> {
        let failure = state.failure.as_ref().map(|error| io::Error::new(error.kind(), error.to_string()));
        failure.map_or(Ok(()), Err).context(format_args!("cannot write to {}", self.target))
    }
}

fn count_lines(lines: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', lines).count() as u64
}
