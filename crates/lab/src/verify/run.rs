//! The runs of a verification, and its outcome.

use std::collections::BTreeMap;
use std::time::Duration;

use weir_engine::{Config, Rules, Summary, TriageSummary};
use weir_io::Stop;
use weir_splitter::Profile;

use super::records::{FlowDifference, RecordDifference, Records};
use super::sending::Link;
use super::splits::{Split, Splits};
use super::stage::Stage;
use crate::runner::Logging;
use crate::{Error, Findings, Result, Runner, With, noise};

/// What some sensors were given, and what they made of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Trial {
    /// How many sensors.
    pub sensors: usize,
    /// The packets that they got together.
    pub packets: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Their CPU time together: the median of the runs.
    pub cpu: Duration,
    /// That of the slowest.
    pub slowest: Duration,
    /// The splitter's own CPU time, sending included.
    pub splitter_cpu: Duration,
    /// The part of that which gets the packets to the sensors, with the kernel's work at both ends.
    pub sending_cpu: Duration,
    /// The CPU time of sensors and splitter together, in each run.
    pub cpu_by_run: Vec<Duration>,
    /// What they found in the first run.
    pub findings: Findings,
}

/// The outcome of [`verify`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verification {
    /// One sensor on the whole capture.
    pub without: Trial,
    /// The fleet behind balancing alone, if there are several sensors.
    pub balanced: Option<Trial>,
    /// The fleet behind the whole splitter.
    pub with: Trial,
    /// The findings lost, by the first stage without which they were still there.
    pub blame: BTreeMap<Stage, Findings>,
    /// The findings that are lost with triage, and not without it.
    pub lost_in_triage: Findings,
    /// What triage released, if the group has it.
    pub triage: Option<TriageSummary>,
    /// How each type of EVE record differs with the splitter.
    pub records: BTreeMap<String, RecordDifference>,
    /// How the totals in flow records differ, if the sensor writes any.
    pub flows: Option<FlowDifference>,
    /// The sensor's message for each rule that fired, by sid.
    pub messages: BTreeMap<u32, String>,
    /// The link on which the cost of sending was measured.
    pub link: Link,
}

impl Verification {
    /// The share of the sensor's CPU time that is saved once the splitter's is paid. It is negative for a loss.
    pub fn net_saving(&self) -> Option<f64> {
        let (before, after) = (self.without.cpu, self.with.cpu + self.with.splitter_cpu);
        (!before.is_zero()).then(|| 1.0 - after.div_duration_f64(before))
    }

    /// Whether the runs show [`net_saving`](Self::net_saving) to be more than their noise. One run cannot.
    pub fn is_beyond_noise(&self) -> bool {
        let seconds = |trial: &Trial| Vec::from_iter(trial.cpu_by_run.iter().map(Duration::as_secs_f64));
        noise::differ(&seconds(&self.without), &seconds(&self.with))
    }
}

/// Runs a sensor on the files of `config`, and on what its first group makes of them, `runs` times in turn.
///
/// The group's sinks are not opened: each of its sensors gets a file under `TMPDIR`. The cost of sending is measured
/// on a private [`Link`] of their kind.
pub fn verify(with: &With, config: &Config, rules: &Rules, runs: usize, stop: &Stop) -> Result<Verification> {
    verify_over(config.groups.first().map_or(Link::Iface, Link::of), with, config, rules, runs, stop)
}

/// As [`verify`], with the cost of sending over `link`.
pub fn verify_over(
    link: Link,
    with: &With,
    config: &Config,
    rules: &Rules,
    runs: usize,
    stop: &Stop,
) -> Result<Verification> {
    let group = config.groups.first().filter(|group| !group.members.is_empty());
    let group = group.ok_or_else(|| Error::refused("there is no group with sensors to verify"))?;
    let mut splits = Splits::new(config, rules, stop);

    // One plain copy stands for the input from here on, whatever its format and even if it is a pipe.
    let whole = splits.write(Profile::Recorder.config(), 1)?;
    if whole.summary.counts.packets_out == 0 {
        return Err(Error::failed("the capture has no packet to inspect"));
    }
    splits.set_input(whole.files()?);

    // Triage leaves out most protocol records on purpose, and the work of writing them is no saving.
    let has_triage = group.triage.enabled;
    let logging = if has_triage { Logging::Alerts } else { Logging::Everything };
    let (mut runner, link) = (Runner::start_logging(logging, with, config, rules, stop)?, link.or_nearest());
    let (sensors, last) = (group.members.len(), Stage::Locality.up_to(&group.stages));
    let mut without = Series::new(whole);
    let balanced = (sensors > 1).then(|| splits.write(Stage::Balance.up_to(&group.stages), sensors));
    let mut balanced = balanced.transpose()?.map(Series::new);
    let mut with = Series::new(splits.write_whole(last.clone(), sensors)?);
    let (mut splitting, mut sending) = (Vec::new(), Vec::new());
    // Each round runs everything once, so that a machine's changing speed touches them all alike.
    for _ in 0..runs.max(1) {
        for series in [Some(&mut without), balanced.as_mut(), Some(&mut with)].into_iter().flatten() {
            series.inspect(&mut runner)?;
        }
        splitting.push(splits.cpu_without_sending(last.clone())?);
        sending.push(link.cost(&with.split.files()?, with.split.summary.counts.packets_out, stop)?);
    }

    let (records, flows) = (without.records.compare(&with.records), without.records.compare_flows(&with.records));
    let messages = without.records.messages.clone().into_iter().chain(with.records.messages.clone()).collect();
    let triage = with.split.triage.take();
    // The series of `without` lives on, since its files are the input of the splits that find the blame.
    let (without, balanced, mut with) = (without.trial(), balanced.map(|series| series.trial()), with.trial());
    with.sending_cpu = median(&sending);
    with.splitter_cpu = median(&splitting) + with.sending_cpu;
    for (run, cpu) in with.cpu_by_run.iter_mut().enumerate() {
        *cpu += splitting[run] + sending[run];
    }
    let mut findings_behind = |stages| {
        let fleet = runner.inspect_fleet(&splits.write(stages, sensors)?.folder, sensors)?;
        Ok::<Findings, Error>(fleet.into_iter().flat_map(|sensor| sensor.findings).collect())
    };
    let lost = &without.findings - &with.findings;
    let untriaged = if has_triage && !lost.is_empty() { findings_behind(last.clone())? } else { with.findings.clone() };
    let lost_in_triage = &lost & &untriaged;
    let findings_up_to = |stage: Stage| match (&balanced, stage.up_to(&group.stages)) {
        (None, _) if stage == Stage::Balance => Ok(without.findings.clone()),
        (Some(balanced), _) if stage == Stage::Balance => Ok(balanced.findings.clone()),
        (_, stages) if stages == last => Ok(untriaged.clone()),
        (_, stages) => {
            tracing::info!("looking for the cause of the loss: stages up to {stage}");
            findings_behind(stages)
        }
    };
    let blame = blame(&lost - &lost_in_triage, &group.stages, findings_up_to)?;
    Ok(Verification { without, balanced, with, blame, lost_in_triage, triage, records, flows, messages, link })
}

/// Switches the stages of `all` on one by one, until each of the `lost` findings has gone missing.
fn blame(
    mut lost: Findings,
    all: &weir_splitter::Config,
    mut findings_up_to: impl FnMut(Stage) -> Result<Findings>,
) -> Result<BTreeMap<Stage, Findings>> {
    let (mut blame, mut previous) = (BTreeMap::new(), None);
    for stage in Stage::ALL {
        if lost.is_empty() || previous.replace(stage.up_to(all)) == Some(stage.up_to(all)) {
            continue;
        }
        let missing = &lost - &findings_up_to(stage)?;
        lost = &lost - &missing;
        blame.extend((!missing.is_empty()).then_some((stage, missing)));
    }
    if !lost.is_empty() {
        return Err(Error::failed("the sensor's findings differ between two runs on the same packets"));
    }
    Ok(blame)
}

/// The runs of the sensors on one split. Findings and records are those of the first.
struct Series {
    split: Split,
    cpu: Vec<Duration>,
    slowest: Vec<Duration>,
    findings: Findings,
    records: Records,
}

impl Series {
    fn new(split: Split) -> Self {
        Self { split, cpu: Vec::new(), slowest: Vec::new(), findings: Findings::new(), records: Records::default() }
    }

    fn inspect(&mut self, runner: &mut Runner) -> Result<()> {
        let (is_first, sensors) = (self.cpu.is_empty(), self.split.summary.sensors.len());
        let fleet = runner.inspect_fleet_reading(&self.split.folder, sensors, &mut |record| {
            if is_first {
                self.records.add(record);
            }
        })?;
        self.cpu.push(fleet.iter().map(|sensor| sensor.cpu).sum());
        self.slowest.push(fleet.iter().map(|sensor| sensor.cpu).max().unwrap_or_default());
        if is_first {
            self.findings = fleet.into_iter().flat_map(|sensor| sensor.findings).collect();
        }
        Ok(())
    }

    fn trial(&self) -> Trial {
        let Summary { counts, sensors, .. } = &self.split.summary;
        Trial {
            sensors: sensors.len(),
            packets: counts.packets_out,
            bytes: counts.bytes_out,
            cpu: median(&self.cpu),
            slowest: median(&self.slowest),
            cpu_by_run: self.cpu.clone(),
            findings: self.findings.clone(),
            ..Trial::default()
        }
    }
}

fn median(times: &[Duration]) -> Duration {
    let mut times = times.to_vec();
    times.sort();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2
}
