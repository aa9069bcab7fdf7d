//! The control plane: signals, reloads, sensor processes, health checks, and the two listening sockets.
//!
//! One task, the [`Controller`], owns the engine. Every other task watches one thing and tells it in an [`Event`].
//! They all run on the main thread, which alone keeps capabilities and is the parent of the sensor processes.

mod controller;
mod discover;
mod drops;
mod duties;
mod eve;
mod http;
mod ledger;
mod metrics;
mod notify;
mod privileges;
mod probe;
mod reload;
pub(crate) mod socket;
mod status;
mod supervise;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::{TcpListener, UnixListener};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use weir_engine::{Alert, Config, ConfigError, Engine, Fault, Mode, Outcome, Rules, SensorId, Survey};

use self::controller::Controller;
use self::ledger::Ledger;
use self::notify::Notifier;
pub(crate) use self::status::Status;
use crate::args::SummaryArgs;
use crate::summary_file::SummaryFile;
use crate::{log, report};

/// Reads the config, at the start and again for each reload.
type Loader = Arc<dyn Fn() -> Result<Config, ConfigError> + Send + Sync>;
/// Where to say what came of a command: a sentence for the user either way.
type Answer = oneshot::Sender<Result<String, String>>;

enum Event {
    /// One of the engine's threads has ended.
    Wake,
    Status(oneshot::Sender<Status>),
    Survey(oneshot::Sender<Survey>),
    Reload(Answer),
    Loaded(Box<anyhow::Result<(Config, Rules)>>),
    Drain(String, bool, Answer),
    Fault(SensorId, Fault, bool),
    Started(SensorId, u32),
    Exited(SensorId),
    /// How many packets a sensor says that it has dropped so far.
    Drops(SensorId, u64),
    /// And how many it has received.
    Received(SensorId, u64),
    Alerts(Vec<Alert>),
    Discovered(String, BTreeSet<SocketAddr>),
}

#[derive(Clone)]
struct Events(mpsc::Sender<Event>);

impl Events {
    async fn send(&self, event: Event) {
        let _stopping = self.0.send(event).await;
    }

    /// `None` if the controller has stopped.
    async fn ask<T>(&self, question: impl FnOnce(oneshot::Sender<T>) -> Event) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.send(question(reply)).await;
        answer.await.ok()
    }
}

/// Runs the config that `load` gives until its input ends or a signal stops it, and reports what it did.
pub(crate) fn run(
    mode: Mode,
    output: &SummaryArgs,
    load: impl Fn() -> Result<Config, ConfigError> + Send + Sync + 'static,
) -> anyhow::Result<ExitCode> {
    let config = load()?;
    let summary_file = SummaryFile::create(output)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve(config, mode, Arc::new(load)));
    // A DNS look-up or a reload may still be under way, and nobody wants its result.
    runtime.shutdown_background();
    let Outcome { summary, error } = outcome?;
    let written = summary_file.write(&summary);
    error.map_or(written, |error| Err(error.into()))?;
    if log::is_talkative() {
        log::write(&format!("\n{}", report::summary(&summary)));
    }
    Ok(ExitCode::SUCCESS)
}

async fn serve(config: Config, mode: Mode, loader: Loader) -> anyhow::Result<Outcome> {
    // Caught from the start: an early SIGHUP, as from logrotate, must not end the process.
    let hangups = signal(SignalKind::hangup())?;
    let notifier = Notifier::from_env();
    let (sender, inbox) = mpsc::channel(1024);
    let events = Events(sender);

    let account = privileges::Account::of(&config.control)?;
    let mut control = ControlSocket::open(&config, mode, account.as_ref())?;
    if let Some(listener) = control.as_mut().and_then(|control| control.listener.take()) {
        tokio::spawn(socket::serve(listener, events.clone()));
    }
    if let Some(address) = config.control.http_address(mode) {
        let listener = TcpListener::bind(address).await.with_context(|| {
            format!("cannot serve metrics on {address} (control.http sets the address, or \"off\")")
        })?;
        tracing::info!("metrics are at http://{}/metrics", listener.local_addr()?);
        tokio::spawn(http::serve(listener, events.clone()));
    }

    // Files are read and made as the final user, so that what works now also works on a reload.
    account.as_ref().map(|account| account.assume(&config)).transpose()?;
    let rules = Rules::load(&config)?;
    let engine = Engine::open(config, rules, mode)?;
    account.as_ref().map(|account| account.narrow(engine.config())).transpose()?;

    let ledger = control.as_mut().map(|control| &mut control.ledger);
    Controller::new(engine, events, loader, notifier, ledger).run(inbox, hangups).await
}

/// The control socket and its ledger. The socket's file goes when this does.
struct ControlSocket {
    path: PathBuf,
    listener: Option<UnixListener>,
    ledger: Ledger,
}

impl ControlSocket {
    /// A job has a socket only if its config names one, or if it needs the ledger.
    fn open(config: &Config, mode: Mode, account: Option<&privileges::Account>) -> anyhow::Result<Option<Self>> {
        let needed =
            mode == Mode::Service || config.groups.iter().flat_map(|g| &g.members).any(|m| m.process.is_some());
        let Some(path) = config.control.socket.clone().or_else(|| needed.then(socket::default_path)) else {
            return Ok(None);
        };
        let cannot = || format!("cannot make the control socket {} (control.socket sets its path)", path.display());
        if let Some(dir) = path.parent().filter(|dir| !dir.as_os_str().is_empty()) {
            std::fs::create_dir_all(dir).with_context(cannot)?;
        }
        let ledger = Ledger::take(&path)?;
        let listener = socket::bind(&path).with_context(cannot)?;
        account.map(|account| account.take_over(&path)).transpose().with_context(cannot)?;
        Ok(Some(Self { path, listener: Some(listener), ledger }))
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        // Without privileges this can fail, and the next start replaces the file.
        let _stale = std::fs::remove_file(&self.path);
    }
}
