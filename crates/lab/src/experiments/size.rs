//! The cores and sensors that a link needs, in proportion to what the sample cost.

use std::cmp::Ordering;

use super::fleet::{self, LOST, SENSOR_CPU, SLOWEST_CPU, SPLITTER_CPU};
use super::loss;
use crate::changes::{Changes, SENSORS};
use crate::context::Context;
use crate::report::{Chart, Metric, Report, Row, Section, Spread, Unit};
use crate::{Error, Result, noise};

const PER_CORE: Metric = Metric::new("rate_per_core", "Measured rate of one sensor core", Unit::Megabits);
const SENSOR_CORES: Metric = Metric::new("sensor_cores", "Estimated sensor cores", Unit::Cores);
const CAPTURE_CORES: Metric = Metric::new("capture_cores", "Estimated capture cores", Unit::Cores);
const SENSOR_COUNT: Metric = Metric::new("sensors", "Estimated sensors", Unit::Count);
const CORES: Metric = Metric::new("cores", "Estimated cores in all", Unit::Count);

const TRIAGE: &str = "triage";

/// The most sensors in one group, and the most capture threads.
const MAX_PER_SPLITTER: f64 = 256.0;

pub(super) fn run(cx: &Context<'_>) -> Result<Report> {
    let gbps = cx.lab.size.gbps.unwrap_or(1.0);
    let hash = Changes::of("balance.mode", "hash").with("shunt.encrypted", false).with("triage.enabled", false);
    let plain = hash.with("filter.mode", "off").with("locality.policy", "off");
    let staged = hash.with("filter.mode", "safe").with("locality.policy", "td");
    let lean =
        staged.with("balance.mode", "least-loaded").with("balance.key", "five-tuple").with("shunt.encrypted", true);
    let triaged = staged.with("shunt.encrypted", true).with("triage.enabled", true);
    let settings = [
        ("plain flow hash", plain.clone()),
        ("filter and locality", staged),
        ("also least-loaded, shunting", lean),
        (TRIAGE, triaged),
    ];
    let mut rows = Vec::from(settings.map(|(label, changes)| Row::new("", label, changes)));
    fleet::measure(cx, rows.iter_mut().collect(), |_| plain.clone())?;

    let mut report = Report::new(format!("What does a link of {gbps} Gbit/s need? An estimate"));
    let kernel_cpu = match loss::kernel_cost(cx) {
        Ok(seconds) => {
            report.note("Capture cores include the kernel's work for each packet, as measured on a virtual link. A real card differs, and sending to sensors behind other interfaces costs more.");
            seconds
        }
        Err(Error::Engine(weir_engine::Error::Io(weir_io::Error::Privilege { .. }))) => {
            report.note("Capture cores leave out the kernel's work for each packet, which is most of it. Run as root to have it measured.");
            0.0
        }
        Err(error) => return Err(error),
    };
    // How many samples the link carries each second, with room to spare.
    let scale = gbps * 1e9 / cx.trace.bits() / cx.lab.size.utilisation;
    for row in &mut rows {
        extrapolate(row, cx, scale, kernel_cpu);
    }
    conclude(&mut report, cx, gbps, &rows);
    fleet::note_if_silent(&mut report, &rows);
    report.sections.push(Section {
        id: "estimate",
        title: "Estimated needs",
        text: format!(
            "The sample was split over {} sensors. Sensor cores are the slowest one's CPU time, times that number, scaled \
             to the link's rate, with no core over {:.0}% busy. Each sensor has one core.",
            cx.lab.sensors,
            100.0 * cx.lab.size.utilisation
        ),
        axis: "Stages",
        columns: vec![SENSOR_CPU, PER_CORE, SENSOR_CORES, CAPTURE_CORES, SENSOR_COUNT, CORES, LOST],
        charts: [SENSOR_CORES, PER_CORE].map(Chart::Bars).into(),
        rows,
    });
    Ok(report)
}

fn extrapolate(row: &mut Row, cx: &Context<'_>, scale: f64, kernel_cpu: f64) {
    for run in 0..row.runs(SENSOR_CPU).len() {
        let [total, slowest, splitter] = [SENSOR_CPU, SLOWEST_CPU, SPLITTER_CPU].map(|metric| row.runs(metric)[run]);
        let (sensors, capture) = (slowest * f64::from(cx.lab.sensors) * scale, (splitter + kernel_cpu) * scale);
        row.record(PER_CORE, cx.trace.bits() / total / 1e6);
        row.record(SENSOR_CORES, sensors);
        row.record(CAPTURE_CORES, capture);
        row.record(SENSOR_COUNT, sensors.ceil().max(1.0));
        row.record(CORES, (sensors + capture).ceil().max(1.0));
    }
}

/// The cores in all, not rounded up.
fn cores_by_run(row: &Row) -> Vec<f64> {
    row.runs(SENSOR_CORES).iter().zip(row.runs(CAPTURE_CORES)).map(|(sensors, capture)| sensors + capture).collect()
}

/// Of the rows that lose no finding, the one with the fewest cores in all, then the fewest sensors, then the most room
/// to spare. The first row is the baseline, so it loses none.
fn cheapest(rows: &[Row]) -> &Row {
    let cost =
        |row: &Row| [row.median(CORES).ceil(), row.median(SENSOR_COUNT).ceil(), Spread::of(&cores_by_run(row)).median];
    let sound = rows.iter().filter(|row| fleet::loses_nothing(row));
    sound.min_by(|a, b| cost(a).partial_cmp(&cost(b)).unwrap_or(Ordering::Equal)).unwrap_or(&rows[0])
}

fn conclude(report: &mut Report, cx: &Context<'_>, gbps: f64, rows: &[Row]) {
    let whole = |row: &Row, metric| row.median(metric).ceil();
    for row in rows {
        let (sensors, cores) = (whole(row, SENSOR_COUNT), whole(row, CORES));
        report.conclude(format!("Estimate for “{}”: sensors: {sensors}, cores in all: {cores}.", row.label));
    }
    // Triage costs the sensors' protocol logs, which is for the user to decide.
    let wants_triage = cx.base().is_ok_and(|config| config.has_triage());
    let rows = if wants_triage { rows } else { &rows[..rows.len() - 1] };
    if !wants_triage {
        report.conclude("With triage the sensors log only the flows that they are given, so it is recommended only if you set triage.enabled.");
    }
    let chosen = cheapest(rows);
    let (sensors, threads) = (whole(chosen, SENSOR_COUNT), whole(chosen, CAPTURE_CORES).max(1.0));
    report.conclude(format!("Recommended for {gbps} Gbit/s: “{}”, with capture threads: {threads}.", chosen.label));
    for rival in rows.iter().filter(|row| row.label != chosen.label && fleet::loses_nothing(row)) {
        if !noise::differ(&cores_by_run(chosen), &cores_by_run(rival)) {
            report.conclude(format!("Its lead over “{}” is within the noise of the runs.", rival.label));
        }
    }
    let splitters = (sensors.max(threads) / MAX_PER_SPLITTER).ceil();
    if splitters > 1.0 {
        report.note(format!("That takes {splitters} splitters. The recommended config is for one of them."));
    }
    let [sensors, threads] = [sensors, threads].map(|count| (count / splitters).ceil() as i64);
    report.changes = chosen.changes.with(SENSORS, sensors).with("capture.threads", threads);
    let mean = cx.trace.bytes / cx.trace.packets;
    report.notes.insert(
        0,
        format!(
            "These are estimates, not measurements at {gbps} Gbit/s. They assume traffic like this sample (packets of \
             {mean} bytes on average), whole cores like this machine's, and cost that grows in proportion to the rate. \
             More flows at once miss the caches more often, and no flow can be faster than one sensor."
        ),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fewest_cores_in_all_win_unless_findings_are_lost() {
        // Each row's sensor cores, capture cores and lost findings.
        let chosen = |figures: [[f64; 3]; 3]| {
            let rows = [0, 1, 2].map(|index| {
                let ([sensors, capture, lost], mut row) =
                    (figures[index], Row::new("", index.to_string(), Changes::default()));
                let values = [sensors, capture, lost, sensors.ceil(), (sensors + capture).ceil()];
                for (metric, value) in [SENSOR_CORES, CAPTURE_CORES, LOST, SENSOR_COUNT, CORES].into_iter().zip(values)
                {
                    row.record(metric, value);
                }
                row
            });
            cheapest(&rows).label.clone()
        };
        assert_eq!(chosen([[8.0, 1.0, 0.0], [9.0, 2.0, 0.0], [10.0, 2.0, 0.0]]), "0");
        assert_eq!(chosen([[9.0, 1.0, 0.0], [7.0, 4.0, 0.0], [7.0, 2.0, 0.0]]), "2");
        assert_eq!(chosen([[9.0, 1.0, 0.0], [7.0, 1.0, 0.0], [3.0, 1.0, 1.0]]), "1");
    }
}
