//! From Suricata's settings to Weir's.

mod capture;
mod draft;
mod eve;
mod outputs;
mod protocols;
mod rules;
mod stream;
mod support;

use std::path::{Path, PathBuf};

use anyhow::Result;
use weir_engine::{Config, Settings};

use self::draft::{Draft, text_of};
pub(crate) use self::draft::{Input, Setup};
pub(crate) use self::stream::tunnel_ports;
pub(crate) use self::support::{Support, support};
use crate::args::Args;
use crate::tree::Tree;

impl Setup {
    pub(crate) fn read(args: &Args) -> Result<Setup> {
        let tree = Tree::read(args)?;
        let text = |key| tree.at(key).text().map(String::from);
        let (command, mut messages, mut has_console) = (tree.at("unix-command"), None, true);
        let log_dir =
            args.log_dir.clone().or(text("default-log-dir").map(PathBuf::from)).unwrap_or("/var/log/suricata".into());
        let live = capture::live(&tree, args)?;
        let has_socket = if command.at("enabled").text() == Some("auto") {
            live.is_some()
        } else {
            command.at("enabled").is_on()?
        };
        let name = args
            .unix_socket
            .clone()
            .flatten()
            .or(text("unix-command.filename"))
            .unwrap_or("suricata-command.socket".into());
        for (_, output) in tree.at("logging.outputs").children() {
            has_console &= output.at("console").is_enabled(true)?;
            if output.at("file").exists() && output.at("file").is_enabled(true)? {
                messages = output.at("file.filename").text().map(|name| log_dir.join(name));
            }
            output.at("file.level").accept(&["info"]);
            output.at("syslog").is_enabled(true)?;
        }
        let setup = Setup {
            // A run on files has nothing to be told, and must not take the socket of the service beside it.
            socket: (has_socket && (args.read.is_none() || args.pcap_file_continuous) || args.unix_socket.is_some())
                .then(|| Path::new("/var/run/suricata").join(name)),
            pid_file: args
                .pidfile
                .clone()
                .or(text("pid-file").map(PathBuf::from))
                .or(args.daemon.then(|| "/var/run/suricata.pid".into())),
            account: args
                .user
                .clone()
                .or(text("run-as.user"))
                .map(|user| (user, args.group.clone().or(text("run-as.group")))),
            level: text("logging.default-log-level"),
            missing_rules: rules::files(&tree, args).1,
            args: args.clone(),
            tree,
            log_dir,
            live,
            messages,
            has_console,
        };
        // Translating marks what is honoured.
        setup.settings(
            &if setup.live.is_some() { Input::Live } else { Input::Files(vec!["-".into()]) },
            &setup.log_dir,
            true,
        )?;
        for key in ["continuous", "recursive", "delete-when-done"] {
            setup.tree.at("pcap-file").at(key).flag()?;
        }
        Ok(setup)
    }

    fn settings(&self, input: &Input, log_dir: &Path, is_first: bool) -> Result<Settings> {
        let (Setup { tree, args, .. }, mut draft) = (
            self,
            Draft {
                is_first,
                interfaces: self.live.as_ref().map_or(0, |live| live.interfaces.len()),
                ..Draft::default()
            },
        );
        draft.settings.only_sensor();
        capture::translate(self, input, &mut draft)?;
        rules::translate(tree, args, self.socket.is_some(), &mut draft)?;
        stream::translate(tree, input, &mut draft)?;
        protocols::translate(tree, &mut draft)?;
        outputs::translate(self, input, log_dir, &mut draft)?;
        Ok(draft.settings)
    }

    /// The engine's config for one input.
    pub(crate) fn config(&self, input: &Input, log_dir: &Path) -> Result<Config> {
        Ok(self.settings(input, log_dir, false)?.build()?)
    }

    pub(crate) fn require_rule_files(&self) -> Result<()> {
        anyhow::ensure!(self.missing_rules.is_empty(), "no rule file matches {}", self.missing_rules.join(", "));
        Ok(())
    }

    /// Names each setting that is not supported, and each rule file that is missing.
    pub(crate) fn warn(&self) {
        for (key, node) in self.tree.settings().filter(|(key, node)| support(key, node) == Support::NotSupported) {
            tracing::warn!("{}: `{}` is not supported, and has no effect", node.place(), node.shown(&key));
        }
        for pattern in &self.missing_rules {
            tracing::warn!("no rule file matches {pattern}");
        }
    }
}
