//! Alerts reduced to findings, the unit in which two runs are compared.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use weir_rules::{RuleSet, Side, Track};

use super::record::{Record, read_logs};
use crate::Result;

/// A set of findings.
pub type Findings = BTreeSet<Finding>;

/// One rule firing on one conversation, in either direction, however often.
///
/// Under a threshold that tracks hosts, the order of different flows decides which of them trips the rule. There the
/// finding is the rule and those hosts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    /// The rule's id.
    pub sid: u32,
    subject: Subject,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Conversation([SocketAddr; 2]),
    Host(IpAddr),
    Pair([IpAddr; 2]),
    Anything,
}

impl Finding {
    /// Whether it does not depend on what other flows did before.
    pub(crate) fn is_about_a_conversation(&self) -> bool {
        matches!(self.subject, Subject::Conversation(_))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sid {}", self.sid)?;
        match &self.subject {
            Subject::Conversation([a, b]) => write!(f, " between {a} and {b}"),
            Subject::Pair([a, b]) => write!(f, " between {a} and {b}"),
            Subject::Host(host) => write!(f, " on {host}"),
            Subject::Anything => Ok(()),
        }
    }
}

/// Reads EVE logs, knowing what each rule's threshold tracks.
pub(crate) struct FindingReader(HashMap<u32, Track>);

impl FindingReader {
    pub(crate) fn new(rules: &RuleSet) -> Self {
        let tracks = rules.rules().iter().flat_map(|rule| rule.thresholds.iter().map(|it| (rule.info.sid, it.track)));
        Self(tracks.filter(|(_, track)| *track != Track::Flow).collect())
    }

    /// The findings in a sensor's log folder, among the packets whose VLAN tags are `wanted`.
    pub(crate) fn read(&self, folder: &Path, wanted: impl Fn(&[u16]) -> bool) -> Result<Findings> {
        let mut findings = Findings::new();
        read_logs(folder, |record| findings.extend(self.finding(record).filter(|_| wanted(&record.vlan))))?;
        Ok(findings)
    }

    pub(super) fn finding(&self, record: &Record) -> Option<Finding> {
        let sid = record.body()["signature_id"].as_u64().filter(|_| record.event_type == "alert")? as u32;
        let [source, destination] = record.hosts();
        let subject = match self.0.get(&sid) {
            Some(Track::Host(Side::Source)) => Subject::Host(source),
            Some(Track::Host(Side::Destination)) => Subject::Host(destination),
            Some(Track::Pair) => Subject::Pair([source.min(destination), source.max(destination)]),
            Some(Track::Rule) => Subject::Anything,
            Some(Track::Flow) | None => Subject::Conversation(record.conversation()),
        };
        Some(Finding { sid, subject })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scratch;

    #[test]
    fn repeats_and_directions_are_one_finding_and_thresholds_go_by_host() {
        let rules = "alert tcp any any -> any any (threshold:type limit,track by_src,count 1,seconds 9; sid:2;)";
        let alert = |sid: u32, from: (u8, u16), to: (u8, u16)| {
            let record = serde_json::json!({
                "event_type": "alert", "proto": "TCP", "alert": {"signature_id": sid},
                "src_ip": format!("10.0.0.{}", from.0), "src_port": from.1,
                "dest_ip": format!("10.0.0.{}", to.0), "dest_port": to.1,
            });
            format!("{record}\n")
        };
        let log = [
            alert(1, (1, 9), (2, 80)),
            alert(1, (2, 80), (1, 9)),
            alert(2, (1, 9), (2, 80)),
            alert(2, (1, 8), (3, 80)),
        ];
        let folder = scratch::folder().unwrap();
        scratch::write(&folder.path().join("eve.json"), log.concat() + "{\"event_ty").unwrap();
        let findings = FindingReader::new(&RuleSet::from_text(rules)).read(folder.path(), |_| true).unwrap();
        let findings: Vec<_> = findings.iter().map(Finding::to_string).collect();
        assert_eq!(findings, ["sid 1 between 10.0.0.1:9 and 10.0.0.2:80", "sid 2 on 10.0.0.1"]);
    }
}
