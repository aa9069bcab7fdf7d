//! The `weir` program.
//!
//! [`commands`] has one file per subcommand, and [`args`] the flags that they share. Those that move packets build a
//! config and hand it to [`control`], which runs it on [`weir_engine`].

mod args;
mod commands;
mod control;
mod log;
mod report;
mod signals;
mod socket;
mod status;
mod summary_file;
mod text;

use std::process::ExitCode;

use clap::Parser;

/// It puts the heap in huge pages, which saves a fifth of the sensor's time, and it serves Hyperscan's compiler too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Splits a link's traffic over intrusion sensors, so that each does less work and none misses an alert
#[derive(Parser)]
#[command(name = "weir", version, after_help = "Exit status: 0 done, 1 failed, 2 bad usage or config.")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    /// Print only warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose", display_order = 900)]
    quiet: bool,
    /// Print more detail
    #[arg(short, long, global = true, display_order = 901)]
    verbose: bool,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    log::init(cli.quiet, cli.verbose);
    cli.command.run().unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        let bad_config = error.is::<weir_engine::ConfigError>()
            || error.downcast_ref().is_some_and(weir_engine::Error::is_bad_config)
            || error.downcast_ref().is_some_and(weir_lab::Error::is_bad_config);
        ExitCode::from(if bad_config { 2 } else { 1 })
    })
}
