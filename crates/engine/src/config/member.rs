//! One sensor of a group, with every default and placeholder resolved.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::Signal;
use weir_io::net::MacAddr;
use weir_io::{SinkAddress, SinkSpec, split_host_port};

use super::tables::SinkConfig;

/// One sensor of a group.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Member {
    /// Unique in its group. The names and weights alone decide which sensor gets a flow.
    pub name: String,
    /// Where its packets go.
    pub target: Target,
    /// Its share of new flows, relative to the others'.
    pub weight: u32,
    /// Whether the config keeps new flows from it.
    pub drain: bool,
    /// How its packets are sent.
    pub sink: SinkConfig,
    /// How it is watched.
    pub monitor: Monitor,
    /// The process to keep running for it.
    pub process: Option<Process>,
}

/// Where one sensor's packets go.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// Nowhere: they are only counted.
    Null,
    /// A bundled sensor.
    Sensor,
    /// A capture file.
    Pcap(PathBuf),
    /// A raw socket.
    Iface {
        /// The interface.
        name: String,
        /// The destination address to write into each frame.
        mac: Option<MacAddr>,
    },
    /// A VXLAN tunnel to `HOST:PORT`.
    Vxlan(String),
    /// A shared-memory ring.
    Ring(String),
    /// A veth pair that Weir makes and removes.
    Veth {
        /// The end that Weir sends on.
        ours: String,
        /// The end that the sensor captures from.
        theirs: String,
        /// The MTU of both.
        mtu: u32,
    },
    /// Any other kind in [`weir_io::SINK_KINDS`].
    Other(SinkSpec),
}

impl Target {
    pub(super) fn from_sink(spec: SinkSpec) -> Self {
        let address = spec.address().into_owned();
        match spec.kind().name {
            "null" => Self::Null,
            "sensor" => Self::Sensor,
            "pcap" => Self::Pcap(spec.path().into()),
            "iface" => Self::Iface { name: address, mac: spec.mac() },
            "vxlan" => Self::Vxlan(address),
            "ring" => Self::Ring(address),
            _ => Self::Other(spec),
        }
    }

    /// The sink to open for it.
    pub fn sink(&self) -> SinkSpec {
        let (kind, address, mac): (_, OsString, _) = match self {
            Self::Null => ("null", OsString::new(), None),
            Self::Sensor => ("sensor", OsString::new(), None),
            Self::Pcap(path) => ("pcap", path.into(), None),
            Self::Iface { name, mac } => ("iface", name.into(), *mac),
            Self::Vxlan(address) => ("vxlan", address.into(), None),
            Self::Ring(name) => ("ring", name.into(), None),
            Self::Veth { ours, .. } => ("iface", ours.into(), None),
            Self::Other(spec) => return spec.clone(),
        };
        SinkSpec::new(weir_io::sink_kind(kind).expect("the sink table has this kind"), address, mac)
    }

    /// Whether opening it a second time would disturb the first.
    pub(crate) fn is_exclusive(&self) -> bool {
        matches!(self, Self::Veth { .. }) || self.sink().kind().is_exclusive()
    }

    /// The interface that it sends on, unless Weir makes that itself.
    pub(crate) fn interface(&self) -> Option<String> {
        let sink = self.sink();
        let is_given = sink.kind().address == SinkAddress::Interface && !matches!(self, Self::Veth { .. });
        is_given.then(|| sink.address().into_owned())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Veth { theirs, .. } => write!(f, "veth:{theirs}"),
            _ => self.sink().fmt(f),
        }
    }
}

/// How the control plane watches one sensor.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Monitor {
    /// A port or a page that answers while it is alive.
    pub probe: Option<Probe>,
    /// Suricata's command socket.
    pub suricata_socket: Option<PathBuf>,
    /// A command that prints how many packets it has dropped; empty for none.
    pub drops_command: Vec<String>,
    /// Its EVE log, for `stats` records and alerts.
    pub eve: Option<PathBuf>,
    /// The time between checks.
    pub interval: Duration,
    /// How long one check may take.
    pub timeout: Duration,
    /// How many checks in a row must fail.
    pub failures: u32,
}

impl Monitor {
    /// Whether the drop counter can be asked for, which is fresher than a log.
    pub fn polls_drops(&self) -> bool {
        self.suricata_socket.is_some() || !self.drops_command.is_empty()
    }
}

/// A TCP or HTTP check.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Probe {
    /// `HOST:PORT`.
    pub address: String,
    /// The page to get; without one, a connection is enough.
    pub http_path: Option<String>,
}

impl Probe {
    pub(super) fn parse(url: &str) -> Result<Self, String> {
        let probe = match url.split_once("://") {
            Some(("tcp", address)) => Some(Self { address: address.to_owned(), http_path: None }),
            Some(("http", rest)) => {
                let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
                let address = if split_host_port(host).is_some() { host.to_owned() } else { format!("{host}:80") };
                Some(Self { address, http_path: Some(format!("/{path}")) })
            }
            _ => None,
        };
        probe
            .filter(|probe| split_host_port(&probe.address).is_some() && url.chars().all(|c| c.is_ascii_graphic()))
            .ok_or_else(|| format!("`{url}` is not a probe; write tcp://HOST:PORT or http://HOST:PORT/PATH"))
    }
}

/// A sensor process that Weir supervises.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// The program and its arguments; never empty.
    pub command: Vec<String>,
    /// Variables added to its environment.
    pub env: BTreeMap<String, String>,
    /// Its own folder, which Weir makes.
    pub dir: PathBuf,
    /// The interface that it is to capture from, unless it reads a ring.
    pub link: Option<String>,
    /// The longest wait before a restart.
    pub max_backoff: Duration,
    /// How long it has between SIGTERM and SIGKILL.
    pub stop_timeout: Duration,
    /// How long after its start it counts as capturing, if its packet socket is not to be waited for.
    pub ready_after: Option<Duration>,
    /// What to send it when Weir reloads.
    pub reload_signal: Option<Signal>,
}

impl Process {
    /// The file that takes its standard output and error.
    pub fn console(&self) -> PathBuf {
        self.dir.join("console.log")
    }
}
