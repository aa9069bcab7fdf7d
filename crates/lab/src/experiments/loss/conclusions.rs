//! The report of the loss experiment.

use super::outcome::{HIGHEST, LOSS, MISSED, OFFERED, Outcome, PRUNED, SHED, Speeds, WITH_SHEDDING};
use crate::changes::{Changes, SENSORS};
use crate::context::Context;
use crate::report::{Chart, Report, Row, Section, Unit, lowest};
use crate::{Result, With};

pub(super) fn report(cx: &Context<'_>, outcome: Outcome) -> Result<Report> {
    let mut report = Report::new("When are packets lost, and what helps?");
    conclude_on_limits(&mut report, &outcome);
    conclude_on_remedies(&mut report, cx, &outcome);
    notes(&mut report, cx, &outcome);
    let config = cx.base()?;
    let live = &config.capture.live;
    let about_remedies = format!(
        "With the capture's own bursts, at a load of {}. Each row changes one thing from a batch timeout of {}, a capture \
         ring of {}, a sensor queue of {}, all rules and no shedding. The batch timeout is to a capture ring what \
         interrupt coalescing is to a card. Pruning keeps the rules for the services that carry 99% of the packets.",
        cx.lab.loss.overload,
        humantime::format_duration(live.batch_timeout),
        live.ring_size,
        config.groups[0].sink.queue,
    );
    report.sections = vec![
        Section {
            id: "rates",
            title: "Loss against rate",
            text:
                "A load of 1 is what the sensor manages on a file. “Own bursts” keeps the capture's timing, sped up to \
                   the same mean rate. Packets that are shed count as lost."
                    .into(),
            axis: "Load",
            columns: vec![OFFERED, LOSS, MISSED],
            charts: vec![Chart::Curve { x: OFFERED, y: LOSS }, Chart::Curve { x: LOSS, y: MISSED }],
            rows: outcome.curves,
        },
        Section {
            id: "remedies",
            title: "What each remedy buys",
            text: about_remedies,
            axis: "Setting",
            columns: vec![OFFERED, LOSS, MISSED],
            charts: [LOSS, MISSED].map(Chart::Bars).into(),
            rows: outcome.remedies,
        },
        Section {
            id: "limits",
            title: "Highest rate without loss",
            text: "Found by halving a range of rates, with the sensor at full speed and no shedding.".into(),
            axis: "Pace",
            columns: vec![HIGHEST],
            charts: Vec::new(),
            rows: outcome.limits,
        },
    ];
    Ok(report)
}

fn conclude_on_limits(report: &mut Report, Outcome { speeds, limits, .. }: &Outcome) {
    let rate = |row: &Row| match row.median(HIGHEST) {
        0.0 => "below every rate tried".to_owned(),
        _ => row.show(HIGHEST),
    };
    let [steady, bursts] = [0, 1].map(|index| rate(&limits[index]));
    report.conclude(format!(
        "The highest rate without loss is {steady} when steady, and {bursts} with the capture's own bursts."
    ));
    if speeds.capacity > speeds.sender {
        let [capacity, sender] = [speeds.capacity, speeds.sender].map(|rate| Unit::Megabits.show(rate / 1e6));
        report.conclude(format!(
            "The true limit may be higher: this machine replays at most {sender}, and the sensor does {capacity} on a file."
        ));
    }
}

fn conclude_on_remedies(report: &mut Report, cx: &Context<'_>, outcome: &Outcome) {
    let (base, remedies) = (&outcome.remedies[0], &outcome.remedies[1..]);
    let effect =
        |row: &Row| format!("{} of packets are lost and {} of findings missed", row.show(LOSS), row.show(MISSED));
    report.conclude(format!("Overloaded at {}, {}.", base.show(OFFERED), effect(base)));
    let mut changes = Changes::of(SENSORS, 1).with(SHED, true);
    for kind in remedies.chunk_by(|a, b| a.series == b.series).filter(|rows| !rows[0].series.is_empty()) {
        let name = &kind[0].series;
        match lowest(kind.iter().filter(|row| row.is_clearly_below(base, LOSS)), LOSS) {
            Some(best) => {
                report.conclude(format!("With a {name} of {}, {}.", best.label, effect(best)));
                changes = changes.and(&best.changes.without(SHED));
            }
            None => report.conclude(format!("No other {name} clearly helps.")),
        }
    }
    for row in remedies {
        if row.label == PRUNED {
            let [kept, all] = [outcome.pruned_rules, cx.rules.counts().loaded].map(|n| Unit::Count.show(n as f64));
            report.conclude(format!("With the rules pruned from {all} to {kept}, {}.", effect(row)));
        } else if row.label == WITH_SHEDDING {
            report.conclude(format!("With shedding, {}.", effect(row)));
            changes = changes.with(SHED, !base.is_clearly_below(row, MISSED));
        }
    }
    report.conclude(format!("Recommended: {}.", changes.without(SENSORS)));
    report.changes = changes;
}

fn notes(report: &mut Report, cx: &Context<'_>, outcome: &Outcome) {
    let Outcome { speeds: Speeds { share, .. }, reference, replay_bits, passes, .. } = outcome;
    if *share < 1.0 {
        report.note(format!(
            "This machine cannot replay fast enough to overload the sensor. For the curves and the remedies it was held \
             to {:.0}% of its speed, so their rates are lower than its real ones.",
            100.0 * share
        ));
    }
    let size = bytesize::ByteSize((replay_bits / 8.0) as u64).display().si();
    report.note(format!(
        "Each replay is {size}, so buffers absorb part of an overload that they would not if it lasted. \
         A longer lab.loss.duration tells more about sustained rates. The sender shares this machine's cores."
    ));
    if *passes > 1 {
        report.note(format!(
            "To fill a replay the sample is played up to {passes} times, with other client ports each time."
        ));
    }
    if cx.with != With::Weir {
        report.note(
            "Suricata has one thread and a ring of 32 MiB of its own, which is where it loses packets. The ring, the queue \
             and the batch timeout that vary here are Weir's, in front of it.",
        );
    }
    match (reference.findings.len(), reference.lost) {
        (0, _) => report.note("No rule fired on this traffic, so there were no findings to miss."),
        (findings, 0) => report.note(format!(
            "Missed findings are out of the {} of a slow replay. Rules with thresholds by host are left out.",
            Unit::Count.show(findings as f64)
        )),
        _ => report.note("Even the slow replay that findings are compared with lost packets. Is the machine busy?"),
    }
}
