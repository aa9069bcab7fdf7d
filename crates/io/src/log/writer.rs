//! The thread that empties an event log's queue.

use std::io;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use super::target::Connection;
use super::{Shared, count_lines};
use crate::stop::WhenFull;

/// Lines are written and counted in pieces of about this size, so that a slow target is told from a stalled one.
const PIECE: usize = 64 << 10;
const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);
/// A pause after each batch, so that an alert storm wakes this thread at most 500 times a second.
const GATHER: Duration = Duration::from_millis(2);

pub(super) struct Writer {
    shared: Arc<Shared>,
    connection: Option<Connection>,
    next_attempt: Instant,
    /// Whether the current run of failures has been logged.
    failing: bool,
}

impl Writer {
    pub(super) fn new(shared: Arc<Shared>, connection: Option<Connection>) -> Self {
        Self { shared, failing: connection.is_none(), connection, next_attempt: Instant::now() }
    }

    pub(super) fn run(mut self) {
        let mut batch = Vec::new();
        while let Some(reopen) = self.take(&mut batch) {
            if reopen {
                match self.shared.target.connect() {
                    Ok(connection) => self.connection = Some(connection),
                    Err(error) => tracing::warn!("cannot reopen {}: {error}", self.shared.target),
                }
            }
            let mut rest = &batch[..];
            while !rest.is_empty() {
                let end = rest.get(PIECE..).and_then(|tail| memchr::memchr(b'\n', tail));
                let piece;
                (piece, rest) = rest.split_at(end.map_or(rest.len(), |newline| PIECE + newline + 1));
                self.deliver(piece);
            }
            batch.clear();
            std::thread::sleep(GATHER);
        }
    }

    /// Waits for work and swaps the queue into `batch`. Says whether to reopen first, or nothing at the log's end.
    fn take(&self, batch: &mut Vec<u8>) -> Option<bool> {
        let mut state = self.shared.lock();
        while state.queue.is_empty() && !state.reopen {
            if state.closed {
                return None;
            }
            state = self.shared.has_work.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        std::mem::swap(batch, &mut state.queue);
        self.shared.has_progressed.notify_all();
        Some(std::mem::take(&mut state.reopen))
    }

    fn deliver(&mut self, piece: &[u8]) {
        let mut unwritten = piece;
        let result = self.write(&mut unwritten);
        let (target, live) = (&self.shared.target, matches!(self.shared.when_full, WhenFull::Drop));
        match &result {
            Err(error) if live && !self.failing => tracing::warn!("cannot write to {target}: {error}; dropping events"),
            Ok(()) if live && self.failing => tracing::info!("writing to {target} again"),
            _ => {}
        }
        self.failing = result.is_err();

        let mut state = self.shared.lock();
        // `finish` may have given up on these lines, and counted them already.
        let lines = count_lines(piece).min(state.pending);
        let dropped = count_lines(unwritten).min(lines);
        state.pending -= lines;
        state.stats.written += lines - dropped;
        state.stats.dropped += dropped;
        if !(live && target.is_socket()) {
            state.failure = state.failure.take().or(result.err());
        }
        self.shared.has_progressed.notify_all();
    }

    fn write(&mut self, lines: &mut &[u8]) -> io::Result<()> {
        let connection = match &mut self.connection {
            Some(connection) => connection,
            None if Instant::now() < self.next_attempt => return Err(io::ErrorKind::NotConnected.into()),
            absent => {
                self.next_attempt = Instant::now() + RECONNECT_INTERVAL;
                absent.insert(self.shared.target.connect()?)
            }
        };
        let result = connection.write(lines);
        if result.is_err() && self.shared.target.is_socket() {
            self.connection = None;
        }
        result
    }
}
