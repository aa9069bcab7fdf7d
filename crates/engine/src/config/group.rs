//! A group: sensors that share one copy of the traffic.

use std::net::SocketAddr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use toml::Table;

use super::error::{Fault, parse, require};
use super::inherit::{Inherited, Resolved};
use super::sensor::{MAX_SENSORS, SensorEntry, SuperviseConfig, check_count, check_name, with_vxlan_port};
use super::{Config, Member, Rate, Target, check_bpf};

/// Sensors that share one copy of the traffic, and the stages in front of them.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Group {
    /// Unique in the config.
    pub name: String,
    /// The group gets only the packets that match this filter.
    pub bpf: Option<String>,
    /// Its splitter's settings.
    pub stages: weir_splitter::Config,
    /// The sensors that the config lists or supervises.
    pub members: Vec<Member>,
    /// A DNS name that gives more.
    pub discover: Option<DiscoverConfig>,
    /// How its packets are sent.
    pub sink: SinkConfig,
    /// When its sensors count as down.
    pub health: HealthConfig,
}

/// A `[[group]]` table, without what it may inherit.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GroupEntry {
    name: Option<String>,
    bpf: Option<String>,
    to: Vec<String>,
    count: Option<u32>,
    sensor: Vec<SensorEntry>,
    supervise: Option<SuperviseConfig>,
    discover: Option<DiscoverConfig>,
}

/// The `[group.discover]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DiscoverConfig {
    /// `HOST:PORT`. Each address of the host is a sensor, fed over VXLAN.
    pub name: String,
    /// The time between look-ups.
    #[serde(with = "humantime_serde", default = "five_seconds")]
    pub refresh: Duration,
}

fn five_seconds() -> Duration {
    Duration::from_secs(5)
}

/// The `[sink]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SinkConfig {
    /// The memory that may wait for one sensor.
    pub queue: ByteSize,
    /// The pace of each sensor's link.
    pub rate: Option<Rate>,
    /// The network identifier in VXLAN headers.
    pub vni: u32,
    /// When a pcap sink starts a new file.
    pub rotate: weir_io::Rotation,
    /// Whether TCP that is too long for a link is cut into segments, rather than dropped.
    pub segment: bool,
    /// The size of each ring, and who may read it.
    pub ring: weir_io::RingConfig,
}

impl Default for SinkConfig {
    fn default() -> Self {
        let (rotate, ring) = Default::default();
        Self { queue: ByteSize::mib(32), rate: None, vni: 1, rotate, segment: true, ring }
    }
}

impl SinkConfig {
    pub(super) fn validate(&self) -> Result<(), Fault> {
        require(self.queue >= ByteSize::kib(64), "queue", "must be at least 64KiB")?;
        let ring_sizes = ByteSize::mib(1)..=ByteSize::gib(1);
        require(ring_sizes.contains(&self.ring.size), "ring.size", "must be from 1MiB to 1GiB")?;
        require(self.vni < 1 << 24, "vni", "must be below 16777216")
    }
}

/// The `[health]` table. Its first four keys are templates for each sensor's [`Monitor`](super::Monitor).
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HealthConfig {
    pub(super) probe: Option<String>,
    pub(super) suricata_socket: Option<String>,
    pub(super) drops_command: Vec<String>,
    pub(super) eve: Option<String>,
    #[serde(with = "humantime_serde")]
    pub(super) interval: Duration,
    #[serde(with = "humantime_serde")]
    pub(super) timeout: Duration,
    pub(super) failures: u32,
    pub(crate) max_loss: f64,
    #[serde(with = "humantime_serde")]
    pub(crate) max_loss_for: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) retry: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) drain_timeout: Duration,
}

impl Default for HealthConfig {
    fn default() -> Self {
        Self {
            probe: None,
            suricata_socket: None,
            drops_command: Vec::new(),
            eve: None,
            interval: Duration::from_millis(250),
            timeout: Duration::from_secs(1),
            failures: 3,
            max_loss: 0.5,
            max_loss_for: Duration::from_secs(10),
            retry: Duration::from_secs(30),
            drain_timeout: Duration::from_secs(300),
        }
    }
}

impl HealthConfig {
    pub(super) fn validate(&self) -> Result<(), Fault> {
        require(self.interval >= Duration::from_millis(10), "interval", "must be at least 10ms")?;
        require(self.timeout >= Duration::from_millis(10), "timeout", "must be at least 10ms")?;
        require(self.failures > 0, "failures", "must be at least 1")?;
        require(self.max_loss > 0.0 && self.max_loss <= 1.0, "max_loss", "must be a fraction above 0, at most 1")
    }
}

impl Group {
    /// `config` holds the groups before this one.
    pub(super) fn resolve(mut table: Table, top: &Inherited, config: &Config) -> Result<Self, Fault> {
        let own = Inherited::take(&mut table);
        let entry: GroupEntry = parse(table, &Inherited::keys())?;
        let Resolved { stages, sink, health, .. } = top.under(&own)?;
        let name = entry.name.clone().unwrap_or_else(|| "main".to_owned());
        check_name(&name)?;
        let taken = format_args!("another group is named `{name}`; give each its own name");
        require(config.groups.iter().all(|group| group.name != name), "name", taken)?;
        check_bpf(entry.bpf.as_deref(), "bpf")?;
        require(!stages.shunt.log || config.log.dir.is_some(), "shunt.log", "needs a folder: give log.dir (-l)")?;

        let (bpf, discover) = (entry.bpf.clone(), entry.discover.clone());
        let mut group = Self { name, bpf, stages, members: Vec::new(), discover, sink, health };
        group.list_members(&entry, config)?;
        if let Some(discover) = &mut group.discover {
            discover.name = with_vxlan_port(&discover.name).map_err(|cause| Fault::new("discover.name", cause))?;
            require(discover.refresh >= Duration::from_millis(100), "discover.refresh", "must be at least 100ms")?;
            group.member_at(([192, 0, 2, 1], 1).into()).map_err(|fault| fault.inside("health"))?;
        }
        let has_sensors = !group.members.is_empty() || group.discover.is_some();
        require(has_sensors, "to", "the group has no sensor; give `to`, `sensor`, `supervise` or `discover`")?;
        Ok(group)
    }

    fn list_members(&mut self, entry: &GroupEntry, config: &Config) -> Result<(), Fault> {
        let count = entry.count.unwrap_or(1);
        check_count(count)?;
        let mut counted = false;
        // First, so that their numbers, and with them their links and folders, stay when other sensors come and go.
        if let Some(supervise) = &entry.supervise {
            counted |= supervise.is_counted();
            let members = supervise.members(self, count, config);
            members.and_then(|members| self.add(members, config)).map_err(|fault| fault.inside("supervise"))?;
        }
        for (i, spec) in entry.to.iter().enumerate() {
            let members = SensorEntry::from_spec(spec).and_then(|sensor| {
                counted |= sensor.is_counted();
                sensor.members(self, count)
            });
            members.and_then(|members| self.add(members, config)).map_err(|Fault { key, cause }| {
                let option = key.first().filter(|key| *key != "to").map(|key| format!("{key}: ")).unwrap_or_default();
                Fault::new(&format!("to.{i}"), format!("{spec}: {option}{cause}"))
            })?;
        }
        for (i, sensor) in entry.sensor.iter().enumerate() {
            counted |= sensor.is_counted();
            let members = sensor.members(self, count);
            members.and_then(|members| self.add(members, config)).map_err(|f| f.inside(&format!("sensor.{i}")))?;
        }
        let unused = "an iface or vxlan sink is one sensor, so list one for each";
        require(counted || count == 1 || count as usize == self.members.len(), "count", unused)
    }

    fn add(&mut self, members: Vec<Member>, config: &Config) -> Result<(), Fault> {
        for member in members {
            let Member { name, target, .. } = &member;
            let twice = format_args!("the group already has a sensor named `{name}`");
            require(self.members.iter().all(|other| other.name != *name), "to", twice)?;
            let mut all = config.groups.iter().flat_map(|group| &group.members).chain(&self.members);
            let shared = target.is_exclusive() && all.any(|other| other.target == *target);
            require(!shared, "to", format_args!("two sensors would write to {target}"))?;
            let inline = config.inline.iter().flat_map(|inline| &inline.ports);
            let leaks = matches!(target, Target::Iface { name, .. } if inline.clone().any(|port| port == name));
            require(!leaks, "to", "this is an inline port, and the copies would go out on the live link")?;
            let many = format_args!("a group may have at most {MAX_SENSORS} sensors");
            require(self.members.len() < MAX_SENSORS as usize, "to", many)?;
            self.members.push(member);
        }
        Ok(())
    }

    fn member_at(&self, address: SocketAddr) -> Result<Member, Fault> {
        Ok(SensorEntry::from_spec(&format!("vxlan:{address}"))?.members(self, 1)?.remove(0))
    }

    /// The listed members, then one for each discovered address that is not among them.
    pub(crate) fn members_with(&self, discovered: impl IntoIterator<Item = SocketAddr>) -> Vec<Member> {
        let found = discovered.into_iter().filter_map(|address| self.member_at(address).ok());
        let new = found.filter(|new| self.members.iter().all(|old| old.name != new.name && old.target != new.target));
        self.members.iter().cloned().chain(new).take(MAX_SENSORS as usize).collect()
    }
}
