//! What locality buffers save, by policy, number, size and fleet.

use std::collections::BTreeMap;

use toml::Value;

use super::fleet::{self, CPU_SAVED, LOST, MEAN_RUN, SENSOR_CPU, SLOWEST_CPU, SPLITTER_CPU};
use crate::Result;
use crate::changes::{Changes, SENSORS, plain};
use crate::context::Context;
use crate::report::{Chart, Report, Row, Section, lowest};
use crate::trace::Trace;

const POLICY: &str = "locality.policy";
const BUFFERS: &str = "locality.buffers";
const SIZE: &str = "locality.size";
const PROPOSED: &str = "td with proposed types";
/// A traffic type needs one packet in this many to be worth a buffer of its own.
const LEAST_SHARE: u64 = 100;

type Types = BTreeMap<String, Vec<u16>>;

pub(super) fn run(cx: &Context<'_>) -> Result<Report> {
    let base = cx.base()?.groups.remove(0).stages.locality;
    let types = propose_types(&cx.trace, &base.types, &base.unbuffered, base.buffers / 2);
    let mut sections = sections(cx, &types);
    let rows = sections.iter_mut().flat_map(|section| &mut section.rows).collect();
    fleet::measure(cx, rows, |changes| {
        let off = Changes::of(POLICY, "off");
        changes.get(SENSORS).map_or(off.clone(), |sensors| off.with(SENSORS, sensors.clone()))
    })?;

    let mut report = Report::new("What do locality buffers save?");
    conclude(&mut report, cx, &sections, &types);
    fleet::note_if_silent(&mut report, &sections[0].rows);
    report.note("The sensors read their share from files, one at a time. On a live link they also compete for caches.");
    report.sections = sections;
    Ok(report)
}

fn sections(cx: &Context<'_>, types: &Types) -> Vec<Section> {
    let lab = &cx.lab.locality;
    let policy = |policy: &Value| Changes::of(POLICY, policy.clone());
    // The last is `td` by default, and stands for all where the policy is not what varies.
    let (off, last) = (&Value::from("off"), &lab.policies[lab.policies.len() - 1]);
    let sweep = |policies: &[&Value], key, values: &[Value]| -> Vec<Row> {
        let row = |own: &Value, value: &Value| Row::new(plain(own), plain(value), policy(own).with(key, value.clone()));
        policies.iter().flat_map(|own| values.iter().map(move |value| row(own, value))).collect()
    };
    let section = |id, title, axis, text: &str, charts: &[Chart], rows| Section {
        id,
        title,
        text: text.to_owned(),
        axis,
        columns: vec![SENSOR_CPU, SLOWEST_CPU, CPU_SAVED, MEAN_RUN, SPLITTER_CPU, LOST],
        charts: charts.to_vec(),
        rows,
    };
    let with_off = [off].into_iter().chain(lab.policies.iter().filter(|policy| *policy != off));
    let mut policies: Vec<_> = with_off.map(|own| Row::new("", plain(own), policy(own))).collect();
    if !types.is_empty() {
        let table: toml::Table = types
            .iter()
            .map(|(name, ports)| {
                (name.clone(), Value::from(ports.iter().map(|&port| i64::from(port)).collect::<Vec<_>>()))
            })
            .collect();
        policies.push(Row::new("", PROPOSED, Changes::of(POLICY, "td").with("locality.types", table)));
    }
    let about_policies = format!(
        "With {} sensors. SD chooses a buffer by both ports, D by the service's port, and TD gives some traffic types a \
         buffer of their own. Savings are against no buffers, with the same filter.",
        cx.lab.sensors
    );
    let (bars, lines) = ([SENSOR_CPU, MEAN_RUN].map(Chart::Bars), [CPU_SAVED, MEAN_RUN].map(Chart::Lines));
    let (all, by_fleet) = (Vec::from_iter(&lab.policies), [SENSOR_CPU, SLOWEST_CPU].map(Chart::Lines));
    let about_buffers =
        "More buffers mix fewer services, but each fills more slowly and is more often sent on its timeout.";
    let about_sizes =
        "A larger buffer gives longer runs, until its timeout comes first or it outgrows the sensor's cache.";
    let about_sensors = "Each sensor has buffers of its own, which fill more slowly in a larger fleet.";
    let mut sections = vec![
        section("policies", "Policies", "Policy", &about_policies, &bars, policies),
        section("buffers", "Number of buffers", "Buffers", about_buffers, &lines, sweep(&all, BUFFERS, &lab.buffers)),
        section("sizes", "Size of a buffer", "Size", about_sizes, &lines, sweep(&[last], SIZE, &lab.sizes)),
        section(
            "sensors",
            "Size of the fleet",
            "Sensors",
            about_sensors,
            &by_fleet,
            sweep(&[off, last], SENSORS, &lab.sensors),
        ),
    ];
    if lab.grid {
        let mut rows = sweep(&all, BUFFERS, &lab.buffers);
        for (key, values) in [(SIZE, &lab.sizes), (SENSORS, &lab.sensors)] {
            let cross = |row: &Row, value: &Value| {
                Row::new(&row.series, format!("{} / {}", row.label, plain(value)), row.changes.with(key, value.clone()))
            };
            rows = rows.iter().flat_map(|row| values.iter().map(|value| cross(row, value))).collect();
        }
        sections.push(section("grid", "Every combination", "Buffers / size / sensors", "", &[], rows));
    }
    sections
}

/// The busiest services, at most `room` of them. Ports of one `known` type stay together, under its name.
fn propose_types(trace: &Trace, known: &Types, unbuffered: &[u16], room: usize) -> Types {
    let mut packets: BTreeMap<String, (u64, Vec<u16>)> = BTreeMap::new();
    for (port, count) in trace.services.iter().filter(|(port, _)| !unbuffered.contains(&port.number)) {
        let kind = known.iter().find(|(_, ports)| ports.contains(&port.number));
        let own = || (format!("port-{}", port.number), vec![port.number]);
        let (name, ports) = kind.map_or_else(own, |(name, ports)| (name.clone(), ports.clone()));
        packets.entry(name).or_insert((0, ports)).0 += count;
    }
    let mut types: Vec<_> =
        packets.into_iter().filter(|(_, (count, _))| count * LEAST_SHARE >= trace.packets).collect();
    types.sort_by_key(|(_, (count, _))| std::cmp::Reverse(*count));
    types.into_iter().take(room).map(|(name, (_, ports))| (name, ports)).collect()
}

fn conclude(report: &mut Report, cx: &Context<'_>, sections: &[Section], types: &Types) {
    let policies = &sections[0].rows;
    report.conclude(format!("Without buffers, a sensor meets runs of {} of one service.", policies[0].show(MEAN_RUN)));
    for row in &policies[1..] {
        report.conclude(format!("“{}” makes that {}, and {}.", row.label, row.show(MEAN_RUN), fleet::saving(row)));
    }
    if !types.is_empty() {
        report.conclude(format!("Proposed traffic types: {}.", Vec::from_iter(types.keys().cloned()).join(", ")));
    }
    // Among dozens of noisy measurements one is always the lowest, so the current settings must be clearly beaten.
    let fleet = Value::from(cx.lab.sensors);
    let rows = sections.iter().flat_map(|section| &section.rows);
    let rows: Vec<_> = rows.filter(|row| row.changes.get(SENSORS).is_none_or(|size| *size == fleet)).collect();
    let base = cx.base().ok();
    let current = rows.iter().find(|row| cx.config(&row.changes).ok() == base && fleet::loses_nothing(row));
    let sound = rows.iter().copied().filter(|row| fleet::loses_nothing(row));
    match lowest(sound.filter(|row| current.is_none_or(|it| row.is_clearly_below(it, SENSOR_CPU))), SENSOR_CPU) {
        Some(best) => {
            report.changes = best.changes.without(SENSORS);
            report.conclude(format!("Recommended: {}, with {} of sensor CPU.", report.changes, best.show(SENSOR_CPU)));
        }
        None => report.conclude("Recommended: no change. Nothing beat the current settings by more than the noise."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Port;

    #[test]
    fn the_busiest_buffered_services_are_proposed() {
        let services = [(53, 400), (9092, 300), (80, 150), (8080, 140), (22, 20), (25, 5)];
        let services = services.map(|(number, packets)| (Port { number, is_tcp: true }, packets)).into();
        let trace = Trace { packets: 1015, services, ..Trace::default() };
        let known = Types::from([("web".into(), vec![80, 8080]), ("mail".into(), vec![25])]);
        let names = |room| Vec::from_iter(propose_types(&trace, &known, &[53], room).into_keys());
        assert_eq!(names(8), ["port-22", "port-9092", "web"]);
        assert_eq!(names(2), ["port-9092", "web"]);
    }
}
