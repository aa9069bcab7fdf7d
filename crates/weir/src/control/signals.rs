//! The signals that a run answers to.

use std::io;
use std::time::{Duration, Instant};

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Some supervisors signal both a process and its group. Stop signals this close together are one request.
const SAME_REQUEST_WITHIN: Duration = Duration::from_secs(1);

/// What a signal asks for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signalled {
    /// SIGHUP, or SIGUSR2 as with Suricata.
    Reload,
    /// SIGINT or SIGTERM.
    Stop,
    /// Either of those again: do not wait for buffers to be flushed.
    Abort,
}

pub(super) struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
    user2: Signal,
    first_stop: Option<Instant>,
}

impl Signals {
    /// From now on none of the four ends the process, so whatever can block must be awaited along with them.
    pub(super) fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
            user2: signal(SignalKind::user_defined2())?,
            first_stop: None,
        })
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.first_stop.is_some()
    }

    pub(super) async fn next(&mut self) -> Signalled {
        tokio::select! {
            _ = self.hangup.recv() => return Signalled::Reload,
            _ = self.user2.recv() => return Signalled::Reload,
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
        let first = self.first_stop.get_or_insert_with(Instant::now);
        if first.elapsed() > SAME_REQUEST_WITHIN { Signalled::Abort } else { Signalled::Stop }
    }

    /// Returns once a stop has been asked for, now or earlier. A request to reload stays for [`Self::next`].
    pub(super) async fn stopped(&mut self) {
        if self.first_stop.is_none() {
            tokio::select! {
                _ = self.interrupt.recv() => {}
                _ = self.terminate.recv() => {}
            }
            self.first_stop = Some(Instant::now());
        }
    }
}
