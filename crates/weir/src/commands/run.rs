use std::process::ExitCode;

use weir_engine::Mode;

use crate::args::{ConfigArgs, SummaryArgs};
use crate::{control, log};

/// Run the appliance from a config file; SIGHUP or SIGUSR2 reloads it
#[derive(clap::Args)]
#[command(mut_arg("config", |arg| arg.required(true).help("The TOML config")))]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    summary: SummaryArgs,
}

pub(crate) fn run(Args { config, summary }: Args) -> anyhow::Result<ExitCode> {
    log::add_timestamps();
    control::run(Mode::Service, &summary, move || config.load(|_| {}))
}
