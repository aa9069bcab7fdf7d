//! A locked file that lists the links and processes this instance made, so that after a crash the next can remove them.

use std::fs::{File, OpenOptions};
use std::io::Read;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use nix::fcntl::{Flock, FlockArg, OFlag};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::proc::ProcessId;

/// The links and processes that would outlive a `kill -9`.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Resources {
    pub(super) links: Vec<String>,
    pub(super) processes: Vec<ProcessId>,
}

/// The open state file. Its lock proves that no other instance uses the same control socket.
pub(super) struct StateFile {
    file: Flock<File>,
    path: PathBuf,
    written: Resources,
}

impl StateFile {
    /// Takes the state file beside `socket`, and removes what its last holder left behind.
    pub(super) fn take(socket: &Path) -> anyhow::Result<Self> {
        let path = PathBuf::from(format!("{}.state", socket.display()));
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(0o600).custom_flags(OFlag::O_NOFOLLOW.bits());
        let file = options.open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        let mut file = Flock::lock(file, FlockArg::LockExclusiveNonblock).map_err(|_| {
            anyhow!("another weir is using {}; stop it, or give this one its own control.socket", socket.display())
        })?;
        let mut text = String::new();
        // The folder may belong to `control.user`, who must not be able to name a process for root to kill.
        let ours = std::os::unix::fs::MetadataExt::uid(&file.metadata()?) == nix::unistd::geteuid().as_raw();
        if ours && file.read_to_string(&mut text).is_ok() {
            clean_up(&serde_json::from_str(&text).unwrap_or_default());
        }
        Ok(Self { file, path, written: Resources::default() })
    }

    pub(super) fn record(&mut self, resources: Resources) {
        if resources == self.written {
            return;
        }
        let text = serde_json::to_vec(&resources).expect("resources are plain data");
        if let Err(error) = self.file.write_all_at(&text, 0).and_then(|()| self.file.set_len(text.len() as u64)) {
            tracing::warn!("cannot write {}: {error}", self.path.display());
        }
        self.written = resources;
    }
}

fn clean_up(left: &Resources) {
    for process in left.processes.iter().filter(|process| process.is_running()) {
        tracing::info!("ending process {}, a sensor left by an earlier run", process.pid);
        if killpg(Pid::from_raw(process.pid as i32), Signal::SIGKILL).is_ok() {
            // Its successor may need its pid file or its ports.
            for _ in (0..100).take_while(|_| process.is_running()) {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    }
    for link in &left.links {
        if weir_io::net::Interface::open(link).is_ok() {
            tracing::info!("removing {link}, a link left by an earlier run");
            if let Err(error) = weir_io::net::delete_link(link) {
                tracing::warn!("{error}");
            }
        }
    }
}
