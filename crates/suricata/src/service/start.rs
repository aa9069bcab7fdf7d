//! The start of a run, in the order that giving up privileges takes.

use std::sync::mpsc::channel;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::User;
use weir_engine::{Engine, Mode, Plan};
use weir_io::process::{drop_privileges_before_opening, keep_capabilities};

use super::{Capture, Captures, Service, load_rules};
use crate::args::Args;
use crate::daemon::{self, PidFile};
use crate::event::Event;
use crate::hooks::Hooks;
use crate::socket::Socket;
use crate::translate::{Input, Setup};
use crate::{about, console};

pub(crate) fn run(args: Args, setup: Setup, hooks: Hooks) -> Result<()> {
    ensure!(
        setup.live.is_some() || args.read.is_some() || args.unix_socket.is_some(),
        "nothing to read; give -r, -i, --af-packet, --pcap or --unix-socket"
    );
    ensure!(
        setup.log_dir.is_dir() || args.unix_socket.is_some(),
        "the folder for logs, {}, does not exist",
        setup.log_dir.display()
    );
    ensure!(args.group.is_none() || setup.account.is_some(), "--group needs --user");
    // Every thread inherits this. Until there is something to flush, a signal to stop ends the process as usual.
    let (mut signals, (events, inbox)) = (SigSet::from_iter([Signal::SIGHUP, Signal::SIGUSR2]), channel());
    signals.thread_block()?;
    let user = setup
        .account
        .as_ref()
        .map(|(name, _)| User::from_name(name)?.with_context(|| format!("there is no user `{name}`")))
        .transpose()?;
    let _pid_file = setup.pid_file.as_deref().map(PidFile::write).transpose()?;
    let mut socket = match setup.socket.as_deref().map(|path| Socket::bind(path, user.as_ref())).transpose() {
        Err(error) if args.unix_socket.is_none() && !args.init_errors_fatal => {
            tracing::warn!("{error:#}; there is no command socket");
            None
        }
        other => other?,
    };
    if let Some((user, group)) = &setup.account {
        drop_privileges_before_opening(user, group.as_deref())?;
    }
    console::configure(&setup);
    console::notice(format_args!("This is Weir, standing in for Suricata version {}", about::VERSION));

    let rules = load_rules(&setup, None, args.init_errors_fatal)?;
    signals.extend([Signal::SIGINT, Signal::SIGTERM]);
    signals.thread_block()?;
    let open = |_| {
        Ok::<_, anyhow::Error>(Engine::open_plan(
            Plan::new(setup.config(&Input::Live, &setup.log_dir)?, rules.clone())?,
            Mode::Service,
        )?)
    };
    let engine = setup.live.as_ref().map(open).transpose()?;
    if setup.account.is_some() {
        keep_capabilities(&[])?;
    }
    let mut captures = Captures::default();
    if let Some(path) = &args.read {
        let path = if path.as_os_str() == "/dev/stdin" { "-".into() } else { path.clone() };
        let mut capture = Capture::new(
            path,
            setup.log_dir.clone(),
            args.pcap_file_continuous || setup.tree.at("pcap-file.continuous").is_on()?,
            args.pcap_file_delete || setup.tree.at("pcap-file.delete-when-done").is_on()?,
        );
        capture.is_recursive = args.pcap_file_recursive || setup.tree.at("pcap-file.recursive").is_on()?;
        captures.add(capture)?;
    }
    socket.as_mut().map(|socket| socket.serve(events.clone())).transpose()?;
    let signalled = events.clone();
    std::thread::Builder::new()
        .name("weir-signals".into())
        .spawn(move || while signals.wait().is_ok_and(|signal| signalled.send(Event::Signal(signal)).is_ok()) {})?;
    let started = Instant::now();
    let mut service = Service {
        args,
        setup,
        rules,
        engine: None,
        captures,
        started,
        loaded_at: weir_io::now(),
        events,
        hooks,
        reloading: None,
        next_reload: None,
        is_stopping: false,
        is_interrupted: false,
        losses: (started, 0),
        trimmed: started,
    };
    if let Some(engine) = engine {
        service.start(engine);
    }
    console::notice("Engine started.");
    daemon::report_ready()?;
    weir_io::process::notify_ready();
    let outcome = service.serve(&inbox);
    if service.reloading.is_some() {
        // Exit handlers would free the tables that Hyperscan's compiler is still using.
        drop((socket, _pid_file));
        weir_io::process::exit_now(outcome.inspect_err(|error| tracing::error!("{error:#}")).is_err().into());
    }
    // Freeing the rules takes longer than a small capture does.
    std::mem::forget(service);
    outcome
}
