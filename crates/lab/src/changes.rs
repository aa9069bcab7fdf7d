//! Config keys that a measurement lays over the user's settings.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use toml::Value;
use weir_engine::Settings;

/// The config key for the size of the fleet.
pub(crate) const SENSORS: &str = "group.0.count";
/// The config key for where its packets go.
pub(crate) const SINKS: &str = "group.0.to";

/// Config keys laid over the user's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Changes(BTreeMap<&'static str, Value>);

impl Changes {
    pub(crate) fn of(key: &'static str, value: impl Into<Value>) -> Self {
        Self::default().with(key, value)
    }

    pub(crate) fn with(&self, key: &'static str, value: impl Into<Value>) -> Self {
        self.and(&Self([(key, value.into())].into()))
    }

    pub(crate) fn and(&self, later: &Self) -> Self {
        Self(self.0.clone().into_iter().chain(later.0.clone()).collect())
    }

    pub(crate) fn without(&self, key: &str) -> Self {
        Self(self.0.clone().into_iter().filter(|change| change.0 != key).collect())
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key)
    }

    pub(crate) fn apply(&self, settings: &mut Settings) {
        for (key, value) in &self.0 {
            settings.put(key, value.clone(), &format!("{key} = {value}"));
        }
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |(key, value): (&&str, &Value)| match (*key, value) {
            (SENSORS, _) => format!("sensors={value}"),
            (_, Value::Table(table)) => format!("{key}={}", Vec::from_iter(table.keys().cloned()).join(",")),
            _ => format!("{key}={}", plain(value)),
        };
        f.write_str(&self.0.iter().map(word).collect::<Vec<_>>().join(" "))
    }
}

/// A value as `--set` takes it: a string without quotes.
pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
