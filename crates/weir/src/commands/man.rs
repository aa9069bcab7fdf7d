use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

/// Write the manual pages, one for each subcommand
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write them in
    dir: PathBuf,
}

pub(crate) fn run(Args { dir }: Args, cli: clap::Command) -> anyhow::Result<ExitCode> {
    let written = std::fs::create_dir_all(&dir).and_then(|()| clap_mangen::generate_to(cli, &dir));
    written.with_context(|| format!("cannot write to {}", dir.display()))?;
    Ok(ExitCode::SUCCESS)
}
