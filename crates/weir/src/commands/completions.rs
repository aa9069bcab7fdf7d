use std::process::ExitCode;

use crate::text;

/// Print the completion script for a shell
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub(crate) fn run(args: Args, mut cli: clap::Command) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "weir", &mut script);
    text::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
