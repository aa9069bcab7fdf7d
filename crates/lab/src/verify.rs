//! Proves that the splitter costs no alert, by running a sensor on a capture with and without it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use weir_engine::{Config, Rules, Summary, Target};
use weir_io::Stop;
use weir_splitter::{FilterMode, LocalityPolicy, Profile};

use crate::runner::run;
use crate::{Error, Findings, Result, Runner, With, scratch};

/// A part of the splitter that can be blamed. They are switched on in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Spreading flows over several sensors.
    Balance,
    /// Removing mirrored copies.
    Dedup,
    /// Removing tags and tunnels.
    Strip,
    /// The early filter.
    Filter,
    /// Shunting.
    Shunt,
    /// Locality buffers.
    Locality,
}

impl Stage {
    const ALL: [Self; 6] = [Self::Balance, Self::Dedup, Self::Strip, Self::Filter, Self::Shunt, Self::Locality];

    /// The settings of `all` for this stage and those before it, with the later ones off.
    fn up_to(self, all: &weir_splitter::Config) -> weir_splitter::Config {
        let (mut config, off) = (all.clone(), Profile::Recorder.config());
        config.filter.dedup &= self >= Self::Dedup;
        if self < Self::Strip {
            config.strip = off.strip;
        }
        if self < Self::Filter {
            config.filter.mode = FilterMode::Off;
        }
        if self < Self::Shunt || !(all.shunt.encrypted || all.shunt.after.is_some() || all.shunt.bpf.is_some()) {
            config.shunt = off.shunt;
        }
        if self < Self::Locality {
            config.locality.policy = LocalityPolicy::Off;
        }
        config.shunt.log = false;
        config
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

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
    /// The splitter's own CPU time, without writing files.
    pub splitter_cpu: Duration,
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
}

/// Runs a sensor on the files of `config`, and on what its first group makes of them, `runs` times in turn.
///
/// The group's sinks are not opened: each of its sensors gets a file under `TMPDIR`.
pub fn verify(with: &With, config: &Config, rules: &Rules, runs: usize, stop: &Stop) -> Result<Verification> {
    let group = config.groups.first().filter(|group| !group.members.is_empty());
    let group = group.ok_or_else(|| Error::refused("there is no group with sensors to verify"))?;
    let folder = scratch::folder()?;
    let mut bench = Bench { config: config.clone(), rules, folder: folder.path(), stop, splits: 0 };
    bench.config.groups.truncate(1);
    bench.config.log.dir = None;

    // One plain copy stands for the input from here on, whatever its format and even if it is a pipe.
    let whole = bench.split(Profile::Recorder.config(), 1)?;
    if whole.summary.counts.packets_out == 0 {
        return Err(Error::failed("the capture has no packet to inspect"));
    }
    bench.config.capture.files = scratch::list(&whole.folder, |_| true)?;

    let mut runner = Runner::start(with, config, rules, stop)?;
    let (sensors, last) = (group.members.len(), Stage::Locality.up_to(&group.stages));
    let mut splits = vec![whole];
    if sensors > 1 {
        splits.push(bench.split(Stage::Balance.up_to(&group.stages), sensors)?);
    }
    splits.push(bench.split(last.clone(), sensors)?);
    let mut trials = measure(&mut runner, &splits, runs)?;
    let (without, mut with, balanced) = (trials.remove(0), trials.pop().unwrap_or_default(), trials.pop());
    with.splitter_cpu = bench.own_cpu(last.clone())?;

    let (mut lost, mut blame) = (&without.findings - &with.findings, BTreeMap::new());
    let mut previous = None;
    for stage in Stage::ALL {
        let stages = stage.up_to(&group.stages);
        if lost.is_empty() || previous.replace(stages.clone()).is_some_and(|previous| previous == stages) {
            continue;
        }
        let missing = match &balanced {
            None if stage == Stage::Balance => continue,
            Some(balanced) if stage == Stage::Balance => &lost - &balanced.findings,
            _ if stages == last => lost.clone(),
            _ => {
                tracing::info!("looking for the cause of the loss: stages up to {stage}");
                &lost - &measure(&mut runner, &[bench.split(stages, sensors)?], 1)?[0].findings
            }
        };
        lost = &lost - &missing;
        blame.extend((!missing.is_empty()).then_some((stage, missing)));
    }
    if !lost.is_empty() {
        return Err(Error::failed("the sensor's findings differ between two runs on the same packets"));
    }
    Ok(Verification { without, balanced, with, blame })
}

/// A capture per sensor, removed when this is dropped.
struct Split {
    folder: std::path::PathBuf,
    summary: Summary,
}

impl Drop for Split {
    fn drop(&mut self) {
        let _removed_with_its_parent_at_the_latest = std::fs::remove_dir_all(&self.folder);
    }
}

struct Bench<'a> {
    config: Config,
    rules: &'a Rules,
    folder: &'a Path,
    stop: &'a Stop,
    splits: usize,
}

impl Bench<'_> {
    fn run(&self, stages: weir_splitter::Config, sensors: usize, target: impl Fn(usize) -> Target) -> Result<Summary> {
        let mut config = self.config.clone();
        let group = &mut config.groups[0];
        (group.stages, group.discover) = (stages, None);
        group.members.truncate(sensors);
        for (index, member) in group.members.iter_mut().enumerate() {
            (member.target, member.sink) = (target(index), Default::default());
            (member.process, member.drain) = (None, false);
        }
        run(&config, self.rules, self.stop)
    }

    fn split(&mut self, stages: weir_splitter::Config, sensors: usize) -> Result<Split> {
        self.splits += 1;
        let folder = self.folder.join(self.splits.to_string());
        let summary = self.run(stages, sensors, |index| Target::Pcap(folder.join(format!("sensor-{index}.pcap"))))?;
        Ok(Split { folder, summary })
    }

    fn own_cpu(&self, stages: weir_splitter::Config) -> Result<Duration> {
        Ok(Duration::from_secs_f64(self.run(stages, usize::MAX, |_| Target::Null)?.cpu_seconds))
    }
}

/// Inspects the splits in turn, `runs` times over, so that a machine's changing speed touches them all alike.
fn measure(runner: &mut Runner, splits: &[Split], runs: usize) -> Result<Vec<Trial>> {
    let trial = |split: &Split| {
        let Summary { counts, sensors, .. } = &split.summary;
        Trial { sensors: sensors.len(), packets: counts.packets_out, bytes: counts.bytes_out, ..Trial::default() }
    };
    let mut trials: Vec<_> = splits.iter().map(trial).collect();
    let mut times = vec![(Vec::new(), Vec::new()); splits.len()];
    for round in 0..runs.max(1) {
        for ((split, trial), (totals, slowest)) in splits.iter().zip(&mut trials).zip(&mut times) {
            let fleet = runner.inspect_fleet(&split.folder, trial.sensors)?;
            totals.push(fleet.iter().map(|sensor| sensor.cpu).sum());
            slowest.push(fleet.iter().map(|sensor| sensor.cpu).max().unwrap_or_default());
            if round == 0 {
                trial.findings = fleet.into_iter().flat_map(|sensor| sensor.findings).collect();
            }
        }
    }
    for (trial, (totals, slowest)) in trials.iter_mut().zip(times) {
        (trial.cpu, trial.slowest) = (median(totals), median(slowest));
    }
    Ok(trials)
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2
}
