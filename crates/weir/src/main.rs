//! The `weir` program.
//!
//! [`commands`] has one file per subcommand, and [`args`] the flags that they share. Those that move packets build a
//! config and hand it to [`control`], which runs it on [`weir_engine`].

mod args;
mod commands;
mod control;
mod coverage;
mod fleet;
mod heap;
mod log;
mod report;
mod signals;
mod socket;
mod socket_path;
mod status;
mod stderr;
mod summary_file;
mod text;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    if let Some(arguments) = commands::suricata::arguments() {
        return commands::suricata::stand_in(arguments);
    }
    let cli = commands::Cli::parse();
    log::init(cli.quiet, cli.verbose);
    cli.command.run().unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        let bad_config = error.is::<weir_engine::ConfigError>()
            || error.downcast_ref().is_some_and(weir_engine::Error::is_bad_config)
            || error.downcast_ref().is_some_and(weir_lab::Error::is_bad_config);
        ExitCode::from(if bad_config { 2 } else { 1 })
    })
}
