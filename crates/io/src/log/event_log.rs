//! The handle through which threads write to an event log.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::connection::Connection;
use super::delivery::Delivery;
use super::queue::{LogStats, QUEUE_LIMIT, Queue, State};
use super::target::LogTarget;
use super::writer::Writer;
use crate::error::{Context, Result};
use crate::stop::{STOP_GRACE, WhenFull};

/// A log of lines. Clones write to the same log, and a batch is never interleaved with another.
///
/// A file that is deleted is made again, with its folder. A log that cannot be written, or whose reader stalls, says
/// so in [`health`](crate::health).
#[derive(Clone)]
pub struct EventLog(Arc<CloseOnDrop>);

/// Ends the writer thread when the last clone of the log is dropped.
struct CloseOnDrop(Arc<Queue>);

impl EventLog {
    /// Opens the target. A file is created, or appended to once any unfinished last line is removed.
    ///
    /// With [`WhenFull::Drop`], a socket's listener may start later or restart. Lines for a file on a full disk wait in
    /// the queue until the disk has room again.
    pub fn open(target: &LogTarget, when_full: WhenFull) -> Result<Self> {
        Self::open_with(target, when_full, Delivery::default())
    }

    /// The same, with options.
    pub fn open_with(target: &LogTarget, when_full: WhenFull, delivery: Delivery) -> Result<Self> {
        let what = format!("cannot open {target}");
        let queue = Arc::new(Queue::new(target.clone(), when_full));
        let connection = match Connection::open(target, &delivery) {
            Err(error) if target.is_socket() && queue.is_live() => Err(error),
            other => Ok(other.context(&what)?),
        };
        let writer = Writer::new(queue.clone(), connection, delivery);
        std::thread::Builder::new().name("weir-log".into()).spawn(|| writer.run()).context(&what)?;
        Ok(Self(Arc::new(CloseOnDrop(queue))))
    }

    /// Queues whole lines, each with its newline.
    ///
    /// With [`WhenFull::Wait`] this waits for room, and fails once the target has. With [`WhenFull::Drop`] it never
    /// waits and never fails.
    pub fn write(&self, lines: &[u8]) -> Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let queue = self.queue();
        let has_room = |state: &State| state.has_room(lines, state.limit);
        let mut state = queue.wait_until(has_room, |stalled| queue.when_full.keeps_waiting(stalled));
        let limit = state.limit;
        queue.push(&mut state, lines, limit);
        if queue.is_live() { Ok(()) } else { self.failure(&state) }
    }

    /// Queues whole lines without ever waiting, for a thread that has to stay responsive.
    ///
    /// Where [`write`](Self::write) would wait, the queue may pass its limit by 8 MiB, and lines past that are dropped.
    pub fn write_now(&self, lines: &[u8]) {
        let queue = self.queue();
        if !lines.is_empty() {
            let mut state = queue.lock();
            let limit = if queue.is_live() { state.limit } else { state.limit + QUEUE_LIMIT };
            queue.push(&mut state, lines, limit);
        }
    }

    /// Reports a target that has taken nothing for some seconds. Call it about once a second.
    pub fn check_for_stall(&self) {
        self.queue().check_for_stall(&self.queue().lock());
    }

    /// Opens the target afresh before the next line, as log rotation needs. If that fails the old one stays in use.
    pub fn reopen(&self) {
        self.queue().lock().reopens_asked += 1;
        self.queue().has_work.notify_one();
    }

    /// Waits, at most for `patience`, until [`health`](crate::health) shows what came of every [`reopen`](Self::reopen).
    pub fn wait_for_reopen(&self, patience: Duration) {
        let queue = self.queue();
        let is_under_way = |state: &mut State| state.reopens_done < state.reopens_asked;
        drop(queue.has_progressed.wait_timeout_while(queue.lock(), patience, is_under_way));
    }

    /// Waits until the queue has been written, and fails if a file or standard output has refused a line.
    ///
    /// A live log fails only if its target has not recovered since. It gives up on a target that takes nothing for a
    /// second, and counts what is left as dropped.
    pub fn finish(&self) -> Result<()> {
        let queue = self.queue();
        let patient = |stalled| stalled < STOP_GRACE || queue.when_full.keeps_waiting(stalled);
        let mut state = queue.wait_until(|state| state.pending == 0, patient);
        // The program may end before the writer thread gets to report this.
        if state.pending == 0 && !state.abandoned {
            queue.stalled.clear();
        }
        state.stats.dropped += std::mem::take(&mut state.pending);
        state.lines.clear();
        if state.stats.dropped > 0 && state.failure.is_none() {
            tracing::warn!("{} lines were not written to {}", state.stats.dropped, queue.target);
        }
        self.failure(&state)
    }

    /// Where it writes.
    pub fn target(&self) -> &LogTarget {
        &self.queue().target
    }

    /// The counts so far. Lines that are still queued are in neither.
    pub fn stats(&self) -> LogStats {
        self.queue().lock().stats
    }

    /// Lets at most `bytes` wait for a slow target, if that is less than the usual 8 MiB.
    pub fn limit_queue(&self, bytes: usize) {
        self.queue().lock().limit = bytes.min(QUEUE_LIMIT);
    }

    /// The bytes of the lines that are held in memory because the target has yet to take them.
    pub fn queued_bytes(&self) -> usize {
        let state = self.queue().lock();
        state.lines.len() + state.outgoing
    }

    fn queue(&self) -> &Queue {
        &self.0.0
    }

    fn failure(&self, state: &State) -> Result<()> {
        let failure = state.failure.as_ref().map(|error| io::Error::new(error.kind(), error.to_string()));
        failure.map_or(Ok(()), Err).context(format_args!("cannot write to {}", self.queue().target))
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.lock().closed = true;
        self.0.has_work.notify_one();
    }
}
