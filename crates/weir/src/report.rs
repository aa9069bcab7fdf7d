//! The tables that say what each stage did, at the end of a run and in `weir status`.

use weir_engine::{BundledSummary, Counts, GroupSummary, Release, SensorState, SensorSummary, Summary, TriageSummary};

use crate::status::{Notes, RunSummary, Status};
use crate::text::{bytes, count, percent, printable, scaled, table, whole_seconds};

macro_rules! row {
    ($($cell:expr),*) => { vec![$($cell.to_string()),*] };
}

pub(crate) fn summary(RunSummary { summary, notes }: &RunSummary) -> String {
    let seconds = summary.seconds.max(1e-6);
    let external: u64 = notes.external_alerts.values().sum();
    format!(
        "{}{}{}{}{}Read {} packets in {seconds:.2} s ({}, {}), using {:.2} s of CPU.\n",
        groups(summary),
        notes.triage.as_ref().map(triage).unwrap_or_default(),
        // Under triage, the alerts that count are those of the sensors.
        summary
            .bundled
            .as_ref()
            .filter(|bundled| notes.triage.is_none() || !bundled.top_alerts.is_empty())
            .map(|bundled| alerts(summary.alerts - external, bundled))
            .unwrap_or_default(),
        external_alerts(notes),
        warnings(notes),
        count(summary.capture.packets),
        scaled(summary.capture.packets as f64 / seconds, "pps"),
        scaled(summary.capture.bytes as f64 * 8.0 / seconds, "bit/s"),
        summary.cpu_seconds,
    )
}

pub(crate) fn status(status: &Status) -> String {
    let Status { run: RunSummary { summary, notes }, reloads, .. } = status;
    let mut out = format!(
        "weir {}, process {}, up {}, {} of memory\nRules: {} loaded, {} failed. Alerts: {}. Reloads: {} done, {} failed.\n",
        status.version,
        status.pid,
        whole_seconds(summary.seconds),
        bytes(status.resident_bytes),
        count(summary.rules.loaded),
        count(summary.rules.failed),
        count(summary.alerts),
        reloads.ok,
        reloads.failed,
    );
    for problem in status.problems.iter().chain(&reloads.error) {
        out += &format!("Problem: {}\n", printable(problem));
    }
    out += &warnings(notes);
    format!(
        "{out}\n{}\n",
        (groups(summary) + &notes.triage.as_ref().map(triage).unwrap_or_default() + &external_alerts(notes)).trim_end()
    )
}

/// What triage has released and holds, and what its audit has found.
pub(crate) fn triage_line(triage: &TriageSummary) -> String {
    let [released, undecided, misses] =
        [triage.released.values().sum(), triage.undecided_flows, triage.misses].map(count);
    format!(
        "Triage: {released} flows released, {undecided} undecided in {}, {misses} audit misses.",
        bytes(triage.history_bytes)
    )
}

/// The rules and reasons that released the most packets, each with what `describe` says of its sid.
pub(crate) fn releases(triage: &TriageSummary, describe: impl Fn(u32) -> String) -> String {
    const LISTED: usize = 10;
    let mut rows = vec![row!["released for", "sid", "flows", "packets", "bytes", ""]];
    for Release { reason, sid, flows, packets, bytes: size, .. } in triage.top_releases.iter().take(LISTED) {
        let (number, rule) = sid.map(|sid| (sid.to_string(), printable(&describe(sid)))).unwrap_or_default();
        rows.push(row![reason, number, count(*flows), count(*packets), bytes(*size), rule]);
    }
    if rows.len() > 1 { table("<>>>><", &rows) } else { String::new() }
}

fn triage(triage: &TriageSummary) -> String {
    format!("{}\n{}\n", triage_line(triage), releases(triage, |_| String::new()))
}

fn warnings(notes: &Notes) -> String {
    notes.all_warnings().map(|warning| format!("Warning: {}.\n", printable(&warning))).collect()
}

fn external_alerts(notes: &Notes) -> String {
    if notes.external_alerts.values().all(|alerts| *alerts == 0) {
        return String::new();
    }
    let list: Vec<_> =
        notes.external_alerts.iter().map(|(id, alerts)| format!("{} from {id}", count(*alerts))).collect();
    format!("Alerts: {}.\n", list.join(", "))
}

/// The counters that mean that a limit kept traffic from being inspected in full, or an alert from being logged.
fn is_limit(counter: &str) -> bool {
    ["evicted", "forced", "limit", "overflowed", "dropped", "bad_checksums"].iter().any(|word| counter.contains(word))
}

fn alerts(total: u64, bundled: &BundledSummary) -> String {
    let mut rows = vec![row!["alerts", "priority", "sid", "message"]];
    for rule in &bundled.top_alerts {
        let message: String = rule.message.chars().take(90).collect();
        rows.push(row![count(rule.alerts), rule.priority, rule.sid, printable(&message)]);
    }
    let others = total.saturating_sub(bundled.top_alerts.iter().map(|rule| rule.alerts).sum());
    rows.extend((others > 0).then(|| row![count(others), "", "", "(other rules)"]));
    let mut out = if total == 0 { "No alerts.\n".to_owned() } else { table(">>><", &rows) + "\n" };
    let limits = bundled.counters.iter().filter(|(name, n)| **n > 0 && is_limit(name));
    let limits: Vec<_> = limits.map(|(name, n)| format!("{} {name}", count(*n))).collect();
    if !limits.is_empty() {
        out += &format!("Limits met: {}.\n", limits.join(", "));
    }
    out
}

fn groups(summary: &Summary) -> String {
    let mut out = String::new();
    if summary.groups.is_empty() {
        out += &(stages(&summary.counts) + "\n");
    }
    for group in &summary.groups {
        if summary.groups.len() > 1 {
            out += &format!("Group {}\n", group.name);
        }
        let members: Vec<_> = summary.sensors.iter().filter(|sensor| sensor.group == group.name).collect();
        out += &format!("{}\n{}\n{}", stages(&group.counts), sensors(&members), group_notes(group));
    }
    out
}

fn stages(counts: &Counts) -> String {
    let line = |stage: &str, packets, size: Option<u64>| {
        row![stage, count(packets), percent(packets, counts.packets_in), size.map(bytes).unwrap_or_default()]
    };
    let mut rows =
        vec![row!["stage", "packets", "share", "bytes"], line("in", counts.packets_in, Some(counts.bytes_in))];
    for (kind, reasons) in [("filtered", &counts.filtered), ("dropped", &counts.dropped)] {
        let before = rows.len();
        rows.extend(reasons.iter().filter(|r| *r.1 > 0).map(|(why, n)| line(&format!("{kind}: {why}"), *n, None)));
        if rows.len() == before {
            rows.push(line(kind, 0, None));
        }
    }
    rows.extend((counts.held > 0).then(|| line("held", counts.held, None)));
    rows.push(line("out", counts.packets_out, Some(counts.bytes_out)));
    table("<>>>", &rows)
}

fn sensors(sensors: &[&SensorSummary]) -> String {
    let total = sensors.iter().map(|sensor| sensor.packets).sum();
    let mut rows = vec![row!["sensor", "flows", "packets", "share", "bytes", "dropped", "sink", "state"]];
    for s in sensors {
        let (packets, share) = (count(s.packets), percent(s.packets, total));
        rows.push(row![s.name, count(s.flows), packets, share, bytes(s.bytes), count(s.dropped), s.sink, state(s)]);
    }
    table("<>>>>><<", &rows)
}

/// A sensor's state, with whatever is amiss.
pub(crate) fn state(sensor: &SensorSummary) -> String {
    let mut words = vec![sensor.state.to_string()];
    words.extend(sensor.faults.iter().map(ToString::to_string));
    words.extend((sensor.state == SensorState::Draining).then(|| format!("{} flows left", count(sensor.live_flows))));
    words.extend(sensor.shedding.then(|| "shedding".to_owned()));
    words.extend((sensor.reported_drops > 0).then(|| format!("reports {} drops", count(sensor.reported_drops))));
    words.extend((sensor.restarts > 0).then(|| format!("restarts: {}", sensor.restarts)));
    words.join(", ")
}

fn group_notes(group: &GroupSummary) -> String {
    let mut out = String::new();
    for (title, counters) in [("Bursts", &group.flushes), ("Seen", &group.events)] {
        let list: Vec<_> =
            counters.iter().filter(|c| *c.1 > 0).map(|(why, n)| format!("{} {why}", count(*n))).collect();
        if !list.is_empty() {
            out += &format!("{title}: {}.\n", list.join(", "));
        }
    }
    if group.mean_run_before > 0.0 && group.mean_run_after > 0.0 {
        let (before, after) = (group.mean_run_before, group.mean_run_after);
        out += &format!("Mean run of one service: {before:.1} packets before buffering, {after:.1} after.\n");
    }
    if out.is_empty() { out } else { out + "\n" }
}
