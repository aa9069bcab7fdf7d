//! From the merged TOML table to a valid [`Config`].

use std::time::Duration;

use toml::{Table, Value};

use super::bundled::HostConfig;
use super::error::{KeyError, check_bpf, parse, require};
use super::group::Group;
use super::inherit::Inherited;
use super::root::{CaptureConfig, Config, KernelShunt};
use super::value::unknown;

/// The config format that this release reads.
pub(super) const VERSION: i64 = 1;
const MAX_CAPTURE_THREADS: usize = 256;
const MAX_WORKERS: usize = 256;

pub(super) fn resolve(mut root: Table) -> Result<Config, KeyError> {
    let version = root.remove("version").unwrap_or(VERSION.into());
    require(!version.is_str(), "version", "write the number without quotes")?;
    require(version == VERSION.into(), "version", format_args!("this release reads only `version = {VERSION}`"))?;
    // The sweeps of `weir lab`, which reads them as a section of its own.
    root.remove("lab");
    let capture = root.remove("capture");
    let groups = root.remove("group").filter(|groups| groups.as_array().is_none_or(|groups| !groups.is_empty()));
    let mut inherited = Inherited::take(&mut root);

    let mut config: Config = parse(root, &[&["version", "capture", "group", "lab"], &Inherited::keys()[..]].concat())?;
    config.capture = resolve_capture(capture).map_err(|error| error.inside("capture"))?;
    config.kernel_shunt = resolve_kernel_shunt(inherited.take_kernel_shunt())?;
    inherited.check()?;
    if config.host.enabled {
        require(groups.is_none(), "host.enabled", "host mode has one bundled sensor, so it takes no [[group]]")?;
        apply_host_mode(&mut config)?;
    }
    for (index, table) in group_tables(groups, &config)?.into_iter().enumerate() {
        let group = Group::resolve(table, &inherited, &config);
        config.groups.push(group.map_err(|error| error.inside(&format!("group.{index}")))?);
    }
    if config.evidence.dir.is_some() && !config.runs_rules() {
        let mut table = lone_sensor();
        table.insert("name".into(), "evidence".into());
        config
            .groups
            .push(Group::resolve(table, &Inherited::default(), &config).map_err(|error| error.inside("evidence"))?);
    }
    apply_inline(&mut config)?;
    validate(&config)?;
    Ok(config)
}

fn resolve_capture(table: Option<Value>) -> Result<CaptureConfig, KeyError> {
    let table: Table = table.map_or(Ok(Table::new()), |table| parse(table, &[]))?;
    let (common, mut live): (Table, Table) =
        table.into_iter().partition(|(key, _)| CaptureConfig::KEYS.contains(&key.as_str()));
    let af_xdp = live.get("backend").and_then(Value::as_str) == Some("af-xdp");
    if af_xdp {
        live.remove("backend");
    }
    let config = CaptureConfig { live: parse(live, &CaptureConfig::KEYS)?, af_xdp, ..parse(common, &[])? };
    let threads = config.threads.unwrap_or(1);
    let range = format_args!("must be from 1 to {MAX_CAPTURE_THREADS}");
    require((1..=MAX_CAPTURE_THREADS).contains(&threads), "threads", range)?;
    require(threads == 1 || config.files.is_empty(), "threads", "files are read by one thread")?;
    check_bpf(config.bpf.as_deref(), "bpf")?;
    match config.live.invalid_key() {
        Some((key, cause)) => Err(KeyError::new(key, cause)),
        None => Ok(config),
    }
}

fn resolve_kernel_shunt(value: Option<Value>) -> Result<KernelShunt, KeyError> {
    let Some(value) = value else { return Ok(KernelShunt::Auto) };
    match value.as_str().map_or_else(|| value.to_string(), str::to_owned).as_str() {
        "auto" => Ok(KernelShunt::Auto),
        "true" => Ok(KernelShunt::On),
        "false" => Ok(KernelShunt::Off),
        other => Err(KeyError::new("shunt.kernel", unknown("value", other, &["auto", "true", "false"]))),
    }
}

fn apply_host_mode(config: &mut Config) -> Result<(), KeyError> {
    require(config.is_live(), "host.enabled", "host mode guards a live interface, so give -i and not -r")?;
    require(config.host.interval >= Duration::from_millis(100), "host.interval", "must be at least 100ms")?;
    config.sensor.alone = true;
    config.sensor.cpu_budget.get_or_insert(HostConfig::DEFAULT_BUDGET);
    config.capture.live.promiscuous = false;
    Ok(())
}

fn group_tables(groups: Option<Value>, config: &Config) -> Result<Vec<Table>, KeyError> {
    match groups {
        Some(Value::Table(_)) => Err(KeyError::new("group", "write each group as [[group]], with double brackets")),
        Some(groups) => parse(groups, &[]).map_err(|error| error.inside("group")),
        // Files can wait, so they need no splitter.
        None if config.sensor.alone && config.is_live() => Ok(vec![lone_sensor()]),
        None => Ok(Vec::new()),
    }
}

/// A group of one bundled sensor, whose splitter only sheds load.
fn lone_sensor() -> Table {
    toml::toml! { to = ["sensor"] profile = "weir" filter.mode = "off" locality.policy = "off" }
}

fn apply_inline(config: &mut Config) -> Result<(), KeyError> {
    let Some(inline) = &config.inline else { return Ok(()) };
    require(inline.ports[0] != inline.ports[1], "inline.ports", "name two different ports")?;
    let steals = "af-xdp would take every frame off the inline ports, and so cut the link; use af-packet";
    let reads_ports = config.capture.interfaces.iter().any(|name| inline.ports.contains(name));
    require(
        !config.capture.af_xdp || !(reads_ports || config.capture.interfaces.is_empty()),
        "capture.backend",
        steals,
    )?;
    require(config.is_live(), "inline.ports", "joined ports cannot be combined with capture files")?;
    if config.capture.interfaces.is_empty() {
        config.capture.interfaces = inline.ports.to_vec();
    }
    // A frame that crosses would otherwise be seen again as it leaves.
    config.capture.live.direction = weir_io::Direction::In;
    Ok(())
}

fn validate(config: &Config) -> Result<(), KeyError> {
    let CaptureConfig { files, interfaces, .. } = &config.capture;
    let none = "nothing to read; give capture.interfaces (-i) or capture.files (-r)";
    require(!files.is_empty() || !interfaces.is_empty(), "capture", none)?;
    require(files.is_empty() || interfaces.is_empty(), "capture.files", "give files or interfaces, not both")?;
    let nowhere = "nowhere to send packets; add a [[group]], set sensor.alone, or give --to";
    require(config.sensor.alone || !config.groups.is_empty(), "group", nowhere)?;
    validate_bundled(config)?;
    validate_outputs(config)?;
    config.history.validate().map_err(|fault| fault.inside("history"))?;
    config.evidence.validate().map_err(|fault| fault.inside("evidence"))?;
    require(
        config.evidence.dir.is_none() || config.evidence.log.is_some() || !config.rules.files.is_empty(),
        "evidence.dir",
        "needs rules to raise alerts: give rules.files (-S)",
    )?;
    require(config.control.group.is_none() || config.control.user.is_some(), "control.group", "needs control.user")
}

fn validate_bundled(config: &Config) -> Result<(), KeyError> {
    let Config { sensor, flow, stream, detect, .. } = config;
    let checks = [
        ((1..=MAX_WORKERS).contains(&sensor.workers), "sensor.workers", "must be from 1 to 256"),
        (flow.max > 0, "flow.max", "must be at least 1"),
        (flow.memory.0 >= 1 << 20, "flow.memory", "must be at least 1MiB"),
        ((64..=1 << 20).contains(&stream.window.0), "stream.window", "must be from 64 bytes to 1MiB"),
        (detect.pcre_match_limit > 0, "detect.pcre_match_limit", "must be at least 1"),
        (detect.step_limit > 0, "detect.step_limit", "must be at least 1"),
        (detect.packet_alerts > 0, "detect.packet_alerts", "must be at least 1"),
        (detect.host_entries > 0, "detect.host_entries", "must be at least 1"),
    ];
    checks.into_iter().try_for_each(|(holds, key, cause)| require(holds, key, cause))
}

fn validate_outputs(config: &Config) -> Result<(), KeyError> {
    let known: Vec<_> = weir_eve::event_types().collect();
    for (index, weir_eve::Layout { types, options, file_magic, .. }) in
        config.eve.outputs.iter().map(|output| &output.records).enumerate()
    {
        let key = format!("eve.output.{index}.records");
        if let Some(name) = types
            .iter()
            .filter(|name| *name != "all")
            .chain(options.keys())
            .find(|name| !known.contains(&name.as_str()))
        {
            return Err(KeyError::new(&key, super::value::unknown("type", name, &known)));
        }
        require(
            !file_magic || weir_sensor::has_magic(),
            &key,
            "telling a file's type takes libmagic, which is not installed",
        )?;
    }
    if let Some(name) = config.parsers.unknown_protocol() {
        return Err(KeyError::new(
            "parsers",
            super::value::unknown("protocol", name, &Vec::from_iter(weir_sensor::protocol_names())),
        ));
    }
    require(config.store.files.is_some() || !config.store.all_files, "store.all_files", "needs store.files")
}
