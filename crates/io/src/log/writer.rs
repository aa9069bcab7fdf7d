//! The thread that empties an event log's queue, and keeps its target open.

use std::io;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::delivery::Delivery;
use super::queue::{Queue, State, count_lines};
use super::target::LogTarget;
use crate::health::{Alarm, Condition};

/// Lines are written and counted in chunks of about this size, so that a slow target is told from a stalled one.
const CHUNK: usize = 64 << 10;
/// The time between attempts on a target that fails.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// How often an idle log looks for a deleted file or a listener that is back. A busy one looks before each batch.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A pause after each batch, so that an alert storm wakes this thread at most 500 times a second.
const BATCH_PAUSE: Duration = Duration::from_millis(2);

pub(super) struct Writer {
    queue: Arc<Queue>,
    connection: Option<Connection>,
    /// Whether the target should be opened afresh. Until that succeeds, a connection that still works stays in use.
    needs_reopen: bool,
    next_open: Instant,
    open_error: Option<io::Error>,
    /// The error of the latest write, if it failed.
    write_error: Option<io::Error>,
    /// Lines taken from the queue and not yet written.
    batch: Vec<u8>,
    failing: Alarm,
    delivery: Delivery,
    /// The period of rotation in which the target was opened.
    period: Option<u64>,
}

impl Writer {
    pub(super) fn new(queue: Arc<Queue>, connection: io::Result<Connection>, delivery: Delivery) -> Self {
        let mut writer = Self {
            failing: Alarm::new(Condition::LogFailing, &queue.target),
            queue,
            connection: None,
            needs_reopen: connection.is_err(),
            next_open: Instant::now(),
            open_error: None,
            write_error: None,
            batch: Vec::new(),
            period: delivery.period(),
            delivery,
        };
        match connection {
            Ok(connection) => writer.connection = Some(connection),
            Err(error) => writer.open_error = Some(error),
        }
        writer.report_health();
        writer
    }

    pub(super) fn run(mut self) {
        if let Err(error) = crate::process::drop_opening_capabilities() {
            tracing::debug!("the thread for {}: {error}", self.queue.target);
        }
        while let Some(reopens_asked) = self.wait_for_work() {
            self.keep_open();
            let had_lines = !self.batch.is_empty();
            self.write_batch();
            self.report_health();

            let mut state = self.queue.lock();
            state.reopens_done = reopens_asked;
            state.outgoing = self.batch.len();
            if self.batch.is_empty() && state.lines.len() < CHUNK && !state.abandoned {
                self.queue.stalled.clear();
            }
            self.queue.has_progressed.notify_all();
            drop(state);
            if had_lines {
                std::thread::sleep(BATCH_PAUSE);
            }
        }
    }

    /// Waits for lines, a request or the next check. Returns the number of reopens asked for, or `None` at the end.
    fn wait_for_work(&mut self) -> Option<u64> {
        let is_retrying = !self.batch.is_empty();
        let timeout = match &self.queue.target {
            _ if is_retrying => RETRY_INTERVAL,
            _ if self.needs_reopen => IDLE_CHECK_INTERVAL,
            LogTarget::File(_) => IDLE_CHECK_INTERVAL,
            _ => Duration::MAX,
        };
        let has_nothing = |state: &mut State| {
            (is_retrying || state.lines.is_empty()) && state.reopens_done == state.reopens_asked && !state.closed
        };
        let waited = self.queue.has_work.wait_timeout_while(self.queue.lock(), timeout, has_nothing);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        if state.closed && (is_retrying || state.lines.is_empty()) {
            return None;
        }
        if state.reopens_done < state.reopens_asked {
            self.needs_reopen = true;
            self.next_open = Instant::now();
        }
        if state.pending == 0 {
            // `finish` has given up on the lines that were kept for another try.
            self.batch.clear();
        }
        if self.batch.is_empty() {
            std::mem::swap(&mut self.batch, &mut state.lines);
            state.outgoing = self.batch.len();
            self.queue.has_progressed.notify_all();
        }
        Some(state.reopens_asked)
    }

    /// Opens the target again if that was asked for, if its file was deleted, or if its listener has gone.
    fn keep_open(&mut self) {
        if self.connection.take_if(|connection| connection.is_deleted()).is_some() {
            tracing::warn!("{} was deleted, so it is made again", self.queue.target);
            // The events in it are gone, so the loss counts as an onset in the metrics.
            Alarm::new(Condition::LogFailing, &self.queue.target).raise_unlogged("it was deleted");
            self.needs_reopen = true;
            self.next_open = Instant::now();
        }
        let period = self.delivery.period();
        self.needs_reopen |= std::mem::replace(&mut self.period, period) != period;
        if !self.needs_reopen || Instant::now() < self.next_open {
            return;
        }
        self.next_open = Instant::now() + RETRY_INTERVAL;
        match Connection::reopen(&self.queue.target, &self.delivery) {
            Ok(connection) => {
                self.connection = Some(connection);
                self.needs_reopen = false;
                self.open_error = None;
                // A socket's lines are not kept for another try, so connecting is the only sign of its recovery.
                self.write_error.take_if(|_| self.queue.target.is_socket());
            }
            Err(error) => self.open_error = Some(error),
        }
    }

    /// Whether lines that the target refuses wait for another try. A disk can empty again, whereas a socket may
    /// refuse one line for ever, and a job on files ends at the first error.
    fn keeps_refused_lines(&self) -> bool {
        self.queue.is_live() && matches!(self.queue.target, LogTarget::File(_))
    }

    fn write_batch(&mut self) {
        let mut batch = std::mem::take(&mut self.batch);
        let mut done = 0;
        while done < batch.len() {
            let rest = &batch[done..];
            let newline = rest.get(CHUNK..).and_then(|tail| memchr::memchr(b'\n', tail));
            let chunk = &rest[..newline.map_or(rest.len(), |at| CHUNK + at + 1)];
            let mut refused = chunk;
            self.write_error = self.write(&mut refused).err();
            let written = &chunk[..chunk.len() - refused.len()];
            if self.write_error.is_some() && self.keeps_refused_lines() {
                self.count(written, &[]);
                done += written.len();
                break;
            }
            self.count(written, refused);
            done += chunk.len();
        }
        batch.drain(..done);
        self.batch = batch;
    }

    fn write(&mut self, lines: &mut &[u8]) -> io::Result<()> {
        let Some(connection) = &mut self.connection else {
            return Err(self.open_error.as_ref().map_or(io::ErrorKind::NotConnected.into(), copy));
        };
        let result = connection.write(lines);
        if result.is_err() && self.queue.target.is_socket() {
            self.connection = None;
            self.needs_reopen = true;
        }
        result
    }

    fn count(&self, written: &[u8], dropped: &[u8]) {
        let (written, dropped) = (count_lines(written), count_lines(dropped));
        let mut state = self.queue.lock();
        // `finish` may have given up on these lines, and counted them already.
        let written = written.min(state.pending);
        let dropped = dropped.min(state.pending - written);
        state.pending -= written + dropped;
        state.stats.written += written;
        state.stats.dropped += dropped;
        state.last_progress = Instant::now();
        let error = self.write_error.as_ref().map(copy);
        if !self.queue.is_live() {
            state.failure = state.failure.take().or(error);
        } else if !self.queue.target.is_socket() {
            state.failure = error;
        }
        self.queue.has_progressed.notify_all();
    }

    fn report_health(&self) {
        let target = &self.queue.target;
        let effect = if self.keeps_refused_lines() { "events wait in memory" } else { "events are dropped" };
        match (&self.open_error, &self.write_error) {
            // With file input the caller gets the error, and ends the run with it.
            (_, Some(_)) if !self.queue.is_live() => {}
            (Some(error), None) if self.connection.is_some() => {
                self.failing.raise(format_args!("cannot reopen {target}: {error}; the old one stays in use"));
            }
            (Some(error), _) => self.failing.raise(format_args!("cannot open {target}: {error}; {effect}")),
            (None, Some(error)) => self.failing.raise(format_args!("cannot write to {target}: {error}; {effect}")),
            (None, None) => self.failing.clear(),
        }
    }
}

fn copy(error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), error.to_string())
}
