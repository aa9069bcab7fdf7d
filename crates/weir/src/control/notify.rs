//! Tells systemd how the service is doing, by the protocol of sd_notify(3).

use std::env;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

/// The variables that are addressed to this process, and that its children must not see.
pub(super) const VARIABLES: [&str; 3] = ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"];

/// Does nothing unless a service manager is listening.
pub(super) struct Notifier {
    socket: Option<UnixDatagram>,
    watchdog: Option<Duration>,
    last_fed: Instant,
}

impl Notifier {
    /// Connects at once, while the process still has the right to.
    pub(super) fn from_env() -> Self {
        let socket = env::var("NOTIFY_SOCKET").ok().and_then(|name| {
            connect(&name).inspect_err(|error| tracing::warn!("cannot reach systemd at {name}: {error}")).ok()
        });
        let ours = env::var("WATCHDOG_PID").ok().is_none_or(|pid| pid == std::process::id().to_string());
        let micros = env::var("WATCHDOG_USEC").ok().and_then(|micros| micros.parse().ok()).filter(|_| ours);
        Self { socket, watchdog: micros.map(Duration::from_micros), last_fed: Instant::now() }
    }

    pub(super) fn ready(&self) {
        self.send("READY=1");
    }

    pub(super) fn reloading(&self) {
        let now = clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from).unwrap_or_default();
        self.send(&format!("RELOADING=1\nMONOTONIC_USEC={}", now.as_micros()));
    }

    pub(super) fn stopping(&self) {
        self.send("STOPPING=1");
    }

    /// The longest that may pass between two calls of [`Self::feed_watchdog`].
    pub(super) fn feeding_interval(&self) -> Duration {
        self.watchdog.map_or(Duration::MAX, |period| period / 3)
    }

    /// Feeds the watchdog when a third of its period has passed. Call it only while packets can still move.
    pub(super) fn feed_watchdog(&mut self) {
        if self.last_fed.elapsed() >= self.feeding_interval() {
            self.last_fed = Instant::now();
            self.send("WATCHDOG=1");
        }
    }

    fn send(&self, message: &str) {
        if let Some(Err(error)) = self.socket.as_ref().map(|socket| socket.send(message.as_bytes())) {
            tracing::debug!("cannot notify systemd: {error}");
        }
    }
}

fn connect(name: &str) -> std::io::Result<UnixDatagram> {
    let address = match name.strip_prefix('@') {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(name)?,
    };
    let socket = UnixDatagram::unbound()?;
    socket.connect_addr(&address)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}
