use std::ffi::OsString;
use std::process::ExitCode;

use weir_suricata::Hooks;

use crate::{coverage, heap};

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
    let hooks = Hooks {
        warnings: |summary, logs| coverage::warnings(summary, &Vec::from_iter(logs.iter().map(Into::into))),
        fit_heap: heap::fit_to,
        trim_heap: heap::trim,
    };
    weir_suricata::run(arguments, hooks)
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    Ok(stand_in(args.arguments))
}
