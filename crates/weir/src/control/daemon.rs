//! A run from start to end: sockets, privileges, rules, the controller, and the summary.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;
use weir_engine::{Config, ConfigError, Engine, Mode, Plan};

use super::control_socket::ControlSocket;
use super::controller::{Controller, Ending};
use super::event::EventSender;
use super::notify::Notifier;
use super::reload::Loader;
use super::signals::Signals;
use super::{http, privileges};
use crate::args::SummaryArgs;
use crate::summary_file::SummaryFile;
use crate::{heap, log, report, stderr};

/// After a signal to stop, how long opening the sources and sinks may still take. A named pipe can block it for ever.
const OPEN_GRACE: Duration = Duration::from_secs(1);
/// After a signal to stop, how long printing the summary may take. Its reader may have stalled.
const REPORT_GRACE: Duration = Duration::from_secs(3);
/// The main thread's usual stack, for the thread that compiles rules in its place.
const STACK_BYTES: usize = 8 << 20;

/// Runs the config that `load` gives until its input ends or a signal stops it, and reports what it did.
pub(crate) fn run(
    mode: Mode,
    output: &SummaryArgs,
    load: impl Fn() -> Result<Config, ConfigError> + Send + Sync + 'static,
) -> anyhow::Result<ExitCode> {
    let config = load()?;
    if !config.has_bundled() && !config.has_triage() {
        heap::prefer_huge_pages();
    }
    let summary_file = SummaryFile::create(output, &config)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut signals = runtime.block_on(async { Signals::catch() })?;
    let ending = runtime.block_on(serve(config, mode, Arc::new(load), &summary_file, &mut signals));
    bound_the_exit(runtime, signals);

    let written = ending.as_ref().map_or(Ok(()), |ending| summary_file.write(&ending.summary));
    stderr::set_waiting(true);
    let Ending { summary, error, is_loading } = ending?;
    error.map_or(written, |error| Err(error.into()))?;
    if log::is_talkative() {
        log::write(&format!("\n{}", report::summary(&summary)));
    } else {
        for warning in &summary.notes.warnings {
            tracing::warn!("{warning}");
        }
    }
    if is_loading {
        // Exit handlers would free the tables that Hyperscan's compiler is still using.
        weir_io::process::exit_now(0);
    }
    Ok(ExitCode::SUCCESS)
}

/// Ends the process if it is still there some time after a signal to stop.
fn bound_the_exit(runtime: Runtime, mut signals: Signals) {
    let wait = move || {
        runtime.block_on(async {
            signals.stopped().await;
            sleep(REPORT_GRACE).await;
            weir_io::process::exit_now(1)
        })
    };
    // Without this thread, only SIGKILL ends a write that is blocked.
    let _best_effort = std::thread::Builder::new().name("weir-signals".into()).spawn(wait);
}

async fn serve(
    config: Config,
    mode: Mode,
    loader: Loader,
    summary_file: &SummaryFile,
    signals: &mut Signals,
) -> anyhow::Result<Ending> {
    let notifier = Notifier::from_env();
    let (sender, inbox) = mpsc::channel(1024);
    let events = EventSender(sender);

    let account = privileges::Account::of(&config.control)?;
    let mut control = ControlSocket::open(&config, mode, account.as_ref(), &events)?;
    if let Some(address) = config.control.http_address(mode) {
        let listener = TcpListener::bind(address).await.with_context(|| {
            format!("cannot serve metrics on {address} (control.http sets the address, or \"off\")")
        })?;
        tracing::info!("metrics are at http://{}/metrics", listener.local_addr()?);
        tokio::spawn(http::serve(listener, events.clone()));
    }

    // Files are read and made as the final user, so that what works now also works on a reload.
    if let Some(account) = &account {
        account.assume(&config)?;
    }
    let opened = match (open_engine(config, mode, summary_file, signals).await, &account) {
        (Err(error), Some(account)) => return Err(account.explain(error)),
        (opened, _) => opened?,
    };
    let Some(engine) = opened else {
        notifier.stopping();
        return Ok(Ending::before_start());
    };
    if let Some(account) = &account {
        account.narrow(engine.plan())?;
    }

    stderr::set_waiting(false);
    let state_file = control.as_mut().and_then(ControlSocket::state_file);
    Controller::new(engine, events, loader, notifier, state_file).run(inbox, signals).await
}

/// Loads the rules and opens the sources and sinks. `None` if a signal to stop comes first.
async fn open_engine(
    config: Config,
    mode: Mode,
    summary_file: &SummaryFile,
    signals: &mut Signals,
) -> anyhow::Result<Option<Engine>> {
    let Some(plan) = unless_stopped(move || Plan::load(config), signals, Duration::ZERO).await? else {
        return Ok(None);
    };
    let plan = plan?;
    summary_file.clear(plan.config(), plan.rules())?;
    let engine = unless_stopped(move || Engine::open_plan(plan, mode), signals, OPEN_GRACE).await?;
    Ok(engine.transpose()?.filter(|_| !signals.is_stopping()).inspect(|engine| heap::fit_to(engine.config())))
}

/// Does `work` on a thread of its own, and abandons it `grace` after a signal to stop.
///
/// The thread is not one of tokio's, which would live on with the capabilities that are given up next.
async fn unless_stopped<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
    signals: &mut Signals,
    grace: Duration,
) -> anyhow::Result<Option<T>> {
    let (sender, result) = oneshot::channel();
    let builder = std::thread::Builder::new().name("weir-start".into()).stack_size(STACK_BYTES);
    let thread = builder.spawn(move || drop(sender.send(work()))).context("cannot start a thread")?;
    let stopped = async {
        signals.stopped().await;
        sleep(grace).await;
    };
    tokio::select! {
        result = result => {
            let _panic_is_a_missing_result = thread.join();
            result.map(Some).context("internal error while starting")
        }
        () = stopped => Ok(None),
    }
}
