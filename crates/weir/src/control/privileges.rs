//! Becomes `control.user`, with no more capabilities than the config needs.

use std::io;
use std::path::Path;

use anyhow::Context;
use nix::unistd::User;
use weir_engine::{Config, ControlConfig, Error, Plan};
use weir_io::process::{drop_privileges_before_opening, keep_capabilities};

pub(super) struct Account {
    user: User,
    group: Option<String>,
}

impl Account {
    pub(super) fn of(config: &ControlConfig) -> anyhow::Result<Option<Self>> {
        let Some(name) = &config.user else { return Ok(None) };
        let user = User::from_name(name)?.with_context(|| format!("control.user: there is no user `{name}`"))?;
        Ok(Some(Self { user, group: config.group.clone() }))
    }

    pub(super) fn take_over(&self, path: &Path) -> io::Result<()> {
        std::os::unix::fs::lchown(path, Some(self.user.uid.as_raw()), None)
    }

    /// Gives up root, and keeps what opening sockets and links takes.
    pub(super) fn assume(&self, config: &Config) -> anyhow::Result<()> {
        // A folder that is there already keeps its owner.
        if let Some(dir) = config.log.dir.as_deref().filter(|dir| dir.symlink_metadata().is_err()) {
            let made = std::fs::create_dir_all(dir).and_then(|()| self.take_over(dir));
            made.with_context(|| format!("cannot make {}", dir.display()))?;
        }
        Ok(drop_privileges_before_opening(&self.user.name, self.group.as_deref())?)
    }

    /// Names the user in an error about a file's permissions, which would puzzle someone who started Weir as root.
    pub(super) fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref() {
            Some(
                Error::Io(weir_io::Error::System { cause, .. }) | Error::Rules(weir_rules::Error::Read { cause, .. }),
            ) if cause.kind() == io::ErrorKind::PermissionDenied => {
                error.context(format!("as the user `{}` (control.user)", self.user.name))
            }
            _ => error,
        }
    }

    /// Once everything is open, keeps only what reloads, restarts and clean-up take.
    pub(super) fn narrow(&self, plan: &Plan) -> anyhow::Result<()> {
        let keep = plan.capabilities();
        keep_capabilities(&keep)?;
        let names = Vec::from_iter(keep.iter().map(|capability| capability.name())).join(" and ");
        let kept = if keep.is_empty() { "no capabilities".to_owned() } else { format!("only {names}") };
        tracing::info!("running as {}, with {kept}", self.user.name);
        Ok(())
    }
}
