use std::process::ExitCode;

use clap::CommandFactory;

use crate::text;

/// Print the completion script for a shell
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "weir", &mut script);
    text::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
