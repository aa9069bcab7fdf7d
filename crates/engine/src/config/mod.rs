//! The config: what [`Settings`] becomes once defaults, profiles and inherited tables are resolved.

mod error;
mod group;
mod inherit;
mod member;
mod rate;
mod sensor;
mod settings;
mod template;
#[cfg(test)]
mod tests;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use serde::Deserialize;
use toml::{Table, Value};

pub use self::error::ConfigError;
use self::error::{Fault, parse, require};
pub use self::group::{DiscoverConfig, Group, HealthConfig, SinkConfig};
use self::inherit::Inherited;
pub use self::member::{Member, Monitor, Probe, Process, Target};
pub use self::rate::Rate;
pub use self::settings::Settings;
use crate::{Checksums, EveConfig, HostConfig, Mode, SensorConfig, bundled};

/// The config format that this release reads.
const VERSION: i64 = 1;
const MAX_CAPTURE_THREADS: usize = 256;

/// Everything that a run needs to know. [`Settings::build`] makes one; docs/configuration.md explains each key.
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
    /// Who gets a copy of the traffic. Files that go straight to a bundled sensor have no group.
    #[serde(skip)]
    pub groups: Vec<Group>,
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

impl Config {
    /// Whether packets come from a live source, which cannot be made to wait.
    pub fn is_live(&self) -> bool {
        self.capture.files.is_empty()
    }

    /// Whether any traffic goes to a bundled sensor.
    pub fn has_bundled(&self) -> bool {
        self.groups.is_empty()
            || self.groups.iter().flat_map(|group| &group.members).any(|it| it.target == Target::Sensor)
    }

    fn resolve(mut root: Table) -> Result<Self, Fault> {
        let version = root.remove("version").unwrap_or(VERSION.into());
        require(version == VERSION.into(), "version", format_args!("this release reads only `version = {VERSION}`"))?;
        // The sweeps of `weir lab`, which reads them as a section of its own.
        root.remove("lab");
        let (capture, groups) = (root.remove("capture"), root.remove("group"));
        let groups = groups.filter(|groups| groups.as_array().is_none_or(|groups| !groups.is_empty()));
        let inherited = Inherited::take(&mut root);
        let mut config: Self =
            parse(root, &[&["version", "capture", "group", "lab"], &Inherited::keys()[..]].concat())?;
        config.capture = CaptureConfig::resolve(capture).map_err(|fault| fault.inside("capture"))?;
        inherited.check()?;
        if config.host.enabled {
            require(config.is_live(), "host.enabled", "host mode guards a live interface, so give -i and not -r")?;
            require(groups.is_none(), "host.enabled", "host mode has one bundled sensor, so it takes no [[group]]")?;
            require(config.host.interval >= crate::TICK, "host.interval", "must be at least 100ms")?;
            (config.sensor.alone, config.capture.live.promiscuous) = (true, false);
            config.sensor.cpu_budget.get_or_insert(crate::host::DEFAULT_BUDGET);
        }
        // A live sensor gets a splitter that only sheds load. Files can wait, so they need none.
        let own_group = toml::toml! { to = ["sensor"] profile = "weir" filter.mode = "off" locality.policy = "off" };
        let groups = groups
            .unwrap_or_else(|| Vec::from_iter((config.sensor.alone && config.is_live()).then_some(own_group)).into());
        require(!groups.is_table(), "group", "write each group as [[group]], with double brackets")?;
        for (i, table) in parse::<Vec<Table>>(groups, &[]).map_err(|f| f.inside("group"))?.into_iter().enumerate() {
            let group = Group::resolve(table, &inherited, &config).map_err(|f| f.inside(&format!("group.{i}")))?;
            config.groups.push(group);
        }
        if let Some(inline) = &config.inline {
            require(inline.ports[0] != inline.ports[1], "inline.ports", "name two different ports")?;
            require(config.is_live(), "inline.ports", "joined ports cannot be combined with capture files")?;
            if config.capture.interfaces.is_empty() {
                config.capture.interfaces = inline.ports.to_vec();
            }
            // A frame that crosses would otherwise be seen again as it leaves.
            config.capture.live.direction = weir_io::Direction::In;
        }
        config.validate().map(|()| config)
    }

    fn validate(&self) -> Result<(), Fault> {
        let CaptureConfig { files, interfaces, .. } = &self.capture;
        let none = "nothing to read; give capture.interfaces (-i) or capture.files (-r)";
        require(!files.is_empty() || !interfaces.is_empty(), "capture", none)?;
        require(files.is_empty() || interfaces.is_empty(), "capture.files", "give files or interfaces, not both")?;
        let nowhere = "nowhere to send packets; add a [[group]], set sensor.alone, or give --to";
        require(self.sensor.alone || !self.groups.is_empty(), "group", nowhere)?;
        bundled::check(self).map_or(Ok(()), |(key, cause)| Err(Fault::new(key, cause)))?;
        require(self.control.group.is_none() || self.control.user.is_some(), "control.group", "needs control.user")
    }
}

impl CaptureConfig {
    const KEYS: [&str; 5] = ["files", "interfaces", "bpf", "threads", "cpus"];

    fn resolve(table: Option<Value>) -> Result<Self, Fault> {
        let table: Table = table.map_or(Ok(Table::new()), |table| parse(table, &[]))?;
        let (ours, live): (Table, Table) = table.into_iter().partition(|(key, _)| Self::KEYS.contains(&key.as_str()));
        let config = Self { live: parse(live, &Self::KEYS)?, ..parse(ours, &[])? };
        let threads = config.threads.unwrap_or(1);
        let range = format_args!("must be from 1 to {MAX_CAPTURE_THREADS}");
        require((1..=MAX_CAPTURE_THREADS).contains(&threads), "threads", range)?;
        require(threads == 1 || config.files.is_empty(), "threads", "files are read by one thread")?;
        check_bpf(config.bpf.as_deref(), "bpf")?;
        config.live.validate().map_err(|error| {
            let message = error.to_string();
            let named = message.strip_prefix("capture.").and_then(|rest| rest.split_once(' '));
            named.map_or_else(|| Fault::new("interfaces", &message), |(key, cause)| Fault::new(key, cause))
        })?;
        Ok(config)
    }
}

fn check_bpf(expression: Option<&str>, key: &str) -> Result<(), Fault> {
    expression.map(weir_io::Bpf::new).transpose().map(drop).map_err(|error| Fault::new(key, error))
}
