//! What each filter mode saves, and what it costs.

use super::fleet::{self, BYTES_REMOVED, CPU_SAVED, FINDINGS, LOST, PACKETS_REMOVED, SENSOR_CPU, SPLITTER_CPU};
use crate::Result;
use crate::changes::{Changes, SENSORS, plain};
use crate::context::Context;
use crate::report::{Chart, Report, Row, Section};

const SHUNT: &str = "shunt.encrypted";
const WITH_SHUNT: &str = "safe with shunting";

pub(super) fn run(cx: &Context<'_>) -> Result<Report> {
    let alone = Changes::of(SENSORS, 1).with("locality.policy", "off").with(SHUNT, false);
    let modes = cx.lab.filter.modes.iter();
    let mut rows: Vec<_> =
        modes.map(|mode| Row::new("", plain(mode), alone.with("filter.mode", mode.clone()))).collect();
    if let Some(safe) = rows.iter().find(|row| row.label == "safe") {
        rows.push(Row::new("", WITH_SHUNT, safe.changes.with(SHUNT, true)));
    }
    fleet::measure(cx, rows.iter_mut().collect(), |_| alone.with("filter.mode", "off"))?;

    let mut report = Report::new("What does the early filter save?");
    for row in rows.iter().filter(|row| row.label != "off") {
        let (removed, saving, lost) = (row.show(PACKETS_REMOVED), fleet::saving(row), row.show(LOST));
        report.conclude(format!("“{}” removes {removed} of packets and {saving}. Findings lost: {lost}.", row.label));
    }
    recommend(&mut report, &rows);
    fleet::note_if_silent(&mut report, &rows);
    report.sections.push(Section {
        id: "modes",
        title: "Filter modes",
        text: "One sensor, with locality buffers off so that only the filter counts. Savings and lost findings are \
               against the unfiltered run of the same round."
            .into(),
        axis: "Mode",
        columns: vec![PACKETS_REMOVED, BYTES_REMOVED, SENSOR_CPU, CPU_SAVED, SPLITTER_CPU, FINDINGS, LOST],
        charts: [PACKETS_REMOVED, CPU_SAVED, SENSOR_CPU, LOST].map(Chart::Bars).into(),
        rows,
    });
    Ok(report)
}

/// Never `stateless`: that it lost nothing on one capture is luck.
fn recommend(report: &mut Report, rows: &[Row]) {
    let sound = |label| rows.iter().find(|row| row.label == label && fleet::loses_nothing(row));
    let Some(safe) = sound("safe") else {
        report.changes = Changes::of("filter.mode", "off");
        return report.conclude("Recommended: no filter, since “safe” was not seen to keep every finding.");
    };
    report.changes = Changes::of("filter.mode", "safe");
    if sound(WITH_SHUNT).is_some_and(|shunt| shunt.is_clearly_below(safe, SENSOR_CPU)) {
        report.changes = report.changes.with(SHUNT, true);
        report.conclude("Recommended: “safe” with shunting.");
        report.note("With shunting, a sensor's flow logs count only the handshake of an encrypted flow.");
    } else {
        report.conclude("Recommended: “safe”.");
    }
}
