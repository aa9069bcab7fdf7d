use std::process::ExitCode;

use crate::args::SocketArgs;
use crate::socket::{self, Request};
use crate::text;

/// Give a sensor no new flows, while its established ones stay
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The sensor, as NAME or GROUP/NAME
    sensor: String,
    /// Give it new flows again
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    socket: SocketArgs,
}

pub(crate) fn run(Args { sensor, undo, socket }: Args) -> anyhow::Result<ExitCode> {
    let request = if undo { Request::Resume { sensor } } else { Request::Drain { sensor } };
    let answer: String = socket::ask(&socket.path()?, &request)?;
    text::print(&(answer + "\n"))?;
    Ok(ExitCode::SUCCESS)
}
