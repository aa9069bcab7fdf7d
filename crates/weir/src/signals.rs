//! Stopping a command that has no control plane.

use tokio::signal::unix::{SignalKind, signal};
use weir_io::{Stop, StopSignals};

/// A stop that SIGINT or SIGTERM requests, so that scratch files and child processes are cleared away. A second request
/// ends the process at once. The signals are caught, not blocked: child processes would inherit a block.
pub(crate) fn stop_on_signal() -> anyhow::Result<Stop> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let listen = async { anyhow::Ok((signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)) };
    let ((mut interrupts, mut terminations), stop) = (runtime.block_on(listen)?, Stop::default());
    let requester = stop.clone();
    let wait = async move {
        let mut signals = StopSignals::default();
        loop {
            tokio::select! {
                _ = interrupts.recv() => {}
                _ = terminations.recv() => {}
            }
            if signals.add() {
                std::process::exit(1);
            }
            requester.request();
        }
    };
    std::thread::Builder::new().name("weir-signals".into()).spawn(move || runtime.block_on(wait))?;
    Ok(stop)
}
