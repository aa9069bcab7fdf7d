//! `weir rules`: one file per subcommand.

mod check;
mod input;
mod profile;
mod prune;

use std::process::ExitCode;

use crate::text;

/// Check, profile and prune rule files
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Check(check::Args),
    Profile(profile::Args),
    Prune(prune::Args),
    /// Print the table of rule keywords, in Markdown
    Keywords,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Check(args) => check::run(args),
        Command::Profile(args) => profile::run(args),
        Command::Prune(args) => prune::run(args),
        Command::Keywords => Ok(text::print(&weir_rules::keyword_table()).map(|()| ExitCode::SUCCESS)?),
    }
}
