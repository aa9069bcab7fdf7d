use std::ffi::OsString;
use std::process::ExitCode;

use crate::coverage;

/// Stand in for Suricata, with its flags and its suricata.yaml; `weir suricata --help` lists them
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Args {
    /// Suricata's command line
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// Suricata's arguments, if the program was called by that name or with this subcommand. They are taken before Weir's
/// own flags are parsed, since `-q` and `-v` mean other things in them.
pub(crate) fn arguments() -> Option<Vec<OsString>> {
    let mut arguments = std::env::args_os();
    let is_named = std::path::Path::new(&arguments.next()?).file_name()?.to_string_lossy().starts_with("suricata");
    (is_named || arguments.next()? == "suricata").then(|| arguments.collect())
}

pub(crate) fn stand_in(arguments: Vec<OsString>) -> ExitCode {
    weir_suricata::run(arguments, |summary, logs| {
        coverage::warnings(summary, &Vec::from_iter(logs.iter().map(Into::into)))
    })
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    Ok(stand_in(args.arguments))
}
