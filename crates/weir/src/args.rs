//! Flags that several subcommands share. Each is shorthand for a config key.

use std::path::{Path, PathBuf};

use clap::Args;
use weir_engine::{Config, ConfigError, Settings};

use crate::{fleet, socket_path};

/// Where packets come from.
#[derive(Args, Clone, Default)]
pub(crate) struct SourceArgs {
    /// Read capture files or folders of them; "-" is standard input
    #[arg(short = 'r', long = "read", value_name = "FILE", num_args = 1.., conflicts_with = "interfaces")]
    pub(crate) files: Vec<String>,
    /// Capture from interfaces, from "ring:NAME" or from "vxlan:ADDRESS:PORT"
    #[arg(short, long = "interface", value_name = "IFACE", num_args = 1..)]
    pub(crate) interfaces: Vec<String>,
    /// Take only the packets that match this tcpdump filter
    #[arg(long, value_name = "FILTER")]
    pub(crate) bpf: Option<String>,
}

impl SourceArgs {
    pub(crate) fn apply(&self, settings: &mut Settings) {
        // A source on the command line replaces the file's, of either kind.
        if !self.files.is_empty() || !self.interfaces.is_empty() {
            settings.put("capture.files", self.files.clone(), "-r");
            settings.put("capture.interfaces", self.interfaces.clone(), "-i");
        }
        if let Some(bpf) = &self.bpf {
            settings.put("capture.bpf", bpf.as_str(), "--bpf");
        }
    }
}

/// Which rules to run.
#[derive(Args, Clone, Default)]
pub(crate) struct RuleArgs {
    /// Rule files, or folders of them
    #[arg(short = 'S', long = "rules", value_name = "RULES", num_args = 1..)]
    pub(crate) rules: Vec<String>,
    /// Take HOME_NET and the other variables from this file, such as the fleet's suricata.yaml, whose limits triage then takes too
    #[arg(long, value_name = "FILE")]
    pub(crate) vars: Option<String>,
    /// Fail if any rule cannot be loaded
    #[arg(long)]
    pub(crate) strict: bool,
}

impl RuleArgs {
    pub(crate) fn apply(&self, settings: &mut Settings) {
        if !self.rules.is_empty() {
            settings.put("rules.files", self.rules.clone(), "-S");
        }
        if let Some(vars) = &self.vars {
            settings.put("rules.vars", vars.as_str(), "--vars");
        }
        if self.strict {
            settings.put("rules.strict", true, "--strict");
        }
    }
}

/// What the splitter does to the traffic.
#[derive(Args, Clone, Default)]
pub(crate) struct StageArgs {
    /// Use the safe defaults for this kind of sensor: suricata, snort, zeek, weir or recorder
    #[arg(long = "for", value_name = "PROFILE")]
    pub(crate) profile: Option<String>,
    /// Stop forwarding TLS, QUIC and SSH flows after their handshake
    #[arg(long)]
    pub(crate) shunt: bool,
    /// Send the sensors only the flows in which a rule could match, each from its first packet
    #[arg(long)]
    pub(crate) triage: bool,
}

impl StageArgs {
    pub(crate) fn apply(&self, settings: &mut Settings) {
        if let Some(profile) = &self.profile {
            settings.put("profile", profile.as_str(), "--for");
        }
        if self.shunt {
            settings.put("shunt.encrypted", true, "--shunt");
        }
        if self.triage {
            settings.put("triage.enabled", true, "--triage");
        }
    }
}

/// Where the packets behind alerts go.
#[derive(Args, Clone, Default)]
pub(crate) struct EvidenceArgs {
    /// Write a capture file here for each flow that raises an alert
    #[arg(long, value_name = "DIR")]
    evidence: Option<String>,
}

impl EvidenceArgs {
    pub(crate) fn apply(&self, settings: &mut Settings) {
        if let Some(dir) = &self.evidence {
            settings.put("evidence.dir", dir.as_str(), "--evidence");
        }
    }
}

/// A config file under the flags, and single keys over them.
#[derive(Args, Clone, Default)]
pub(crate) struct ConfigArgs {
    /// Read settings from this TOML file; flags override it
    #[arg(short, long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Set one config key, such as filter.mode=off; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) set: Vec<String>,
}

impl ConfigArgs {
    /// The file and the assignments, if the file's name says that it is Suricata's.
    pub(crate) fn suricata_yaml(&self) -> Option<(&std::path::Path, &[String])> {
        Some((self.config.as_deref().filter(|path| fleet::is_suricata_yaml(path))?, &self.set))
    }

    /// Reads the file afresh, lets `flags` add the subcommand's keys, and applies `--set` last.
    pub(crate) fn load(&self, flags: impl FnOnce(&mut Settings)) -> Result<Config, ConfigError> {
        fleet::resolve(&self.settings(flags)?)
    }

    /// The same, before they are resolved.
    pub(crate) fn settings(&self, flags: impl FnOnce(&mut Settings)) -> Result<Settings, ConfigError> {
        let mut settings = self.config.as_deref().map(Settings::from_file).transpose()?.unwrap_or_default();
        flags(&mut settings);
        for assignment in &self.set {
            settings.set(assignment)?;
        }
        Ok(settings)
    }
}

/// What a run leaves behind.
#[derive(Args, Clone, Default)]
pub(crate) struct SummaryArgs {
    /// Write the counters as one JSON object on exit; "-" is standard output
    #[arg(long, value_name = "FILE")]
    pub(crate) summary: Option<PathBuf>,
}

/// Where a job listens for `weir status`, `weir top` and `weir reload`.
#[derive(Args, Clone, Default)]
pub(crate) struct ListenArgs {
    /// Take status and reload requests on this socket [default: one of its own, which those commands find]
    #[arg(long, value_name = "PATH")]
    socket: Option<String>,
}

impl ListenArgs {
    pub(crate) fn apply(&self, settings: &mut Settings) {
        if let Some(socket) = &self.socket {
            settings.put("control.socket", socket.as_str(), "--socket");
        }
    }
}

/// Which running Weir to talk to.
#[derive(Args)]
pub(crate) struct SocketArgs {
    /// Its control socket [default: that of `weir run`, or else of your only `weir sense` or `weir split`]
    #[arg(short, long, value_name = "PATH", env = "WEIR_SOCKET")]
    socket: Option<PathBuf>,
    /// Its config file, which names the socket
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl SocketArgs {
    pub(crate) fn path(&self) -> anyhow::Result<PathBuf> {
        let from_file = |path: &Path| Ok::<_, ConfigError>(Settings::from_file(path)?.build()?.control.socket);
        let named = self.config.as_deref().map_or(Ok(self.socket.clone()), from_file)?;
        named.map_or_else(socket_path::find, Ok)
    }
}
