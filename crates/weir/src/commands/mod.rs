//! The subcommands. Each is a module with an `Args` and a `run`, and one line in the table below.

use std::process::ExitCode;

macro_rules! commands {
    ($($variant:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub(crate) enum Command {
            $($variant(Box<$module::Args>),)*
        }

        impl Command {
            pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
                match self {
                    $(Self::$variant(args) => $module::run(*args),)*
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
mod lab;
mod man;
mod reload;
mod rules;
mod run;
mod sense;
mod split;
mod status;
mod top;
mod verify;

// In the order of `weir --help`, which takes each summary from the doc comment on `Args`.
commands! {
    Sense => sense,
    Split => split,
    Run => run,
    Check => check,
    Verify => verify,
    Rules => rules,
    Lab => lab,
    Status => status,
    Top => top,
    Reload => reload,
    Drain => drain,
    Attach => attach,
    Doctor => doctor,
    Completions => completions,
    Man => man,
}
