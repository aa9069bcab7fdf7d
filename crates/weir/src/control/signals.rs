//! The signals that a run answers to.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};
use weir_io::StopSignals;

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
    stops: StopSignals,
}

impl Signals {
    /// From now on none of the four ends the process, so whatever can block must be awaited along with them.
    pub(super) fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
            user2: signal(SignalKind::user_defined2())?,
            stops: StopSignals::default(),
        })
    }

    pub(super) fn is_stopping(&self) -> bool {
        !self.stops.is_empty()
    }

    pub(super) async fn next(&mut self) -> Signalled {
        tokio::select! {
            _ = self.hangup.recv() => return Signalled::Reload,
            _ = self.user2.recv() => return Signalled::Reload,
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
        if self.stops.add() { Signalled::Abort } else { Signalled::Stop }
    }

    /// Returns once a stop has been asked for, now or earlier. A request to reload stays for [`Self::next`].
    pub(super) async fn stopped(&mut self) {
        if self.stops.is_empty() {
            tokio::select! {
                _ = self.interrupt.recv() => {}
                _ = self.terminate.recv() => {}
            }
            self.stops.add();
        }
    }
}
