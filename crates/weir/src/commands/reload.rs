use std::process::ExitCode;

use crate::args::SocketArgs;
use crate::socket::{self, Request};
use crate::text;

/// Make a running Weir read its config and rules again, and say whether it could
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    socket: SocketArgs,
    /// Take the rules on disk even if most or all of those in force would go
    #[arg(long)]
    force: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let answer: String = socket::ask(&args.socket.path()?, &Request::Reload { force: args.force })?;
    text::print(&(answer + "\n"))?;
    Ok(ExitCode::SUCCESS)
}
