//! The top level of a resolved config.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use serde::Deserialize;
use weir_io::LogTarget;

use super::bundled::{Checksums, EveConfig, HostConfig, SensorConfig};
use super::group::Group;
use super::member::{Member, Target};
use super::triage::{EvidenceConfig, HistoryConfig};
use crate::mode::Mode;

/// Everything that a run needs to know. [`Settings::build`](crate::Settings::build) makes one; docs/configuration.md explains each key.
#[derive(Debug, Clone, PartialEq, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Where packets come from.
    #[serde(skip)]
    pub capture: CaptureConfig,
    /// Two ports to join in the kernel.
    pub inline: Option<InlineConfig>,
    /// The rules and their variables.
    pub rules: weir_rules::Config,
    /// The lists that rules refer to by name.
    pub lookups: weir_rules::Lookups,
    /// What bundled sensors store.
    pub store: super::StoreConfig,
    /// The packets that triage and evidence keep.
    pub history: HistoryConfig,
    /// Where the packets behind alerts go.
    pub evidence: EvidenceConfig,
    /// Where logs go.
    pub log: LogConfig,
    /// The control plane.
    pub control: ControlConfig,
    /// How bundled sensors run.
    pub sensor: SensorConfig,
    /// Whether they guard the machine that they run on.
    pub host: HostConfig,
    /// What they log, and where besides `log.dir`.
    pub eve: EveConfig,
    /// What they make of checksums.
    pub checksums: Checksums,
    /// Their flow tables.
    pub flow: weir_sensor::FlowConfig,
    /// Their reassembly.
    pub stream: weir_sensor::StreamConfig,
    /// Their rule evaluation.
    pub detect: weir_sensor::DetectConfig,
    /// Their application parsers.
    pub protocols: weir_sensor::ProtocolsConfig,
    /// What their parsers of single protocols are told.
    pub parsers: weir_sensor::ParserSettings,
    /// Who gets a copy of the traffic. Files that go straight to a bundled sensor have no group.
    #[serde(skip)]
    pub groups: Vec<Group>,
    /// `shunt.kernel`, which holds for all groups, since they share the capture sockets.
    #[serde(skip)]
    pub kernel_shunt: KernelShunt,
    #[serde(skip)]
    pub(crate) provenance: Provenance,
}

/// How a config was written. Two configs that run alike are equal, whatever this says.
#[derive(Debug, Clone, Default)]
pub(crate) struct Provenance {
    pub(crate) file: Option<PathBuf>,
    pub(super) ignored_keys: Vec<String>,
}

impl PartialEq for Provenance {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Whether the kernel drops the packets of shunted flows before they are captured.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KernelShunt {
    /// It does where it can.
    #[default]
    Auto,
    /// It must.
    On,
    /// It does not.
    Off,
}

/// The `[capture]` table.
#[derive(Debug, Clone, PartialEq, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CaptureConfig {
    /// Capture files and folders, read in order; `-` is standard input.
    pub files: Vec<PathBuf>,
    /// Live sources, merged in time order: interfaces, `ring:NAME` and `vxlan:ADDRESS:PORT`.
    pub interfaces: Vec<String>,
    /// Only packets that match this filter are taken.
    pub bpf: Option<String>,
    /// Capture threads, each with its own splitters; one if not given.
    pub threads: Option<usize>,
    /// The processors that capture threads are pinned to, in turn.
    pub cpus: Vec<usize>,
    /// The table's other keys, which tune live capture.
    #[serde(skip)]
    pub live: weir_io::CaptureConfig,
    /// Whether `backend` is `af-xdp`, which [`weir_io::Backend`] has no variant for.
    #[serde(skip)]
    pub af_xdp: bool,
}

impl CaptureConfig {
    /// The keys that are not in [`Self::live`].
    pub(super) const KEYS: [&str; 5] = ["files", "interfaces", "bpf", "threads", "cpus"];
}

/// The `[inline]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct InlineConfig {
    /// The two ports.
    pub ports: [String; 2],
    /// Whether a port is switched off while the other has no link.
    #[serde(default = "yes")]
    pub mirror_link: bool,
}

fn yes() -> bool {
    true
}

/// The `[log]` table.
#[derive(Debug, Clone, PartialEq, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LogConfig {
    /// The folder for Weir's own logs.
    pub dir: Option<PathBuf>,
    /// Where the lines of `fast.log` go, if not to that folder.
    pub fast: Option<LogTarget>,
    /// Where a table of counters goes every `eve.stats_interval`.
    pub stats: Option<LogTarget>,
}

/// The `[control]` table.
#[derive(Debug, Clone, PartialEq, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ControlConfig {
    /// The Unix socket for status, reload and drain.
    pub socket: Option<PathBuf>,
    http: Option<Listen>,
    /// The user to become.
    pub user: Option<String>,
    /// The group to take, if not the user's own.
    pub group: Option<String>,
}

impl ControlConfig {
    /// Where to serve metrics. Unless the config says, a service does so on loopback and a job not at all.
    pub fn http_address(&self, mode: Mode) -> Option<SocketAddr> {
        self.http.map_or((mode == Mode::Service).then_some((Ipv4Addr::LOCALHOST, 9747).into()), |listen| listen.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct Listen(Option<SocketAddr>);

impl TryFrom<String> for Listen {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let address = (text != "off").then(|| text.parse()).transpose();
        address.map(Self).map_err(|_| "expected an address and port, such as \"127.0.0.1:9747\", or \"off\"")
    }
}

pub(crate) struct HistoryShares {
    pub(crate) evidence: usize,
    pub(crate) triage: usize,
}

impl Config {
    /// Whether packets come from a live source, which cannot be made to wait.
    pub fn is_live(&self) -> bool {
        self.capture.files.is_empty()
    }

    /// Whether any traffic goes to a bundled sensor.
    pub fn has_bundled(&self) -> bool {
        self.groups.is_empty() || self.members().any(|member| member.target == Target::Sensor)
    }

    /// Whether any group has triage.
    pub fn has_triage(&self) -> bool {
        self.groups.iter().any(|group| group.triage.enabled)
    }

    /// Whether the rules run in this process, in a bundled sensor or for triage.
    pub(crate) fn runs_rules(&self) -> bool {
        self.has_bundled() || self.has_triage()
    }

    /// The group whose triage also writes logs and evidence: the first, if any is wanted and no bundled sensor does it.
    pub(crate) fn logging_triage(&self) -> Option<&Group> {
        let Self { log, eve, store, evidence, .. } = self;
        let has_log = log.dir.is_some() || log.fast.is_some() || !eve.targets.is_empty() || !eve.outputs.is_empty();
        let has_folder = evidence.dir.is_some() || store.files.is_some() || store.certificates.is_some();
        self.groups.iter().find(|group| group.triage.enabled).filter(|_| (has_log || has_folder) && !self.has_bundled())
    }

    /// Whether every flow's packets are kept, for evidence or for `weir extract`. That takes a `flow_id` from a log.
    pub(crate) fn records_flows(&self) -> bool {
        self.evidence.dir.is_some() || self.is_live() && self.logging_triage().is_some()
    }

    /// The memory of each of the run's histories: one for evidence, and one for each group with triage in each thread.
    pub(crate) fn history_shares(&self) -> HistoryShares {
        let (all, threads) = (self.history.memory.0 as usize, self.capture.threads.unwrap_or(1));
        let triages = self.groups.iter().filter(|group| group.triage.enabled).count() * threads;
        let evidence = if self.records_flows() { all / (1 + triages.min(1)) } else { 0 };
        HistoryShares { evidence, triage: (all - evidence) / triages.max(1) }
    }

    /// The keys that were set and have no effect on this run, one sentence each.
    pub fn ignored_keys(&self) -> &[String] {
        &self.provenance.ignored_keys
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = &Member> {
        self.groups.iter().flat_map(|group| &group.members)
    }

    /// The network interfaces among the live sources.
    pub fn captured_interfaces(&self) -> impl Iterator<Item = &String> {
        let is_interface = |name: &&String| *name != "any" && !name.starts_with("ring:") && !name.starts_with("vxlan:");
        self.capture.interfaces.iter().filter(is_interface)
    }

    /// Where the EVE records of bundled sensors and of shunted flows go.
    pub(crate) fn eve_logs(&self) -> Vec<LogTarget> {
        let targets = self.log_file("eve.json").into_iter().chain(self.eve.targets.iter().cloned());
        targets.filter(|_| self.runs_rules() || self.shunt_log().is_some()).collect()
    }

    /// Where bundled sensors write a line for each alert.
    pub(crate) fn fast_log(&self) -> Option<LogTarget> {
        self.log.fast.clone().or(self.log_file("fast.log")).filter(|_| self.runs_rules())
    }

    /// Where the totals of shunted flows go.
    pub(crate) fn shunt_log(&self) -> Option<LogTarget> {
        self.log_file("shunted.json").filter(|_| self.groups.iter().any(|group| group.stages.shunt.log))
    }

    fn log_file(&self, name: &str) -> Option<LogTarget> {
        self.log.dir.as_ref().map(|dir| LogTarget::File(dir.join(name)))
    }

    /// The tables that the sensor's logic takes.
    pub(crate) fn sensor_logic(&self) -> weir_sensor::Config {
        let mut logic = weir_sensor::Config::default();
        logic.flow = self.flow.clone();
        logic.stream = self.stream.clone();
        logic.detect = self.detect.clone();
        logic.protocols = self.protocols.clone();
        logic.parsers = self.parsers.clone();
        logic.records.types = self.eve.types.clone();
        logic.records.other_types = self.eve.other_types.clone();
        logic.records.outputs = self.eve.outputs.iter().map(|output| output.records.clone()).collect();
        logic.records.payload = self.eve.payload;
        logic.records.community_id_seed = self.eve.community_id_seed;
        logic
    }
}
