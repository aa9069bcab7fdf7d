//! The tables that a group inherits from the top of the config, and where a profile stands among them.

use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};
use weir_splitter::Profile;

use super::error::{KeyError, check_bpf, parse};
use super::tables::{HealthConfig, SinkConfig};
use super::triage::TriageConfig;

/// The splitter's defaults, with one table per stage.
static STAGES: LazyLock<Table> = LazyLock::new(|| as_table(&weir_splitter::Config::default()));

/// The stage tables that cannot cost a recorder a packet, a byte or their order.
const HARMLESS_STAGES: [&str; 2] = ["balance", "flows"];

/// The inheritable keys of the top level, or of one group.
#[derive(Default)]
pub(super) struct Inherited {
    stages: Table,
    others: Table,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Resolved {
    #[serde(skip)]
    pub(super) stages: weir_splitter::Config,
    #[serde(skip)]
    pub(super) ignored_sids: Vec<u32>,
    #[serde(skip)]
    pub(super) steers: bool,
    #[serde(skip)]
    pub(super) sink: SinkConfig,
    pub(super) health: HealthConfig,
    pub(super) triage: TriageConfig,
    /// The stage tables as they are written.
    #[serde(skip)]
    pub(super) written: Table,
    profile: Option<Profile>,
}

impl Inherited {
    const OTHERS: [&str; 4] = ["profile", "sink", "health", "triage"];

    pub(super) fn keys() -> Vec<&'static str> {
        STAGES.keys().map(String::as_str).chain(Self::OTHERS).collect()
    }

    pub(super) fn take(table: &mut Table) -> Self {
        let stages = STAGES.keys().filter_map(|key| table.remove_entry(key)).collect();
        Self { stages, others: Self::OTHERS.iter().filter_map(|key| table.remove_entry(*key)).collect() }
    }

    /// Takes out `shunt.kernel`, which stands among the splitter's keys and is the engine's.
    pub(super) fn take_kernel_shunt(&mut self) -> Option<Value> {
        self.stages.get_mut("shunt")?.as_table_mut()?.remove("kernel")
    }

    /// Checks the top level alone, so that a fault in it is not blamed on a group.
    pub(super) fn check(&self) -> Result<(), KeyError> {
        self.under(&Self::default()).map(drop)
    }

    /// Later wins: the defaults, the top level's profile, its tables, the group's profile, its tables.
    pub(super) fn under(&self, group: &Self) -> Result<Resolved, KeyError> {
        let mut others = self.others.clone();
        merge(&mut others, &group.others);
        let sink = others.remove("sink").map_or(Ok(Table::new()), |sink| parse(sink, &[]));
        let mut resolved: Resolved = parse(others, &[])?;
        resolved.sink = sink.and_then(SinkConfig::resolve).map_err(|fault| fault.inside("sink"))?;
        resolved.health.validate().map_err(|fault| fault.inside("health"))?;

        resolved.triage.validate().map_err(|fault| fault.inside("triage"))?;
        if let Some(profile @ (Profile::Zeek | Profile::Recorder)) =
            resolved.profile.filter(|_| resolved.triage.enabled)
        {
            let cause =
                format!("a {profile} group needs every flow, not only those that rules match; leave triage off for it");
            return Err(KeyError::new("triage.enabled", cause));
        }
        let profile = resolved.profile.map(|profile| changes(&STAGES, as_table(&profile.config()))).unwrap_or_default();
        let mut stages = profile.clone();
        merge(&mut stages, &self.stages);
        if group.others.contains_key("profile") {
            stages.retain(|stage, _| resolved.profile != Some(Profile::Recorder) || HARMLESS_STAGES.contains(&stage));
            merge(&mut stages, &profile);
        }
        merge(&mut stages, &group.stages);
        resolved.written = stages.clone();
        resolved.ignored_sids = take(&mut stages, "filter", "ignore_sids")?.unwrap_or_default();
        resolved.steers = take(&mut stages, "balance", "steer")?.unwrap_or(true);
        resolved.stages = parse(stages, &[])?;
        resolved.stages.validate().map_err(|error| KeyError::new(error.key, &error.reason))?;
        check_bpf(resolved.stages.shunt.bpf.as_deref(), "shunt.bpf")?;
        Ok(resolved)
    }
}

/// Takes out a key that stands in a stage's table, and changes which rules the splitter is given.
fn take<T: DeserializeOwned>(stages: &mut Table, stage: &str, key: &str) -> Result<Option<T>, KeyError> {
    let value = stages.get_mut(stage).and_then(Value::as_table_mut).and_then(|table| table.remove(key));
    value.map(|value| parse(value, &[]).map_err(|fault| fault.inside(&format!("{stage}.{key}")))).transpose()
}

pub(super) fn as_table(stages: &weir_splitter::Config) -> Table {
    Table::try_from(stages).expect("the splitter's config is plain TOML")
}

/// The keys of `table` whose values are not those of `base`.
fn changes(base: &Table, table: Table) -> Table {
    let change = |(key, value): (String, Value)| match (base.get(&key), value) {
        (Some(old), new) if *old == new => None,
        (Some(Value::Table(old)), Value::Table(new)) => Some((key, changes(old, new).into())),
        (_, new) => Some((key, new)),
    };
    table.into_iter().filter_map(change).collect()
}

fn merge(base: &mut Table, over: &Table) {
    for (key, value) in over {
        match (base.get_mut(key), value) {
            (Some(Value::Table(old)), Value::Table(new)) => merge(old, new),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}
