//! Running in the background, and the file with the process id.

use std::ffi::OsString;
use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::kill;
use nix::unistd::{self, Pid};

/// Set for the copy of the program that stays.
const DETACHED: &str = "WEIR_DETACHED";

pub(crate) fn is_detached() -> bool {
    std::env::var_os(DETACHED).is_some()
}

/// Starts the program again in the background, and waits until that captures or has failed.
pub(crate) fn detach(arguments: &[OsString]) -> Result<()> {
    use std::os::unix::process::CommandExt;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0("suricata").args(arguments).env(DETACHED, "1").stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = command.spawn().context("cannot start in the background")?;
    if child.stdout.take().is_some_and(|mut pipe| pipe.read_exact(&mut [0]).is_ok()) {
        return Ok(());
    }
    let status = child.wait()?;
    ensure!(status.success(), "the background process ended at its start, with {status}");
    Ok(())
}

/// Lets the process that waits end, and leaves its terminal.
pub(crate) fn report_ready() -> Result<()> {
    if is_detached() {
        let nothing = fs::OpenOptions::new().write(true).open("/dev/null")?;
        // It fails only for a process that leads a session already.
        _ = unistd::setsid();
        _ = std::io::stdout().write_all(b"\n");
        unistd::dup2_stdout(&nothing)?;
        unistd::dup2_stderr(&nothing)?;
    }
    Ok(())
}

/// Removes its file when it is dropped.
pub(crate) struct PidFile(PathBuf);

impl PidFile {
    pub(crate) fn write(path: &Path) -> Result<PidFile> {
        let earlier = fs::read_to_string(path)
            .ok()
            .and_then(|text| text.trim().parse().ok())
            .filter(|&id| id > 0 && id as u32 != std::process::id());
        if let Some(id) = earlier.filter(|&id| kill(Pid::from_raw(id), None) != Err(nix::Error::ESRCH)) {
            bail!("{} names process {id}, which is still running", path.display());
        }
        fs::write(path, format!("{}\n", std::process::id()))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(PidFile(path.into()))
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}
