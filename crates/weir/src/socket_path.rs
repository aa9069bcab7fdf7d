//! Where control sockets are when no config or flag names one.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::{Pid, geteuid};

/// The socket of `weir run`.
pub(crate) fn for_service() -> PathBuf {
    runtime_folder().unwrap_or_else(|| "/run".into()).join("weir/control.sock")
}

/// A path for the socket of this `weir sense` or `weir split`. Makes its folder, and clears out what killed jobs left.
pub(crate) fn for_this_job() -> anyhow::Result<PathBuf> {
    let folder = jobs_folder();
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    made.with_context(|| format!("cannot make {}", folder.display()))?;
    ensure!(is_private(&folder), "{} is not this user's alone", folder.display());
    for path in job_sockets() {
        if !is_running(&path) {
            let _another_job_was_first = fs::remove_file(path);
        }
    }
    Ok(folder.join(format!("{}.sock", std::process::id())))
}

/// The socket to talk to: the service's if one runs, or else that of this user's only job.
pub(crate) fn find() -> anyhow::Result<PathBuf> {
    let service = for_service();
    let mut jobs = job_sockets();
    jobs.retain(|path| UnixStream::connect(path).is_ok());
    if jobs.is_empty() || UnixStream::connect(&service).is_ok() {
        return Ok(service);
    }
    if jobs.len() > 1 {
        jobs.sort();
        let list: Vec<_> = jobs.iter().map(|path| path.display().to_string()).collect();
        bail!("several are running, so name one with --socket; the numbers are process ids: {}", list.join(", "));
    }
    Ok(jobs.remove(0))
}

fn runtime_folder() -> Option<PathBuf> {
    if geteuid().is_root() { Some("/run".into()) } else { std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from) }
}

/// Not the service's folder, which may belong to the service's user.
fn jobs_folder() -> PathBuf {
    let temporary = || std::env::temp_dir().join(format!("weir-jobs-{}", geteuid()));
    runtime_folder().map_or_else(temporary, |folder| folder.join("weir-jobs"))
}

/// In a shared temporary folder, another user may have made `folder` first.
fn is_private(folder: &Path) -> bool {
    fs::symlink_metadata(folder).is_ok_and(|it| it.is_dir() && it.uid() == geteuid().as_raw() && it.mode() & 0o022 == 0)
}

fn job_sockets() -> Vec<PathBuf> {
    let folder = jobs_folder();
    let Some(entries) = fs::read_dir(&folder).ok().filter(|_| is_private(&folder)) else { return Vec::new() };
    entries.flatten().map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|it| it == "sock")).collect()
}

/// The process id in the socket's name tells, so that no job has to connect to another.
fn is_running(socket: &Path) -> bool {
    let pid = socket.file_stem().and_then(|name| name.to_str()?.parse().ok()).filter(|pid| *pid > 0);
    pid.is_some_and(|pid| kill(Pid::from_raw(pid), None) != Err(Errno::ESRCH))
}
