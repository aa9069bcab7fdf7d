//! At what rate packets are lost, what that costs in findings, and what helps.

mod conclusions;
mod outcome;
mod replay_buffer;
mod testbed;

use weir_io::net::Pace;
use weir_rules::{Selection, Service};

use self::outcome::{
    BURSTS, HIGHEST, LOSS, MISSED, OFFERED, Outcome, PRUNED, SHED, SHEDDING, STEADY, Speeds, UNCHANGED, WITH_SHEDDING,
};
use self::replay_buffer::ReplayBuffer;
use self::testbed::{Testbed, Trial};
use crate::changes::{Changes, SENSORS, plain};
use crate::context::Context;
use crate::report::{Report, Row, percent};
use crate::{Findings, Result, With};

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

/// Replays at chosen rates.
struct Replays<'a> {
    cx: &'a Context<'a>,
    testbed: Testbed<'a>,
    pruned: Testbed<'a>,
    buffer: ReplayBuffer,
    /// What holds the sensor to its share.
    throttle: Changes,
    /// The rate at a load of 1.
    unit: f64,
}

pub(super) fn run(cx: &Context<'_>) -> Result<Report> {
    let lab = &cx.lab.loss;
    let (mut curves, mut remedies) = (curves(cx), remedies(cx));
    let mut limits = Vec::from([STEADY, BURSTS].map(|pace| Row::new("", pace, Changes::of(SHED, false))));
    let each_round = curves.len() + remedies.len() + limits.len() * (1 + usize::from(lab.search_steps));
    cx.progress.expect(3 + each_round * cx.lab.repeats);

    let speeds = Speeds::measure(cx)?;
    let (unit, cores) = (speeds.capacity * speeds.share, cx.base()?.sensor.workers as f64);
    let budget = Changes::of("sensor.cpu_budget", format!("{:.1}%", 100.0 * speeds.share * cores));
    let mut replays = Replays {
        cx,
        testbed: Testbed::new(cx, None)?,
        pruned: Testbed::new(cx, Some(&services_in_use(cx)))?,
        buffer: ReplayBuffer::new(&cx.trace, unit / 8.0 * lab.duration.as_secs_f64(), cx.with != With::Weir)?,
        throttle: if speeds.share < 1.0 { budget } else { Changes::default() },
        unit,
    };
    let reference = replays.at(GENTLE, false, &Row::new("", "reference", Changes::of(SHED, false)))?;
    for _ in 0..cx.lab.repeats {
        for (load, row) in &mut curves {
            record(row, &replays.at(*load, row.series == BURSTS, row)?, &reference.findings);
        }
        for row in &mut remedies {
            record(row, &replays.at(lab.overload, true, row)?, &reference.findings);
        }
        for row in &mut limits {
            row.record(HIGHEST, replays.highest_rate(row, speeds.sender.min(1.5 * speeds.capacity))? / 1e6);
        }
    }
    let curves = curves.into_iter().map(|(_, row)| row).collect();
    let (pruned_rules, replay_bits, passes) = (replays.pruned.rules(), replays.buffer.bits(), replays.buffer.passes);
    conclusions::report(cx, Outcome { speeds, curves, remedies, limits, reference, pruned_rules, replay_bits, passes })
}

/// The CPU seconds that the kernel takes to pass the whole sample over a virtual link and into a capture ring.
pub(super) fn kernel_cost(cx: &Context<'_>) -> Result<f64> {
    let trial = probe(cx)?;
    Ok(trial.kernel_cpu.as_secs_f64() * cx.trace.packets as f64 / trial.sent.packets.max(1) as f64)
}

/// A replay at top speed, to no sensor.
fn probe(cx: &Context<'_>) -> Result<Trial> {
    let mut buffer = ReplayBuffer::new(&cx.trace, PROBE_BYTES.min(8.0 * cx.trace.bytes as f64), false)?;
    Testbed::without_sensor(cx)?.trial(&mut buffer, Pace::Unlimited, &Changes::default())
}

impl Speeds {
    fn measure(cx: &Context<'_>) -> Result<Self> {
        cx.step("the sender's top speed")?;
        let sender = probe(cx)?.sent.bits_per_second();
        cx.step("the sensor's speed on a file")?;
        let inspection = cx.runner(&Changes::default())?.inspect(&cx.trace.files)?;
        let lab = &cx.lab.loss;
        if cx.with != With::Weir {
            let capacity = cx.trace.bits() / inspection.cpu.as_secs_f64().max(1e-3);
            return Ok(Self { sender, capacity: capacity.min(sender), share: 1.0 });
        }
        let cpu = inspection.cpu.as_secs_f64() + cx.split(&Changes::of(SENSORS, 1))?.cpu_seconds;
        let capacity = cx.trace.bits() / cpu * cx.base()?.sensor.workers as f64;
        let heaviest = lab.loads.iter().copied().fold(lab.overload, f64::max);
        Ok(Self { sender, capacity, share: (SENDER_MARGIN * sender / heaviest / capacity).clamp(0.01, 1.0) })
    }
}

/// Each with its load.
fn curves(cx: &Context<'_>) -> Vec<(f64, Row)> {
    let curve = |series: &'static str| {
        let row = move |&load| (load, Row::new(series, format!("{load}"), Changes::of(SHED, series == SHEDDING)));
        cx.lab.loss.loads.iter().map(row)
    };
    [STEADY, BURSTS, SHEDDING].into_iter().flat_map(curve).collect()
}

/// The first changes nothing. A row's series is the kind of its remedy.
fn remedies(cx: &Context<'_>) -> Vec<Row> {
    let (lab, base) = (&cx.lab.loss, Changes::of(SHED, false));
    let mut rows = vec![Row::new("", UNCHANGED, base.clone())];
    for (name, key, values) in [
        ("batch timeout", "capture.batch_timeout", &lab.batch_timeouts),
        ("capture ring", "capture.ring_size", &lab.ring_sizes),
        ("sensor queue", "sink.queue", &lab.queues),
    ] {
        rows.extend(values.iter().map(|value| Row::new(name, plain(value), base.with(key, value.clone()))));
    }
    rows.extend([Row::new("", PRUNED, base), Row::new("", WITH_SHEDDING, Changes::of(SHED, true))]);
    rows
}

fn services_in_use(cx: &Context<'_>) -> Selection {
    let mut left = SERVICES_KEPT * cx.trace.services.iter().map(|service| service.1).sum::<u64>() as f64;
    let mut services = Vec::new();
    for (port, packets) in &cx.trace.services {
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
        self.cx.step(format_args!("{} at {:.0} Mbit/s", row.name(), load * self.unit / 1e6))?;
        let pace = self.pace(load * self.unit, in_bursts);
        let testbed = if row.label == PRUNED { &mut self.pruned } else { &mut self.testbed };
        testbed.trial(&mut self.buffer, pace, &row.changes.and(&self.throttle))
    }

    /// The highest rate that loses nothing, from `ceiling` down, with the sensor at full speed. 0 if there is none.
    fn highest_rate(&mut self, row: &Row, ceiling: f64) -> Result<f64> {
        let (mut low, mut high, mut best) = (ceiling / SEARCH_RANGE, ceiling, 0.0_f64);
        let steps = usize::from(self.cx.lab.loss.search_steps);
        for step in 0..=steps {
            let rate = if step == 0 { high } else { (low * high).sqrt() };
            self.cx.step(format_args!("searching, {} at {:.0} Mbit/s", row.label, rate / 1e6))?;
            let pace = self.pace(rate, row.label == BURSTS);
            match self.testbed.trial(&mut self.buffer, pace, &row.changes)? {
                Trial { lost: 0, sent, .. } if step == 0 => {
                    self.cx.progress.skip(steps);
                    return Ok(sent.bits_per_second());
                }
                Trial { lost: 0, sent, .. } => {
                    low = rate;
                    best = best.max(sent.bits_per_second());
                }
                _ => high = rate,
            }
        }
        Ok(best)
    }

    fn pace(&self, rate: f64, in_bursts: bool) -> Pace {
        match self.buffer.duration().as_secs_f64() {
            seconds if in_bursts && seconds > 0.0 => Pace::Speed(rate * seconds / self.buffer.bits()),
            _ => Pace::BitsPerSecond(rate),
        }
    }
}
