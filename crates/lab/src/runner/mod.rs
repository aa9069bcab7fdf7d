//! Runs a sensor over captures, and says what that cost and what it found.

mod findings;
mod record;
mod suricata;
mod suricata_config;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tracing::subscriber::{NoSubscriber, with_default};
use weir_engine::{Config, Engine, EveConfig, Mode, Outcome, Rules, Summary, TriageSummary};
use weir_io::Stop;
use weir_rules::Track;
use weir_sensor::RecordType;

pub(crate) use self::findings::FindingReader;
pub use self::findings::{Finding, Findings};
pub(crate) use self::record::Record;
pub(crate) use self::suricata::Suricata;
pub(crate) use self::suricata_config::Logging;
use crate::{Error, Result, scratch};

/// Which sensor to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum With {
    /// The bundled one.
    Weir,
    /// Suricata 7 or later.
    Suricata {
        /// Its name on the `PATH`, or its path.
        program: PathBuf,
        /// Its config. Without one it takes `rules.vars`, or else settings like the bundled sensor's defaults.
        yaml: Option<PathBuf>,
    },
}

impl fmt::Display for With {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Weir => "the bundled sensor",
            Self::Suricata { .. } => "Suricata",
        })
    }
}

/// What one sensor made of its packets. Loading the rules and starting up count in neither time.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Inspection {
    /// User and system time, on all its threads.
    pub cpu: Duration,
    /// Wall time.
    pub wall: Duration,
    /// What it found.
    pub findings: Findings,
}

/// A sensor that has loaded its rules, and inspects each input with fresh flows and thresholds.
///
/// The bundled sensor runs in this process and is charged for all of it, so do no other work meanwhile. Suricata ends
/// when this is dropped, or when the thread that started it does.
pub struct Runner {
    sensor: Sensor,
    reader: FindingReader,
    stop: Stop,
}

enum Sensor {
    Bundled(Box<Config>, Rules),
    Suricata(Suricata),
}

impl Runner {
    /// Starts a sensor with `rules`, which were loaded from `config`. It takes the sensor's tables from `config` too.
    /// Suricata follows only the number of workers, the variables, and a `stream.depth` of 0.
    pub fn start(with: &With, config: &Config, rules: &Rules, stop: &Stop) -> Result<Self> {
        Self::start_logging(Logging::Alerts, with, config, rules, stop)
    }

    pub(crate) fn start_logging(
        logging: Logging,
        with: &With,
        config: &Config,
        rules: &Rules,
        stop: &Stop,
    ) -> Result<Self> {
        let sensor = match with {
            With::Weir => {
                let (mut config, mut rules) = (config.clone(), rules.clone());
                rules.compile()?;
                config.groups.clear();
                config.eve.targets.clear();
                config.capture = Default::default();
                config.inline = None;
                config.evidence.dir = None;
                if logging == Logging::Everything && config.eve.types == EveConfig::default().types {
                    config.eve.types.extend([RecordType::Flow, RecordType::Http, RecordType::Dns, RecordType::Tls]);
                }
                Sensor::Bundled(config.into(), rules)
            }
            With::Suricata { program, yaml } => {
                let suricata = Suricata::for_files(program, yaml.as_deref(), logging, config, stop)?;
                let mut all = rules.set().rules().iter();
                if suricata.keeps_counts_by_rule()
                    && let Some(rule) = all.find(|rule| rule.thresholds.iter().any(|it| it.track == Track::Rule))
                {
                    tracing::warn!(
                        "Suricata 7 keeps the counts of `track by_rule` between runs, so the findings of rules such as \
                         sid {} cannot be compared; Suricata 8 can compare them",
                        rule.info.sid
                    );
                }
                Sensor::Suricata(suricata)
            }
        };
        Ok(Self { sensor, reader: FindingReader::new(rules.set()), stop: stop.clone() })
    }

    /// Has one sensor inspect `captures`, which are pcap files.
    pub fn inspect(&mut self, captures: &[PathBuf]) -> Result<Inspection> {
        self.inspect_reading(captures, &mut |_| {})
    }

    fn inspect_reading(&mut self, captures: &[PathBuf], visit: &mut dyn FnMut(&Record)) -> Result<Inspection> {
        let mut inspection = Inspection::default();
        for capture in captures {
            let logs = scratch::folder()?;
            let (cpu, wall) = match &mut self.sensor {
                Sensor::Bundled(config, rules) => {
                    config.capture.files = vec![capture.clone()];
                    config.log.dir = Some(logs.path().into());
                    let Summary { cpu_seconds, seconds, .. } = run(config, rules, &self.stop)?;
                    (Duration::from_secs_f64(cpu_seconds), Duration::from_secs_f64(seconds))
                }
                Sensor::Suricata(suricata) => suricata.inspect(capture, logs.path())?,
            };
            inspection.cpu += cpu;
            inspection.wall += wall;
            record::read_logs(logs.path(), |record| {
                inspection.findings.extend(self.reader.finding(record));
                visit(record);
            })?;
        }
        Ok(inspection)
    }

    /// Inspects what a `pcap` sink left in `folder` for each of so many `sensors`, one after another.
    pub fn inspect_fleet(&mut self, folder: &Path, sensors: usize) -> Result<Vec<Inspection>> {
        self.inspect_fleet_reading(folder, sensors, &mut |_| {})
    }

    /// The same, and passes every record that they log to `visit`.
    pub(crate) fn inspect_fleet_reading(
        &mut self,
        folder: &Path,
        sensors: usize,
        visit: &mut dyn FnMut(&Record),
    ) -> Result<Vec<Inspection>> {
        let files = |index| scratch::list(folder, |name| name.starts_with(&format!("sensor-{index}.")));
        (0..sensors).map(|index| self.inspect_reading(&files(index)?, visit)).collect()
    }
}

/// Opens an engine without its start-up messages, which many runs would repeat.
pub(crate) fn open(config: &Config, rules: &Rules) -> weir_engine::Result<Engine> {
    with_default(NoSubscriber::new(), || Engine::open(config.clone(), rules.clone(), Mode::Job))
}

/// Runs `config` to the end of its files.
pub(crate) fn run(config: &Config, rules: &Rules, stop: &Stop) -> Result<Summary> {
    run_with_triage(config, rules, stop).map(|(summary, _)| summary)
}

/// The same, with what its triage did.
pub(crate) fn run_with_triage(config: &Config, rules: &Rules, stop: &Stop) -> Result<(Summary, Option<TriageSummary>)> {
    let mut engine = open(config, rules)?;
    engine.drive(|_| stop.is_requested())?;
    let (triage, Outcome { summary, error }) = (engine.triage(), engine.finish());
    error.map_or(Ok(()), Err)?;
    Error::if_stopped(stop).map(|()| (summary, triage))
}
