//! At what rate packets are lost, what that costs in findings, and what helps.

mod conclusions;
mod rig;
mod tape;

use weir_io::net::Pace;
use weir_rules::{Selection, Service};

use self::rig::{Rig, Trial};
use self::tape::Tape;
use super::percent;
use crate::bench::{Bench, Changes, SENSORS, plain};
use crate::report::{Metric, Report, Row, Unit};
use crate::{Findings, Result, With};

const OFFERED: Metric = Metric::new("offered_rate", "Offered rate", Unit::Megabits);
const LOSS: Metric = Metric::new("packet_loss", "Packets lost", Unit::Percent);
const MISSED: Metric = Metric::new("findings_missed", "Findings missed", Unit::Percent);
const HIGHEST: Metric = Metric::new("highest_rate", "Highest rate without loss", Unit::Megabits);

const SHED: &str = "overload.shed";
const STEADY: &str = "steady";
const BURSTS: &str = "own bursts";
const SHEDDING: &str = "steady with shedding";
const UNCHANGED: &str = "no remedy";
const WITH_SHEDDING: &str = "shedding";
const PRUNED: &str = "pruned rules";

/// The load of the replay whose findings the others are compared with.
const GENTLE: f64 = 0.4;
/// How much of the sample is sent to see how fast the sender is.
const PROBE_BYTES: f64 = 128e6;
/// The share of its top speed that the sender keeps up while the sensor competes with it.
const SENDER_MARGIN: f64 = 0.8;
/// The search for the highest rate goes down to this fraction of where it starts.
const SEARCH_RANGE: f64 = 8.0;
/// Pruning keeps the services that carry this share of the packets.
const SERVICES_KEPT: f64 = 0.99;

/// What the experiment found out before it chose its rates, all in bits per second.
struct Setup {
    /// The fastest that this machine can replay.
    sender: f64,
    /// What the sensor manages on a file.
    capacity: f64,
    /// The share of that which it is allowed, so that the sender can overload it.
    share: f64,
}

struct Outcome {
    setup: Setup,
    curves: Vec<Row>,
    remedies: Vec<Row>,
    limits: Vec<Row>,
    /// The gentle replay.
    reference: Trial,
    pruned_rules: u64,
    tape_bits: f64,
    laps: u32,
}

/// Replays at chosen rates.
struct Replays<'a> {
    bench: &'a Bench<'a>,
    rig: Rig<'a>,
    pruned: Rig<'a>,
    tape: Tape,
    /// What holds the sensor to its share.
    throttle: Changes,
    /// The rate at a load of 1.
    unit: f64,
}

pub(super) fn run(bench: &Bench<'_>) -> Result<Report> {
    let plan = &bench.plan.loss;
    let (mut curves, mut remedies) = (curves(bench), remedies(bench));
    let mut limits = Vec::from([STEADY, BURSTS].map(|pace| Row::new("", pace, Changes::of(SHED, false))));
    let each_round = curves.len() + remedies.len() + limits.len() * (1 + usize::from(plan.search_steps));
    bench.progress.expect(3 + each_round * bench.plan.repeats);

    let setup = Setup::measure(bench)?;
    let (unit, cores) = (setup.capacity * setup.share, bench.base()?.sensor.workers as f64);
    let budget = Changes::of("sensor.cpu_budget", format!("{:.1}%", 100.0 * setup.share * cores));
    let mut replays = Replays {
        bench,
        rig: Rig::new(bench, None)?,
        pruned: Rig::new(bench, Some(&services_in_use(bench)))?,
        tape: Tape::new(&bench.trace, unit / 8.0 * plan.duration.as_secs_f64(), bench.with != With::Weir)?,
        throttle: if setup.share < 1.0 { budget } else { Changes::default() },
        unit,
    };
    let reference = replays.at(GENTLE, false, &Row::new("", "reference", Changes::of(SHED, false)))?;
    for _ in 0..bench.plan.repeats {
        for (load, row) in &mut curves {
            record(row, &replays.at(*load, row.series == BURSTS, row)?, &reference.findings);
        }
        for row in &mut remedies {
            record(row, &replays.at(plan.overload, true, row)?, &reference.findings);
        }
        for row in &mut limits {
            row.record(HIGHEST, replays.highest_rate(row, setup.sender.min(1.5 * setup.capacity))? / 1e6);
        }
    }
    let curves = curves.into_iter().map(|(_, row)| row).collect();
    let (pruned_rules, tape_bits, laps) = (replays.pruned.rules(), replays.tape.bits(), replays.tape.laps);
    conclusions::report(bench, Outcome { setup, curves, remedies, limits, reference, pruned_rules, tape_bits, laps })
}

/// The CPU seconds that the kernel takes to pass the whole sample over a virtual link and into a capture ring.
pub(super) fn kernel_cost(bench: &Bench<'_>) -> Result<f64> {
    let trial = probe(bench)?;
    Ok(trial.kernel_cpu.as_secs_f64() * bench.trace.packets as f64 / trial.sent.packets.max(1) as f64)
}

/// A replay at top speed, to no sensor.
fn probe(bench: &Bench<'_>) -> Result<Trial> {
    let mut tape = Tape::new(&bench.trace, PROBE_BYTES.min(8.0 * bench.trace.bytes as f64), false)?;
    Rig::without_sensor(bench)?.trial(&mut tape, Pace::Unlimited, &Changes::default())
}

impl Setup {
    fn measure(bench: &Bench<'_>) -> Result<Self> {
        bench.step("the sender's top speed")?;
        let sender = probe(bench)?.sent.bits_per_second();
        bench.step("the sensor's speed on a file")?;
        let inspection = bench.runner(&Changes::default())?.inspect(&bench.trace.files)?;
        let plan = &bench.plan.loss;
        if bench.with != With::Weir {
            let capacity = bench.trace.bits() / inspection.cpu.as_secs_f64().max(1e-3);
            return Ok(Self { sender, capacity: capacity.min(sender), share: 1.0 });
        }
        let cpu = inspection.cpu.as_secs_f64() + bench.split(&Changes::of(SENSORS, 1))?.cpu_seconds;
        let capacity = bench.trace.bits() / cpu * bench.base()?.sensor.workers as f64;
        let heaviest = plan.loads.iter().copied().fold(plan.overload, f64::max);
        Ok(Self { sender, capacity, share: (SENDER_MARGIN * sender / heaviest / capacity).clamp(0.01, 1.0) })
    }
}

/// Each with its load.
fn curves(bench: &Bench<'_>) -> Vec<(f64, Row)> {
    let curve = |series: &'static str| {
        let row = move |&load| (load, Row::new(series, format!("{load}"), Changes::of(SHED, series == SHEDDING)));
        bench.plan.loss.loads.iter().map(row)
    };
    [STEADY, BURSTS, SHEDDING].into_iter().flat_map(curve).collect()
}

/// The first changes nothing. A row's series is the kind of its remedy.
fn remedies(bench: &Bench<'_>) -> Vec<Row> {
    let (plan, base) = (&bench.plan.loss, Changes::of(SHED, false));
    let mut rows = vec![Row::new("", UNCHANGED, base.clone())];
    for (name, key, values) in [
        ("batch timeout", "capture.batch_timeout", &plan.batch_timeouts),
        ("capture ring", "capture.ring_size", &plan.ring_sizes),
        ("sensor queue", "sink.queue", &plan.queues),
    ] {
        rows.extend(values.iter().map(|value| Row::new(name, plain(value), base.with(key, value.clone()))));
    }
    rows.extend([Row::new("", PRUNED, base), Row::new("", WITH_SHEDDING, Changes::of(SHED, true))]);
    rows
}

fn services_in_use(bench: &Bench<'_>) -> Selection {
    let mut left = SERVICES_KEPT * bench.trace.services.iter().map(|service| service.1).sum::<u64>() as f64;
    let mut services = Vec::new();
    for (port, packets) in &bench.trace.services {
        if left > 0.0 {
            let name = format!("{}/{}", port.number, if port.is_tcp { "tcp" } else { "udp" });
            services.extend(name.parse::<Service>());
        }
        left -= *packets as f64;
    }
    Selection { services: Some(services), ..Selection::default() }
}

fn record(row: &mut Row, trial: &Trial, reference: &Findings) {
    row.record(OFFERED, trial.sent.bits_per_second() / 1e6);
    row.record(LOSS, percent(trial.lost as f64, trial.sent.packets as f64));
    row.record(MISSED, percent(reference.difference(&trial.findings).count() as f64, reference.len() as f64));
}

impl Replays<'_> {
    fn at(&mut self, load: f64, in_bursts: bool, row: &Row) -> Result<Trial> {
        self.bench.step(format_args!("{} at {:.0} Mbit/s", row.name(), load * self.unit / 1e6))?;
        let pace = self.pace(load * self.unit, in_bursts);
        let rig = if row.label == PRUNED { &mut self.pruned } else { &mut self.rig };
        rig.trial(&mut self.tape, pace, &row.changes.and(&self.throttle))
    }

    /// The highest rate that loses nothing, from `ceiling` down, with the sensor at full speed. 0 if there is none.
    fn highest_rate(&mut self, row: &Row, ceiling: f64) -> Result<f64> {
        let (mut low, mut high, mut best) = (ceiling / SEARCH_RANGE, ceiling, 0.0_f64);
        let steps = usize::from(self.bench.plan.loss.search_steps);
        for step in 0..=steps {
            let rate = if step == 0 { high } else { (low * high).sqrt() };
            self.bench.step(format_args!("searching, {} at {:.0} Mbit/s", row.label, rate / 1e6))?;
            let pace = self.pace(rate, row.label == BURSTS);
            match self.rig.trial(&mut self.tape, pace, &row.changes)? {
                Trial { lost: 0, sent, .. } if step == 0 => {
                    self.bench.progress.skip(steps);
                    return Ok(sent.bits_per_second());
                }
                Trial { lost: 0, sent, .. } => (low, best) = (rate, best.max(sent.bits_per_second())),
                _ => high = rate,
            }
        }
        Ok(best)
    }

    fn pace(&self, rate: f64, in_bursts: bool) -> Pace {
        match self.tape.duration().as_secs_f64() {
            seconds if in_bursts && seconds > 0.0 => Pace::Speed(rate * seconds / self.tape.bits()),
            _ => Pace::BitsPerSecond(rate),
        }
    }
}
