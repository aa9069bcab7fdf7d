//! What more workers gain, with many flows and with one.

use std::path::PathBuf;

use super::fleet::{FINDINGS, LOST};
use crate::changes::{Changes, plain};
use crate::context::Context;
use crate::report::{Chart, Metric, Report, Row, Section, Unit, lowest};
use crate::{Result, With, config, scratch, synthetic};

const SPEED_UP: Metric = Metric::new("speed_up", "Speed-up over one worker", Unit::Times);
const WALL: Metric = Metric::new("wall_time", "Wall time", Unit::Seconds);
const CPU: Metric = Metric::new("sensor_cpu", "Sensor CPU", Unit::Seconds);

const WORKERS: &str = "sensor.workers";
const MODE: &str = "sensor.parallel";
/// The single flow is built in memory.
const MAX_FLOW_BYTES: usize = 128 << 20;

pub(super) fn run(cx: &Context<'_>) -> Result<Report> {
    let (mut many, mut one) = (rows(cx, &Changes::default()), rows(cx, &Changes::of("stream.depth", "0")));
    cx.progress.expect(2 * many.len() * cx.lab.repeats);
    measure(cx, &mut many, &cx.trace.files, "many flows")?;
    let folder = scratch::folder()?;
    let single = [folder.path().join("one-flow.pcap")];
    scratch::write(&single[0], synthetic::one_flow(&payloads(cx)?))?;
    measure(cx, &mut one, &single, "one flow")?;

    let mut report = Report::new("What do more workers gain?");
    conclude(&mut report, cx, &many, &one);
    let section = |id, title, text: &str, rows| Section {
        id,
        title,
        text: text.to_owned(),
        axis: "Workers",
        columns: vec![SPEED_UP, WALL, CPU, FINDINGS, LOST],
        charts: [SPEED_UP, CPU].map(Chart::Lines).into(),
        rows,
    };
    let about_one = "The capture's payloads strung into a single TCP connection, inspected without a depth limit.";
    report.sections.push(section("many", "Many flows", "The capture as it is, read as fast as the sensor can.", many));
    report.sections.push(section("one", "One flow", about_one, one));
    Ok(report)
}

/// The first has one worker, and is what the others are compared with.
fn rows(cx: &Context<'_>, common: &Changes) -> Vec<Row> {
    let lab = &cx.lab.parallel;
    let mut workers = [&[1.into()], &lab.workers[..]].concat();
    workers.sort_by_key(toml::Value::as_integer);
    workers.dedup();
    let modes = match cx.with {
        With::Weir => lab.modes.iter().map(|mode| (plain(mode), common.with(MODE, mode.clone()))).collect(),
        With::Suricata { .. } => vec![("autofp".to_owned(), common.clone())],
    };
    let row = |(mode, changes): &(String, Changes), count: &toml::Value| {
        Row::new(mode, plain(count), changes.with(WORKERS, count.clone()))
    };
    modes.iter().flat_map(|mode| workers.iter().map(move |count| row(mode, count))).collect()
}

fn measure(cx: &Context<'_>, rows: &mut [Row], captures: &[PathBuf], what: &str) -> Result<()> {
    let mut runners = rows.iter().map(|row| cx.runner(&row.changes)).collect::<Result<Vec<_>>>()?;
    let mut baseline = Vec::new();
    for _ in 0..cx.lab.repeats {
        let mut runs = Vec::new();
        for (row, runner) in rows.iter().zip(&mut runners) {
            cx.step(format_args!("{what}: {}", row.changes))?;
            runs.push(runner.inspect(captures)?);
        }
        // With one worker all modes do the same, so together they give a steadier baseline than any one.
        let alone = rows.iter().zip(&runs).filter(|(row, _)| row.label == "1").map(|(_, run)| run.wall.as_secs_f64());
        let alone = crate::report::Spread::of(&Vec::from_iter(alone)).median;
        baseline.push(alone);
        for (row, run) in rows.iter_mut().zip(&runs) {
            row.record(SPEED_UP, alone / run.wall.as_secs_f64());
            row.record(WALL, run.wall.as_secs_f64());
            row.record(CPU, run.cpu.as_secs_f64());
            row.record(FINDINGS, run.findings.len() as f64);
            row.record_lost(LOST, runs[0].findings.difference(&run.findings));
        }
    }
    for row in rows.iter_mut().filter(|row| row.label != "1") {
        row.judge_noise(SPEED_UP, WALL, &baseline);
    }
    Ok(())
}

fn payloads(cx: &Context<'_>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    cx.trace.read(|packet| {
        bytes.extend_from_slice(packet.payload());
        bytes.len() < MAX_FLOW_BYTES
    })?;
    Ok(bytes)
}

fn conclude(report: &mut Report, cx: &Context<'_>, many: &[Row], one: &[Row]) {
    let count = |row: &Row| row.label.parse().unwrap_or(1);
    let cores = config::cores();
    let most = many.iter().map(count).filter(|&workers| workers <= cores).max().unwrap_or(1);
    let [many_at_most, one_at_most] =
        [many, one].map(|rows| Vec::from_iter(rows.iter().filter(|row| count(row) == most)));
    for (what, rows) in [("many flows", &many_at_most), ("one flow", &one_at_most)] {
        let noise = |row: &Row| if row.is_within_noise(SPEED_UP) { ", within noise" } else { "" };
        let each: Vec<_> =
            rows.iter().map(|row| format!("{} ({}{})", row.show(SPEED_UP), row.series, noise(row))).collect();
        report.conclude(format!("With {what}, the speed-up of {most} workers is {}.", each.join(", ")));
    }
    if many.iter().any(|row| count(row) > cores) {
        report.note(format!("This machine gives the lab {cores} cores, so more workers than that cannot gain."));
    }
    if many.iter().any(|row| row.median(LOST) > 0.0) {
        report.note("Rules that depend on the order of different flows can fire differently with several workers.");
    }
    if cx.with != With::Weir {
        report.note(
            "Suricata runs as “single” with one worker, and as “autofp”, which adds a thread that reads, with more.",
        );
        return report.conclude(
            "Recommended: single-threaded Suricatas behind the splitter, whose number `weir lab size` gives.",
        );
    }
    // The default, unless another is clearly faster on one kind of traffic and not clearly slower on the other.
    let pairs: Vec<_> = many_at_most.iter().copied().zip(one_at_most.iter().copied()).collect();
    let usual = pairs.iter().find(|pair| pair.0.series == "conservative").unwrap_or(&pairs[0]);
    let beats = |a: &(&Row, &Row), b: &(&Row, &Row)| a.0.is_clearly_below(b.0, WALL) || a.1.is_clearly_below(b.1, WALL);
    let better = pairs.iter().filter(|pair| beats(pair, usual) && !beats(usual, pair)).map(|pair| pair.0);
    let chosen = lowest(better, WALL).unwrap_or(usual.0);
    report.changes = chosen.changes.with(crate::changes::SENSORS, 1);
    report.conclude(format!("Recommended on this machine: one sensor with {most} workers, in {} mode.", chosen.series));
}
