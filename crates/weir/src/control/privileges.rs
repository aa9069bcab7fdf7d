//! Becomes `control.user`, with no more capabilities than the config needs.

use std::io;
use std::path::Path;

use anyhow::Context;
use nix::unistd::User;
use weir_engine::{Config, ControlConfig, Target};
use weir_io::VxlanSink;
use weir_io::process::{Capability, drop_privileges, keep_capabilities};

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
        Ok(drop_privileges(&self.user.name, self.group.as_deref(), &[Capability::NetRaw, Capability::NetAdmin])?)
    }

    /// Once everything is open, keeps only what reloads, restarts and clean-up take.
    pub(super) fn narrow(&self, config: &Config) -> anyhow::Result<()> {
        let targets: Vec<&Target> = config.groups.iter().flat_map(|g| &g.members).map(|m| &m.target).collect();
        let makes_links = targets.iter().any(|target| matches!(target, Target::Veth { .. }));
        let mut keep = Vec::new();
        if makes_links || targets.iter().any(|target| matches!(target, Target::Iface { .. })) {
            keep.push(Capability::NetRaw);
        }
        if makes_links || config.inline.as_ref().is_some_and(|inline| inline.mirror_link) {
            keep.push(Capability::NetAdmin);
        }
        let sends_vxlan = targets.iter().any(|target| matches!(target, Target::Vxlan { .. }))
            || config.groups.iter().any(|group| group.discover.is_some());
        if sends_vxlan && !keep.contains(&VxlanSink::capability()) {
            keep.push(VxlanSink::capability());
        }
        keep_capabilities(&keep)?;
        let kept = ["no capabilities".to_owned(), format!("only {keep:?}")];
        tracing::info!("running as {}, with {}", self.user.name, kept[usize::from(!keep.is_empty())]);
        Ok(())
    }
}
