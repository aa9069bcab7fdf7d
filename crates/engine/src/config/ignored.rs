//! Finds the keys that a config sets and its run cannot use.

use toml::{Table, Value};
use weir_io::SINK_KINDS;
use weir_sensor::Parallel;

use super::error::KeyError;
use super::group::Group;
use super::inherit::{Inherited, as_table};
use super::root::{CaptureConfig, Config};

/// The top-level keys that only bundled sensors read.
const BUNDLED_KEYS: [&str; 9] =
    ["store", "sensor", "eve", "checksums", "flow", "stream", "detect", "protocols", "parsers"];

/// Each key in `written` that has no effect in `config`, which was resolved from it, and the reason.
pub(super) fn find(written: &Table, config: &Config) -> Vec<KeyError> {
    // The lab makes several configs from one, and each uses other keys.
    if written.contains_key("lab") {
        return Vec::new();
    }
    let mut top = Inherited::take(&mut written.clone());
    top.take_kernel_shunt();
    let top_stages = top.under(&Inherited::default()).map(|resolved| as_table(&resolved.stages)).unwrap_or_default();
    let mut ignored = Vec::new();
    for (key, value) in leaves(written) {
        let reason = top_level_reason(&key, value, config)
            .or_else(|| inherited_reason(&key, value, &config.groups, config))
            .or_else(|| override_reason(&key, &top_stages, config));
        ignored.extend(reason.map(|reason| warning(&key, reason)));
    }
    let tables = written.get("group").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_table);
    for (index, (table, group)) in tables.zip(&config.groups).enumerate() {
        for (key, value) in leaves(table) {
            let reason = inherited_reason(&key, value, std::slice::from_ref(group), config);
            ignored.extend(reason.map(|reason| warning(&key, reason).inside(&format!("group.{index}"))));
        }
    }
    ignored
}

fn warning(key: &[&str], reason: &str) -> KeyError {
    KeyError::new(&key.join("."), format_args!("has no effect, because {reason}"))
}

/// Every value in `table` that is not a table itself, with its key.
fn leaves(table: &Table) -> Vec<(Vec<&str>, &Value)> {
    let mut found = Vec::new();
    for (name, value) in table {
        let inner = value.as_table().map_or_else(|| vec![(Vec::new(), value)], leaves);
        found.extend(inner.into_iter().map(|(rest, value)| ([vec![name.as_str()], rest].concat(), value)));
    }
    found
}

fn top_level_reason(key: &[&str], value: &Value, config: &Config) -> Option<&'static str> {
    match key {
        ["sensor", "alone"] | ["host", "enabled"] => None,
        ["eve", "targets" | "community_id_seed"] if config.shunt_log().is_some() => None,
        ["sensor", ..] if config.has_triage() && !config.has_bundled() => {
            Some("triage runs in the capture threads; see capture.threads")
        }
        [table, ..] if BUNDLED_KEYS.contains(table) && !config.runs_rules() => Some("no group has the bundled sensor"),
        ["history", "per_flow"] if !config.has_triage() => Some("no group has triage"),
        ["history", ..] if !config.has_triage() && !config.records_flows() => {
            Some("there is neither triage nor evidence")
        }
        ["evidence", ..] if config.evidence.dir.is_none() => Some("evidence.dir is not set"),
        ["evidence", "log_size"] if config.evidence.log.is_none() => Some("evidence.log is not set"),
        ["sensor", "spread_after"] if config.sensor.parallel != Parallel::Optimistic => {
            Some("sensor.parallel is not `optimistic`")
        }
        ["host", ..] if !config.host.enabled => Some("host mode is off"),
        ["capture", "cpus"] if config.groups.is_empty() && value.as_array().is_some_and(|cpus| !cpus.is_empty()) => {
            Some("the sensor's workers read the files themselves; sensor.cpus pins them")
        }
        ["capture", name] if !config.is_live() && !CaptureConfig::KEYS.contains(name) => Some("the input is files"),
        _ => None,
    }
}

/// For a key that `groups` inherit or have themselves.
fn inherited_reason(key: &[&str], value: &Value, groups: &[Group], config: &Config) -> Option<&'static str> {
    let shunts_encrypted = |group: &Group| !group.stages.shunt.protocols.is_empty();
    let has_sink_for = |name: &str| {
        let members = groups.iter().flat_map(|group| &group.members);
        let discovered = groups.iter().any(|group| group.discover.is_some());
        let mut kinds =
            members.map(|member| member.target.sink().kind()).chain(weir_io::sink_kind("vxlan").filter(|_| discovered));
        kinds.any(|kind| kind.name == name && kind.check_settings.is_some() || kind.keys.contains(&name))
    };
    let is_sink_specific = |name: &str| SINK_KINDS.iter().any(|kind| kind.name == name || kind.keys.contains(&name));
    match key {
        [table, ..] if !Inherited::keys().contains(table) => None,
        _ if groups.is_empty() => {
            Some("files go straight to the bundled sensor; `weir split --to sensor` adds a splitter")
        }
        ["shunt", "encrypted"] if value.as_bool() == Some(true) && !groups.iter().any(shunts_encrypted) => {
            Some("shunt.protocols is empty, as it is for a recorder, which gets every packet")
        }
        ["triage", name] if *name != "enabled" && !groups.iter().any(|group| group.triage.enabled) => {
            Some("triage is off")
        }
        ["triage", "replay_rate"] | ["shunt", "kernel"] | ["overload", ..] if !config.is_live() => {
            Some("the input is files")
        }
        ["sink", name, ..] if is_sink_specific(name) && !has_sink_for(name) => Some("no sink here reads it"),
        _ => None,
    }
}

/// For a top-level key of a stage, which resolves to its value in `top_stages` unless a group overrides it.
fn override_reason(key: &[&str], top_stages: &Table, config: &Config) -> Option<&'static str> {
    let look_up = |stages: &Table| {
        let (first, rest) = key.split_first()?;
        rest.iter().try_fold(stages.get(*first)?, |table, name| table.get(name)).cloned()
    };
    let wanted = look_up(top_stages)?;
    let is_used = config.groups.iter().any(|group| look_up(&as_table(&group.stages)).as_ref() == Some(&wanted));
    (!is_used).then_some("every group, or its profile, has another value")
}
