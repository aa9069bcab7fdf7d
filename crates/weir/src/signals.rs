//! Stopping a command that has no control plane.

use nix::sys::signal::{SigSet, Signal};
use weir_io::Stop;

/// A stop that SIGINT or SIGTERM requests, so that scratch files and child processes are cleared away. A second signal
/// ends the process at once. Call this before any other thread starts.
pub(crate) fn stop_on_signal() -> anyhow::Result<Stop> {
    let signals: SigSet = [Signal::SIGINT, Signal::SIGTERM].into_iter().collect();
    signals.thread_block()?;
    let stop = Stop::default();
    let requester = stop.clone();
    std::thread::Builder::new().name("weir-signals".into()).spawn(move || {
        if signals.wait().inspect(|_| requester.request()).and_then(|_| signals.wait()).is_ok() {
            std::process::exit(1);
        }
    })?;
    Ok(stop)
}
