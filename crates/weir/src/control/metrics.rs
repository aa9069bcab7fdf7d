//! A status in Prometheus's text format.

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use weir_engine::{GroupSummary, Reasons, SensorState, SensorSummary};
use weir_io::health::{self, Condition};

use crate::status::{RunSummary, Status};

/// A metric's name and help, and how to read it from a group or a sensor.
type Metric<T, V = u64> = (&'static str, &'static str, fn(&T) -> V);

const GROUP: &[Metric<GroupSummary>] = &[
    ("packets_in_total", "Packets offered: out + filtered + dropped + held.", |g| g.counts.packets_in),
    ("packets_out_total", "Packets delivered to sensors.", |g| g.counts.packets_out),
    ("bytes_in_total", "Bytes read.", |g| g.counts.bytes_in),
    ("bytes_out_total", "Bytes delivered to sensors.", |g| g.counts.bytes_out),
    ("held_packets", "Packets in buffers and queues.", |g| g.counts.held),
    ("flows", "Flows in the flow table.", |g| g.flows),
];

const GROUP_BY_REASON: &[Metric<GroupSummary, Reasons>] = &[
    ("filtered_total", "Packets left out on purpose.", |g| g.counts.filtered.clone()),
    ("dropped_total", "Packets lost.", |g| g.counts.dropped.clone()),
    ("bursts_total", "Bursts, by why their buffer was flushed.", |g| g.flushes.clone()),
    ("events_total", "Things worth knowing that cost no packet.", |g| g.events.clone()),
];

const SENSOR: &[Metric<SensorSummary>] = &[
    ("packets_total", "Packets delivered to the sensor.", |s| s.packets),
    ("bytes_total", "Bytes delivered to the sensor.", |s| s.bytes),
    ("flows_total", "Flows given to the sensor.", |s| s.flows),
    ("dropped_total", "Packets that the sensor's queue or sink dropped.", |s| s.dropped),
    ("reported_drops_total", "Packets that the sensor says it dropped itself.", |s| s.reported_drops),
    ("restarts_total", "Restarts of the sensor's process.", |s| s.restarts),
    ("up", "1 unless the sensor is down.", |s| u64::from(s.state != SensorState::Down)),
    ("draining", "1 while the sensor gets no new flows.", |s| u64::from(s.state == SensorState::Draining)),
    ("shedding", "1 while the sensor's traffic is being shed.", |s| u64::from(s.shedding)),
    ("queue_bytes", "Memory waiting in the sensor's queue.", |s| s.queue_bytes),
    ("queue_limit_bytes", "The most that may wait in the sensor's queue.", |s| s.queue_limit),
];

pub(super) fn render(status: &Status) -> String {
    let Status { run: RunSummary { summary, notes }, reloads, .. } = status;
    let mut page = Page::default();
    page.family("weir_build_info", "The version that runs.").sample(&[("version", &status.version)], 1);
    page.family("weir_healthy", "1 while /healthz passes.").sample(&[], u8::from(status.problems.is_empty()));
    page.family("weir_problems", "What keeps Weir from detecting or recording now, by kind.");
    for &condition in Condition::ALL {
        let problems = status.conditions.iter().filter(|problem| problem.condition == condition);
        page.sample(&[("condition", condition.name())], problems.count());
    }
    page.family("weir_problem_onsets_total", "Problems that have begun, also between two scrapes.");
    for &condition in Condition::ALL {
        page.sample(&[("condition", condition.name())], health::onsets(condition));
    }
    page.family("weir_capture_packets_total", "Packets read.").sample(&[], summary.capture.packets);
    page.family("weir_capture_bytes_total", "Bytes read.").sample(&[], summary.capture.bytes);
    page.family("weir_capture_dropped_total", "Packets that the kernel dropped.").sample(&[], summary.capture.dropped);
    for (name, help, read) in GROUP {
        page.family(&format!("weir_group_{name}"), help);
        for group in &summary.groups {
            page.sample(&[("group", &group.name)], read(group));
        }
    }
    for (name, help, read) in GROUP_BY_REASON {
        page.family(&format!("weir_group_{name}"), help);
        for group in &summary.groups {
            for (reason, count) in read(group) {
                page.sample(&[("group", &group.name), ("reason", &reason)], count);
            }
        }
    }
    page.family("weir_group_stage_off", "1 for each stage of the splitter that rules switch off.");
    for (group, stage) in
        BTreeSet::from_iter(notes.stages_off.iter().map(|it| (&it.group, it.restriction.stage.name())))
    {
        page.sample(&[("group", group), ("stage", stage)], 1);
    }
    for (name, help, read) in SENSOR {
        page.family(&format!("weir_sensor_{name}"), help);
        for sensor in &summary.sensors {
            page.sample(&[("group", &sensor.group), ("sensor", &sensor.name)], read(sensor));
        }
    }
    page.family("weir_rules", "Rules, by what came of loading them.")
        .sample(&[("state", "loaded")], summary.rules.loaded)
        .sample(&[("state", "failed")], summary.rules.failed);
    page.family("weir_alerts_total", "Alerts raised by bundled and external sensors.").sample(&[], summary.alerts);
    page.family("weir_sensor_alerts_total", "Alerts in an external sensor's EVE log.");
    for (id, alerts) in &notes.external_alerts {
        let (group, sensor) = id.split_once('/').unwrap_or(("", id));
        page.sample(&[("group", group), ("sensor", sensor)], alerts);
    }
    page.family("weir_log_lines_total", "Lines for each event log, by what became of them.");
    for log in &notes.logs {
        page.sample(&[("log", &log.target), ("result", "written")], log.written);
        page.sample(&[("log", &log.target), ("result", "dropped")], log.dropped);
    }
    if let Some(triage) = &notes.triage {
        page.family("weir_triage_released_total", "Flows that triage released, by reason.");
        for (reason, flows) in &triage.released {
            page.sample(&[("reason", reason)], flows);
        }
        page.family("weir_triage_misses_total", "Findings on flows that only the audit released.")
            .sample(&[], triage.misses);
        page.family("weir_triage_undecided_flows", "Flows that triage holds.").sample(&[], triage.undecided_flows);
        page.family("weir_triage_history_bytes", "The memory of their history.").sample(&[], triage.history_bytes);
    }
    if let Some(bundled) = &summary.bundled {
        // Levels and totals are mixed here, so no type is claimed.
        page.family_of("untyped", "weir_bundled", "The bundled sensors' counters, which docs/limits.md explains.");
        for (name, value) in &bundled.counters {
            page.sample(&[("name", name)], value);
        }
    }
    page.family("weir_reloads_total", "Reloads, by result.")
        .sample(&[("result", "ok")], reloads.ok)
        .sample(&[("result", "failed")], reloads.failed);
    page.family("process_resident_memory_bytes", "Resident memory.").sample(&[], status.resident_bytes);
    page.family("process_cpu_seconds_total", "User and system CPU time.").sample(&[], summary.cpu_seconds);
    page.text
}

#[derive(Default)]
struct Page {
    text: String,
    family: String,
}

impl Page {
    /// By Prometheus's convention, a name that ends in `_total` is a counter.
    fn family(&mut self, name: &str, help: &str) -> &mut Self {
        self.family_of(if name.ends_with("_total") { "counter" } else { "gauge" }, name, help)
    }

    fn family_of(&mut self, kind: &str, name: &str, help: &str) -> &mut Self {
        let _infallible = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        self.family = name.to_owned();
        self
    }

    fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) -> &mut Self {
        let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labels: Vec<_> = labels.iter().map(|(key, text)| format!("{key}=\"{}\"", escape(text))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _infallible = writeln!(self.text, "{}{labels} {value}", self.family);
        self
    }
}
