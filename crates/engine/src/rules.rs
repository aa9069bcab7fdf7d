//! The rules of a run, loaded once and shared by everything that uses them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_rules::{HeaderRules, RuleSet};
use weir_sensor::{Detector, Sensor};

use crate::host::Host;
use crate::{Config, Error, Result, RuleCounts, Target};

/// A loaded rule set. Loading is the slow part of a start or a reload, so it is a step of its own.
#[derive(Clone)]
pub struct Rules {
    pub(crate) set: Arc<RuleSet>,
    pub(crate) header: HeaderRules,
    /// Made only for a run that has bundled sensors.
    detector: Option<Arc<Detector>>,
    pub(crate) load_time: Duration,
    /// In host mode, the machine that they were fitted to.
    pub(crate) host: Option<Host>,
}

impl Rules {
    /// Loads the rules that `config` names, and logs each that is refused.
    pub fn load(config: &Config) -> Result<Self> {
        let began = Instant::now();
        let host = config.host.enabled.then(|| Host::read(config)).transpose()?;
        let set = host.as_ref().map_or_else(|| Ok(RuleSet::load(&config.rules)?), |host| host.load_rules(config))?;
        set.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        set.refusals().iter().for_each(|refusal| tracing::warn!("{refusal}"));
        let mut rules = Self { host, ..Self::new(Arc::new(set)) };
        if config.has_bundled() {
            rules.detector()?;
        }
        rules.load_time = began.elapsed();
        match rules.counts().failed {
            failed @ 1.. if config.rules.strict => {
                Err(Error::Refused(format!("{failed} of the rules cannot be loaded, and strict mode allows none")))
            }
            _ => Ok(rules),
        }
    }

    /// Uses a set that is loaded already, as for many runs with the same rules.
    pub fn new(set: Arc<RuleSet>) -> Self {
        Self { header: HeaderRules::new(&set), set, detector: None, load_time: Duration::ZERO, host: None }
    }

    /// The rules as they were loaded.
    pub fn set(&self) -> &Arc<RuleSet> {
        &self.set
    }

    /// Compiles them for bundled sensors now, so that clones made from here on need not.
    pub fn compile(&mut self) -> Result<()> {
        self.detector().map(drop)
    }

    /// A sensor for the calling thread, which runs them with the sensor's tables of `config`.
    pub fn sensor(&self, config: &Config) -> Result<Sensor> {
        let mut sensor = Sensor::with_detector(self.clone().detector()?, Arc::new(crate::bundled::for_logic(config)));
        sensor.tracker().set_verify_checksums(config.checksums == crate::Checksums::Verify);
        Ok(sensor)
    }

    /// The rules as bundled sensors run them, compiled on first use.
    pub(crate) fn detector(&mut self) -> Result<Arc<Detector>> {
        if let Some(detector) = &self.detector {
            return Ok(detector.clone());
        }
        let detector = Detector::new(self.set.clone());
        let detector = detector.map_err(|error| Error::Failed(format!("cannot compile the rules: {error}")))?;
        detector.refusals().iter().for_each(|refusal| tracing::warn!("{refusal}"));
        Ok(self.detector.insert(Arc::new(detector)).clone())
    }

    /// How many were loaded and refused.
    pub fn counts(&self) -> RuleCounts {
        let unrunnable = self.detector.as_ref().map_or(0, |detector| detector.refusals().len());
        RuleCounts {
            loaded: (self.set.rules().len() - unrunnable) as u64,
            failed: (self.set.refusals().len() + unrunnable) as u64,
            header_only: self.header.len() as u64,
        }
    }

    /// Logs the counts, and each way in which `config` can cost these rules an alert.
    pub fn report(&self, config: &Config) {
        let RuleCounts { loaded, failed, header_only } = self.counts();
        if config.has_bundled() && loaded == 0 {
            tracing::warn!("the bundled sensor has no rule to run; give some with -S or rules.files");
        }
        if config.groups.is_empty() {
            tracing::info!("rules: {loaded} loaded, {failed} failed");
        } else if !config.rules.files.is_empty() {
            tracing::info!(
                "rules: {loaded} loaded, {failed} failed; {header_only} header-only rules run in the splitter"
            );
        }
        for group in &config.groups {
            // Bundled sensors share the state that rules keep across flows, so they count as one.
            let (bundled, external): (Vec<_>, Vec<_>) =
                group.members.iter().partition(|it| it.target == Target::Sensor);
            let sensors = if group.discover.is_some() { usize::MAX } else { external.len() + bundled.len().min(1) };
            for warning in group.stages.warnings(&self.set, sensors) {
                match config.groups.len() {
                    1 => tracing::warn!("{warning}"),
                    _ => tracing::warn!("group {}: {warning}", group.name),
                }
            }
        }
    }
}
