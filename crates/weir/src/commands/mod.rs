//! The subcommands. Each is a module with an `Args` and a `run`, and one line in the table below.

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Splits a link's traffic over intrusion sensors, so that each does less work and none misses an alert
#[derive(Parser)]
#[command(name = "weir", version, after_help = "Exit status: 0 done, 1 failed, 2 bad usage or config.")]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print only warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose", display_order = 900)]
    pub(crate) quiet: bool,
    /// Print more detail
    #[arg(short, long, global = true, display_order = 901)]
    pub(crate) verbose: bool,
}

/// An expression in parentheses after a module is a second argument for its `run`.
macro_rules! commands {
    ($($variant:ident => $module:ident $(($extra:expr))?,)*) => {
        #[derive(clap::Subcommand)]
        pub(crate) enum Command {
            $($variant(Box<$module::Args>),)*
        }

        impl Command {
            pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
                match self {
                    $(Self::$variant(args) => $module::run(*args $(, $extra)?),)*
                }
            }
        }
    };
}

mod attach;
mod check;
mod completions;
mod doctor;
mod drain;
mod extract;
mod lab;
mod man;
mod reload;
mod rules;
mod run;
mod sense;
mod split;
mod status;
pub(crate) mod suricata;
mod top;
mod verify;

// In the order of `weir --help`, which takes each summary from the doc comment on `Args`.
commands! {
    Sense => sense,
    Split => split,
    Run => run,
    Suricata => suricata,
    Check => check,
    Verify => verify,
    Rules => rules,
    Lab => lab,
    Status => status,
    Top => top,
    Reload => reload,
    Drain => drain,
    Extract => extract,
    Attach => attach,
    Doctor => doctor,
    Completions => completions(Cli::command()),
    Man => man(Cli::command()),
}
