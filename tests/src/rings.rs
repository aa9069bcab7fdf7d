//! Rings, and programs that read them.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Process, weir};

/// A ring name that no other test has.
pub fn unique_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("test-{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A command that runs `program` under `weir attach`.
pub fn attach(program: impl AsRef<OsStr>) -> Command {
    let mut command = weir();
    command.args(["attach", "--"]).arg(program);
    command
}

/// Starts tcpdump saving the ring `name` to `file`, and waits until it listens.
///
/// As root, tcpdump becomes another user before it opens its output, so the file is given to it already open.
#[track_caller]
pub fn tcpdump(name: &str, file: &Path, options: &[&str]) -> Process {
    let mut command = attach("tcpdump");
    command.args(["-U", "-w", "-", "-i", &format!("ring:{name}")]).args(options);
    let output = std::fs::File::create(file).unwrap();
    let mut tcpdump = Process::spawn_with(&mut command, std::process::Stdio::null(), Some(output.into()));
    tcpdump.wait_for("listening on");
    tcpdump
}
