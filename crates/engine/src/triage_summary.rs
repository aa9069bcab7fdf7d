//! The counters of triage: `triage` in the summary, and the source of its metrics.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_splitter::TriageCounters;

use crate::summary::{Reasons, tally};

/// How many causes are listed.
const TOP_RELEASES: usize = 20;

/// What triage has done in all groups. The packets that it kept from the fleet are `filtered.triage`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TriageSummary {
    /// The released flows, by reason.
    pub released: Reasons,
    /// The rules and reasons that released the most packets, most first.
    pub top_releases: Vec<Release>,
    /// The flows that are held now.
    pub undecided_flows: u64,
    /// The memory that their history takes.
    pub history_bytes: u64,
    /// Closed connections whose history made way for others before they timed out.
    pub closed_early: u64,
    /// The fleet's findings on flows that were released only for the audit.
    pub misses: u64,
    /// The same, by sid.
    pub missed_sids: BTreeMap<String, u64>,
}

/// What was released for one rule, or for one other reason.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Release {
    /// The reason.
    pub reason: String,
    /// The rule that matched, or that could.
    pub sid: Option<u32>,
    /// The flows.
    pub flows: u64,
    /// The packets that were forwarded of them.
    pub packets: u64,
    /// The bytes of those.
    pub bytes: u64,
}

impl TriageSummary {
    pub(crate) fn new(counters: &TriageCounters, misses: impl IntoIterator<Item = (u32, u64)>) -> Self {
        let TriageCounters { undecided_flows, history_bytes, closed_early, .. } = *counters;
        let mut summary = Self { undecided_flows, history_bytes, closed_early, ..Self::default() };
        for (cause, released) in &counters.released {
            let (flows, packets, bytes) = (released.flows, released.packets, released.bytes);
            tally(&mut summary.released, [(cause.reason, flows)]);
            summary.top_releases.push(Release { reason: cause.reason.into(), sid: cause.sid, flows, packets, bytes });
        }
        summary.top_releases.sort_by_key(|release| Reverse(release.packets));
        summary.top_releases.truncate(TOP_RELEASES);
        for (sid, count) in misses {
            summary.misses += count;
            *summary.missed_sids.entry(sid.to_string()).or_default() += count;
        }
        summary
    }
}
