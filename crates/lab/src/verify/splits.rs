//! Running the splitter over the input, into a capture for each sensor.

use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;
use weir_engine::{Config, Rules, Summary, Target, TriageSummary};
use weir_io::Stop;

use crate::runner::run_with_triage;
use crate::{Result, scratch};

/// A capture for each sensor, removed when this is dropped.
pub(super) struct Split {
    pub(super) folder: PathBuf,
    pub(super) summary: Summary,
    pub(super) triage: Option<TriageSummary>,
    _removed_on_drop: TempDir,
}

impl Split {
    pub(super) fn files(&self) -> Result<Vec<PathBuf>> {
        scratch::list(&self.folder, |_| true)
    }
}

/// Runs the first group of a config with other stages and sinks.
pub(super) struct Splits<'a> {
    config: Config,
    rules: &'a Rules,
    stop: &'a Stop,
}

impl<'a> Splits<'a> {
    pub(super) fn new(config: &Config, rules: &'a Rules, stop: &'a Stop) -> Self {
        let mut config = config.clone();
        config.groups.truncate(1);
        config.log = Default::default();
        config.eve = Default::default();
        config.store = Default::default();
        config.evidence.dir = None;
        Self { config, rules, stop }
    }

    pub(super) fn set_input(&mut self, files: Vec<PathBuf>) {
        self.config.capture.files = files;
    }

    /// Runs `stages` without triage.
    pub(super) fn write(&self, stages: weir_splitter::Config, sensors: usize) -> Result<Split> {
        self.write_to_files(stages, false, sensors)
    }

    /// Runs `stages`, and triage if the group has it.
    pub(super) fn write_whole(&self, stages: weir_splitter::Config, sensors: usize) -> Result<Split> {
        self.write_to_files(stages, true, sensors)
    }

    fn write_to_files(&self, stages: weir_splitter::Config, may_triage: bool, sensors: usize) -> Result<Split> {
        let folder = scratch::folder()?;
        let file = |index| Target::Pcap(folder.path().join(format!("sensor-{index}.pcap")));
        let (summary, triage) = self.run(stages, may_triage, sensors, file)?;
        Ok(Split { summary, triage, folder: folder.path().into(), _removed_on_drop: folder })
    }

    pub(super) fn cpu_without_sending(&self, stages: weir_splitter::Config) -> Result<Duration> {
        Ok(Duration::from_secs_f64(self.run(stages, true, usize::MAX, |_| Target::Null)?.0.cpu_seconds))
    }

    fn run(
        &self,
        stages: weir_splitter::Config,
        may_triage: bool,
        sensors: usize,
        target: impl Fn(usize) -> Target,
    ) -> Result<(Summary, Option<TriageSummary>)> {
        let mut config = self.config.clone();
        let group = &mut config.groups[0];
        group.stages = stages;
        group.triage.enabled &= may_triage;
        group.discover = None;
        group.members.truncate(sensors);
        for (index, member) in group.members.iter_mut().enumerate() {
            member.target = target(index);
            member.sink = Default::default();
            member.process = None;
            member.drain = false;
        }
        run_with_triage(&config, self.rules, self.stop)
    }
}
