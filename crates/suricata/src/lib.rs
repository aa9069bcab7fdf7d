//! Weir in the place of Suricata 8.
//!
//! This is a thin front. Flags and `suricata.yaml` become the same [`Settings`](weir_engine::Settings) as a TOML config
//! does, and the engine runs them.
//!
//! | Module | Job |
//! |---|---|
//! | `args` | The command line |
//! | `tree` | The YAML file with its includes and `--set`, which remembers what has been read of it |
//! | `translate` | From that tree to settings, and what becomes of each key |
//! | `fleet` | What triage takes from the suricata.yaml of the sensors behind it |
//! | `service` | The run: signals, reloads, and captures that wait their turn |
//! | `commands`, `socket` | What `suricatasc` talks to |
#![warn(missing_docs)]

mod about;
mod args;
mod commands;
mod console;
mod daemon;
mod event;
mod fleet;
mod hooks;
mod service;
mod socket;
mod translate;
mod tree;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use weir_engine::Plan;

use self::args::Args;
pub use self::fleet::keep_up_with;
pub use self::hooks::{Hooks, Warnings};
use self::translate::{Input, Setup};

/// Runs Suricata's command line, without the program's name. As with Suricata, every failure exits with 1.
pub fn run(arguments: impl IntoIterator<Item = OsString>, hooks: Hooks) -> ExitCode {
    let arguments: Vec<_> = arguments.into_iter().collect();
    let args = match Args::try_parse_from(std::iter::once("suricata".into()).chain(arguments.clone())) {
        Ok(args) => args,
        Err(error) => {
            _ = error.print();
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    console::start(args.verbosity);
    match dispatch(args, &arguments, hooks) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(args: Args, arguments: &[OsString], hooks: Hooks) -> Result<()> {
    args.refuse_unsupported()?;
    if let Some(text) = about::answer(&args)? {
        // Its reader may have had enough, as `head` does.
        _ = std::io::stdout().write_all(text.as_bytes());
        return Ok(());
    }
    if args.daemon && !args.test && !daemon::is_detached() {
        return daemon::detach(arguments);
    }
    let setup = Setup::read(&args)?;
    setup.warn();
    if !args.test {
        return service::run(args, setup, hooks);
    }
    test(&setup)?;
    console::notice("the configuration and its rules were loaded");
    Ok(())
}

fn test(setup: &Setup) -> Result<()> {
    setup.require_rule_files()?;
    let plan = Plan::load(setup.config(&Input::Files(vec!["-".into()]), &setup.log_dir)?)?;
    plan.report();
    let failed = plan.rules().counts().failed;
    ensure!(failed == 0, "{failed} of the rules cannot be loaded");
    Ok(())
}

/// Each setting of a `suricata.yaml`, after these assignments: its key, its value, and whether it is `honoured`, `not
/// needed` or `not supported`. The second result is that of loading the whole, with its rules.
pub fn check(config: &Path, assignments: &[String]) -> Result<(Vec<[String; 3]>, Result<()>)> {
    let mut args = Args::with_config(config);
    args.assignments = assignments.to_vec();
    let setup = Setup::read(&args)?;
    let rows = setup.tree.settings().map(|(key, node)| {
        [key.clone(), node.shown(&key).to_owned(), translate::support(&key, node).name().to_owned()]
    });
    Ok((rows.collect(), test(&setup)))
}
