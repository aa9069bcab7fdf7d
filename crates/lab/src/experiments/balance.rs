//! How evenly each mode spreads the traffic.

use weir_engine::SensorSummary;

use crate::Result;
use crate::changes::{Changes, SENSORS, plain};
use crate::context::Context;
use crate::report::{Chart, Metric, Report, Row, Section, Unit, percent};

const PACKETS: Metric = Metric::new("busiest_packets", "Busiest sensor's packets, over a fair share", Unit::Percent);
const BYTES: Metric = Metric::new("busiest_bytes", "Busiest sensor's bytes, over a fair share", Unit::Percent);
const FLOWS: Metric = Metric::new("busiest_flows", "Busiest sensor's flows, over a fair share", Unit::Percent);

/// The points of excess that `least-loaded` must remove to be worth its drawback.
const WORTH_CHANGING: f64 = 5.0;

pub(super) fn run(cx: &Context<'_>) -> Result<Report> {
    let lab = &cx.lab.balance;
    let mut sizes = lab.sensors.clone();
    sizes.push(cx.lab.sensors.into());
    sizes.sort_by_key(toml::Value::as_integer);
    sizes.dedup();
    let mut rows = Vec::new();
    for mode in &lab.modes {
        // Only a hash has a key.
        let keys = if plain(mode) == "hash" { lab.keys.clone() } else { vec!["five-tuple".into()] };
        for key in keys {
            let series = if plain(mode) == "hash" { format!("{} hash", plain(&key)) } else { plain(mode) };
            let changes = Changes::of("balance.mode", mode.clone()).with("balance.key", key);
            rows.extend(sizes.iter().map(|size| Row::new(&series, plain(size), changes.with(SENSORS, size.clone()))));
        }
    }
    cx.progress.expect(rows.len());
    for row in &mut rows {
        cx.step(&row.changes)?;
        let sensors = cx.split(&row.changes)?.sensors;
        row.record(PACKETS, excess(&sensors, |sensor| sensor.packets));
        row.record(BYTES, excess(&sensors, |sensor| sensor.bytes));
        row.record(FLOWS, excess(&sensors, |sensor| sensor.flows));
    }

    let mut report = Report::new("How evenly is the traffic spread?");
    conclude(&mut report, cx, &rows);
    report.sections.push(Section {
        id: "sensors",
        title: "Imbalance by size of fleet",
        text: "0% is a perfect split, and 100% is twice the fair share. The same capture always splits the same way, \
               so each setting runs once."
            .into(),
        axis: "Sensors",
        columns: vec![PACKETS, BYTES, FLOWS],
        charts: [PACKETS, BYTES, FLOWS].map(Chart::Lines).into(),
        rows,
    });
    Ok(report)
}

fn excess(sensors: &[SensorSummary], share: fn(&SensorSummary) -> u64) -> f64 {
    let (most, total) = (sensors.iter().map(share).max().unwrap_or(0), sensors.iter().map(share).sum::<u64>());
    percent(most as f64 * sensors.len() as f64, total as f64) - 100.0
}

fn conclude(report: &mut Report, cx: &Context<'_>, rows: &[Row]) {
    let (sensors, trace) = (cx.lab.sensors, &cx.trace);
    let fleet: Vec<_> = rows.iter().filter(|row| row.label == sensors.to_string()).collect();
    let each: Vec<_> = fleet.iter().map(|row| format!("{} with {}", row.show(PACKETS), row.series)).collect();
    report.conclude(format!(
        "The busiest of {sensors} sensors gets more than its share of packets by {}.",
        each.join(", ")
    ));
    if let Some(limit) = trace.packets.checked_div(trace.largest_flow_packets) {
        let share = Unit::Percent.show(percent(trace.largest_flow_packets as f64, trace.packets as f64));
        report.conclude(format!(
            "The largest flow has {share} of the packets and cannot be divided, so no mode can even out a fleet larger than {limit}."
        ));
    }
    let find = |series| fleet.iter().find(|row| row.series == series);
    let chosen = match (find("five-tuple hash"), find("least-loaded")) {
        (Some(hash), Some(least)) if hash.median(PACKETS) - least.median(PACKETS) >= WORTH_CHANGING => {
            report
                .note("Two splitters that use least-loaded do not agree on a flow's sensor, and a restart forgets it.");
            Some(*least)
        }
        (Some(hash), _) => Some(*hash),
        _ => crate::report::lowest(fleet.iter().copied(), PACKETS),
    };
    if let Some(chosen) = chosen {
        report.conclude(format!("Recommended for {sensors} sensors: {}.", chosen.series));
        report.changes = chosen.changes.clone();
    }
    if let count @ 1.. = cx.rules.set().across_flows().count() {
        report.note(format!(
            "Rules that count or keep state across flows: {count}. With external sensors only the home-host key keeps an \
             inside host's flows together for them, at the price in balance shown here."
        ));
    }
}
