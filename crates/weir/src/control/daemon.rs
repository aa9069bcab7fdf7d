//! A run from start to end: sockets, privileges, rules, the controller, and the summary.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::{TcpListener, UnixListener};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use weir_engine::{Config, ConfigError, Engine, Mode, Outcome, Rules};

use super::controller::Controller;
use super::event::EventSender;
use super::notify::Notifier;
use super::reload::Loader;
use super::state_file::StateFile;
use super::{http, privileges, server};
use crate::args::SummaryArgs;
use crate::summary_file::SummaryFile;
use crate::{log, report, socket};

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
    let events = EventSender(sender);

    let account = privileges::Account::of(&config.control)?;
    let mut control = ControlSocket::open(&config, mode, account.as_ref())?;
    if let Some(listener) = control.as_mut().and_then(|control| control.listener.take()) {
        tokio::spawn(server::serve(listener, events.clone()));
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

    let state_file = control.as_mut().map(|control| &mut control.state_file);
    Controller::new(engine, events, loader, notifier, state_file).run(inbox, hangups).await
}

/// The control socket and its state file. The socket's file goes when this does.
struct ControlSocket {
    path: PathBuf,
    listener: Option<UnixListener>,
    state_file: StateFile,
}

impl ControlSocket {
    /// A job has a socket only if its config names one, or if it needs the state file.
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
        let state_file = StateFile::take(&path)?;
        let listener = server::bind(&path).with_context(cannot)?;
        account.map(|account| account.take_over(&path)).transpose().with_context(cannot)?;
        Ok(Some(Self { path, listener: Some(listener), state_file }))
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        // Without privileges this can fail, and the next start replaces the file.
        let _stale = std::fs::remove_file(&self.path);
    }
}
