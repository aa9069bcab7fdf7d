use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, ensure};

const LIBRARY: &str = "libweir_pcap.so";
/// Read by the library.
const TIME_VARIABLE: &str = "WEIR_PCAP_TIME";

/// Run a libpcap program so that it can capture from "ring:NAME"
///
/// The program is not changed or rebuilt: libweir_pcap.so is loaded in front of libpcap. Other interfaces and files
/// work as before.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  weir attach -- tcpdump -i ring:lab-0 -w out.pcap")]
pub(crate) struct Args {
    /// The stand-in for libpcap [default: libweir_pcap.so, beside weir or in ../lib/weir]
    #[arg(long, value_name = "FILE", env = "WEIR_PCAP_LIBRARY")]
    library: Option<PathBuf>,
    /// The times of packets that come from a capture file
    ///
    /// "capture" keeps them. "present" moves the capture to now, which Suricata needs because it expires flows by the
    /// system's clock. "auto" is "present" for Suricata and "capture" for other programs. Live packets keep theirs.
    #[arg(long, env = TIME_VARIABLE, default_value = "auto", value_parser = ["auto", "capture", "present"])]
    time: String,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// Becomes the program, which so keeps this process's id, signals and exit status.
pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let library = args.library.map_or_else(find_library, Ok)?;
    let library = library.canonicalize().with_context(|| format!("cannot open {}", library.display()))?;
    let mut preload = library.into_os_string();
    let has_separator = preload.as_encoded_bytes().iter().any(|byte| b" :".contains(byte));
    ensure!(!has_separator, "{} cannot be preloaded, because its path has a space or a colon", preload.display());
    if let Some(others) = std::env::var_os("LD_PRELOAD").filter(|others| !others.is_empty()) {
        preload.extend([":".into(), others]);
    }
    let (program, arguments) = args.command.split_first().context("no program was given")?;
    let error = Command::new(program).args(arguments).env("LD_PRELOAD", preload).env(TIME_VARIABLE, args.time).exec();
    Err(error).with_context(|| format!("cannot run {}", program.display()))
}

fn find_library() -> anyhow::Result<PathBuf> {
    let weir = std::env::current_exe().context("cannot tell where weir is installed")?;
    let folder = weir.parent().unwrap_or(Path::new("/"));
    let places = [folder.to_owned(), folder.join("../lib/weir"), "/usr/local/lib/weir".into(), "/usr/lib/weir".into()];
    places.iter().map(|place| place.join(LIBRARY)).find(|path| path.is_file()).with_context(|| {
        let remedy =
            "build it with `cargo build --release -p weir-pcap-shim`, and put it there or name it with --library";
        format!("cannot find {LIBRARY} in {}; {remedy}", folder.display())
    })
}
