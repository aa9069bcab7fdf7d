use std::process::ExitCode;

use crate::args::SocketArgs;
use crate::socket::{self, Request};
use crate::status::Status;
use crate::{report, text};

/// Show the counters and sensors of a running Weir
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    socket: SocketArgs,
    /// Print one JSON object: the summary, and the state of the process
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let status: Status = socket::ask(&args.socket.path()?, &Request::Status)?;
    text::print(&if args.json { serde_json::to_string_pretty(&status)? + "\n" } else { report::status(&status) })?;
    Ok(ExitCode::SUCCESS)
}
