use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::args::SocketArgs;
use crate::socket::{self, Extract, MAX_EXTRACT, Request};
use crate::text::{bytes, count};

/// Take one flow's packets out of a running Weir's history
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The flow_id in Weir's EVE log
    flow_id: u64,
    /// The capture file to write; "-" is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    socket: SocketArgs,
}

pub(crate) fn run(Args { flow_id, output, socket }: Args) -> anyhow::Result<ExitCode> {
    let extract: Extract = socket::ask(&socket.path()?, &Request::Extract { flow_id })?;
    let pcap = BASE64_STANDARD.decode(extract.pcap)?;
    let written =
        if output.as_os_str() == "-" { std::io::stdout().write_all(&pcap) } else { std::fs::write(&output, &pcap) };
    written.with_context(|| format!("cannot write {}", output.display()))?;
    tracing::info!("wrote {} packets to {}", count(extract.packets), output.display());
    if extract.lacks_beginning {
        tracing::warn!("the flow's beginning is missing: Weir did not see it, or it has left the history");
    }
    if extract.is_cut {
        tracing::warn!("only the first {} of the flow were taken", bytes(MAX_EXTRACT as u64));
    }
    Ok(ExitCode::SUCCESS)
}
