//! `weir rules`: one file per subcommand.

mod check;
mod profile;
mod prune;

use std::process::ExitCode;

use crate::args::{ConfigArgs, RuleArgs};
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

/// The rules that flags or a config file name.
#[derive(clap::Args)]
#[command(mut_arg("rules", |arg| arg.required_unless_present("config")))]
struct Input {
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

impl Input {
    fn config(&self) -> anyhow::Result<weir_rules::Config> {
        let config = self.config.load(|settings| {
            // A whole config needs a source and a sink, though neither is opened here.
            if self.config.config.is_none() {
                settings.put("capture.files", vec!["-"], "-r");
                settings.only_group(&["null"], 1);
            }
            self.rules.apply(settings);
        })?;
        anyhow::ensure!(!config.rules.files.is_empty(), "the config names no rules; give -S");
        Ok(config.rules)
    }
}
