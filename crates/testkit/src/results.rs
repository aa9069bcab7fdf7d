//! Reading what a run leaves behind: events, findings and the summary.

use std::collections::BTreeSet;
use std::fs;
use std::net::{IpAddr, Ipv6Addr};
use std::ops::Deref;
use std::path::Path;

use serde_json::Value;

/// Findings, each of which is one rule firing on one conversation, as `SID ADDRESS#PORT ADDRESS#PORT`.
pub type Findings = BTreeSet<String>;

/// The records in an EVE file. A last line that is still being written is left out; any other must parse.
#[track_caller]
pub fn events(eve: impl AsRef<Path>) -> Vec<Value> {
    parse_events(&fs::read(&eve).unwrap_or_else(|error| panic!("{}: {error}", eve.as_ref().display())))
}

/// The same for EVE text in memory.
#[track_caller]
pub fn parse_events(bytes: &[u8]) -> Vec<Value> {
    let lines = bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    lines.map(|line| serde_json::from_slice(line).expect("an EVE line is JSON")).collect()
}

/// The findings in some EVE files together.
#[track_caller]
pub fn findings(eves: impl IntoIterator<Item = impl AsRef<Path>>) -> Findings {
    let finding = |event: Value| {
        let has_ports = event["proto"] == "TCP" || event["proto"] == "UDP";
        let mut ends = ["src", "dest"].map(|side| {
            let address = event[format!("{side}_ip")].as_str().and_then(|text| text.parse().ok());
            let port = event[format!("{side}_port")].as_u64().filter(|_| has_ports);
            format!("{}#{}", address.unwrap_or(IpAddr::V6(Ipv6Addr::UNSPECIFIED)), port.unwrap_or(0))
        });
        ends.sort();
        format!("{} {}", event["alert"]["signature_id"], ends.join(" "))
    };
    eves.into_iter().flat_map(events).filter(|event| event["event_type"] == "alert").map(finding).collect()
}

/// Expects the same findings, and at least one.
#[track_caller]
pub fn assert_same_findings(reference: &Findings, got: &Findings) {
    assert!(!reference.is_empty(), "the reference has no findings");
    let describe = |a: &Findings, b| format!("{} such as {:?}", a.difference(b).count(), a.difference(b).next());
    assert!(
        reference == got,
        "of {}: lost {}, extra {}",
        reference.len(),
        describe(reference, got),
        describe(got, reference)
    );
}

/// A `--summary` file. It can be indexed as JSON.
#[derive(Debug)]
pub struct Summary(Value);

impl Summary {
    /// Reads one, and checks that in = out + filtered + dropped.
    #[track_caller]
    pub fn read(path: impl AsRef<Path>) -> Self {
        let summary = Self(serde_json::from_slice(&fs::read(path).unwrap()).unwrap());
        let accounted = summary.count("packets_out") + summary.count("filtered") + summary.count("dropped");
        assert_eq!(summary.count("packets_in"), accounted, "{}", summary.0);
        summary
    }

    /// A top-level number, or the sum of an object's numbers.
    #[track_caller]
    pub fn count(&self, key: &str) -> u64 {
        match &self.0[key] {
            Value::Object(reasons) => reasons.values().filter_map(Value::as_u64).sum(),
            other => other.as_u64().unwrap_or_else(|| panic!("no count {key} in {}", self.0)),
        }
    }
}

impl Deref for Summary {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}
