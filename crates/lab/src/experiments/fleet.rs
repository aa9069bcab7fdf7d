//! Splits the sample over a fleet under each row's settings, and runs each of its sensors in turn.

use weir_engine::{Config, Summary};

use crate::changes::{Changes, SINKS};
use crate::context::Context;
use crate::report::{Metric, Report, Row, Unit, percent};
use crate::{Findings, Result, Runner, scratch};

pub(super) const PACKETS_REMOVED: Metric = Metric::new("packets_removed", "Packets removed", Unit::Percent);
pub(super) const BYTES_REMOVED: Metric = Metric::new("bytes_removed", "Bytes removed", Unit::Percent);
pub(super) const SENSOR_CPU: Metric = Metric::new("sensor_cpu", "Total sensor CPU", Unit::Seconds);
pub(super) const SLOWEST_CPU: Metric = Metric::new("slowest_sensor_cpu", "Slowest sensor's CPU", Unit::Seconds);
pub(super) const CPU_SAVED: Metric = Metric::new("sensor_cpu_saved", "Sensor CPU saved", Unit::Percent);
pub(super) const SPLITTER_CPU: Metric = Metric::new("splitter_cpu", "Splitter CPU", Unit::Seconds);
pub(super) const MEAN_RUN: Metric = Metric::new("mean_run", "Mean run of one service", Unit::Packets);
pub(super) const FINDINGS: Metric = Metric::new("findings", "Findings", Unit::Count);
pub(super) const LOST: Metric = Metric::new("findings_lost", "Findings lost", Unit::Count);

struct Run {
    split: Summary,
    cpu: f64,
    slowest_cpu: f64,
    findings: Findings,
}

/// Measures every row `lab.repeats` times, against the settings that `baseline` makes of its own.
///
/// A round runs each setting once, so that whatever slows the machine for a while slows them all.
pub(super) fn measure(cx: &Context<'_>, mut rows: Vec<&mut Row>, baseline: impl Fn(&Changes) -> Changes) -> Result<()> {
    let mut settings: Vec<(Changes, Config)> = Vec::new();
    let mut index_of = |changes: Changes| -> Result<usize> {
        let config = cx.config(&changes)?;
        Ok(settings.iter().position(|known| known.1 == config).unwrap_or_else(|| {
            settings.push((changes, config));
            settings.len() - 1
        }))
    };
    let pairs = rows.iter().map(|row| Ok((index_of(baseline(&row.changes))?, index_of(row.changes.clone())?)));
    let pairs = pairs.collect::<Result<Vec<_>>>()?;
    let mut runner = cx.runner(&Changes::default())?;
    cx.progress.expect(settings.len() * cx.lab.repeats);
    let mut cpu_by_setting = vec![Vec::new(); settings.len()];
    for _ in 0..cx.lab.repeats {
        let runs = settings.iter().map(|(changes, _)| run(cx, &mut runner, changes)).collect::<Result<Vec<_>>>()?;
        for (row, &(baseline, own)) in rows.iter_mut().zip(&pairs) {
            record(row, &runs[own], &runs[baseline]);
        }
        for (cpu, run) in cpu_by_setting.iter_mut().zip(&runs) {
            cpu.push(run.cpu);
        }
    }
    for (row, &(baseline, _)) in rows.iter_mut().zip(&pairs).filter(|(_, (baseline, own))| baseline != own) {
        row.judge_noise(CPU_SAVED, SENSOR_CPU, &cpu_by_setting[baseline]);
    }
    Ok(())
}

fn run(cx: &Context<'_>, runner: &mut Runner, changes: &Changes) -> Result<Run> {
    cx.step(changes)?;
    // Once into nothing, since writing files costs more than splitting does.
    let (split, folder) = (cx.split(changes)?, scratch::folder()?);
    cx.split(&changes.with(SINKS, vec![format!("pcap:{}", folder.path().display())]))?;
    let sensors = runner.inspect_fleet(folder.path(), split.sensors.len())?;
    let times = || sensors.iter().map(|sensor| sensor.cpu.as_secs_f64());
    let (cpu, slowest_cpu) = (times().sum(), times().fold(0.0, f64::max));
    Ok(Run { split, cpu, slowest_cpu, findings: sensors.into_iter().flat_map(|sensor| sensor.findings).collect() })
}

fn record(row: &mut Row, run: &Run, baseline: &Run) {
    let counts = &run.split.counts;
    row.record(PACKETS_REMOVED, percent(counts.total_filtered() as f64, counts.packets_in as f64));
    row.record(BYTES_REMOVED, 100.0 - percent(counts.bytes_out as f64, counts.bytes_in as f64));
    row.record(SENSOR_CPU, run.cpu);
    row.record(SLOWEST_CPU, run.slowest_cpu);
    row.record(CPU_SAVED, 100.0 - percent(run.cpu, baseline.cpu));
    row.record(SPLITTER_CPU, run.split.cpu_seconds);
    row.record(MEAN_RUN, run.split.groups[0].mean_run_after);
    row.record(FINDINGS, run.findings.len() as f64);
    row.record_lost(LOST, baseline.findings.difference(&run.findings));
}

pub(super) fn loses_nothing(row: &Row) -> bool {
    row.spread(LOST).max == 0.0
}

/// The CPU that a row saves, in words that do not pass noise off as a result.
pub(super) fn saving(row: &Row) -> String {
    let (saved, size) = (row.spread(CPU_SAVED), Unit::Percent.show(row.median(CPU_SAVED).abs()));
    let range = format!("{} to {}", Unit::Percent.show(saved.min), Unit::Percent.show(saved.max));
    if row.runs(CPU_SAVED).len() < 2 {
        "has an effect on sensor CPU that one round cannot tell from noise".into()
    } else if row.is_within_noise(CPU_SAVED) || saved.median == 0.0 {
        format!("changes sensor CPU by no more than the noise (differences of {range})")
    } else if saved.median > 0.0 {
        format!("saves {size} of sensor CPU")
    } else {
        format!("costs {size} more sensor CPU")
    }
}

/// Warns if no finding could have been lost.
pub(super) fn note_if_silent(report: &mut Report, rows: &[Row]) {
    if rows.iter().all(|row| row.median(FINDINGS) == 0.0) {
        report.note("No rule fired on this traffic, so nothing here shows whether a setting would lose findings.");
    }
}
