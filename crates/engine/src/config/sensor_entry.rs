//! The two ways to write sensors: a sink with options, and a supervised command.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use toml::{Table, Value};
use weir_io::net::MacAddr;
use weir_io::{SINK_KINDS, SinkAddress, SinkKind, SinkSpec, split_host_port};

use super::error::{KeyError, parse, require};
use super::group::Group;
use super::member::{Member, Monitor, Probe, Process, Target};
use super::rate::Rate;
use super::root::Config;
use super::tables::HealthConfig;
use super::template::expand;
use super::value::unknown;

pub(super) const MAX_SENSORS: u32 = 256;
const MAX_WEIGHT: u32 = 1000;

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
    pub(super) fn from_spec(mut spec: &str) -> Result<Self, KeyError> {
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
        self.sink().is_ok_and(|(kind, _)| kind.is_counted())
    }

    /// Its members, numbered after those that `group` has. `count` is the group's.
    pub(super) fn members(&self, group: &Group, count: u32) -> Result<Vec<Member>, KeyError> {
        let (kind, argument) = self.sink()?;
        require(self.count.is_none() || self.is_counted(), "count", "this sink is one sensor; add another for more")?;
        require(
            self.mac.is_none() || kind.address == SinkAddress::Interface,
            "mac",
            "only a sink on an interface takes a mac",
        )?;
        require(self.rate.is_none() || self.to != "sensor", "rate", "a bundled sensor has no link to be paced to")?;
        let count = check_count(if self.is_counted() { self.count.unwrap_or(count) } else { 1 })?;
        require(self.name.is_none() || count == 1, "name", "several sensors cannot share a name")?;
        self.name.as_deref().map(check_name).transpose()?;
        // Numbered sensors skip the others, so that they keep their names when an interface is added or removed.
        let first = group.members.iter().filter(|m| !self.is_counted() || m.name.starts_with("sensor-")).count();
        let member = |i| {
            let index = first + i;
            let address = (kind.parse)(argument, i).map_err(|cause| KeyError::new("to", cause))?;
            let spec = SinkSpec::new(kind, address, self.mac);
            let address = spec.address().into_owned();
            let name = self.name.clone().unwrap_or_else(|| match self.mac {
                _ if kind.is_counted() => format!("sensor-{index}"),
                Some(mac) => format!("{address}-{mac}"),
                None => address.clone(),
            });
            let mut values = placeholders(group, &name, index);
            match kind.address {
                SinkAddress::Interface => values.push(("iface", address)),
                SinkAddress::Host => {
                    values.extend(split_host_port(&address).map(|(host, _)| ("host", host.to_owned())))
                }
                _ => {}
            }
            let target = Target::from_sink(spec);
            let mut sink = group.sink.clone();
            sink.rate = self.rate.or(sink.rate);
            let weight = check_weight(self.weight.unwrap_or(1))?;
            let monitor = self.monitor(&group.health, &values)?;
            Ok(Member { name, target, weight, drain: self.drain, sink, monitor, process: None })
        };
        (0..count).map(member).collect()
    }

    /// The kind of its sink, and the argument after the colon.
    fn sink(&self) -> Result<(&'static SinkKind, &str), KeyError> {
        let (name, argument) = self.to.split_once(':').unwrap_or((&self.to, ""));
        let names: Vec<_> = SINK_KINDS.iter().map(|kind| kind.name).collect();
        let kind = weir_io::sink_kind(name).ok_or_else(|| KeyError::new("to", unknown("sink", name, &names)))?;
        match kind.address {
            SinkAddress::None => require(argument.is_empty(), "to", format_args!("write this sink as `{name}` alone"))?,
            _ => require(!argument.is_empty(), "to", format_args!("write this sink as {}", kind.usage()))?,
        }
        Ok((kind, argument))
    }

    /// The sensor's own checks, or else the group's.
    fn monitor(&self, health: &HealthConfig, values: &[(&str, String)]) -> Result<Monitor, KeyError> {
        let fill = |key: &str, text: &String| expand(text, values).map_err(|cause| KeyError::new(key, cause));
        let pick = |key, own: &Option<String>, shared: &Option<String>| {
            own.as_ref().or(shared.as_ref()).map(|text| fill(key, text)).transpose()
        };
        let command = if self.drops_command.is_empty() { &health.drops_command } else { &self.drops_command };
        let probe = pick("probe", &self.probe, &health.probe)?.map(|url| Probe::parse(&url)).transpose();
        let monitor = Monitor {
            probe: probe.map_err(|cause| KeyError::new("probe", cause))?,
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
    pub(super) fn members(&self, group: &Group, count: u32, config: &Config) -> Result<Vec<Member>, KeyError> {
        require(!self.command.is_empty(), "command", "name a program and its arguments, as a list")?;
        require((1280..=65535).contains(&self.mtu), "mtu", "must be from 1280 to 65535")?;
        require(self.max_backoff >= Duration::from_millis(100), "max_backoff", "must be at least 100ms")?;
        let first = group.members.len();
        (first..first + check_count(self.count.unwrap_or(count))?).map(|i| self.member(group, i, config)).collect()
    }

    fn member(&self, group: &Group, index: usize, config: &Config) -> Result<Member, KeyError> {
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
            (Some(dir), _) => PathBuf::from(expand(dir, &values).map_err(|cause| KeyError::new("dir", cause))?),
            (None, logs) => logs.as_deref().unwrap_or(Path::new("/var/log/weir")).join(&group.name).join(&name),
        };
        values.push(("dir", dir.display().to_string()));

        let fill = |key: &str, text: &String| expand(text, &values).map_err(|cause| KeyError::new(key, cause));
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
            reload_signal: signal.map_err(|_| KeyError::new("reload_signal", "name a signal, such as \"SIGUSR2\""))?,
        };
        let weight = check_weight(self.weight)?;
        let monitor = SensorEntry::default().monitor(&group.health, &values)?;
        Ok(Member { name, target, weight, drain: false, sink: group.sink.clone(), monitor, process: Some(process) })
    }
}

fn placeholders(group: &Group, name: &str, index: usize) -> Vec<(&'static str, String)> {
    vec![("group", group.name.clone()), ("name", name.to_owned()), ("index", index.to_string())]
}

/// Names end up in paths, metrics and commands.
pub(super) fn check_name(name: &str) -> Result<(), KeyError> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    require(plain && (1..=64).contains(&name.len()), "name", "use 1 to 64 ASCII letters, digits, `-` and `_`")
}

pub(super) fn check_count(count: u32) -> Result<usize, KeyError> {
    require((1..=MAX_SENSORS).contains(&count), "count", format_args!("must be from 1 to {MAX_SENSORS}"))?;
    Ok(count as usize)
}

fn check_weight(weight: u32) -> Result<u32, KeyError> {
    require((1..=MAX_WEIGHT).contains(&weight), "weight", format_args!("must be from 1 to {MAX_WEIGHT}"))?;
    Ok(weight)
}
