//! The two ways to write sensors: a sink with options, and a supervised command.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use toml::{Table, Value};
use weir_io::net::MacAddr;

use super::error::{Fault, parse, require, unknown};
use super::member::split_host_port;
use super::template::expand;
use super::{Config, Group, HealthConfig, Member, Monitor, Probe, Process, Rate, Target};

pub(super) const MAX_SENSORS: u32 = 256;
const MAX_WEIGHT: u32 = 1000;
const VXLAN_PORT: u16 = 4789;

/// A `[[group.sensor]]` table, or one entry of `to`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SensorEntry {
    pub(super) to: String,
    name: Option<String>,
    count: Option<u32>,
    weight: Option<u32>,
    drain: bool,
    mac: Option<MacAddr>,
    rate: Option<Rate>,
    probe: Option<String>,
    suricata_socket: Option<String>,
    drops_command: Vec<String>,
    eve: Option<String>,
}

impl SensorEntry {
    /// Reads `SINK,KEY=VALUE,...`. A comma that no `KEY=` follows belongs to the sink.
    pub(super) fn from_spec(mut spec: &str) -> Result<Self, Fault> {
        let mut table = Table::new();
        while let Some((rest, (key, word))) = spec.rsplit_once(',').and_then(|(a, b)| Some((a, b.split_once('=')?))) {
            let typed = word.parse().ok().filter(|_| matches!(key, "count" | "weight" | "drain"));
            let words = (key == "drops_command").then(|| word.split_whitespace().collect::<Vec<_>>().into());
            table.insert(key.trim().to_owned(), typed.or(words).unwrap_or_else(|| Value::from(word)));
            spec = rest;
        }
        table.insert("to".into(), spec.into());
        parse(table, &[])
    }

    /// Whether `count` applies to it.
    pub(super) fn is_counted(&self) -> bool {
        !self.to.starts_with("iface:") && !self.to.starts_with("vxlan:")
    }

    /// Its members, numbered after those that `group` has. `count` is the group's.
    pub(super) fn members(&self, group: &Group, count: u32) -> Result<Vec<Member>, Fault> {
        require(self.count.is_none() || self.is_counted(), "count", "this sink is one sensor; add another for more")?;
        require(self.mac.is_none() || self.to.starts_with("iface:"), "mac", "only an iface sink takes a mac")?;
        require(self.rate.is_none() || self.to != "sensor", "rate", "a bundled sensor has no link to be paced to")?;
        let count = check_count(if self.is_counted() { self.count.unwrap_or(count) } else { 1 })?;
        require(self.name.is_none() || count == 1, "name", "several sensors cannot share a name")?;
        self.name.as_deref().map(check_name).transpose()?;
        // Numbered sensors skip the others, so that they keep their names when an interface is added or removed.
        let first = group.members.iter().filter(|m| !self.is_counted() || m.name.starts_with("sensor-")).count();
        let member = |i| {
            let index = first + i;
            let target = self.target(i).map_err(|cause| Fault::new("to", cause))?;
            let name = self.name.clone().unwrap_or_else(|| match &target {
                Target::Iface { name, mac: None } | Target::Vxlan(name) => name.clone(),
                Target::Iface { name, mac: Some(mac) } => format!("{name}-{mac}"),
                _ => format!("sensor-{index}"),
            });
            let mut values = placeholders(group, &name, index);
            match &target {
                Target::Iface { name, .. } => values.push(("iface", name.clone())),
                Target::Vxlan(address) => values.extend(split_host_port(address).map(|a| ("host", a.0.to_owned()))),
                _ => {}
            }
            let mut sink = group.sink.clone();
            sink.rate = self.rate.or(sink.rate);
            let (weight, monitor) = (check_weight(self.weight.unwrap_or(1))?, self.monitor(&group.health, &values)?);
            Ok(Member { name, target, weight, drain: self.drain, sink, monitor, process: None })
        };
        (0..count).map(member).collect()
    }

    fn target(&self, i: usize) -> Result<Target, String> {
        let (kind, rest) = self.to.split_once(':').unwrap_or((&self.to, ""));
        let needs = |what| if rest.is_empty() { Err(format!("write this sink as {kind}:{what}")) } else { Ok(rest) };
        Ok(match kind {
            "null" if rest.is_empty() => Target::Null,
            "sensor" if rest.is_empty() => Target::Sensor,
            "pcap" => Target::Pcap(Path::new(needs("DIR")?).join(format!("sensor-{i}.pcap"))),
            "iface" => Target::Iface { name: needs("NAME")?.to_owned(), mac: self.mac },
            "vxlan" => Target::Vxlan(with_vxlan_port(needs("HOST:PORT")?)?),
            "ring" => Target::Ring(format!("{}-{i}", needs("NAME")?)),
            "null" | "sensor" => return Err(format!("write this sink as `{kind}` alone")),
            _ => return Err(unknown("sink", kind, &["pcap", "iface", "vxlan", "ring", "sensor", "null"])),
        })
    }

    /// The sensor's own checks, or else the group's.
    fn monitor(&self, health: &HealthConfig, values: &[(&str, String)]) -> Result<Monitor, Fault> {
        let fill = |key: &str, text: &String| expand(text, values).map_err(|cause| Fault::new(key, cause));
        let pick = |key, own: &Option<String>, shared: &Option<String>| {
            own.as_ref().or(shared.as_ref()).map(|text| fill(key, text)).transpose()
        };
        let command = if self.drops_command.is_empty() { &health.drops_command } else { &self.drops_command };
        let probe = pick("probe", &self.probe, &health.probe)?.map(|url| Probe::parse(&url)).transpose();
        let monitor = Monitor {
            probe: probe.map_err(|cause| Fault::new("probe", cause))?,
            suricata_socket: pick("suricata_socket", &self.suricata_socket, &health.suricata_socket)?.map(Into::into),
            drops_command: command.iter().map(|word| fill("drops_command", word)).collect::<Result<_, _>>()?,
            eve: pick("eve", &self.eve, &health.eve)?.map(Into::into),
            interval: health.interval,
            timeout: health.timeout,
            failures: health.failures,
        };
        let one_counter = monitor.suricata_socket.is_none() || monitor.drops_command.is_empty();
        require(one_counter, "drops_command", "give this or suricata_socket, not both").map(|()| monitor)
    }
}

/// The `[group.supervise]` table.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SuperviseConfig {
    command: Vec<String>,
    count: Option<u32>,
    weight: u32,
    link: Link,
    mtu: u32,
    dir: Option<String>,
    env: BTreeMap<String, String>,
    #[serde(with = "humantime_serde")]
    max_backoff: Duration,
    #[serde(with = "humantime_serde")]
    stop_timeout: Duration,
    #[serde(with = "humantime_serde")]
    ready_after: Option<Duration>,
    reload_signal: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Link {
    Veth,
    Ring,
}

impl Default for SuperviseConfig {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            count: None,
            weight: 1,
            link: Link::Veth,
            mtu: 9000,
            dir: None,
            env: BTreeMap::new(),
            max_backoff: Duration::from_secs(30),
            stop_timeout: Duration::from_secs(30),
            ready_after: None,
            reload_signal: None,
        }
    }
}

impl SuperviseConfig {
    pub(super) fn is_counted(&self) -> bool {
        self.count.is_none()
    }

    /// Its members, numbered after those that `group` has. `count` is the group's.
    pub(super) fn members(&self, group: &Group, count: u32, config: &Config) -> Result<Vec<Member>, Fault> {
        require(!self.command.is_empty(), "command", "name a program and its arguments, as a list")?;
        require((1280..=65535).contains(&self.mtu), "mtu", "must be from 1280 to 65535")?;
        require(self.max_backoff >= Duration::from_millis(100), "max_backoff", "must be at least 100ms")?;
        let first = group.members.len();
        (first..first + check_count(self.count.unwrap_or(count))?).map(|i| self.member(group, i, config)).collect()
    }

    fn member(&self, group: &Group, index: usize, config: &Config) -> Result<Member, Fault> {
        let name = format!("sensor-{index}");
        // The socket tells instances on one machine apart, and an interface name has room for 15 characters.
        let mut hasher = DefaultHasher::new();
        (&config.control.socket, &group.name).hash(&mut hasher);
        let link = format!("weir{:06x}-{index}", hasher.finish() & 0xff_ffff);
        let (target, iface) = match self.link {
            Link::Veth => (Target::Veth { ours: format!("{link}w"), theirs: link.clone(), mtu: self.mtu }, link),
            Link::Ring => (Target::Ring(link.clone()), format!("ring:{link}")),
        };
        let mut values = placeholders(group, &name, index);
        // For a sensor that needs a number of its own on this machine, as Suricata does for its cluster id.
        let id = 1000 + hasher.finish() % 64_000 + index as u64;
        values.extend([("iface", iface.clone()), ("id", id.to_string())]);
        let dir = match (&self.dir, &config.log.dir) {
            (Some(dir), _) => PathBuf::from(expand(dir, &values).map_err(|cause| Fault::new("dir", cause))?),
            (None, logs) => logs.as_deref().unwrap_or(Path::new("/var/log/weir")).join(&group.name).join(&name),
        };
        values.push(("dir", dir.display().to_string()));

        let fill = |key: &str, text: &String| expand(text, &values).map_err(|cause| Fault::new(key, cause));
        let mut command: Vec<_> = self.command.iter().map(|word| fill("command", word)).collect::<Result<_, _>>()?;
        if self.link == Link::Ring {
            let weir = std::env::args().next().unwrap_or_default();
            command.splice(..0, [weir, "attach".into(), "--".into()]);
        }
        let signal = self.reload_signal.as_deref().map(str::parse).transpose();
        let process = Process {
            command,
            env: self.env.iter().map(|(k, v)| Ok((k.clone(), fill("env", v)?))).collect::<Result<_, _>>()?,
            dir,
            link: (self.link == Link::Veth).then_some(iface),
            max_backoff: self.max_backoff,
            stop_timeout: self.stop_timeout,
            ready_after: self.ready_after,
            reload_signal: signal.map_err(|_| Fault::new("reload_signal", "name a signal, such as \"SIGUSR2\""))?,
        };
        let (weight, monitor) = (check_weight(self.weight)?, SensorEntry::default().monitor(&group.health, &values)?);
        Ok(Member { name, target, weight, drain: false, sink: group.sink.clone(), monitor, process: Some(process) })
    }
}

fn placeholders(group: &Group, name: &str, index: usize) -> Vec<(&'static str, String)> {
    vec![("group", group.name.clone()), ("name", name.to_owned()), ("index", index.to_string())]
}

pub(super) fn with_vxlan_port(address: &str) -> Result<String, String> {
    [address.to_owned(), format!("{address}:{VXLAN_PORT}")]
        .into_iter()
        .find(|address| split_host_port(address).is_some())
        .ok_or_else(|| format!("`{address}` is not HOST:PORT; an IPv6 address goes in brackets"))
}

/// Names end up in paths, metrics and commands.
pub(super) fn check_name(name: &str) -> Result<(), Fault> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    require(plain && (1..=64).contains(&name.len()), "name", "use up to 64 letters, digits, `-` and `_`")
}

pub(super) fn check_count(count: u32) -> Result<usize, Fault> {
    require((1..=MAX_SENSORS).contains(&count), "count", format_args!("must be from 1 to {MAX_SENSORS}"))?;
    Ok(count as usize)
}

fn check_weight(weight: u32) -> Result<u32, Fault> {
    require((1..=MAX_WEIGHT).contains(&weight), "weight", format_args!("must be from 1 to {MAX_WEIGHT}"))?;
    Ok(weight)
}
