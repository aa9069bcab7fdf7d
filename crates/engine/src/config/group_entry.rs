//! From a `[[group]]` table to a [`Group`] and its members.

use std::net::SocketAddr;
use std::time::Duration;

use serde::Deserialize;
use toml::Table;
use weir_splitter::FilterMode;

use super::error::{KeyError, check_bpf, parse, require};
use super::group::Group;
use super::inherit::{Inherited, Resolved};
use super::member::{Member, Target};
use super::root::Config;
use super::sensor_entry::{MAX_SENSORS, SensorEntry, SuperviseConfig, check_count, check_name};
use super::tables::DiscoverConfig;

/// Behind triage, buffers fill at a fifth of the pace or less, so bursts of the usual length take this long.
const TRIAGE_TIMEOUT: Duration = Duration::from_millis(500);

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

impl Group {
    /// `config` holds the groups before this one.
    pub(super) fn resolve(mut table: Table, top: &Inherited, config: &Config) -> Result<Self, KeyError> {
        let mut own = Inherited::take(&mut table);
        let shared = "all groups share the capture sockets, so set this in the top-level [shunt]";
        require(own.take_kernel_shunt().is_none(), "shunt.kernel", shared)?;
        let entry: GroupEntry = parse(table, &Inherited::keys())?;
        let Resolved { mut stages, ignored_sids, steers, sink, health, triage, written, .. } = top.under(&own)?;
        let is_open = |table: &str, key: &str| written.get(table).and_then(|table| table.get(key)).is_none();
        if triage.enabled && is_open("locality", "timeout") {
            stages.locality.timeout = TRIAGE_TIMEOUT;
        }
        // Ciphertext would fill the history, and only evidence has a use for it.
        stages.shunt.encrypted |= triage.enabled && is_open("shunt", "encrypted") && config.evidence.dir.is_none();

        let blind = "triage needs the rules that the sensors run: give rules.files (-S)";
        require(!triage.enabled || !config.rules.files.is_empty(), "triage.enabled", blind)?;
        let name = entry.name.clone().unwrap_or_else(|| "main".to_owned());
        check_name(&name)?;
        let taken = format_args!("another group is named `{name}`; give each its own name");
        require(config.groups.iter().all(|group| group.name != name), "name", taken)?;
        check_bpf(entry.bpf.as_deref(), "bpf")?;
        require(!stages.shunt.log || config.log.dir.is_some(), "shunt.log", "needs a folder: give log.dir (-l)")?;

        let mut group = Self {
            name,
            bpf: entry.bpf.clone(),
            stages,
            ignored_sids,
            triage,
            steers,
            members: Vec::new(),
            discover: entry.discover.clone(),
            sink,
            health,
        };
        group.list_members(&entry, config)?;
        // The bundled sensor records the evidence, which should have every ACK.
        let records = group.triage.enabled || group.members.iter().any(|member| member.target == Target::Sensor);
        if records && config.evidence.dir.is_some() && is_open("filter", "mode") {
            group.stages.filter.mode = FilterMode::Off;
        }
        if let Some(discover) = &mut group.discover {
            let address = (Target::Vxlan(String::new()).sink().kind().parse)(&discover.name, 0);
            discover.name = address.map_err(|cause| KeyError::new("discover.name", cause))?.to_string_lossy().into();
            require(discover.refresh >= Duration::from_millis(100), "discover.refresh", "must be at least 100ms")?;
            group.member_at(([192, 0, 2, 1], 1).into()).map_err(|fault| fault.inside("health"))?;
        }
        let has_sensors = !group.members.is_empty() || group.discover.is_some();
        require(has_sensors, "to", "the group has no sensor; give `to`, `sensor`, `supervise` or `discover`")?;
        Ok(group)
    }

    fn list_members(&mut self, entry: &GroupEntry, config: &Config) -> Result<(), KeyError> {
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
            members.and_then(|members| self.add(members, config)).map_err(|KeyError { key, cause, .. }| {
                let option = key.first().filter(|key| *key != "to").map(|key| format!("{key}: ")).unwrap_or_default();
                KeyError::new(&format!("to.{i}"), format!("{spec}: {option}{cause}"))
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

    fn add(&mut self, members: Vec<Member>, config: &Config) -> Result<(), KeyError> {
        for member in members {
            let Member { name, target, .. } = &member;
            let twice = format_args!("the group already has a sensor named `{name}`");
            require(self.members.iter().all(|other| other.name != *name), "to", twice)?;
            let shared =
                target.is_exclusive() && config.members().chain(&self.members).any(|other| other.target == *target);
            require(!shared, "to", format_args!("two sensors would write to {target}"))?;
            let mut ports = config.inline.iter().flat_map(|inline| &inline.ports);
            let leaks = target.interface().is_some_and(|name| ports.any(|port| *port == name));
            require(!leaks, "to", "this is an inline port, and the copies would go out on the live link")?;
            let many = format_args!("a group may have at most {MAX_SENSORS} sensors");
            require(self.members.len() < MAX_SENSORS as usize, "to", many)?;
            self.members.push(member);
        }
        Ok(())
    }

    fn member_at(&self, address: SocketAddr) -> Result<Member, KeyError> {
        Ok(SensorEntry::from_spec(&format!("vxlan:{address}"))?.members(self, 1)?.remove(0))
    }

    /// The listed members, then one for each discovered address that is not among them.
    pub(crate) fn members_with(&self, discovered: impl IntoIterator<Item = SocketAddr>) -> Vec<Member> {
        let found = discovered.into_iter().filter_map(|address| self.member_at(address).ok());
        let new = found.filter(|new| self.members.iter().all(|old| old.name != new.name && old.target != new.target));
        self.members.iter().cloned().chain(new).take(MAX_SENSORS as usize).collect()
    }
}
