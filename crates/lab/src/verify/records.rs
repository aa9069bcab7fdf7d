//! Comparing every type of EVE record between two runs.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::SocketAddr;

use serde::Serialize;
use serde_json::Value;

use crate::runner::Record;

/// Types that describe the sensor, not the traffic.
const NOT_COMPARED: [&str; 3] = ["stats", "engine", ""];
/// Fields that depend on when a sensor saw something, or on what it saw of other flows.
const VOLATILE: [&str; 7] = ["start", "end", "age", "reason", "file_id", "flow_id", "parent_id"];

type Conversation = [SocketAddr; 2];

/// What the sensors of one trial logged.
#[derive(Default)]
pub(super) struct Records {
    /// For each type and conversation, a digest of each record.
    digests: BTreeMap<String, BTreeMap<Conversation, Vec<u64>>>,
    /// By protocol and conversation. Flows that reuse a tuple are added up.
    flows: BTreeMap<(String, Conversation), FlowTotals>,
    /// The message of each rule that fired, by sid.
    pub(super) messages: BTreeMap<u32, String>,
}

/// How the records of one type differ. Records are matched within their conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RecordDifference {
    /// The records without the splitter.
    pub without: u64,
    /// Those with it.
    pub with: u64,
    /// Records that have no counterpart with the splitter.
    pub missing: u64,
    /// Records that have none without it.
    pub extra: u64,
    /// Records whose counterpart says something else.
    pub changed: u64,
    /// The conversation of a record that is missing or, if none is, of one that is extra or changed.
    pub example: Option<[SocketAddr; 2]>,
}

/// Sums over `flow` records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FlowTotals {
    /// Packets in both directions.
    pub packets: u64,
    /// Their bytes.
    pub bytes: u64,
    /// The records whose state is `closed`.
    pub closed: u64,
}

/// How the `flow` records differ.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FlowDifference {
    /// Their sums without the splitter.
    pub without: FlowTotals,
    /// Their sums with it.
    pub with: FlowTotals,
    /// The conversations that are logged with fewer packets.
    pub with_fewer_packets: u64,
    /// Those that are logged with less than half of their bytes, as shunted ones are.
    pub with_under_half_the_bytes: u64,
    /// The flows that close without the splitter, and never do with it.
    pub never_closed: u64,
    /// The conversation of one of those.
    pub never_closed_example: Option<[SocketAddr; 2]>,
}

impl FlowTotals {
    fn add(&mut self, other: Self) {
        self.packets += other.packets;
        self.bytes += other.bytes;
        self.closed += other.closed;
    }
}

impl Records {
    pub(super) fn add(&mut self, record: &Record) {
        if NOT_COMPARED.contains(&record.event_type.as_str()) {
            return;
        }
        let (body, mut digest) = (record.body(), DefaultHasher::new());
        match body {
            Value::Object(fields) => {
                for field in fields.iter().filter(|(name, _)| !VOLATILE.contains(&name.as_str())) {
                    field.hash(&mut digest);
                }
            }
            other => other.hash(&mut digest),
        }
        let of_type = self.digests.entry(record.event_type.clone()).or_default();
        of_type.entry(record.conversation()).or_default().push(digest.finish());
        if let (Some(sid), Some(message)) = (body["signature_id"].as_u64(), body["signature"].as_str()) {
            self.messages.entry(sid as u32).or_insert_with(|| message.into());
        }
        if record.event_type == "flow" {
            let sum = |names: [&str; 2]| names.iter().filter_map(|name| body[name].as_u64()).sum();
            self.flows.entry((record.proto.clone(), record.conversation())).or_default().add(FlowTotals {
                packets: sum(["pkts_toserver", "pkts_toclient"]),
                bytes: sum(["bytes_toserver", "bytes_toclient"]),
                closed: (body["state"] == "closed").into(),
            });
        }
    }

    /// How each type differs in `with`.
    pub(super) fn compare(&self, with: &Self) -> BTreeMap<String, RecordDifference> {
        let none = BTreeMap::new();
        let types: BTreeSet<_> = self.digests.keys().chain(with.digests.keys()).collect();
        let of_type = |name: &String| {
            let [before, after] = [self, with].map(|records| records.digests.get(name).unwrap_or(&none));
            let mut difference = RecordDifference::default();
            for conversation in before.keys().chain(after.keys().filter(|it| !before.contains_key(*it))) {
                let [before, after] = [before, after].map(|all| all.get(conversation).map_or(&[][..], Vec::as_slice));
                difference.add(*conversation, before, after);
            }
            (name.clone(), difference)
        };
        types.into_iter().map(of_type).collect()
    }

    /// How the flow records differ in `with`, if there are any.
    pub(super) fn compare_flows(&self, with: &Self) -> Option<FlowDifference> {
        let mut difference = FlowDifference::default();
        for totals in with.flows.values() {
            difference.with.add(*totals);
        }
        for (key, before) in &self.flows {
            difference.without.add(*before);
            let Some(after) = with.flows.get(key) else { continue };
            difference.with_fewer_packets += u64::from(after.packets < before.packets);
            difference.with_under_half_the_bytes += u64::from(2 * after.bytes < before.bytes);
            if after.closed < before.closed {
                difference.never_closed += before.closed - after.closed;
                difference.never_closed_example.get_or_insert(key.1);
            }
        }
        (!self.flows.is_empty()).then_some(difference)
    }
}

impl RecordDifference {
    fn add(&mut self, conversation: Conversation, before: &[u64], after: &[u64]) {
        let mut surplus = BTreeMap::<u64, i64>::new();
        for (digests, sign) in [(before, 1), (after, -1)] {
            for digest in digests {
                *surplus.entry(*digest).or_default() += sign;
            }
        }
        let unmatched = surplus.values().filter(|count| **count > 0).sum::<i64>() as u64;
        let (without, with) = (before.len() as u64, after.len() as u64);
        let missing = without.saturating_sub(with);
        if missing > 0 && self.missing == 0 || self.example.is_none() && (unmatched > 0 || with > without) {
            self.example = Some(conversation);
        }
        self.without += without;
        self.with += with;
        self.missing += missing;
        self.extra += with.saturating_sub(without);
        self.changed += unmatched - missing;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn records(list: &[(&str, u16, Value)]) -> Records {
        let mut records = Records::default();
        for (kind, port, body) in list {
            let record = json!({"event_type": kind, "proto": "TCP", "src_port": port, "dest_port": 80, *kind: body});
            records.add(&serde_json::from_value(record).unwrap());
        }
        records
    }

    #[test]
    fn records_are_missing_extra_or_changed_within_their_conversation() {
        let url = |url: &str| json!({"url": url});
        let without = records(&[("http", 1, url("a")), ("http", 2, url("a")), ("http", 2, url("b"))]);
        let with = records(&[("http", 1, url("c")), ("http", 2, url("b")), ("anomaly", 1, json!({}))]);
        let types = without.compare(&with);
        let figures = |name: &str| [types[name].missing, types[name].extra, types[name].changed];
        assert_eq!([figures("http"), figures("anomaly")], [[1, 0, 1], [0, 1, 0]]);
        assert_eq!(types["http"].example.unwrap()[0].port(), 2);
        assert_eq!(without.compare_flows(&with), None);
    }

    #[test]
    fn flows_that_shrink_or_stay_open_are_counted_and_a_later_end_is_no_change() {
        let flow = |bytes: u64, state: &str, end: u64| json!({"pkts_toserver": bytes / 100, "bytes_toclient": bytes, "state": state, "end": end});
        let without = records(&[("flow", 1, flow(900, "closed", 1)), ("flow", 2, flow(500, "closed", 1))]);
        let with = records(&[("flow", 1, flow(200, "established", 1)), ("flow", 2, flow(500, "closed", 2))]);
        let flows = without.compare_flows(&with).unwrap();
        assert_eq!([flows.without.bytes, flows.with.bytes, flows.with.packets], [1400, 700, 7]);
        assert_eq!([flows.with_fewer_packets, flows.with_under_half_the_bytes, flows.never_closed], [1; 3]);
        assert_eq!(without.compare(&with)["flow"].changed, 1);
    }
}
