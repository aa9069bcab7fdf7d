//! The files of the control socket, from their making to their removal.

use std::path::PathBuf;

use anyhow::Context;
use weir_engine::{Config, Mode};

use super::event::EventSender;
use super::privileges::Account;
use super::server;
use super::state_file::StateFile;
use crate::socket_path;

/// A control socket that is being served. Dropping it removes its file.
pub(super) struct ControlSocket {
    path: PathBuf,
    state_file: Option<StateFile>,
}

impl ControlSocket {
    /// A service listens where its config says, or at the default path, and so does a job that supervises sensors.
    ///
    /// Any other job that names no socket gets one of its own, so that it stands in no service's way. It runs without
    /// one if that cannot be made.
    pub(super) fn open(
        config: &Config,
        mode: Mode,
        account: Option<&Account>,
        events: &EventSender,
    ) -> anyhow::Result<Option<Self>> {
        let supervises = config.groups.iter().flat_map(|group| &group.members).any(|it| it.process.is_some());
        let default = (mode == Mode::Service || supervises).then(socket_path::for_service);
        let Some(path) = config.control.socket.clone().or(default) else {
            let socket = Self::for_job(events);
            if let (Err(error), true) = (&socket, config.is_live()) {
                tracing::warn!("`weir status` and `weir reload` need --socket here: {error:#}");
            }
            return Ok(socket.ok());
        };
        let cannot = || format!("cannot make the control socket {} (control.socket sets its path)", path.display());
        if let Some(dir) = path.parent() {
            std::fs::create_dir_all(dir).with_context(cannot)?;
        }
        let state_file = StateFile::take(&path)?;
        let listener = server::bind(&path).with_context(cannot)?;
        if let Some(account) = account {
            account.take_over(&path).with_context(cannot)?;
        }
        tokio::spawn(server::serve(listener, events.clone()));
        Ok(Some(Self { path, state_file: Some(state_file) }))
    }

    fn for_job(events: &EventSender) -> anyhow::Result<Self> {
        let path = socket_path::for_this_job()?;
        let listener = server::bind(&path).with_context(|| format!("cannot make {}", path.display()))?;
        tracing::debug!("the control socket is {}", path.display());
        tokio::spawn(server::serve(listener, events.clone()));
        Ok(Self { path, state_file: None })
    }

    pub(super) fn state_file(&mut self) -> Option<&mut StateFile> {
        self.state_file.as_mut()
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        // Without privileges this can fail, and the next start removes the file.
        let _stale = std::fs::remove_file(&self.path);
    }
}
