//! What a run did not inspect or did not record, so that "No alerts" is never read as "nothing happened".

use weir_engine::{BundledSummary, Summary, TriageSummary};

use crate::status::LogSummary;
use crate::text::{bytes, count, percent};

/// A counter of the bundled sensor that stands for traffic which rules did not see in full.
struct Gap {
    counter: &'static str,
    /// The counters whose sum it is a share of. The first is also its unit.
    of: &'static [&'static str],
    /// Below this share it is part of ordinary traffic, and goes unmentioned.
    min_percent: u64,
    what: &'static str,
}

const GAPS: &[Gap] = &[
    Gap {
        counter: "unknown_link",
        of: &["packets"],
        min_percent: 0,
        what: "were not inspected: their link type is unknown to Weir, or encrypted",
    },
    Gap {
        counter: "too_deep",
        of: &["packets"],
        min_percent: 0,
        what: "were not inspected in full: their tunnels or tags are nested past the limit",
    },
    Gap {
        counter: "not_ip",
        of: &["packets"],
        min_percent: 50,
        what: "were not inspected: Weir found no IP packet in them",
    },
    Gap {
        counter: "bad_checksums",
        of: &["packets"],
        min_percent: 10,
        what: "were not reassembled: their checksums are wrong, as with offloading (see the key checksums)",
    },
    Gap {
        counter: "bytes_cut",
        of: &["bytes", "bytes_cut"],
        min_percent: 5,
        what: "were not inspected: the capture's snap length cut them off",
    },
    Gap {
        counter: "bytes_past_depth",
        of: &["bytes"],
        min_percent: 25,
        what: "were not reassembled: they lie past stream.depth",
    },
    Gap { counter: "flows_evicted", of: &["flows"], min_percent: 1, what: "were ended early: flow.max was reached" },
    Gap {
        counter: "flows_evicted_for_memory",
        of: &["flows"],
        min_percent: 1,
        what: "were ended early: flow.memory was reached",
    },
    Gap {
        counter: "flows_trimmed_for_memory",
        of: &["flows"],
        min_percent: 1,
        what: "lost bodies that were under way: flow.memory was reached",
    },
];

/// One sentence for each gap in what was inspected or recorded.
pub(crate) fn warnings(summary: &Summary, logs: &[LogSummary]) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(bundled) = &summary.bundled {
        warnings.extend(GAPS.iter().filter_map(|gap| gap.describe(bundled)));
    }
    for group in &summary.groups {
        let unknown = group.events.get("unparsed_unknown_link").copied().unwrap_or(0);
        if unknown > 0 {
            warnings.push(format!(
                "group {}: {} packets ({}) were neither filtered nor balanced: their link type is unknown to Weir, or \
                 encrypted",
                group.name,
                count(unknown),
                percent(unknown, group.counts.packets_in),
            ));
        }
    }
    for log in logs.iter().filter(|log| log.dropped > 0) {
        warnings.push(format!("{} events were not written to {}", count(log.dropped), log.target));
    }
    warnings
}

/// A sentence for what the audit has found, and one if triage has had to give up much of its saving.
pub(crate) fn triage_warnings(triage: &TriageSummary) -> Vec<String> {
    const NAMED_RULES: usize = 8;
    let mut warnings = Vec::new();
    if triage.misses > 0 {
        let sids = Vec::from_iter(triage.missed_sids.keys().take(NAMED_RULES).cloned()).join(", ");
        warnings.push(format!(
            "triage misses alerts: the sensors had {} findings (sid {sids}) on flows that they got only for the audit; \
             give Weir the same rules and variables",
            count(triage.misses)
        ));
    }
    let all: u64 = triage.released.values().sum();
    for (reason, why) in
        [("behind", "it could not keep up; add capture.threads"), ("history_full", "history.memory was reached")]
    {
        if let Some(&flows) = triage.released.get(reason).filter(|&&flows| flows * 10 >= all) {
            warnings
                .push(format!("triage released {} flows undecided, which costs the sensors CPU: {why}", count(flows)));
        }
    }
    warnings
}

/// The packets whose innermost headers the bundled sensors could not reach.
pub(crate) fn undecoded(bundled: &BundledSummary) -> u64 {
    counter(bundled, "unknown_link") + counter(bundled, "too_deep")
}

pub(crate) fn counter(bundled: &BundledSummary, name: &str) -> u64 {
    bundled.counters.get(name).copied().unwrap_or(0)
}

impl Gap {
    fn describe(&self, bundled: &BundledSummary) -> Option<String> {
        // Frames of an unknown link type count as `not_ip` too, and have a warning of their own.
        let told_apart = if self.counter == "not_ip" { counter(bundled, "unknown_link") } else { 0 };
        let part = counter(bundled, self.counter).saturating_sub(told_apart);
        let whole: u64 = self.of.iter().map(|name| counter(bundled, name)).sum();
        if part == 0 || part.saturating_mul(100) < whole.saturating_mul(self.min_percent) {
            return None;
        }
        let amount = match self.of[0] {
            "bytes" => bytes(part),
            unit => format!("{} {unit}", count(part)),
        };
        Some(format!("{amount} ({}) {}", percent(part, whole), self.what))
    }
}
